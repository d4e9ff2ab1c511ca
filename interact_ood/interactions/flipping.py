"""The search for few players whose absence takes a reward across a threshold."""

from collections.abc import Callable

import numpy as np

# Takes (m, n) booleans, True where a player is present, and gives how far each coalition is past the threshold.
# From 0 on it has crossed.
Margin = Callable[[np.ndarray], np.ndarray]

_TRIED = 16  # players at each step after the first


def _coalitions_without(absent_sets: list[list[int]], n_players: int) -> np.ndarray:
    present = np.ones((len(absent_sets), n_players), dtype=bool)
    for row, absent in zip(present, absent_sets, strict=True):
        row[absent] = False
    return present


def _greedy_flip(margin: Margin, full_margin: float, n_players: int, pairs: np.ndarray) -> list[int] | None:
    """Take out the best player, one after the other, until the reward crosses.

    Each step tries the players that promise most: by their last gain, corrected by their pairs since then.
    """
    absent: list[int] = []
    current_margin = full_margin
    promise = np.zeros(n_players)
    while len(absent) < n_players:
        n_tried = min(_TRIED, n_players - len(absent)) if absent else n_players
        tried = np.argsort(-promise, kind="stable")[:n_tried]
        margins = margin(_coalitions_without([[*absent, player] for player in tried], n_players))
        promise[tried] = margins - current_margin
        best = int(tried[margins.argmax()])
        absent.append(best)
        current_margin = margins.max()
        if current_margin >= 0:
            return absent
        promise += pairs[best]
        promise[best] = -np.inf
    return None


def _flip_by_effects(margin: Margin, effects: np.ndarray, n_players: int) -> list[int] | None:
    """Take out the players in the order of their effects, until the reward crosses."""
    ranked = np.argsort(effects, kind="stable").tolist()
    leading_sets = [ranked[:count] for count in range(1, n_players + 1)]
    crossed = margin(_coalitions_without(leading_sets, n_players)) >= 0
    return leading_sets[crossed.argmax()] if crossed.any() else None


def _smallest_played_flip(played: np.ndarray, margins: np.ndarray) -> list[int] | None:
    n_absent = (~played).sum(axis=1)
    crossed = np.flatnonzero((margins >= 0) & (n_absent > 0))
    if not len(crossed):
        return None
    smallest = crossed[n_absent[crossed].argmin()]
    return np.flatnonzero(~played[smallest]).tolist()


def _pruned(margin: Margin, absent: list[int], n_players: int) -> list[int]:
    """Put players back for as long as the reward stays across the threshold."""
    while len(absent) > 1:
        smaller_sets = [absent[:place] + absent[place + 1 :] for place in range(len(absent))]
        margins = margin(_coalitions_without(smaller_sets, n_players))
        if margins.max() < 0:
            break
        absent = smaller_sets[margins.argmax()]
    return absent


def fewest_to_flip(
    margin: Margin, played: np.ndarray, margins: np.ndarray, effects: np.ndarray, pairs: np.ndarray
) -> list[int] | None:
    """Return players whose absence flips the decision, and of which none can be spared, or None if none are found.

    Unless they are one or two, a smaller set may exist. `played` are coalitions whose `margins` are known, the second
    of them full. `effects` and `pairs` are the margin's.
    """
    n_players = played.shape[1]
    greedy = _greedy_flip(margin, margins[1], n_players, pairs)
    if greedy and len(greedy) <= 2:
        return sorted(greedy)
    attempts = [greedy, _flip_by_effects(margin, effects, n_players), _smallest_played_flip(played, margins)]
    flips = [absent for absent in attempts if absent]
    if not flips:
        return None
    # Pruning costs the square of a set's size, and a much larger one seldom wins.
    fewest = min(map(len, flips))
    pruned = [sorted(_pruned(margin, absent, n_players)) for absent in flips if len(absent) <= 2 * fewest]
    return min(pruned, key=len)
