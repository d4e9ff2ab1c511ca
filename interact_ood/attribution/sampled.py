"""The sampled game of one image."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..games.rewards import ORDINARY_LOGITS, LogitKind
from ..games.sampling import OTHER_PASSES
from ..interactions.degree import sampled_mean_degree
from ..interactions.layout import player_distances
from ..interactions.sampling import Sample
from ..interactions.stored_fit import fit_as_text, fit_from_text
from ..interactions.surrogate import Surrogate
from ..reports.intervals import LEVEL, Estimate
from ..reports.layout import FigureText
from ..reports.panels import Panel, Plottable
from ..reports.table import cell_text
from ..support.errors import InputError, spell
from .explanation import Explanation
from .faithfulness import fit_quality
from .limits import require_room_to_fit
from .pairs import Pair, largest_pairs
from .rescoring import rescored, reward_of_class
from .rows import as_rows

INTERVALS_FOOTNOTE = "Lines: 95% intervals, which for pairs hold for all pairs at once."


class NeedsDividendsError(InputError, AttributeError):
    """Something was asked of a sampled game that only an exact one has."""

    def __init__(self, what: str, advice: str = "") -> None:
        super().__init__(
            f"{what} needs the dividends of all coalitions, which a sampled game does not have. For an exact game, "
            f"take at most 20 {spell('players')} and give no {spell('budget')}. {advice}".strip(),
            setting="players",
        )


@dataclass(frozen=True, eq=False, repr=False)
class SampledExplanation(Plottable):
    """A heat map of a whole image and the pairs that interact, estimated from a sample of coalitions.

    `explain` returns it for a sampled game. `effects` is the heat map, `clear_pairs()` are the interactions that chance
    does not explain, and `faithfulness` says how far to trust both. All intervals are at 95%. The rest of this text
    gives the method.

    The budget of forward passes is spent as follows. Two check the model, and two are the empty and the full coalition.
    The next 124 are random draws, each followed by a flip: the same coalition with one player changed, the players
    taking turns. Of every further 128 passes, 102 are draws, 17 are flips, and 9 show one to nine tenths of the
    players, for `decompose`.

    Effects and pairs are read from a Gaussian process that is fitted to the rewards. It has three parts: terms for
    single players, near pairs and each 2x2 window; a smooth part with interactions of every order; and a rough
    remainder. The size of each part, how fast pairs fade with distance, and how much each player matters are chosen by
    marginal likelihood. All pairs, however distant, are then searched for any that stand out beyond their own two
    players' effects. A term is left out if no pass tells it from single effects, and all interactions are left out if
    the rewards only add up. At keep 0.5, an effect is the Banzhaf value.

    The faithfulness and the intervals do not assume that this fit is right. Its constants are chosen on one half of the
    draws. Each draw of the other half is then predicted without using itself or its flip. The halves swap, and the fit
    is the mean of both. The errors of those predictions give the R^2. If they correlate with a player or a pair, the
    fit has missed that much of it. This gives a t interval, which is widened to hold the fit's own value. So a poor fit
    has wide intervals, not wrong ones. From about 2,750 passes on, a thirtieth of the draws is left out at a time, so
    the R^2 is slightly too low.

    Such an interval holds for a player or pair that is named in advance. The largest of many pairs is large by chance,
    so `strongest_pairs` and `clear_pairs` have wider intervals, which hold for all pairs at once (Bonferroni's). These
    also reach zero if fewer than three draws lack both players, or if exactly the same draws lack another pair. Below
    keep 0.5, the draws that have both players count instead.

    The mean degree (Owen's mean dimension) is keep (1 - keep) sum_i E[(D_i v)^2] / Var(v), with D_i v the change when
    player i appears. It is higher the more players interact. Flips estimate the sum and draws the variance, with a
    cross-fitted regression as a control variate.

    Attributes:
        coalitions: (passes, n) booleans: those that were played. The first is empty and the second full.
        values: (passes,) float64: their rewards.
        logits: (passes, classes), or None as for an `Explanation`.
        keep: The chance that a player is present, at which effects, pairs and degrees are taken.
        players, image, reward, target, predicted, logit_kind: As for an `Explanation`.
        stored_fit: The fit as a run keeps it, or "". It is used only if it was made from just these passes.
    """

    coalitions: np.ndarray
    values: np.ndarray
    logits: np.ndarray | None
    keep: float
    players: np.ndarray
    image: np.ndarray
    reward: str
    target: int
    predicted: int
    engine: str = "dense"
    fallback: str = ""
    logit_kind: LogitKind = ORDINARY_LOGITS
    stored_fit: str = ""

    @property
    def n_players(self) -> int:
        """The number of players."""
        return self.coalitions.shape[1]

    @property
    def budget(self) -> int:
        """The most forward passes that the game can have taken."""
        return len(self.values) + OTHER_PASSES

    @cached_property
    def _sample(self) -> Sample:
        return Sample.of(self.coalitions, self.keep)

    @cached_property
    def _fit(self) -> Surrogate:
        samples = (self._sample, self.values, self._distances(), LEVEL)
        stored = fit_from_text(self.stored_fit, *samples)
        if stored is not None:
            return stored
        from ..interactions.fitting import fit_surrogate  # SciPy's solvers are slow to import

        require_room_to_fit(self.n_players, self.budget)
        return fit_surrogate(*samples)

    def _distances(self) -> np.ndarray:
        """Return how far apart the players lie. Those that are not regions of the image are all neighbours."""
        if self.players.max() < 0:
            return 1 - np.eye(self.n_players)
        return player_distances(self.players)

    @property
    def effects(self) -> np.ndarray:
        """The (n,) mean changes in reward when a player appears, each other being present with chance `keep`."""
        return self._fit.differences.diagonal().copy()

    @property
    def effect_intervals(self) -> np.ndarray:
        """The (n, 2) lower and upper ends of the intervals of `effects`."""
        return self._fit.intervals.diagonal().T.copy()

    @property
    def pairs(self) -> np.ndarray:
        """How much more two players add together than one by one, as a symmetric (n, n) array with a zero diagonal."""
        return np.where(np.eye(self.n_players), 0, self._fit.differences)

    @property
    def pair_intervals(self) -> np.ndarray:
        """The (n, n, 2) lower and upper ends of the intervals of `pairs`.

        Each holds for a pair that you name in advance. To search, use `clear_pairs`.
        """
        return np.where(np.eye(self.n_players)[..., None], 0, self._fit.intervals)

    def _estimate(self, place: tuple[int, int], intervals: np.ndarray) -> Estimate:
        return Estimate(float(self._fit.differences[place]), *intervals[place].tolist())

    def strongest_effects(self, count: int = 5) -> list[tuple[int, Estimate]]:
        """Return the players with the largest |effect|."""
        ranked = np.argsort(-np.abs(self.effects), kind="stable")[:count].tolist()
        return [(player, self._estimate((player, player), self._fit.intervals)) for player in ranked]

    def strongest_pairs(self, count: int = 5) -> list[tuple[Pair, Estimate]]:
        """Return the largest pairs, with intervals that allow for their being picked from all pairs."""
        return [(pair, self._estimate(pair, self._fit.joint_intervals)) for pair in largest_pairs(self.pairs, count)]

    def clear_pairs(self, count: int = 5) -> list[tuple[Pair, Estimate]]:
        """Return the largest of the pairs whose interval from `strongest_pairs` excludes zero. There may be none."""
        intervals = self._fit.joint_intervals
        sizes = np.where(intervals.prod(axis=-1) > 0, self.pairs, 0)
        estimates = [(pair, self._estimate(pair, intervals)) for pair in largest_pairs(sizes, count)]
        return [(pair, estimate) for pair, estimate in estimates if estimate.sign]

    def predict(self, coalitions: ArrayLike) -> np.ndarray:
        """Return the fit's reward for each row of (m, n) booleans. Trust it only where about `keep` are True."""
        return self._fit(as_rows(coalitions, self.n_players))

    @property
    def faithfulness(self) -> float:
        """The R^2 of the fit on coalitions that neither it nor its constants were given. Below 0.5 it is poor."""
        return self._fit.faithfulness[0]

    @property
    def faithfulness_interval(self) -> Estimate:
        """The `faithfulness`, with its interval."""
        return Estimate(*self._fit.faithfulness)

    @cached_property
    def mean_degree(self) -> Estimate:
        """The order at which the reward's variance sits, on average: 1 if it is additive, and 0 if constant."""
        return Estimate(*sampled_mean_degree(self._sample, self.values[:, None], LEVEL))

    @cached_property
    def logit_degree(self) -> Estimate | None:
        """The mean degree of all centred logits together, which is free of class and scale. None without logits."""
        if self.logits is None:
            return None
        logits = self.logits.astype(np.float64)
        centred = logits - logits.mean(axis=1, keepdims=True) if logits.shape[1] > 1 else logits
        return Estimate(*sampled_mean_degree(self._sample, centred, LEVEL))

    def with_reward(self, reward: str, target: int | None = None) -> "SampledExplanation":
        """Return the same game under another reward or class, without running the model.

        The result is that of a new game with that reward. A reward that reads other outputs of the model is refused.
        """
        return rescored(self, reward, target)

    def _panels(self) -> list[Panel]:
        from .heat_map import draw_sampled_map, draw_strongest  # which imports matplotlib

        return [partial(draw_sampled_map, top=5), partial(draw_strongest, top=5)]

    def _figure_text(self) -> FigureText:
        return FigureText(footnote=INTERVALS_FOOTNOTE, provenance=repr(self))

    if not TYPE_CHECKING:  # a type checker would take any attribute for granted

        def __getattr__(self, name: str) -> Any:
            if not name.startswith("_") and hasattr(Explanation, name):
                raise NeedsDividendsError(name, "Game.to_shapiq() opens estimators of Shapley indices.")
            raise AttributeError(f"A SampledExplanation has no attribute {name!r}.")

    def __getitem__(self, _: object) -> float:
        raise NeedsDividendsError("Indexing by coalition", "This result has effects and pairs.")

    __iter__ = None

    def __repr__(self) -> str:
        return (
            f"<SampledExplanation of the {reward_of_class(self)}: {self.n_players} players, "
            f"{self.budget:,} passes at keep {self.keep:g}; mean degree {cell_text(self.mean_degree, '.2f')}; "
            f"{fit_text(self)}>"
        )


def with_stored_fit(result: SampledExplanation) -> SampledExplanation:
    """Return the result with its fit made, in the form that a run keeps."""
    return replace(result, stored_fit=fit_as_text(result._fit, result.values))


def fit_text(result: SampledExplanation) -> str:
    return f"a {fit_quality(result.faithfulness)} fit, faithfulness {cell_text(result.faithfulness_interval, '.2f')}"
