"""The search for few players whose absence takes a reward across a threshold."""

from collections.abc import Callable

import numpy as np

# Of (m, n) booleans, True where present: how far each coalition is past the threshold. From 0 on it has crossed.
Margin = Callable[[np.ndarray], np.ndarray]

_TRIED = 16  # players at each step after the first


def _without(absent: list[list[int]], n_players: int) -> np.ndarray:
    present = np.ones((len(absent), n_players), dtype=bool)
    for row, players in zip(present, absent, strict=True):
        row[players] = False
    return present


def _greedy(margin: Margin, start: float, n_players: int, pairs: np.ndarray) -> list[int] | None:
    """Each step plays the players that promise most: by their last gain, corrected by their pairs since then."""
    absent, hoped = list[int](), np.zeros(n_players)
    while len(absent) < n_players:
        tried = np.argsort(-hoped, kind="stable")[: min(_TRIED, n_players - len(absent)) if absent else n_players]
        found = margin(_without([[*absent, player] for player in tried], n_players))
        hoped[tried], start = found - start, found.max()
        absent.append(int(tried[found.argmax()]))
        if start >= 0:
            return absent
        hoped += pairs[absent[-1]]
        hoped[absent[-1]] = -np.inf
    return None


def _pruned(margin: Margin, absent: list[int], n_players: int) -> list[int]:
    while len(absent) > 1:
        fewer = [[other for other in absent if other != player] for player in absent]
        if (found := margin(_without(fewer, n_players))).max() < 0:
            break
        absent = fewer[found.argmax()]
    return absent


def fewest_to_flip(
    margin: Margin, played: np.ndarray, margins: np.ndarray, effects: np.ndarray, pairs: np.ndarray
) -> list[int] | None:
    """Players of which none can be spared. Unless it is one or two, a smaller set may exist.

    `played` are coalitions whose `margins` are known, the second of them full. `effects` and `pairs` are the margin's.
    """
    n_players, sizes = played.shape[1], (~played).sum(axis=1)
    found = [one] if (one := _greedy(margin, margins[1], n_players, pairs)) else []
    if found and len(found[0]) <= 2:
        return sorted(found[0])
    ranked = np.argsort(effects, kind="stable").tolist()
    leading = [ranked[:count] for count in range(1, n_players + 1)]
    crossed = margin(_without(leading, n_players)) >= 0
    found += [leading[crossed.argmax()]] * bool(crossed.any())
    if len(seen := np.flatnonzero((margins >= 0) & (sizes > 0))):
        found.append(np.flatnonzero(~played[seen[sizes[seen].argmin()]]).tolist())
    # Pruning costs the square of a set's size, and a much larger one seldom wins.
    hopeful = [one for one in found if len(one) <= 2 * min(map(len, found))]
    return min((sorted(_pruned(margin, one, n_players)) for one in hopeful), key=len, default=None)
