"""A few coalitions of each image through the unmodified model, to hold an engine's logits against."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..support.errors import InputError, NotFiniteError, spell
from ..support.model_outputs import Model
from .dense import MaskedImages, dense_batches
from .reference import float64_logits

CHECKS = 8
PASSES_IN_FLOAT64 = 5 * CHECKS  # what the checks cost in float64, counted in ordinary passes
TOLERANCE = 2e-5  # of the largest logit
GROSS_ERROR = 1e-3  # of the largest logit: more than rounding explains
_NOT_REPEATABLE = (
    "The model gives different logits for the same image: even in evaluation mode it is random, or mixes the images "
    "of a batch. Look for dropout with training=True, or BatchNorm without running statistics. If you changed the "
    "model after making its game, make a new one."
)


def _scales(logits: np.ndarray) -> np.ndarray:
    """Return what each class's errors are held against: the largest logit, unless that hardly moves.

    A model may rule classes out with a constant such as -1e9, which would otherwise excuse any error in the others.
    """
    low = logits.min(axis=0).astype(float)
    high = logits.max(axis=0).astype(float)
    sizes = np.maximum(np.abs(low), np.abs(high))
    moving_sizes = sizes[high - low > 0.01 * sizes]
    if not moving_sizes.size:
        return np.maximum(sizes, sizes.max() or 1)
    return np.maximum(sizes, max(moving_sizes.max(), min(1, sizes.max())))


def _to_array(batches: list[Tensor]) -> np.ndarray:
    return torch.cat(batches).cpu().double().numpy()


def _is_finite(logits: np.ndarray) -> bool:
    return bool(np.isfinite([logits.min(), logits.max()]).all())


def _are_close(logits: np.ndarray, expected: np.ndarray, allowed_errors: np.ndarray) -> bool:
    return bool((np.abs(logits - expected) <= allowed_errors).all())


def require_finite(logits: np.ndarray) -> None:
    if not _is_finite(logits):
        raise NotFiniteError(
            f"The model returns NaN or infinite logits. Check its weights, and the {spell('mean')} and {spell('std')} "
            "that normalise its input. If only hidden patches cause it, try another mask, as with "
            f"{spell('baseline', 'blur')}."
        )


def require_repeated(logits: np.ndarray, full_alone: np.ndarray) -> None:
    """Make the cheapest check of the dense engine: the full coalition must give the same outside its batch."""
    if not _are_close(logits[-1], full_alone, GROSS_ERROR * _scales(logits)):
        raise InputError(_NOT_REPEATABLE)


def check_places(count: int) -> np.ndarray:
    """Return the places to check among `count` coalitions: the first, the last, and a fixed sample of the rest."""
    n_inner = max(count - 2, 0)
    inner = 1 + np.random.default_rng(0).choice(n_inner, min(CHECKS - 2, n_inner), replace=False)
    return np.array([0, *inner, count - 1][:count])


class Check:
    """The unmodified model on the `images`, which are at `places` among an engine's.

    With `in_float64`, its logits in float64 come first. Otherwise they are made only if its own leave the matter open.
    """

    def __init__(
        self, model: Model, images: MaskedImages | Tensor, places: np.ndarray, batch_size: int, in_float64: bool
    ) -> None:
        self._model = model
        self._images = images
        self.places = places
        # The batches must differ from any engine's, to show a model that mixes the images of a batch.
        self._batch_size = max(1, min(len(places), batch_size) // 2)
        self._expected = self.exact if in_float64 and np.isfinite(self.exact).all() else self._own

    @cached_property
    def exact(self) -> np.ndarray:
        """The logits in float64, or NaN if the model cannot run in it."""
        batches = []
        for start in range(0, len(self.places), self._batch_size):
            logits = float64_logits(self._model, self._images[start : start + self._batch_size])
            if logits is None:
                return np.nan * self._own
            batches.append(logits)
        return _to_array(batches)

    @cached_property
    def _own(self) -> np.ndarray:
        """The logits in the model's own precision."""
        batches = dense_batches(self._model, self._images, self._batch_size)
        own = _to_array([logits.clone() for _, logits in batches])
        require_finite(own)
        return own

    def agrees(self, logits: np.ndarray, tolerance: float = TOLERANCE) -> bool:
        """Return whether an engine's logits of all coalitions are the model's at the checked places."""
        checked = logits[self.places]
        if not _is_finite(logits) or checked.shape != self._expected.shape:
            return False
        scales = _scales(logits)
        if _are_close(checked, self._expected, tolerance * scales):
            return True
        # A badly conditioned model differs from its own float64 by more than the tolerance.
        own_error = np.nan_to_num(np.abs(self.exact - self._own) / scales).max()
        wider_tolerance = min(max(tolerance, 10 * own_error), GROSS_ERROR)
        return _are_close(checked, self._own, wider_tolerance * scales)

    def require_repeatable(self, logits: np.ndarray) -> None:
        """Refuse a model that disagrees with these logits, which it has given itself."""
        if not self.agrees(logits, GROSS_ERROR):
            raise InputError(_NOT_REPEATABLE)
