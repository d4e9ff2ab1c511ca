"""What torch's operators, below the level of Python, do with values that depend on the image."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import torch
from torch import Tag, Tensor
from torch._C import DisableTorchFunction
from torch._ops import HigherOrderOperator, OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from .calls import Args, Kwargs, map_leaves, tensors_in
from .fallible import Fallibility, arguments_by_name, holds_integers

_MASK_DTYPES = (torch.bool, torch.uint8)


def _has_sizes_without_values(operator: OpOverload, args: Args, kwargs: Kwargs) -> bool:
    """Return whether the operator runs on tensors that have a shape but no values."""
    args, kwargs = map_leaves((args, kwargs), lambda leaf: leaf.to("meta") if isinstance(leaf, Tensor) else leaf)
    try:
        operator(*args, **kwargs)
    except (RuntimeError, TypeError):
        return False
    return True


def _written_by(operator: OpOverload, arguments: Kwargs) -> list[Tensor]:
    written = []
    for parameter in operator._schema.arguments:
        if parameter.alias_info and parameter.alias_info.is_write:
            written += tensors_in(arguments[parameter.name])
    return written


class Operators(TorchDispatchMode):
    """Follows the image through every operator, also those that scripted code and extensions call.

    Attributes:
        flaw: Why the recorded calls may be wrong for another image, if an operator has shown that they may.
        varying: The memory that depends on the image.
    """

    supports_higher_order_operators = True

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self.flaw = ""
        self.varying = WeakSet([images.untyped_storage()])
        self._fallibility = Fallibility(self.varies)
        self._listening = True
        self._in_call = False
        self._written: list[Tensor] = []
        self._read: set[int] = set()  # the ids of the tensors that operators were given in this call

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Keep torch from importing its compiler, which takes seconds."""
        return False

    def varies(self, tensor: Tensor) -> bool:
        """Return whether the tensor may depend on the image."""
        return tensor.layout != torch.strided or tensor.untyped_storage() in self.varying

    @contextmanager
    def unheard(self) -> Iterator[None]:
        """Hide what is done meanwhile from this mode, and from any that watches torch's functions."""
        self._listening = False
        try:
            with DisableTorchFunction():
                yield
        finally:
            self._listening = True

    @contextmanager
    def call(self, name: str, tensors: list[Tensor]) -> Iterator[list[Tensor]]:
        """Count the operators that run meanwhile as part of a recorded call. Yield a list of what they write into."""
        self._in_call = True
        self._read = set()
        self._written = []
        try:
            yield self._written
        finally:
            self._in_call = False
        with self.unheard():
            # Integers that a call uses without giving them to an operator have become sizes, as in `tensor_split`.
            unread = [tensor for tensor in tensors if id(tensor) not in self._read and holds_integers(tensor)]
            if self._read and any(map(self.varies, unread)):
                self.flaw = self.flaw or f"a size in `{name}` depends on the image's values"

    def __torch_dispatch__(
        self,
        func: OpOverload | HigherOrderOperator,
        types: Sequence[type],
        args: Args = (),
        kwargs: Kwargs | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        with DisableTorchFunction():
            if not self._listening:
                return func(*args, **kwargs)
            if isinstance(func, HigherOrderOperator):
                self.flaw = self.flaw or f"it runs code inside `{func.name()}`"
                return func(*args, **kwargs)
            if torch.is_inference_mode_enabled():  # only there do operators arrive that are made of others
                with self:
                    result = func.decompose(*args, **kwargs)
                if result is not NotImplemented:
                    return result
            return self._follow(func, args, kwargs)

    def _follow(self, operator: OpOverload, args: Args, kwargs: Kwargs) -> Any:
        tensors = tensors_in((args, kwargs))
        varying = [tensor for tensor in tensors if self.varies(tensor)]
        arguments = arguments_by_name(operator, args, kwargs)
        if varying and not self.flaw:
            self.flaw = self._flaw_of(operator, args, kwargs, varying)
            if not self.flaw and self._fallibility.can_raise(operator, arguments):
                self.flaw = f"`{operator.overloadpacket.__name__}` fails for some values, and the model may catch that"

        result = operator(*args, **kwargs)

        written = _written_by(operator, arguments)
        if not self.flaw:
            self._fallibility.note(operator, arguments, result, written)
        self._read.update(map(id, tensors))
        self._written += written
        if varying:
            for tensor in (*tensors_in(result), *written):
                if not self.varies(tensor):
                    self.varying.add(tensor.untyped_storage())
        return result

    def _flaw_of(self, operator: OpOverload, args: Args, kwargs: Kwargs, varying: list[Tensor]) -> str:
        name = operator.overloadpacket.__name__
        if not self._in_call:
            return f"code that torch does not show, such as a scripted part, runs `{name}` on an activation"
        if operator.namespace != "aten":
            return f"it calls the extension `{operator.namespace}.{name}`, whose sizes and writes are not known"
        if self._sizes_need_values(operator, args, kwargs, varying):
            return f"a size or number from `{name}` depends on the image's values"
        return ""

    def _sizes_need_values(self, operator: OpOverload, args: Args, kwargs: Kwargs, varying: list[Tensor]) -> bool:
        if operator is torch.ops.aten.index.Tensor:  # it has the tag below, which is true only of masks
            return any(index.dtype in _MASK_DTYPES and self.varies(index) for index in tensors_in(args[1]))
        if Tag.dynamic_output_shape in operator.tags or Tag.data_dependent_output in operator.tags:
            return True
        if Tag.core in operator.tags or Tag.pointwise in operator.tags:
            return False
        # Some rarer operators take sizes as a tensor, and lack the tag.
        return any(map(holds_integers, varying)) and not _has_sizes_without_values(operator, args, kwargs)
