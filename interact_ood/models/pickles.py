"""The tensors of a whole pickled module. Inert records stand in for the classes and functions that it names."""

import pickle
import warnings
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn


class Inert:
    """What the file would have built: its class's name, the arguments, and the state."""

    label = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None
    dump_patches = False  # which torch asks of the classes in its earlier format

    def __init__(self, *arguments: Any, **_: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *arguments: Any) -> "Inert":
        """It may stand for a function that the file has looked up."""
        return Inert(*arguments)

    def __setitem__(self, *_: Any) -> None:
        """It may stand for a dict or a list."""

    append = __setitem__

    def attribute(self, name: str) -> Any:
        return self.state.get(name) if isinstance(self.state, dict) else None

    def child(self, name: str) -> "Inert":
        return (self.attribute("_modules") or {}).get(name) or Inert()


def _tensor(*arguments: Any) -> Tensor:
    return torch._utils._rebuild_tensor(*arguments[:4])  # storage, offset, shape and strides


class _Unpickler(pickle.Unpickler):
    named: set[str]  # the packages that got stand-ins

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            # A new function, on which the file can set nothing that lasts.
            return lambda *arguments: _tensor(*arguments)
        self.named.add(module.partition(".")[0])
        return type("Inert", (Inert,), {"label": f"{module}.{name}"})


def load_inertly(path: Path) -> tuple[Any, bool]:
    """The content, and whether it is plain data in the earliest format, which torch 2.16's safe loader refuses."""
    with path.open("rb") as file:
        is_pickle = file.read(1) == b"\x80"
    # Torch would hand a TorchScript archive to its interpreter, and unpack a tar file.
    if not is_pickle:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("constants.pkl") for name in archive.namelist()):
                raise pickle.UnpicklingError("TorchScript")
    named: set[str] = set()

    own = type("Unpickler", (_Unpickler,), {"named": named})
    reader = SimpleNamespace(__name__="inert", Unpickler=own, load=lambda file, **options: own(file, **options).load())
    with warnings.catch_warnings(action="ignore"):  # that the classes' source has changed
        content = torch.load(path, "cpu", pickle_module=reader, weights_only=False, encoding="latin1")
    return content, is_pickle and named <= {"numpy", "_codecs", "argparse", "pathlib"}


def _as_tensor(value: Any) -> Tensor | None:
    """Parameters have been pickled in several ways, and the earliest tensors as objects with a state."""
    if not isinstance(value, Inert):
        return value if isinstance(value, Tensor) else None
    parts = value.state if isinstance(value.state, tuple) else ()
    if value.label.endswith("Tensor") and len(parts) == 4:
        return _tensor(*parts)
    return next((found for part in (*parts[:1], *value.arguments[:1]) if (found := _as_tensor(part)) is not None), None)


def is_module(value: Any) -> bool:
    return isinstance(value, Inert) and isinstance(value.attribute("_modules"), dict)


def module_state(module: Inert) -> dict[str, Tensor]:
    """What its `state_dict()` would give."""
    transient = module.attribute("_non_persistent_buffers_set")
    left_out = transient if isinstance(transient, set) else next(iter(getattr(transient, "arguments", ())), ())
    own = {**(module.attribute("_parameters") or {}), **(module.attribute("_buffers") or {})}
    state = {
        key: tensor for key, value in own.items() if key not in left_out and (tensor := _as_tensor(value)) is not None
    }
    for name, child in module.attribute("_modules").items():
        state |= {f"{name}.{key}": tensor for key, tensor in module_state(child).items()} if is_module(child) else {}
    return state


def _layers(module: Inert) -> Iterator[Inert]:
    yield module
    for child in filter(is_module, module.attribute("_modules").values()):
        yield from _layers(child)


def stem_holder(module: Inert) -> Inert:
    """The outermost module with a `conv1`, whatever encloses it."""
    return next((layer for layer in _layers(module) if layer.child("conv1").attribute("stride")), module)


def unlike(pickled: Inert, network: nn.Module) -> str:
    """Where a pickled module shows that it computes something else than the network that was built from its tensors."""
    layers = list(_layers(pickled))
    built = {type(layer).__name__ for layer in network.modules()} | {"ReLU", "Softmax", "LogSoftmax"}
    for home, _, kind in (layer.label.rpartition(".") for layer in layers):
        if "activation" in home and kind not in built:
            return f"the activation {kind}"
    theirs = [layer.attribute for layer in layers if layer.label.endswith(".Conv2d")]
    ours = [partial(getattr, layer) for layer in network.modules() if type(layer) is nn.Conv2d]
    for fact in ("stride", "dilation", "padding"):
        sides = [Counter(str((get("out_channels"), get(fact))) for get in side) for side in (theirs, ours)]
        if len(theirs) == len(ours) and sides[0] != sides[1]:
            return f"convolutions of another {fact}"
    return ""
