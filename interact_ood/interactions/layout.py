"""Where the players lie in the picture, and which sets of them are neighbours."""

from itertools import combinations

import numpy as np

_PAIRED, _GROUPED = 20, 8  # nearest players: on a grid, those within a knight's move, and those that touch
_TOUCHING = 1.5  # the diagonal of a grid's cell, and a little more
LARGEST_TERM = 4


def distances(players: np.ndarray) -> np.ndarray:
    """(n, n): between the centres of a player map's regions, in units of the usual distance to the nearest one."""
    inside = players >= 0
    sizes = np.bincount(players[inside])
    centres = np.stack([np.bincount(players[inside], axis) / sizes for axis in np.nonzero(inside)], 1)
    apart = np.linalg.norm(centres[:, None] - centres, axis=2)
    return apart / max(1, np.median(np.sort(apart, axis=1)[:, :2][:, -1]))


def _among_nearest(apart: np.ndarray, count: int) -> np.ndarray:
    near = apart <= np.sort(apart, axis=1)[:, : count + 1][:, -1:] + 1e-9
    return (near | near.T) & ~np.eye(len(apart), dtype=bool)


def touching(apart: np.ndarray) -> np.ndarray:
    return _among_nearest(apart, _GROUPED) & (apart <= _TOUCHING)


def local_terms(apart: np.ndarray) -> list[tuple[int, ...]]:
    """Every player, the near pairs, and threes and fours that all touch: on a grid, the parts of each 2x2 window."""
    close, terms = touching(apart), [(player,) for player in range(len(apart))]
    groups = [tuple(pair) for pair in np.argwhere(np.triu(_among_nearest(apart, _PAIRED))).tolist()]
    for first in range(len(apart)):
        later = (first + 1 + np.flatnonzero(close[first, first + 1 :])).tolist()[:_GROUPED]
        for others in (others for size in range(2, LARGEST_TERM) for others in combinations(later, size)):
            groups += [(first, *others)] * all(close[pair] for pair in combinations(others, 2))
    return [*terms, *groups]
