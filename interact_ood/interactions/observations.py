"""A sampled game as a fit sees it."""

from dataclasses import dataclass

import numpy as np

from .sampling import Sample


@dataclass(frozen=True)
class Observations:
    """The distinct coalitions among a sample's draws and flips, in the order in which they were played.

    Attributes:
        values: Their rewards, less `centre` and over `scale`. A constant game has scale 0, and all its values are 0.
        draw_places: For each draw, its place among the coalitions.
        twin_places: For each draw, the place of its flip, or else its own again.
        repeats: For each draw, how often its coalition was played.
    """

    sample: Sample
    present: np.ndarray
    values: np.ndarray
    centre: float
    scale: float
    draw_places: np.ndarray
    twin_places: np.ndarray
    repeats: np.ndarray

    @property
    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """Two masks that divide the draws."""
        odd = np.arange(len(self.draw_places)) % 2 == 1
        return ~odd, odd


def observations_of(sample: Sample, values: np.ndarray) -> Observations:
    """Return what a fit needs of a sample and its rewards."""
    used = np.union1d(sample.draws, sample.flips)
    known: dict[bytes, int] = {}
    places = np.array([known.setdefault(row.tobytes(), len(known)) for row in sample.present[used]])
    _, first_uses, counts = np.unique(places, return_index=True, return_counts=True)
    present = sample.present[used[first_uses]]
    draw_places = places[np.searchsorted(used, sample.draws)]
    twin_places = draw_places.copy()
    twin_places[sample.flipped] = places[np.searchsorted(used, sample.flips)]

    rewards = values[used]
    centre = float(rewards.mean())
    scale = float(rewards.std()) if np.ptp(rewards) else 0.0
    unit_values = (rewards[first_uses] - centre) / (scale or np.inf)
    return Observations(sample, present, unit_values, centre, scale, draw_places, twin_places, counts[draw_places])
