"""The solved game of one image."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import interactions
from ..games.rewards import ORDINARY_LOGITS, REWARDS, LogitKind, reward_values
from ..interactions import indices
from ..support.errors import InputError
from ..support.progress import progress_bar
from .profile import Profiled
from .rescoring import rescored, reward_of_class
from .shapiq import interaction_values

if TYPE_CHECKING:
    from ..interactions.and_or import AndOr


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Profiled):
    """The exact interactions among an image's patches, as `explain` returns them.

    It has the reward and the Harsanyi dividend of every coalition, that is, of every set of players. `result[0, 2]` is
    the dividend of players 0 and 2. In the arrays, a coalition's index has bit i set if it holds player i.

    Attributes:
        values: (2**n,) float64: the reward v(T).
        logits: (2**n, classes), or None from a compact run and for a score that is not one of the named rewards.
        players: (H, W): each pixel's player, -1 on the background.
        image: (H, W, 3) bytes, for drawing.
        reward: The name of the reward.
        target: The class that the reward is taken for.
        predicted: The class predicted on the whole image.
        engine: "fast" or "dense".
        fallback: Why the dense engine stood in for the fast one, if it did.
        check_coalitions, check_logits: A few coalitions and their logits in float64, from which the noise floor is
            measured. Where `logits` is None because of the score, they hold the score's values.
        logit_kind: What `with_reward` must know of the logits.
    """

    values: np.ndarray
    logits: np.ndarray | None
    players: np.ndarray
    image: np.ndarray
    reward: str
    target: int
    predicted: int
    engine: str
    fallback: str
    check_coalitions: np.ndarray
    check_logits: np.ndarray
    logit_kind: LogitKind = ORDINARY_LOGITS

    @property
    def n_players(self) -> int:
        """The number of players."""
        return interactions.player_count(self.values)

    @cached_property
    def dividends(self) -> np.ndarray:
        """The dividend I(S) of every coalition, as (2**n,) float64."""
        return interactions.harsanyi_dividends(self.values)

    def __getitem__(self, coalition: Any) -> float:
        """Return the dividend of some players, as in `result[0, 2]`, or of a row of booleans as a `Game` takes it."""
        entries = [np.asarray(entry) for entry in (coalition if np.iterable(coalition) else [coalition])]
        if len(entries) == self.n_players and all(entry.dtype == bool for entry in entries):
            entries = [np.asarray(player) for player in np.flatnonzero(entries)]
        numbers = {int(entry) for entry in entries if entry.dtype.kind in "iu" and entry.ndim == 0}
        players = numbers & set(range(self.n_players))
        if len(players) < len(entries):
            raise InputError(f"A coalition lists distinct players from 0 to {self.n_players - 1}, unlike {coalition}.")
        return float(self.dividends[sum(1 << player for player in players)])

    __iter__ = None  # Python would otherwise iterate by indexing, and give only the single players

    def _strengths(self) -> np.ndarray:
        return interactions.order_strength(self.dividends)[None]

    def noise_floor(self) -> np.ndarray:
        """Return (n + 1,): the size of dividends that rounding alone would give, or NaN if it was not measured.

        At order m, that is 2^(m/2) times the error of the rewards.
        """
        if self.reward in REWARDS:
            exact = reward_values(self.check_logits, self.reward, self.target)
        else:
            exact = self.check_logits[:, 0]
        errors = self.values[self.check_coalitions] - exact
        return interactions.noise_floor(float(np.sqrt(np.mean(errors**2))), self.n_players)

    def strongest(self, count: int = 5) -> list[tuple[tuple[int, ...], float]]:
        """Return the players and dividends of the non-empty coalitions with the largest |I(S)|, zeros left out."""
        ranked = np.argsort(-np.abs(self.dividends[1:]), kind="stable")[:count] + 1
        nonzero = [index for index in ranked.tolist() if self.dividends[index]]
        return [(interactions.members(index), float(self.dividends[index])) for index in nonzero]

    def shapley_values(self) -> np.ndarray:
        """Return (n,): the sum of I(S) / |S| over the S that hold the player (Shapley 1953).

        They sum to v(all) - v(empty).
        """
        return indices.shapley_values(self.dividends)

    def banzhaf_values(self) -> np.ndarray:
        """Return (n,): each player's mean marginal contribution over all coalitions of the others (Banzhaf 1965)."""
        return indices.banzhaf_values(self.dividends)

    def or_interactions(self) -> np.ndarray:
        """Return (2**n,): the OR interactions. v(T) is entry 0 plus the entries of all S that meet T."""
        return indices.or_interactions(self.values)

    def shapley_interactions(self) -> np.ndarray:
        """Return (2**n,): the Shapley interaction index (Grabisch and Roubens 1999).

        For each S, it is the sum of I(T) / (|T| - |S| + 1) over its supersets T.
        """
        return indices.shapley_interactions(self.dividends)

    def shapley_taylor(self, order: int = 2) -> np.ndarray:
        """Return (2**n,): the Shapley-Taylor index of this order (Sundararajan et al. 2020).

        It is I(S) below that order, and 0 above it.
        """
        return indices.shapley_taylor(self.dividends, order)

    def and_or(self, tolerance: float = 0, *, progress: bool = False) -> "AndOr":
        """Return the AND and OR effects with the least total size that rebuild the rewards, for up to 13 players.

        With a `tolerance`, each reward may be missed by that fraction of |v(all) - v(empty)|. The optimum
        need not be unique.
        """
        from ..interactions.and_or import sparsest_and_or

        with progress_bar("AND-OR split, of about 20 steps", None, progress) as bar:
            return sparsest_and_or(self.values, tolerance, bar.update)

    def to_shapiq(self) -> Any:
        """Return the dividends as shapiq's `InteractionValues`, with the index "Moebius"."""
        return interaction_values(self.dividends)

    def with_reward(self, reward: str, target: int | None = None) -> "Explanation":
        """Return the same game under another reward or class, without running the model.

        The result is that of a new game with that reward. A reward that reads other outputs of the model is refused.
        """
        return rescored(self, reward, target)

    def __repr__(self) -> str:
        shares = " ".join(f"{share:.0%}" for share in self.order_share()[1:])
        return (
            f"<Explanation of the {reward_of_class(self)}: {self.n_players} players, "
            f"{self.engine} engine; share at orders 1..{self.n_players}: {shares}>"
        )
