"""Effects and pairs of a sampled game, with intervals and a measure of fit that do not trust the fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .held_out import HeldOutErrors
from .observations import Observations
from .process import Posterior
from .statistics import explained_interval


@dataclass(frozen=True)
class HalfFit:
    """The fit to all coalitions by a prior that was tuned on half of the draws, and its errors on the other half."""

    posterior: Posterior
    errors: np.ndarray

    @cached_property
    def differences(self) -> np.ndarray:
        return self.posterior.differences()


@dataclass(frozen=True)
class Surrogate:
    """A fit to a game's samples: the mean of the two `final` ones. Called with coalitions, it predicts their rewards.

    Attributes:
        apart: The fits whose priors know nothing of the other half.
        final: Those whose priors also know every distant pair that was found. They may be the same.
        level: That of the intervals.
    """

    seen: Observations
    apart: list[HalfFit]
    final: list[HalfFit]
    level: float

    def __call__(self, present: np.ndarray) -> np.ndarray:
        return self.seen.centre + self.seen.scale * np.mean([fit.posterior(present) for fit in self.final], axis=0)

    @cached_property
    def differences(self) -> np.ndarray:
        """(n, n): the effects on the diagonal, and the pairs off it."""
        return self.seen.scale * np.mean([fit.differences for fit in self.final], axis=0)

    @cached_property
    def intervals(self) -> np.ndarray:
        """(n, n, 2): the ends of the differences' intervals, which hold each for itself."""
        return self._widened_to_hold(*self._held_out(self.apart).intervals(self.level))

    @cached_property
    def joint_intervals(self) -> np.ndarray:
        """(n, n, 2): off the diagonal, ends that hold for all pairs at once.

        They allow for a search among all pairs. So both halves may know every pair that it found, which matters where
        the few draws that show a pair all fell into one half.
        """
        return self._widened_to_hold(*self._held_out(self.final).joint_intervals(self.level))

    @cached_property
    def faithfulness(self) -> tuple[float, float, float]:
        """The R^2 on unseen coalitions, and the ends of its interval."""
        return _faithfulness(self._held_out(self.apart).errors, self.seen, self.level)

    def _held_out(self, fits: list[HalfFit]) -> HeldOutErrors:
        seen = self.seen
        errors = np.zeros(len(seen.draw_places))
        fitted = np.zeros_like(fits[0].differences)
        for fit, half in zip(fits, seen.halves, strict=True):
            errors[~half] = fit.errors
            fitted += fit.differences * np.mean(~half)
        return HeldOutErrors(seen.sample, fitted, errors, seen.repeats)

    def _widened_to_hold(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return a unit game's intervals at this game's scale, widened to hold the fit's own values."""
        scale = self.seen.scale
        return np.stack(
            [np.minimum(scale * low, self.differences), np.maximum(scale * high, self.differences)], axis=-1
        )


def _faithfulness(errors: np.ndarray, seen: Observations, level: float) -> tuple[float, float, float]:
    """Return the R^2 of the draws' held-out errors, with an interval on the logarithm of what it leaves."""
    drawn = seen.values[seen.draw_places]
    if not np.ptp(drawn):  # a constant game is fitted perfectly, and one that only flips have seen to change not at all
        value = 0.0 if seen.scale else 1.0
        return value, value, value
    unexplained = errors**2 + 1e-30
    total = (drawn - drawn.mean()) ** 2
    influence = unexplained / unexplained.sum() - total / total.sum()
    error = float(np.linalg.norm(influence))
    value, low, high = explained_interval(unexplained.sum() / total.sum(), influence, error, level).tolist()
    return value, low, high
