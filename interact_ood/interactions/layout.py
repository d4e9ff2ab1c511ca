"""Where the players lie in the picture, and which sets of them are neighbours."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

LARGEST_TERM = 4  # players
_NEAREST_IN_PAIRS = 20  # on a grid, the players within a knight's move
_NEAREST_IN_GROUPS = 8  # on a grid, those that touch
_TOUCHING = 1.5  # the diagonal of a grid's cell, and a little more


def player_distances(players: np.ndarray) -> np.ndarray:
    """Return the (n, n) distances between the centres of a player map's regions.

    Their unit is the median distance from a region to its nearest neighbour.
    """
    inside = players >= 0
    owners = players[inside]
    areas = np.bincount(owners)
    centres = np.stack([np.bincount(owners, coordinates) / areas for coordinates in np.nonzero(inside)], axis=1)
    distances = np.linalg.norm(centres[:, None] - centres, axis=2)
    return distances / max(1, np.median(_distance_to_neighbour(distances, 1)))


def _distance_to_neighbour(distances: np.ndarray, rank: int) -> np.ndarray:
    """Return each player's distance to its neighbour of that rank, or to the farthest if there are fewer."""
    return np.sort(distances, axis=1)[:, min(rank, len(distances) - 1)]


def _among_nearest(distances: np.ndarray, count: int) -> np.ndarray:
    """Return (n, n) booleans: whether either of two players is among the `count` nearest to the other."""
    near = distances <= _distance_to_neighbour(distances, count)[:, None] + 1e-9
    return (near | near.T) & ~np.eye(len(distances), dtype=bool)


def touching(distances: np.ndarray) -> np.ndarray:
    """Return (n, n) booleans: whether two players lie side by side or corner to corner."""
    return _among_nearest(distances, _NEAREST_IN_GROUPS) & (distances <= _TOUCHING)


def local_terms(distances: np.ndarray) -> list[tuple[int, ...]]:
    """Return every player, the near pairs, and the threes and fours that all touch.

    On a grid, the last are the parts of each 2x2 window.
    """
    singles = [(player,) for player in range(len(distances))]
    near = _among_nearest(distances, _NEAREST_IN_PAIRS)
    pairs = [tuple(pair) for pair in np.argwhere(np.triu(near)).tolist()]
    return [*singles, *pairs, *_touching_groups(touching(distances))]


def _touching_groups(touches: np.ndarray) -> Iterator[tuple[int, ...]]:
    for first in range(len(touches)):
        neighbours = np.flatnonzero(touches[first])
        later_neighbours = neighbours[neighbours > first][:_NEAREST_IN_GROUPS].tolist()
        for n_others in range(2, LARGEST_TERM):
            for others in combinations(later_neighbours, n_others):
                if all(touches[pair] for pair in combinations(others, 2)):
                    yield (first, *others)
