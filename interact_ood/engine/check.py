"""A few coalitions of each image through the unmodified model, to hold an engine's logits against."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..support.errors import InputError, NotFiniteError
from ..support.guard import Model
from .dense import MaskedImages, dense_batches
from .reference import float64_logits

CHECKS = 8
PASSES_IN_FLOAT64 = 5 * CHECKS  # what they cost then
TOLERANCE = 2e-5  # of the largest logit
GROSS_ERROR = 1e-3  # of the largest logit: more than rounding explains
_NOT_REPEATABLE = (
    "The model gives different logits for the same image: even in evaluation mode it is random, or mixes the images "
    "of a batch. Look for dropout with training=True, or BatchNorm without running statistics. If you changed the "
    "model after making its game, make a new one."
)


def _scales(logits: np.ndarray) -> np.ndarray:
    """What each class's errors are held against: the largest logit, unless that hardly moves.

    A model may rule classes out with a constant such as -1e9, which would otherwise excuse any error in the others.
    """
    low, high = logits.min(axis=0).astype(float), logits.max(axis=0).astype(float)
    sizes = np.maximum(np.abs(low), np.abs(high))
    moving = sizes[high - low > 0.01 * sizes]
    return np.maximum(sizes, max(moving.max(), min(1, sizes.max())) if moving.size else sizes.max() or 1)


def _to_array(parts: list[Tensor]) -> np.ndarray:
    return torch.cat(parts).cpu().double().numpy()


def require_finite(logits: np.ndarray) -> None:
    if not np.isfinite([logits.min(), logits.max()]).all():
        raise NotFiniteError("The model returns NaN or infinite logits. Check its weights and the input statistics.")


def require_repeated(logits: np.ndarray, full_alone: np.ndarray) -> None:
    """The cheapest check of the dense engine: the full coalition must give the same outside its batch."""
    if not (np.abs(logits[-1] - full_alone) <= GROSS_ERROR * _scales(logits)).all():
        raise InputError(_NOT_REPEATABLE)


def check_places(count: int, checks: int = CHECKS) -> np.ndarray:
    """Among so many coalitions: the first, the last, and a fixed sample of the rest."""
    between = np.random.default_rng(0).choice(max(count - 2, 0), max(min(checks, count) - 2, 0), replace=False) + 1
    return np.array([0, *between, count - 1][:count])


class Check:
    """The unmodified model on the `images`, which are at `places` among an engine's.

    Its logits in float64 come first if they are `wanted`, and else only where its own leave the matter open.
    """

    def __init__(
        self, model: Model, images: MaskedImages | Tensor, places: np.ndarray, batch_size: int, wanted: bool
    ) -> None:
        self._model, self._images, self.places = model, images, places
        # The batches must differ from any engine's, to show a model that mixes the images of a batch.
        self._batch_size = max(1, min(len(places), batch_size) // 2)
        self._first = self.exact if wanted and np.isfinite(self.exact).all() else self._own

    @cached_property
    def exact(self) -> np.ndarray:
        """In float64; NaN if the model cannot run in it."""
        starts = range(0, len(self.places), self._batch_size)
        parts = [float64_logits(self._model, self._images[start : start + self._batch_size]) for start in starts]
        wide = [part for part in parts if part is not None]
        return _to_array(wide) if len(wide) == len(parts) else np.nan * self._own

    @cached_property
    def _own(self) -> np.ndarray:
        own = _to_array([part.clone() for _, part in dense_batches(self._model, self._images, self._batch_size)])
        require_finite(own)
        return own

    def agrees(self, logits: np.ndarray, tolerance: float = TOLERANCE) -> bool:
        found = logits[self.places]
        if not np.isfinite([logits.min(), logits.max()]).all() or found.shape != self._first.shape:
            return False
        if (np.abs(found - self._first) <= tolerance * (scales := _scales(logits))).all():
            return True
        # A badly conditioned model differs from its own float64 by more than the tolerance.
        own_error = np.nan_to_num(np.abs(self.exact - self._own) / scales).max()
        return bool((np.abs(found - self._own) <= min(max(tolerance, 10 * own_error), GROSS_ERROR) * scales).all())

    def require_repeatable(self, logits: np.ndarray) -> None:
        """For logits that the unmodified model gave itself."""
        if not self.agrees(logits, GROSS_ERROR):
            raise InputError(_NOT_REPEATABLE)
