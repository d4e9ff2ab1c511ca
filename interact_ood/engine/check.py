"""A few coalitions of each image through the unmodified model, to hold an engine's logits against."""

from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..support.errors import InputError, NotFiniteError
from ..support.guard import Model, logits_of
from .dense import MaskedImages
from .reference import float64_logits

CHECKS = 8
TOLERANCE = 2e-5  # of the largest logit
GROSS_ERROR = 1e-3  # of the largest logit: more than rounding explains
_NOT_REPEATABLE = (
    "The model gives different logits for the same image: even in evaluation mode it is random, or mixes the images "
    "of a batch. Look for dropout with training=True, or BatchNorm without running statistics."
)


def _largest(logits: np.ndarray) -> float:
    return float(np.abs([logits.min(), logits.max()]).max())


def _to_array(logits: torch.Tensor | None) -> Any:
    return None if logits is None else logits.to("cpu", torch.float64, copy=True).numpy()


def require_finite(logits: np.ndarray) -> None:
    if not np.isfinite(_largest(logits)):
        raise NotFiniteError("The model returns NaN or infinite logits. Check its weights and the input statistics.")


def require_repeated(logits: np.ndarray, full_alone: np.ndarray) -> None:
    """The cheapest check of the dense engine: the full coalition must give the same outside its batch."""
    if not np.abs(logits[-1] - full_alone).max() <= GROSS_ERROR * _largest(logits):
        raise InputError(_NOT_REPEATABLE)


def check_coalitions(n_players: int) -> np.ndarray:
    """The empty and the full coalition, and a fixed sample of the rest."""
    full = (1 << n_players) - 1
    between = np.random.default_rng(0).choice(full - 1, min(CHECKS - 2, full - 1), replace=False) + 1
    return np.array([0, *between, full])


class Check:
    """The unmodified model on the `check_coalitions`.

    Attributes:
        exact: Their logits in float64; NaN if the model cannot run in it.
    """

    def __init__(self, model: Model, images: MaskedImages, n_players: int, batch_size: int) -> None:
        self._model, self._images = model, images
        self.coalitions = check_coalitions(n_players)
        # The batches must differ from any engine's, to show a model that mixes the images of a batch.
        n_batches = max(1 + (len(self.coalitions) == 2**n_players), -(-len(self.coalitions) // (4 * batch_size)))
        self._batches = np.array_split(self.coalitions, n_batches)
        wide = [_to_array(float64_logits(model, images(batch))) for batch in self._batches]
        self.exact = np.concatenate(wide) if all(part is not None for part in wide) else np.nan * self._own
        require_finite(self.exact if np.isfinite(self.exact).all() else self._own)

    @cached_property
    def _own(self) -> np.ndarray:
        """The logits in the model's own precision. They are needed only if float64 does not settle the matter."""
        own = np.concatenate([_to_array(logits_of(self._model(self._images(b)), len(b))) for b in self._batches])
        require_finite(own)
        return own

    def agrees(self, logits: np.ndarray, tolerance: float = TOLERANCE) -> bool:
        scale, found = _largest(logits), logits[self.coalitions]
        if np.isfinite(scale) and np.abs(found - self.exact).max() <= tolerance * scale:
            return True
        # A badly conditioned model differs from its own float64 by more than the tolerance.
        own_error = np.nan_to_num(np.abs(self.exact - self._own)).max()
        allowed = min(max(tolerance * scale, 10 * own_error), GROSS_ERROR * scale)
        return bool(np.isfinite(scale) and np.abs(found - self._own).max() <= allowed)

    def require_repeatable(self, logits: np.ndarray) -> None:
        """For logits that the unmodified model gave itself."""
        if not self.agrees(logits, GROSS_ERROR):
            raise InputError(_NOT_REPEATABLE)
