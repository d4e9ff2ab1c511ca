"""The tensors of a whole pickled module. Inert records stand in for the classes and functions that it names."""

import pickle
import warnings
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Collection, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, TypeGuard

import torch
from torch import Tensor, nn

_PLAIN_DATA_PACKAGES = {"numpy", "_codecs", "argparse", "pathlib"}


class Inert:
    """What the file would have built: its class's name, the arguments, and the state."""

    label = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None
    dump_patches = False  # which torch asks of the classes in its earlier format

    def __init__(self, *arguments: object, **_: object) -> None:
        self.arguments = arguments

    def __setstate__(self, state: object) -> None:
        self.state = state

    def __call__(self, *arguments: object) -> "Inert":
        """It may stand for a function that the file has looked up."""
        return Inert(*arguments)

    def __setitem__(self, *_: object) -> None:
        """It may stand for a dict."""

    def append(self, *_: object) -> None:
        """It may stand for a list."""

    def attribute(self, name: str) -> Any:
        return self.state.get(name) if isinstance(self.state, dict) else None

    def child(self, name: str) -> "Inert":
        children = self.attribute("_modules") or {}
        return children.get(name) or Inert()


def _rebuild_tensor(*arguments: Any) -> Tensor:
    return torch._utils._rebuild_tensor(*arguments[:4])  # storage, offset, shape and strides


def _require_no_torchscript(path: Path) -> None:
    """Refuse all but a plain zip archive: torch would hand TorchScript to its interpreter, and unpack a tar file."""
    with zipfile.ZipFile(path) as archive:
        if any(name.endswith("constants.pkl") for name in archive.namelist()):
            raise pickle.UnpicklingError("TorchScript")


def load_inertly(path: Path) -> tuple[object, bool]:
    """Return the content, and whether it is plain data in the earliest format, which torch 2.16 refuses as unsafe."""
    with path.open("rb") as file:
        is_bare_pickle = file.read(1) == b"\x80"
    if not is_bare_pickle:
        _require_no_torchscript(path)
    replaced_packages: set[str] = set()

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> object:
            if (module, name) == ("collections", "OrderedDict"):
                return OrderedDict
            if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
                # A new function, on which the file can set nothing that lasts.
                return lambda *arguments: _rebuild_tensor(*arguments)
            replaced_packages.add(module.partition(".")[0])
            return type("Inert", (Inert,), {"label": f"{module}.{name}"})

    def load(file: IO[bytes], **options: Any) -> object:
        return Unpickler(file, **options).load()

    pickle_module = SimpleNamespace(__name__="inert", Unpickler=Unpickler, load=load)
    with warnings.catch_warnings(action="ignore"):  # torch warns that the classes' source has changed
        content = torch.load(path, "cpu", pickle_module=pickle_module, weights_only=False, encoding="latin1")
    return content, is_bare_pickle and replaced_packages <= _PLAIN_DATA_PACKAGES


def _as_tensor(value: object) -> Tensor | None:
    """Return the tensor in a parameter, which has been pickled in several ways, or in an early tensor's state."""
    if isinstance(value, Tensor):
        return value
    if not isinstance(value, Inert):
        return None
    state = value.state if isinstance(value.state, tuple) else ()
    if value.label.endswith("Tensor") and len(state) == 4:
        return _rebuild_tensor(*state)
    for part in (*state[:1], *value.arguments[:1]):
        tensor = _as_tensor(part)
        if tensor is not None:
            return tensor
    return None


def is_module(value: object) -> TypeGuard[Inert]:
    return isinstance(value, Inert) and isinstance(value.attribute("_modules"), dict)


def _transient_buffers(module: Inert) -> Collection[str]:
    names = module.attribute("_non_persistent_buffers_set")
    if isinstance(names, set):
        return names
    if isinstance(names, Inert) and names.arguments:  # early protocols pickle a set as a call of its class
        return names.arguments[0]
    return ()


def module_state(module: Inert) -> dict[str, Tensor]:
    """Return what the pickled module's `state_dict()` would give."""
    parameters = module.attribute("_parameters") or {}
    buffers = module.attribute("_buffers") or {}
    transient = _transient_buffers(module)
    state = {}
    for key, value in {**parameters, **buffers}.items():
        tensor = None if key in transient else _as_tensor(value)
        if tensor is not None:
            state[key] = tensor
    for name, child in module.attribute("_modules").items():
        if is_module(child):
            state |= {f"{name}.{key}": tensor for key, tensor in module_state(child).items()}
    return state


def _layers(module: Inert) -> Iterator[Inert]:
    yield module
    for child in module.attribute("_modules").values():
        if is_module(child):
            yield from _layers(child)


def stem_holder(module: Inert) -> Inert:
    """Return the outermost module with a `conv1`, whatever encloses it."""
    return next((layer for layer in _layers(module) if layer.child("conv1").attribute("stride")), module)


def difference_from(pickled: Inert, network: nn.Module) -> str:
    """Say where a pickled module computes something else than the network that was built from its tensors, if so."""
    layers = list(_layers(pickled))
    known_classes = {type(layer).__name__ for layer in network.modules()} | {"ReLU", "Softmax", "LogSoftmax"}
    for layer in layers:
        module_name, _, class_name = layer.label.rpartition(".")
        if "activation" in module_name and class_name not in known_classes:
            return f"the activation {class_name}"

    theirs = [layer for layer in layers if layer.label.endswith(".Conv2d")]
    ours = [layer for layer in network.modules() if type(layer) is nn.Conv2d]
    if len(theirs) != len(ours):
        return ""
    for setting in ("stride", "dilation", "padding"):
        their_settings = Counter(str((layer.attribute("out_channels"), layer.attribute(setting))) for layer in theirs)
        our_settings = Counter(str((layer.out_channels, getattr(layer, setting))) for layer in ours)
        if their_settings != our_settings:
            return f"convolutions of another {setting}"
    return ""
