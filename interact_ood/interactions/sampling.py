"""Which coalitions a sampled game plays. A longer list begins with every shorter one."""

import hashlib
from dataclasses import dataclass

import numpy as np

# What a pass is for. A flip is the draw before it with one player changed; rungs are nested tenths of the players.
END, DRAW, FLIP, RUNG = range(4)
TENTHS = 10
_RUNGS = TENTHS - 1  # of a ladder, whose ends are the empty and the full coalition

# Stored runs are read by this schedule, so it is part of their format.
_OPENING = [END] * 2 + [DRAW, FLIP] * 62
_ROUND = [RUNG] * _RUNGS + ([DRAW, FLIP] + [DRAW] * 5) * 17
FIRST_LADDER = len(_OPENING) + _RUNGS  # the passes up to its end


def pass_roles(passes: int) -> np.ndarray:
    """Return what each of the first passes is for: END, DRAW, FLIP or RUNG."""
    return np.concatenate([_OPENING, np.resize(_ROUND, passes)])[:passes]


def ladders(passes: int) -> np.ndarray:
    """Return the (ladders, 11) passes that show 0, 1 ... 10 tenths of the players, each those before it and more."""
    rungs = np.flatnonzero(pass_roles(passes) == RUNG)
    n_whole = len(rungs) // _RUNGS
    inner_rungs = rungs[: n_whole * _RUNGS].reshape(-1, _RUNGS)
    return np.pad(inner_rungs, ((0, 0), (1, 1)), constant_values=(0, 1))  # pass 0 is empty, and pass 1 full


def rung_sizes(n_players: int) -> np.ndarray:
    """Return how many players are 0, 1 ... 10 tenths of them."""
    return np.arange(TENTHS + 1) * n_players // TENTHS


def hashed_uniform(stream: str, rows: int, columns: int) -> np.ndarray:
    """Return random numbers in [0, 1) from a hash, so that they are the same on every platform and NumPy version."""
    digest = hashlib.shake_256(stream.encode()).digest(4 * rows * columns)
    return np.frombuffer(digest, "<u4").reshape(rows, columns) / 2**32


def scheduled_coalitions(stream: str, passes: int, n_players: int, keep: float) -> np.ndarray:
    """Return (passes, n_players) booleans: nobody, everybody, and then the schedule.

    `stream` names the random numbers.
    """
    roles = pass_roles(passes)
    numbers = hashed_uniform(stream, passes, n_players)
    present = numbers < keep
    present[0] = False
    present[1] = True

    # The players take turns to be flipped, in a random order.
    flips = np.flatnonzero(roles == FLIP)
    player_order = hashed_uniform(f"{stream}/turns", 1, n_players)[0].argsort(kind="stable")
    present[flips] = present[flips - 1]
    present[flips, np.resize(player_order, len(flips))] ^= True

    # All rungs of a ladder rank the players by the numbers of its first.
    rungs = np.flatnonzero(roles == RUNG)
    heights = np.arange(len(rungs)) % _RUNGS
    ranks = numbers[rungs - heights].argsort(axis=1, kind="stable")
    present[rungs] = ranks < rung_sizes(n_players)[heights + 1, None]
    return present


@dataclass(frozen=True)
class Sample:
    """A list of coalitions, with its draws and its flips.

    Attributes:
        present: (passes, n): the coalitions.
        keep: A player's chance to be in a draw.
        draws, flips: Their places in the list.
        flipped: For each flip, its draw's place among the draws.
        turns: For each flip, the player that it changes.
    """

    present: np.ndarray
    keep: float
    draws: np.ndarray
    flips: np.ndarray
    flipped: np.ndarray
    turns: np.ndarray

    @staticmethod
    def of(present: np.ndarray, keep: float) -> "Sample":
        """Return the sample of coalitions that follow the schedule."""
        roles = pass_roles(len(present))
        draws = np.flatnonzero(roles == DRAW)
        flips = np.flatnonzero(roles == FLIP)
        flipped = np.searchsorted(draws, flips - 1)
        turns = (present[flips] != present[flips - 1]).argmax(axis=1)
        return Sample(present, keep, draws, flips, flipped, turns)

    @property
    def n_players(self) -> int:
        return self.present.shape[1]
