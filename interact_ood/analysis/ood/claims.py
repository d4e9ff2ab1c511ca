"""The claims about ID and OOD images, judged by their similarities."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

from ...reports.intervals import corrected_level
from ..statistics.statistic import Statistic
from ..statistics.verdicts import Effect, verdict
from .sets import SIMILARITY, Similarities
from .similarity import KINDS, by_kind


@dataclass(frozen=True)
class JudgedClaim:
    """A claim about one model, with the question that it answers.

    Attributes:
        effects: Under the view that was asked for.
        shape_effects: Under all the other views, which leave size out.
    """

    model: str
    claim: str
    question: str
    effects: list[Effect]
    shape_effects: list[Effect]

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


def near_is_closer(similarity: Mapping[str, Statistic], level: float) -> list[Effect]:
    """Return the effect of the claim that near-OOD resembles ID more than far-OOD does."""
    gap = similarity["near"] - similarity["far"]
    return [Effect("near minus far", gap.interval_over_both(level), 1, spec="+.2f", basis=gap.basis(level))]


def less_similar(old: Mapping[str, Statistic], new: Mapping[str, Statistic], level: float) -> list[Effect]:
    """Return the effects of the claim that a method makes each kind of OOD set resemble ID less."""
    return [
        Effect(kind, new[kind].change(old[kind], level), -1, spec="+.2f", basis=new[kind].basis(level, old[kind]))
        for kind in new
    ]


def judge_claims(views: Mapping[str, Similarities]) -> list[JudgedClaim]:
    """Judge every claim that the models and the kinds of sets allow."""
    asked = views[SIMILARITY]
    shapes = [similarity for view, similarity in views.items() if view != SIMILARITY]
    baseline = next(iter(asked))
    has_both_kinds = all(_sets_of_kind(asked[baseline], kind) for kind in KINDS)

    claims = []
    for model in asked:
        if has_both_kinds:
            claim = "near-OOD resembles ID more than far-OOD does"
            question = "Does a model treat near-OOD images more like ID images than far-OOD ones?"
            shape_effects = [_gap(shape, model) for shape in shapes]
            claims.append(JudgedClaim(model, claim, question, [_gap(asked, model)], shape_effects))
        if model != baseline:
            claim = f"OOD resembles ID less than under {baseline}"
            question = f"Does a model treat OOD images less like ID images than {baseline} does?"
            shape_effects = [effect for shape in shapes for effect in _changes(shape, model)]
            claims.append(JudgedClaim(model, claim, question, _changes(asked, model), shape_effects))
    return claims


def _kind_of(label: str) -> str:
    """Return the kind of a set, whose label is as in "near: cifar100"."""
    return label.partition(":")[0]


def _sets_of_kind(by_set: Mapping[str, Statistic], kind: str) -> list[str]:
    return [label for label in by_set if _kind_of(label) == kind]


def _means(by_set: Mapping[str, Statistic]) -> dict[str, Statistic]:
    return by_kind(by_set, {label: _kind_of(label) for label in by_set})


def _gap(similarity: Similarities, model: str) -> Effect:
    """Return a model's mean gap between near and far sets, with what each pair of sets gives."""
    by_set = similarity[model]
    (gap,) = near_is_closer(_means(by_set), corrected_level(len(similarity)))
    pairs = product(_sets_of_kind(by_set, "near"), _sets_of_kind(by_set, "far"))
    return replace(gap, by_set={f"{near} minus {far}": by_set[near].value - by_set[far].value for near, far in pairs})


def _changes(similarity: Similarities, model: str) -> list[Effect]:
    """Return a model's mean change from the baseline on each kind of set, with what each set gives."""
    old = next(iter(similarity.values()))
    new = similarity[model]
    effects = []
    for effect in less_similar(_means(old), _means(new), corrected_level(len(similarity) - 1)):
        by_set = {label: new[label].value - old[label].value for label in _sets_of_kind(new, effect.name)}
        effects.append(replace(effect, name=f"{effect.name} change", by_set=by_set))
    return effects
