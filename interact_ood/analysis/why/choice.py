"""Which images to explain, and the control of each."""

from dataclasses import dataclass

import numpy as np

from .decisions import FALSE_ALARM, MISS, Decisions
from .groups import Group


@dataclass(frozen=True, eq=False)
class Choice:
    """An image to explain, at its place in a set, and the number of the group that it is in."""

    decisions: Decisions
    place: int
    group: int | None = None

    @property
    def score(self) -> float:
        return float(self.decisions.scores[self.place])

    @property
    def flagged(self) -> bool:
        return bool(self.decisions.flagged[self.place])


def group_numbers(decisions: Decisions, groups: list[Group]) -> np.ndarray:
    """Return the number of each image's group, and 0 for one in none."""
    numbers = np.zeros(len(decisions.index), int)
    for group in groups:
        if group.set_name == decisions.name:
            numbers[group.members] = group.number
    return numbers


def worst_first(decisions: Decisions) -> np.ndarray:
    """Return the places of a set's errors, from the one furthest across the threshold to the nearest."""
    errors = np.flatnonzero(decisions.wrong)
    direction = -1 if decisions.kind == MISS else 1
    return errors[np.argsort(direction * decisions.scores[errors], kind="stable")]


def chosen_errors(decisions: Decisions, groups: list[Group], count: int, worst: bool) -> list[Choice]:
    """Return so many errors of a set: its `worst`, or else one for each group and then ordinary ones."""
    numbers = group_numbers(decisions, groups)
    ranked = worst_first(decisions)
    if worst:
        places = ranked[:count].tolist()
    else:
        places = [int(group.typical[0]) for group in groups if group.set_name == decisions.name][:count]
        places += _evenly_spaced(ranked[numbers[ranked] == 0], count - len(places))
        places += _evenly_spaced(ranked[~np.isin(ranked, places)], count - len(places))
    return [Choice(decisions, place, int(numbers[place]) or None) for place in places]


def _evenly_spaced(ranked: np.ndarray, count: int) -> list[int]:
    """Return the middle of each of so many equal stretches."""
    count = min(count, len(ranked))
    return [int(ranked[(2 * step + 1) * len(ranked) // (2 * count)]) for step in range(count)]


def control_for(choice: Choice, sets: list[Decisions]) -> Choice | None:
    """Return the image with the nearest score among those that rightly get the same decision, if there is one."""
    kind = MISS if choice.flagged else FALSE_ALARM
    pixels = choice.decisions.pixels(choice.place)
    controls = []
    for decisions in sets:
        if decisions.kind == kind:
            right = np.flatnonzero(~decisions.wrong)
            # Two, since a given image may itself be one of a set.
            nearest = right[np.argsort(np.abs(decisions.scores[right] - choice.score), kind="stable")[:2]].tolist()
            controls += [Choice(decisions, place) for place in nearest]
    others = [control for control in controls if not np.array_equal(control.decisions.pixels(control.place), pixels)]
    return min(others, key=lambda control: abs(control.score - choice.score), default=None)


def typical_place(inside: Decisions) -> int:
    """Return the place of the ID image with the median score."""
    return int(np.argsort(inside.scores, kind="stable")[len(inside.scores) // 2])
