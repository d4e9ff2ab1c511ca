"""The claims about ID and OOD images, judged by their similarities."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

from ...reports.intervals import corrected_level
from ..comparison import DOWN, UP
from ..statistics.statistic import Statistic
from ..statistics.verdicts import Effect, verdict
from .similarity import KINDS, by_kind, kind_of
from .views import SIMILARITY, Similarities

NEAR_IS_CLOSER = "near-OOD resembles ID more than far-OOD does"


@dataclass(frozen=True)
class JudgedClaim:
    """A claim about one model, with the question that it answers, and its effects under each view."""

    model: str
    claim: str
    question: str
    by_view: dict[str, list[Effect]]

    @property
    def effects(self) -> list[Effect]:
        """The effects under the view that was asked for."""
        return self.by_view[SIMILARITY]

    @property
    def shape_effects(self) -> list[Effect]:
        """The effects under all the other views, which leave size out."""
        return [effect for view, effects in self.by_view.items() if view != SIMILARITY for effect in effects]

    @property
    def verdict(self) -> str:
        return verdict(self.effects)

    @property
    def shape_verdict(self) -> str | None:
        """The verdict that all the views without size give, which is inconclusive if they differ."""
        return verdict(self.shape_effects) if self.shape_effects else None

    @property
    def size_matters(self) -> bool:
        """Whether the verdict changes when size is left out."""
        return self.shape_verdict not in (None, self.verdict)

    @property
    def sets_disagree(self) -> bool:
        return any(effect.sets_disagree for effect in self.effects + self.shape_effects)


def judge_claims(views: Mapping[str, Similarities]) -> list[JudgedClaim]:
    """Judge every claim that the models and the kinds of sets allow."""
    asked = views[SIMILARITY]
    baseline = next(iter(asked))
    has_both_kinds = all(_sets_of_kind(asked[baseline], kind) for kind in KINDS)

    claims = []
    for model in asked:
        if has_both_kinds:
            question = (
                "Judged by a model's interactions, are near-OOD images more like ID images than far-OOD ones are?"
            )
            gaps = {view: [_gap(similarity, model)] for view, similarity in views.items()}
            claims.append(JudgedClaim(model, NEAR_IS_CLOSER, question, gaps))
        if model != baseline:
            claim = f"OOD resembles ID less than under {baseline}"
            question = f"Does a model make OOD images look less like ID images than the baseline, {baseline}, does?"
            changes = {view: _changes(similarity, model) for view, similarity in views.items()}
            claims.append(JudgedClaim(model, claim, question, changes))
    return claims


def _sets_of_kind(by_set: Mapping[str, Statistic], kind: str) -> list[str]:
    return [label for label in by_set if kind_of(label) == kind]


def _gap(similarity: Similarities, model: str) -> Effect:
    """Return a model's mean gap between near and far sets, with what each pair of sets gives."""
    by_set = similarity[model]
    means = by_kind(by_set)
    gap = means["near"] - means["far"]
    level = corrected_level(len(similarity))
    pairs = product(_sets_of_kind(by_set, "near"), _sets_of_kind(by_set, "far"))
    by_pair = {f"{near} minus {far}": by_set[near].value - by_set[far].value for near, far in pairs}
    return Effect(
        "near minus far", gap.interval_over_both(level), UP, spec="+.2f", by_set=by_pair, basis=gap.basis(level)
    )


def _changes(similarity: Similarities, model: str) -> list[Effect]:
    """Return a model's mean change from the baseline on each kind of set, with what each set gives."""
    old = next(iter(similarity.values()))
    new = similarity[model]
    old_means = by_kind(old)
    level = corrected_level(len(similarity) - 1)
    effects = []
    for kind, mean in by_kind(new).items():
        change, basis = mean.change_and_basis(old_means[kind], level)
        by_set = {label: new[label].value - old[label].value for label in _sets_of_kind(new, kind)}
        effects.append(Effect(f"{kind} change", change, DOWN, spec="+.2f", by_set=by_set, basis=basis))
    return effects
