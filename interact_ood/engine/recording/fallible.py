"""Which of torch's operators can raise an error for some values and not for others.

A model may catch such an error and take another path, which a pass without the error does not show.
"""

from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage
from torch._ops import OpOverload

from .calls import Args, Kwargs, tensors_in

_CHECKING_PREFIXES = ("linalg_", "_linalg_", "cholesky", "_cholesky", "_assert", "_functional_assert", "_histogram")
_HARMLESS = {"linalg_vector_norm", "linalg_cross", "_assert_tensor_metadata"}  # despite their prefixes
_CHECKING = {"triangular_solve", "lu_unpack", "histc", "histogram", "binary_cross_entropy"}
_DRAWS = {"multinomial", "bernoulli", "normal", "poisson"}  # they check the parameters of their distributions
_DIVISIONS = {"div", "floor_divide", "remainder", "fmod"}  # of whole numbers, they refuse a zero
_INDEX_PARAMETERS = ("index", "indices", "target", "targets", "offsets", "sorter")
_SEARCHES = {"argmax", "argmin", "max", "min", "sort", "topk", "kthvalue", "median", "mode"}  # they give positions


def holds_integers(tensor: Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool)


def arguments_by_name(operator: OpOverload, args: Args, kwargs: Kwargs) -> Kwargs:
    """Return all the arguments of an operator's call, with the defaults of those that were left out."""
    parameters = operator._schema.arguments
    defaults = {parameter.name: parameter.default_value for parameter in parameters}
    return defaults | dict(zip(defaults, args, strict=False)) | kwargs


def _indices(name: str, arguments: Kwargs) -> Iterator[tuple[Tensor, int]]:
    """Yield each tensor that an operator takes as an index, and the length that it indexes, or 0 if that is unknown."""
    if name == "embedding":
        yield arguments["indices"], len(arguments["weight"])
    elif name in ("index", "index_put") and all(map(holds_integers, tensors_in(arguments["indices"]))):
        for index, length in zip(arguments["indices"], arguments["self"].shape, strict=False):
            if index is not None:
                yield index, length
    elif {"self", "dim", "index"} <= arguments.keys() and isinstance(arguments["index"], Tensor):
        yield arguments["index"], _length(arguments["self"], arguments["dim"])
    else:
        for index in tensors_in([arguments.get(parameter) for parameter in _INDEX_PARAMETERS]):
            yield index, 0


def _length(tensor: Tensor, axis: int | None) -> int:
    return tensor.numel() if axis is None or not tensor.ndim else tensor.shape[axis]


class Fallibility:
    """Judges the operators of one pass. It knows that positions from `argmax`, `sort` and their like are in range."""

    def __init__(self, varies: Callable[[Tensor], bool]) -> None:
        self._varies = varies
        self._bounds = WeakKeyDictionary[UntypedStorage, int]()  # every number in that memory is a position below this

    def can_raise(self, operator: OpOverload, arguments: Kwargs) -> bool:
        """Return whether other values of the image could make this call fail."""
        name = operator.overloadpacket.__name__.removesuffix("_")
        if name in _CHECKING or (name.startswith(_CHECKING_PREFIXES) and name not in _HARMLESS):
            return True
        if name in _DRAWS:
            # In place, as in dropout, `self` is only filled.
            filled = arguments["self"] if operator.overloadpacket.__name__.endswith("_") else None
            return any(self._varies(tensor) for tensor in tensors_in(arguments) if tensor is not filled)
        if name in _DIVISIONS:
            return any(map(self._is_varying_integer, tensors_in(arguments.get("other"))))
        return any(self._may_exceed(index, length) for index, length in _indices(name, arguments))

    def note(self, operator: OpOverload, arguments: Kwargs, result: object, written: list[Tensor]) -> None:
        """Keep track of which tensors hold positions, after a call."""
        for tensor in written:
            self._bounds.pop(tensor.untyped_storage(), None)
        if operator.overloadpacket.__name__ in _SEARCHES and "dim" in arguments and not written:
            positions = tensors_in(result)[-1]
            self._bounds[positions.untyped_storage()] = _length(arguments["self"], arguments["dim"])

    def _is_varying_integer(self, tensor: Tensor) -> bool:
        return holds_integers(tensor) and self._varies(tensor)

    def _may_exceed(self, index: Tensor, length: int) -> bool:
        if not self._is_varying_integer(index):
            return False
        bound = self._bounds.get(index.untyped_storage())
        return bound is None or bound > length
