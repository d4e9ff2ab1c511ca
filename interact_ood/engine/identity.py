"""What a model does, as a digest of the torch calls that it makes, their constants and their tensors."""

import hashlib

import numpy as np
import torch
from torch import Tensor
from torch.overrides import resolve_name

from ..support.evaluation_mode import Evaluation
from ..support.model_outputs import Model
from .recording.audit import record_audited
from .recording.calls import Node, TorchFunction, Untraceable
from .recording.recorder import Recording, record
from .response import made_up_images

_LITERALS = (bool, int, float, complex, str, type(None), type(...), torch.dtype, torch.layout, torch.memory_format)
# These keep the numbers in their order, so the shape and dtype of the result say all that they do.
_RESHAPES = {
    *(Tensor.view, Tensor.reshape, torch.reshape),
    *(Tensor.flatten, torch.flatten, Tensor.unflatten, torch.unflatten),
    *(Tensor.squeeze, torch.squeeze, Tensor.unsqueeze, torch.unsqueeze),
}


def call_digest(model: Model, shape: tuple[int, ...], like: Tensor) -> str | None:
    """Return a digest that models share if they make the same calls for their logits, hooks included.

    It is None if the audit finds that the calls do not tell all, as when the code branches on an image's values or
    leaves torch. The images have this `shape`, and the dtype and device of `like`.
    """
    first, second = made_up_images(4, *shape).to(like).split(2)
    with Evaluation(model, like.device):
        try:
            digest = _digest(record_audited(model, first))
            # What unseen code makes of an image passes for a constant, but differs between batches. So does chance.
            return digest if digest == _digest(record(model, second)) else None
        except Untraceable:
            return None


def _digest(recording: Recording) -> str:
    if recording.flaw:
        raise Untraceable(recording.flaw)
    numbers = {recording.image: 0}

    def describe(argument: object) -> str:
        return f"result {numbers[argument]}" if isinstance(argument, Node) else _constant_text(argument)

    hasher = hashlib.sha256(f"{recording.image.shape} {recording.image.dtype}".encode())
    for call in recording.needed().values():
        if call.function in _RESHAPES:
            source = next(leaf for leaf in call.leaves() if isinstance(leaf, Node | Tensor))
            hasher.update(f"reshape {describe(source)}\n".encode())
        else:
            hasher.update(f"{_qualified_name(call.function)} {call.arguments(describe)} {call.autocast}\n".encode())
        for node in call.outputs:
            hasher.update(f"{node.shape} {node.dtype}\n".encode())
            numbers[node] = len(numbers)
    hasher.update(describe(recording.output).encode())
    return hasher.hexdigest()


def _qualified_name(function: TorchFunction) -> str:
    name = resolve_name(function)
    if name is not None:
        return name
    module = getattr(function, "__module__", None) or ""
    if module.partition(".")[0] != "torch":
        raise Untraceable(f"it calls {function}, which is not torch's")
    return f"{module}.{function.__name__}"


def _constant_text(constant: object) -> str:
    if isinstance(constant, _LITERALS):
        return repr(constant)
    if isinstance(constant, torch.device):
        return "a device"
    if isinstance(constant, np.ndarray | np.generic):
        return f"{constant.dtype} {constant.shape} {hashlib.sha256(constant.tobytes()).hexdigest()}"
    if not isinstance(constant, Tensor) or constant.is_quantized:
        raise Untraceable(f"it passes a {type(constant).__name__} to torch")
    values = constant.cpu().clone(memory_format=torch.contiguous_format)
    content = values.view(-1).view(torch.uint8).numpy()
    return f"{values.dtype} {tuple(values.shape)} {hashlib.sha256(content.data).hexdigest()}"
