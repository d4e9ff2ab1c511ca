"""The solved game of one image."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import interactions
from ..games.rewards import ORDINARY_LOGITS, REWARDS, LogitKind, check_outputs, reward_for_head, reward_values
from ..interactions import indices
from ..support.errors import InputError, NotLogitsError, advised, spell
from ..support.progress import progress_bar
from .profile import Profiled
from .shapiq import interaction_values

if TYPE_CHECKING:
    from ..interactions.and_or import AndOr


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Profiled):
    """The rewards and Harsanyi dividends of every coalition.

    `result[0, 2]` is the dividend of players 0 and 2. In the arrays, bit i of an index is player i.

    Attributes:
        values: (2**n,) float64: the reward v(T).
        logits: (2**n, classes), or None from a compact run and for a score that is not one of the seven rewards.
        players: (H, W): each pixel's player, -1 on the background.
        image: (H, W, 3) bytes, for drawing.
        reward: The name of the reward.
        target: The class it is taken for.
        predicted: The class predicted on the whole image.
        engine: "fast" or "dense".
        fallback: Why the dense engine stood in for the fast one, if it did.
        check_coalitions, check_logits: A few coalitions and their logits in float64, for the noise floor. For
            such a score, its values.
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
        return interactions.player_count(self.values)

    @cached_property
    def dividends(self) -> np.ndarray:
        """(2**n,) float64: I(S)."""
        return interactions.harsanyi_dividends(self.values)

    def __getitem__(self, coalition: Any) -> float:
        """The dividend of some players, as in `result[0, 2]`, or of a row of booleans as a `Game` takes it."""
        players = list(coalition) if np.iterable(coalition) else [coalition]
        if [np.asarray(player).dtype for player in players] == [bool] * self.n_players:
            players = np.flatnonzero(players).tolist()
        known = {int(player) for player in players if np.asarray(player).dtype.kind in "iu" and not np.ndim(player)}
        if len(known & set(range(self.n_players))) < len(players):
            raise InputError(f"A coalition lists distinct players from 0 to {self.n_players - 1}, unlike {coalition}.")
        return float(self.dividends[sum(1 << player for player in known)])

    __iter__ = None  # Python would otherwise iterate by indexing, and give only the single players

    def _strengths(self) -> np.ndarray:
        return interactions.order_strength(self.dividends)[None]

    def noise_floor(self) -> np.ndarray:
        """(n + 1,): the size of dividends that rounding alone would give, 2^(m/2) times the rewards' error; or NaN."""
        scored = self.reward not in REWARDS
        exact = self.check_logits[:, 0] if scored else reward_values(self.check_logits, self.reward, self.target)
        errors = self.values[self.check_coalitions] - exact
        return interactions.noise_floor(float(np.sqrt(np.mean(errors**2))), self.n_players)

    def strongest(self, count: int = 5) -> list[tuple[tuple[int, ...], float]]:
        """The players and dividends of the non-empty coalitions with the largest |I(S)|, zeros left out."""
        ranked = np.argsort(-np.abs(self.dividends[1:]), kind="stable")[:count] + 1
        return [(interactions.members(int(s)), float(self.dividends[s])) for s in ranked if self.dividends[s]]

    def shapley_values(self) -> np.ndarray:
        """(n,): the sum of I(S) / |S| over the S that hold the player (Shapley 1953). They sum to v(all) - v(empty)."""
        return indices.shapley_values(self.dividends)

    def banzhaf_values(self) -> np.ndarray:
        """(n,): each player's mean marginal contribution over all coalitions of the others (Banzhaf 1965)."""
        return indices.banzhaf_values(self.dividends)

    def or_interactions(self) -> np.ndarray:
        """(2**n,): v(T) is entry 0 plus the entries of all S that meet T."""
        return indices.or_interactions(self.values)

    def shapley_interactions(self) -> np.ndarray:
        """(2**n,): for each S, the sum of I(T) / (|T| - |S| + 1) over its supersets T (Grabisch and Roubens 1999)."""
        return indices.shapley_interactions(self.dividends)

    def shapley_taylor(self, order: int = 2) -> np.ndarray:
        """(2**n,): the Shapley-Taylor index of that order (Sundararajan et al. 2020): I(S) below it, and 0 above."""
        return indices.shapley_taylor(self.dividends, order)

    def and_or(self, tolerance: float = 0, *, progress: bool = False) -> "AndOr":
        """The AND and OR effects with the least total size that rebuild the rewards, for up to 13 players.

        With a `tolerance`, each reward may be missed by that fraction of |v(all) - v(empty)|. The optimum
        need not be unique.
        """
        from ..interactions.and_or import sparsest_and_or

        with progress_bar("AND-OR split, of about 20 steps", None, progress) as bar:
            return sparsest_and_or(self.values, tolerance, bar.update)

    def to_shapiq(self) -> Any:
        """The dividends as shapiq's `InteractionValues`, with the index "Moebius"."""
        return interaction_values(self.dividends)

    def with_reward(self, reward: str, target: int | None = None) -> "Explanation":
        """Return the same game under another reward or class, without running the model.

        The result is that of a new game with that reward. A reward that reads other outputs of the model is refused.
        """
        return rescored(self, reward, target)

    def __repr__(self) -> str:
        shares = " ".join(f"{share:.0%}" for share in self.order_share()[1:])
        return (
            f"<Explanation of the {self.reward}{for_class(self)}: {self.n_players} players, "
            f"{self.engine} engine; share at orders 1..{self.n_players}: {shares}>"
        )


def for_class(result: Any) -> str:
    return f" for class {result.target}" * (result.reward in REWARDS)


def rescored(result: Any, reward: str, target: int | None) -> Any:
    """An exact or a sampled result, under another reward or class."""
    target = result.target if target is None else target
    if reward != result.reward and result.reward in REWARDS:
        reward = _name_in_new_game(result, reward)
    return under_reward(result, reward, target)


def _name_in_new_game(result: Any, reward: str) -> str:
    """Return the reward that a new game would compute when asked for `reward`, if the result's logits can give it."""
    if reward in result.logit_kind.unavailable:
        raise NotLogitsError(
            f"This model's {reward} is read from other outputs than its {result.reward}, and the game kept only those. "
            f"Compute it again with {spell('reward', reward)}.",
            setting="reward",
        )
    n_outputs = 2 if result.logits is None else result.logits.shape[1]
    return reward_for_head(reward, n_outputs, result.logit_kind.multi_label)


def under_reward(result: Any, reward: str, target: int) -> Any:
    """Apply the formula of this name to logits that are known to be the ones that it reads."""
    if (reward, target) == (result.reward, result.target):
        return result
    if result.reward not in REWARDS:
        if reward == result.reward:
            return replace(result, target=target)
        problem = f"This game kept the score {result.reward}, and not the logits that another reward needs."
        raise advised(problem, "Compute it again with that {reward}.")
    if result.logits is None:
        raise InputError(
            f"This run is compact: it kept the {result.reward} of its classes, not the logits that another "
            f"reward or class needs. Compute it again without {spell('compact')}.",
            setting="compact",
        )
    check_outputs(result.logits, reward, signed=result.reward != "logit")  # any other was checked when it was computed
    return replace(result, values=reward_values(result.logits, reward, target), reward=reward, target=target)
