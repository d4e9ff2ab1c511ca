"""A few coalitions of each image through the unmodified model, to hold an engine's logits against."""

import numpy as np
import torch

from ..errors import InputError
from .dense import MaskedImages
from .guard import Model, logits_of
from .reference import float64_logits

CHECKS = 8
TOLERANCE = 2e-5  # of the largest logit
GROSS_ERROR = 1e-3  # of the largest logit: more than rounding explains


def _largest(logits: np.ndarray) -> float:
    return float(np.abs([logits.min(), logits.max()]).max())


def _require_finite(logits: np.ndarray) -> None:
    if not np.isfinite(_largest(logits)):
        raise InputError("The model returns NaN or infinite logits. Check its weights and the input statistics.")


class Check:
    """The empty and the full coalition, and a fixed sample of the rest.

    Attributes:
        expected: Their logits.
        exact: Their logits in float64; NaN if the model cannot run in it.
    """

    def __init__(self, model: Model, images: MaskedImages, n_players: int, batch_size: int) -> None:
        full = (1 << n_players) - 1
        between = np.random.default_rng(0).choice(full - 1, min(CHECKS - 2, full - 1), replace=False) + 1
        self.coalitions = np.array([0, *between, full])
        expected, exact = [], []
        # At least two batches, so that they differ from any engine's and show a model that mixes a batch.
        for batch in np.array_split(self.coalitions, max(2, -(-len(self.coalitions) // batch_size))):
            logits = logits_of(model(images(batch)), len(batch)).to("cpu", torch.float64, copy=True)
            wide = float64_logits(model, images(batch))
            expected.append(logits)
            exact.append(torch.full_like(logits, torch.nan) if wide is None else wide.to("cpu", copy=True))
        self.expected, self.exact = torch.cat(expected).numpy(), torch.cat(exact).numpy()
        _require_finite(self.expected)

    def agrees(self, logits: np.ndarray, tolerance: float = TOLERANCE) -> bool:
        scale = _largest(logits)
        # A badly conditioned model differs from its own float64 by more than the tolerance.
        own_error = np.nan_to_num(np.abs(self.exact - self.expected)).max()
        allowed = min(max(tolerance * scale, 10 * own_error), GROSS_ERROR * scale)
        return bool(np.isfinite(scale) and np.abs(logits[self.coalitions] - self.expected).max() <= allowed)

    def require_repeatable(self, logits: np.ndarray) -> None:
        """For logits that the unmodified model gave itself."""
        _require_finite(logits)
        if not self.agrees(logits, GROSS_ERROR):
            raise InputError(
                "The model gives different logits for the same image: even in evaluation mode it is random, or "
                "mixes the images of a batch. Look for dropout with training=True, or BatchNorm without running "
                "statistics."
            )
