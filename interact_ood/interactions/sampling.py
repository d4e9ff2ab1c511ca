"""Which coalitions a sampled game plays. A longer list begins with every shorter one."""

import hashlib
from dataclasses import dataclass

import numpy as np

# What a pass is for. A flip is the draw before it with one player changed; rungs are nested tenths of the players.
END, DRAW, FLIP, RUNG = range(4)
TENTHS = 10

# Stored runs are read by this schedule, so it is part of their format.
_OPENING = [END] * 2 + [DRAW, FLIP] * 62
_ROUND = [RUNG] * (TENTHS - 1) + ([DRAW, FLIP] + [DRAW] * 5) * 17
FIRST_LADDER = len(_OPENING) + TENTHS - 1  # passes


def roles(passes: int) -> np.ndarray:
    return np.concatenate([_OPENING, np.resize(_ROUND, passes)])[:passes]


def ladders(passes: int) -> np.ndarray:
    """(ladders, 11): the passes that show 0, 1 ... 10 tenths of the players, each those before it and more."""
    rungs = np.flatnonzero(roles(passes) == RUNG)
    whole = rungs[: len(rungs) - len(rungs) % (TENTHS - 1)].reshape(-1, TENTHS - 1)
    return np.pad(whole, ((0, 0), (1, 1)), constant_values=(0, 1))


def rung_sizes(n_players: int) -> np.ndarray:
    return np.arange(TENTHS + 1) * n_players // TENTHS


def uniform(stream: str, rows: int, columns: int) -> np.ndarray:
    """Random numbers in [0, 1) from a hash, so that they are the same on every platform and NumPy version."""
    digest = hashlib.shake_256(stream.encode()).digest(4 * rows * columns)
    return np.frombuffer(digest, "<u4").reshape(rows, columns) / 2**32


def coalitions(stream: str, passes: int, n_players: int, keep: float) -> np.ndarray:
    """(passes, n_players) booleans: nobody, everybody, and then the schedule. `stream` names the random numbers."""
    role, numbers = roles(passes), uniform(stream, passes, n_players)
    present = numbers < keep
    present[0], present[1] = False, True
    flips, rungs = np.flatnonzero(role == FLIP), np.flatnonzero(role == RUNG)
    turns = np.resize(uniform(f"{stream}/turns", 1, n_players)[0].argsort(kind="stable"), len(flips))
    present[flips] = present[flips - 1]
    present[flips, turns] ^= True
    step = np.arange(len(rungs)) % (TENTHS - 1)
    ranks = numbers[rungs - step].argsort(axis=1, kind="stable")
    present[rungs] = ranks < rung_sizes(n_players)[step + 1, None]
    return present


def standardised(present: np.ndarray, keep: float) -> np.ndarray:
    """Presence with mean 0 and variance 1. Products of distinct columns are then orthonormal."""
    return (present - keep) / np.sqrt(keep * (1 - keep))


def rare_states(present: np.ndarray, keep: float) -> np.ndarray:
    """True where a player is in its less likely state: absent, or below keep 0.5 present."""
    return present != (keep >= 0.5)


def witness_counts(present: np.ndarray, keep: float) -> np.ndarray:
    """(n, n): in how many coalitions two players are both in that state. Only those tell a pair from two effects."""
    rare = rare_states(present, keep).astype(float)
    return rare.T @ rare


def t_quantile(summands: np.ndarray, level: float) -> float:
    """For a variance that is the sum of their squares. It has few degrees of freedom if a few of them carry it."""
    from scipy.special import stdtrit

    return stdtrit(max(1, (summands @ summands) ** 2 / ((summands**4).sum() or 1)), (1 + level) / 2)


def explained_interval(left: float, influence: np.ndarray, error: float, level: float) -> np.ndarray:
    """An R^2 and its ends, from the part that it leaves and the standard `error` of that part's logarithm."""
    # Even where a single draw carries all that is left, the truth is within this factor of it (Poisson's bound).
    widest = -np.log(-np.log((1 + level) / 2))
    half = min(widest, t_quantile(influence, level) * error)
    return 1 - left * np.exp([0, half, -half])


@dataclass(frozen=True)
class Sample:
    """The draws of a list of coalitions, and its flips.

    Attributes:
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
        draws, flips = (np.flatnonzero(roles(len(present)) == role) for role in (DRAW, FLIP))
        turns = (present[flips] != present[flips - 1]).argmax(axis=1)
        return Sample(present, keep, draws, flips, np.searchsorted(draws, flips - 1), turns)

    @property
    def n_players(self) -> int:
        return self.present.shape[1]
