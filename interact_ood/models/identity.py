"""Take the identity of a network: from its weights, and from what it does with made-up images."""

import hashlib
import platform
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import metadata

import numpy as np
import torch
from torch import Tensor, nn

from ..engine.identity import call_digest
from ..engine.response import response_of
from ..support.errors import is_out_of_memory
from ..support.evaluation_mode import Evaluation
from ..support.identity import ModelIdentity
from ..support.model_outputs import logits_of
from ..support.seeding import seeded
from ..support.wrappers import unwrapped_float32
from .devices import device_name
from .migration import former_fingerprint
from .networks import like_parameters
from .record import ModelRecord

_LIBRARIES = ("interact-ood", "torch", "torchvision", "timm", "transformers")  # whose layers a model may have


def weights_digest(network: nn.Module, record: ModelRecord) -> str:
    """Return a digest of the weights, and of the changes that `assume` made to the network."""
    hasher = _hashed_state(network)
    if record.own_sources is not None:  # a named architecture with the same weights is another model
        hasher.update(b"own code")
    if record.switches:
        hasher.update(str(sorted(record.switches.items())).encode())
    return hasher.hexdigest()[:16]


def alias_of(network: nn.Module, record: ModelRecord) -> str | None:
    """Return the other digest under which files may know these weights, if there is one."""
    return None if record.own_sources is None else former_fingerprint(_hashed_state(network), network, record)


def _hashed_state(network: nn.Module) -> "hashlib._Hash":
    hasher = hashlib.sha256()
    for key, tensor in sorted(network.state_dict().items()):
        if isinstance(tensor, Tensor) and not key.endswith("num_batches_tracked"):
            hasher.update(f"{key} {tensor.dtype} {tuple(tensor.shape)}".encode())
            hasher.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hasher


def identity_of(network: nn.Module, record: ModelRecord, outputs: nn.Module, shape: tuple[int, ...]) -> ModelIdentity:
    """Return the identity of a network. `outputs` gives all that it computes of images of that (C, H, W)."""
    weights = weights_digest(network, record)
    alias = alias_of(network, record)
    model = unwrapped_float32(outputs)
    like = like_parameters(model)
    with seeded(0):
        response = _response(model, shape, like)  # first, so that what a model sets up in its first pass is no call
        calls = call_digest(model, shape, like)
    return ModelIdentity(weights, calls and calls[:24], _environment(like.device), response, alias)


def _response(model: Callable[[Tensor], object], shape: tuple[int, ...], like: Tensor) -> list[float] | None:
    def outputs_of(image: np.ndarray) -> np.ndarray:
        batch = torch.tensor(image[None]).to(like)
        return logits_of(model(batch), 1).double().cpu().numpy()

    try:
        with Evaluation(model, like.device):
            return response_of(outputs_of, shape)
    except Exception as error:  # the user's code can raise anything, and whatever runs the model will report it
        if is_out_of_memory(error):
            raise
        return None


@cache
def _environment(device: torch.device) -> str:
    """Name what, beside a model's own code, can change its calls or the last bits of the constants that it makes."""
    parts = []
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            parts.append(f"{library} {metadata.version(library)}")
    processor = f"{platform.system()} {platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return ", ".join([*parts, processor, device_name(device)])
