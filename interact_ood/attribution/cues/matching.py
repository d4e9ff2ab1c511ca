"""Which value of each cue every image of a group takes, in each coalition.

The absent cues are matched one after another, in the order of the players. Each is measured on the images as the
earlier edits left them, so a difference that those have removed is not removed twice.
"""

from collections.abc import Sequence

import numpy as np

from .cue import Cue, Range, edited, measured

# Gaps between two sides' means, in standard errors.
_CHANCE_GAP = 2.5
_CERTAIN_GAP = 4


def _at_same_rank(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return for each value the one that has its rank among the others, interpolated if their numbers differ."""
    ranks = values.argsort(kind="stable").argsort()
    ranks_of_others = np.arange(len(others))
    return np.interp((ranks + 0.5) / len(values), (ranks_of_others + 0.5) / len(others), np.sort(others))


def _part_of_the_way(inside: np.ndarray, outside: np.ndarray) -> float:
    """Return how far the ID side goes to meet the other: halfway if they differ by chance, and not at all if clearly.

    Any edit tends to lower a score. If only one side were edited, a gap of mere chance would seem to have an effect.
    """
    gap = abs(inside.mean() - outside.mean())
    error = np.sqrt(sum(side.var() / max(len(side) - 1, 1) for side in (inside, outside)))
    if gap > _CERTAIN_GAP * error:
        return 0
    if gap <= _CHANCE_GAP * error:
        return 0.5
    return float(np.interp(gap / error, [_CHANCE_GAP, _CERTAIN_GAP], [0.5, 0]))


def _meeting_values(toward: str, inside: np.ndarray, outside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the value at which each image of either side meets the other side's of its rank."""
    for_inside = _at_same_rank(inside, outside)
    for_outside = _at_same_rank(outside, inside)
    if toward == "lower":
        return np.minimum(inside, for_inside), np.minimum(outside, for_outside)
    if toward == "higher":
        return np.maximum(inside, for_inside), np.maximum(outside, for_outside)
    part = _part_of_the_way(inside, outside)

    def between(of_inside: np.ndarray, of_outside: np.ndarray) -> np.ndarray:
        return of_inside + part * (of_outside - of_inside)

    if toward == "id":
        return between(inside, for_inside), between(for_outside, outside)
    centre = between(np.median(inside), np.median(outside))

    def narrower(of_inside: np.ndarray, of_outside: np.ndarray) -> np.ndarray:
        first = of_inside - np.median(inside)
        second = of_outside - np.median(outside)
        return centre + np.where(np.abs(first) <= np.abs(second), first, second)

    return narrower(inside, for_inside), narrower(for_outside, outside)


def matched_values(cue: Cue, values: np.ndarray, is_id: np.ndarray) -> np.ndarray:
    """Return the values at which both sides have one distribution. An image that is to stay as it is gets NaN."""
    rows = values.reshape(len(values), -1)
    has_value = ~np.isnan(rows).any(axis=1)
    inside = np.flatnonzero(is_id & has_value)
    outside = np.flatnonzero(~is_id & has_value)
    wanted = rows.copy()
    if len(inside) and len(outside):
        for entry in wanted.T:
            entry[inside], entry[outside] = _meeting_values(cue.toward, entry[inside], entry[outside])
    moves = has_value & (np.abs(wanted - rows) > cue.tolerance).any(axis=1)
    return np.where(moves[:, None], wanted, np.nan).reshape(values.shape)


def is_moved(wanted: np.ndarray) -> np.ndarray:
    """Return which of the images are to be edited."""
    return ~np.isnan(wanted.reshape(len(wanted), -1)[:, 0])


def plan_edits(cues: Sequence[Cue], images: np.ndarray, is_id: np.ndarray, pixel_range: Range) -> list[np.ndarray]:
    """Return for each cue the values that each image takes where that cue is absent.

    The first axis of each array is the image. The second is the coalition of the earlier players.
    """
    plans: list[dict[int, np.ndarray]] = [{} for _ in cues]

    def match(player: int, coalition: int, so_far: np.ndarray) -> None:
        cue = cues[player]
        wanted = matched_values(cue, measured(cue, so_far), is_id)
        plans[player][coalition] = wanted
        if player + 1 == len(cues):
            return
        match(player + 1, coalition | (1 << player), so_far)
        moved = is_moved(wanted)
        without_cue = so_far.copy()
        if moved.any():
            without_cue[moved] = edited(cue, so_far[moved], wanted[moved], pixel_range)
        match(player + 1, coalition, without_cue)

    match(0, 0, images)
    return [np.stack([plan[coalition] for coalition in sorted(plan)], axis=1) for plan in plans]
