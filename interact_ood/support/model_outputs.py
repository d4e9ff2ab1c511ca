"""What a model is to this package, and how its logits are found in whatever it returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from .errors import InputError, brief, input_error, is_out_of_memory

Model = Callable[[Tensor], Any]

_OUTPUT_KEYS = ("logits", "logit", "out", "output")


class Ensemble(NamedTuple):
    """Logits that are a mean over views. Each view rearranges the pixels, and takes some of the network's outputs."""

    network: Model
    views: Sequence[tuple[Callable[[np.ndarray], np.ndarray], slice]]


def logits_of(output: Any, batch_size: int) -> Tensor:
    """Return the (batch, classes) logits in whatever a model returned."""
    logits = _tensor_in(output)
    if batch_size == 1 and logits.ndim < 2:  # a bare squeeze() also drops a batch of one
        return logits.reshape(1, -1)
    if logits.shape[:1] != (batch_size,) or logits.shape[2:].numel() != 1:
        raise InputError(
            f"The model must return logits of shape (batch, classes), but gave {tuple(logits.shape)} "
            f"for {batch_size} images."
        )
    return logits.reshape(batch_size, -1)


def _tensor_in(output: Any) -> Tensor:
    if isinstance(output, Mapping):
        keys = [key for key in _OUTPUT_KEYS if key in output] or list(output)
        if len(keys) != 1 and "logits" not in keys:
            raise InputError(f"The model returns the keys {list(output)}: name the one to explain 'logits'.")
        return _tensor_in(output[keys[0]])
    if hasattr(output, "logits"):
        return _tensor_in(output.logits)
    if isinstance(output, tuple | list) and output:
        return _tensor_in(output[0])
    if not isinstance(output, Tensor) or not output.is_floating_point():
        kind = output.dtype if isinstance(output, Tensor) else type(output).__name__
        raise InputError(f"The model must return floating-point logits, but returns {kind}.")
    return output


def first_logits(model: Model, image: Tensor) -> Tensor:
    """Return the (1, classes) logits of a (1, C, H, W) image, or say that the model cannot take such an image."""
    try:
        return logits_of(model(image), 1)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        raise input_error(
            f"The model fails on an image of shape {tuple(image.shape[1:])} ({brief(error)}).",
            "Give the side that it expects as {input_size}. For a one-channel model, give one number each as {mean} "
            "and {std}.",
        ) from error
