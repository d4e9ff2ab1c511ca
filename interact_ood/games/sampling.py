"""Whether a game is sampled, and how."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np

from ..interactions.sampling import scheduled_coalitions
from ..support.errors import InputError, input_error, spell
from .superpixels import Superpixels

DEFAULT_BUDGET = 1024
DEFAULT_KEEP = 0.9
DEFAULT_FITS = 8  # images of a run that are stored with their fit
SMALLEST_BUDGET = 64
MOST_PLAYERS = 1024
OTHER_PASSES = 2  # of a budget: for the prediction, and to see that the model repeats itself


@dataclass(frozen=True)
class Sampling:
    """The settings that decide which coalitions a sampled game plays."""

    budget: int
    keep: float
    seed: int

    def __post_init__(self) -> None:
        if not (isinstance(self.budget, Integral) and self.budget >= SMALLEST_BUDGET):
            problem = f"is a whole number of forward passes, at least {SMALLEST_BUDGET}, not {self.budget!r}."
            raise InputError(f"{spell('budget')} {problem}", setting="budget")
        if not (isinstance(self.keep, Real) and 0.01 <= self.keep <= 0.99):
            problem = f"is the chance that a player is shown, from 0.01 to 0.99, not {self.keep!r}."
            raise InputError(f"{spell('keep')} {problem}", setting="keep")
        if not isinstance(self.seed, Integral):
            raise InputError(f"{spell('seed')} is a whole number, not {self.seed!r}.", setting="seed")

    @property
    def passes(self) -> int:
        """The number of passes of the budget that are coalitions."""
        return int(self.budget) - OTHER_PASSES

    def coalitions(self, n_players: int, image_key: str = "") -> np.ndarray:
        return scheduled_coalitions(f"{self.seed}/{image_key}", self.passes, n_players, self.keep)

    def settings(self) -> dict[str, Any]:
        """Return what a run records. It leaves out the budget, which only says how far down one list to go."""
        return {"keep": float(self.keep), "seed": int(self.seed)}


class _Counted(Protocol):
    @property
    def count(self) -> int | str | None: ...


def is_always_sampled(players: _Counted) -> bool:
    return isinstance(players, Superpixels) or players.count == "all"


def chosen_sampling(players: _Counted, budget: int | None, keep: float | None, seed: int) -> Sampling | None:
    """Return how a game with these settings is sampled, or None if it is exact."""
    if budget is None and keep is None and not is_always_sampled(players):
        return None
    budget = DEFAULT_BUDGET if budget is None else budget
    keep = DEFAULT_KEEP if keep is None else keep
    return Sampling(budget, keep, seed)


def require_sampled_size(count: int) -> None:
    if count > MOST_PLAYERS:
        problem = f"A sampled game has at most {MOST_PLAYERS:,} players, not {count:,}:"
        raise input_error(problem, "use fewer regions, or fewer patches with a smaller {size}.")
