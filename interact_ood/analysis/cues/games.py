"""Games of two sets, from the games of their images. Each has a row for each group, and its value is their mean.

A group's row is what its images contribute to the value, as in DeLong's interval for an AUROC. Groups are matched
apart, so their rows are independent, and their spread holds the chance in both sets and in the matching.
"""

import numpy as np

from ...attribution.cues.run import SetGames
from ...detection.metrics import placements


def _excess_by_group(games: SetGames, is_member: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Return (groups, 2^n): what each group adds to the mean of one side's numbers, times the number of groups."""
    n_groups = games.group.max() + 1
    in_group = games.group[is_member] == np.arange(n_groups)[:, None]
    return in_group @ (numbers - numbers.mean(axis=0)) * n_groups / len(numbers)


def auroc_game(games: SetGames) -> np.ndarray:
    """Return the chance that an ID image scores above one of the second set, in each coalition."""
    coalitions = list(zip(games.values[games.is_id].T, games.values[~games.is_id].T, strict=True))
    wins = np.stack([placements(inside, outside) for inside, outside in coalitions], axis=1)
    losses = 1 - np.stack([placements(outside, inside) for inside, outside in coalitions], axis=1)
    return (
        wins.mean(axis=0) + _excess_by_group(games, games.is_id, wins) + _excess_by_group(games, ~games.is_id, losses)
    )


def flagged_game(games: SetGames, threshold: float) -> np.ndarray:
    """Return the share of the second set that is flagged, less that of the ID set, in each coalition.

    The difference counts, since a cue such as sharpness is matched by editing the ID images.
    """
    is_flagged = (games.values < threshold).astype(float)
    inside = is_flagged[games.is_id]
    outside = is_flagged[~games.is_id]
    excess = outside.mean(axis=0) - inside.mean(axis=0)
    return excess + _excess_by_group(games, ~games.is_id, outside) - _excess_by_group(games, games.is_id, inside)
