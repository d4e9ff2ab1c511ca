"""How far two sets differ in a cue, before and after it is matched. Clipping can keep an edit from its goal."""

from dataclasses import dataclass

import numpy as np

from ...attribution.cues.run import SetGames, StoredCue

_QUANTILES = (np.arange(200) + 0.5) / 200
_SMALL_GAP = 0.25  # in standard deviations: two samples of 30 images from one set often differ by more
_SMALL_PART = 0.25  # of the gap before matching


@dataclass(frozen=True)
class Gap:
    """The mean distance between the two sets' values of equal rank, in standard deviations of the unedited images.

    Both are None if most images of a set have no value of the cue, as flat images have no sharpness.

    Attributes:
        before: Between the images as they are.
        after: The larger of that with only this cue matched and that with all cues matched.
    """

    before: float | None
    after: float | None

    @property
    def is_matched(self) -> bool:
        if self.before is None or self.after is None:
            return False
        return self.after <= max(_SMALL_GAP, _SMALL_PART * self.before)


def _sides(values: np.ndarray, is_id: np.ndarray) -> list[np.ndarray] | None:
    """Return the (images, entries) values of each set, or None if most images of one have none."""
    has_value = ~np.isnan(values).any(axis=1)
    if min(has_value[is_id].mean(), has_value[~is_id].mean()) < 0.5:
        return None
    return [values[has_value & is_id], values[has_value & ~is_id]]


def _distance(sides: list[np.ndarray], spread: np.ndarray, tolerance: float) -> float:
    """Return Wasserstein's distance in that entry of the cue in which it is largest."""
    inside, outside = (np.quantile(side, _QUANTILES, axis=0, method="hazen") for side in sides)
    beyond_tolerance = np.maximum(0, np.abs(inside - outside).mean(axis=0) - tolerance)
    return float(np.max(beyond_tolerance / np.maximum(spread, tolerance)))


def _gap(cue: StoredCue, values: np.ndarray, is_id: np.ndarray) -> Gap:
    originals, *matched = (_sides(stage, is_id) for stage in values.swapaxes(0, 1))
    if originals is None or matched[0] is None:
        return Gap(None, None)
    spread = np.sqrt(np.mean([side.var(axis=0) for side in originals], axis=0))
    # Matching the other cues may have left nothing of this one, in both sets.
    after = max(_distance(sides, spread, cue.tolerance) for sides in matched if sides is not None)
    return Gap(_distance(originals, spread, cue.tolerance), after)


def gaps_of(cues: list[StoredCue], games: SetGames) -> dict[str, Gap]:
    return {cue.name: _gap(cue, values, games.is_id) for cue, values in zip(cues, games.cue_values, strict=True)}
