"""Score every image once, and apply the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from ...attribution.reward import RewardFunction, is_of_logits
from ...datasets.image_set import ImageSet
from ...detection.binding import Binder
from ...detection.model_outputs import OutputKind
from ...detection.report import evaluation_report, metric_rows, model_facts, score_note
from ...detection.resolving import ScoreLike
from ...detection.scoring import ScoredSet, Scorer, Scoring, score_sets
from ...models.classifier import Classifier
from ...reports.intervals import Estimate
from ...reports.report import Report
from ...reports.table import Table
from ...support.errors import InputError, input_error
from ...support.evaluation_mode import Evaluation
from .choice import group_numbers
from .decisions import FALSE_ALARM, GIVEN, MISS, Decisions, decisions_on, threshold_of
from .groups import Group
from .resemblance import KnownImages, accepted_images_of, training_images_of
from .wording import score_words

_SATURATED = 20  # log-odds above which float64 probabilities tell images apart worse than float32 logits do
_WIDEST_FEATURES = 8192  # a head that reads more, such as whole feature maps, would fill the memory


@dataclass(frozen=True, eq=False)
class Judged:
    """A detector, and its decisions on all images.

    Attributes:
        function: The score, as the reward of a game.
        score_name: What its numbers are, in words.
        inside_scores: Those of the ID images.
        sets: The ID set, and then the OOD sets.
        given: The images that the user wants explained.
        known: The images among which nearest ones are sought.
        miss_rates: By set, where the interval must allow for the threshold being set on a sample.
        evaluated: The tables of `evaluate`.
    """

    model: Classifier
    function: RewardFunction
    engine: str
    score_name: str
    threshold: float
    inside_scores: np.ndarray
    sets: list[Decisions]
    given: Decisions | None
    known: KnownImages | None
    miss_rates: dict[str, Estimate]
    evaluated: dict[str, Table]
    notes: list[str]
    facts: dict[str, Any]

    def tables(self, groups: list[Group]) -> dict[str, Table]:
        """Return the tables of `evaluate`, with each image's group, and its score as `why` gives it."""
        values = [value for decisions in self.sets for value in decisions.scores.tolist()]
        numbers = [number for decisions in self.sets for number in group_numbers(decisions, groups).tolist()]
        scores = self.evaluated["scores"]
        rows = [
            {**row, self.facts["score"]: value, "group": number or None}
            for row, value, number in zip(scores.rows, values, numbers, strict=True)
        ]
        return {"metrics": self.evaluated["metrics"], "scores": replace(scores, rows=rows)}


def judge(
    binder: Binder,
    scores: Sequence[ScoreLike],
    inside: ImageSet,
    sets: dict[str, ImageSet],
    kinds: dict[str, str],
    given: ImageSet | None,
    *,
    limit: int | None,
    positive: str,
    progress: bool,
) -> Judged:
    """Score the sets with all the scores, of which the first is the detector's."""
    model = binder.model
    keep = _kept_outputs(binder)
    scoring = score_sets(binder, inside, sets, scores, limit=limit, progress=progress, keep=keep)
    bound = scoring.scores[0]
    thresholds = {name: threshold_of(values) for name, values in scoring.inside.scores.items()}
    threshold = thresholds[bound.name]

    function = scores[0] if isinstance(scores[0], str) and is_of_logits(scores[0]) else bound
    is_probability = function == "msp" and not _is_multi_label(binder)
    if is_probability:
        _require_unsaturated(threshold)

    def decided(name: str, kind: str, scored: ScoredSet, labels: np.ndarray | None = None) -> Decisions:
        decisions = decisions_on(model, name, kind, scored, thresholds, labels)
        # Images are decided by the log-odds, which do not tie at 1.
        return replace(decisions, scores=expit(decisions.scores)) if is_probability else decisions

    all_sets = [decided(inside.name, FALSE_ALARM, scoring.inside, scoring.labels)]
    all_sets += [decided(name, MISS, scored) for name, scored in scoring.outside.items()]
    scored_given = None if given is None else Scorer(binder, scoring.scores, keep)(given, None, False)
    if binder.training and keep == "features":
        known = training_images_of(binder.training)
    else:
        known = accepted_images_of(model, all_sets[0])

    evaluated = evaluation_report(model, scoring, kinds, positive)
    notes = [note for note in map(score_note, scoring.scores) if note]
    if bound.formula == "msp" and not is_probability:
        notes.append("msp is given as its log-odds.")
    if keep == "logits":
        notes.append("The model's features cannot be had, so images are compared by their logits.")
    reported_threshold = float(expit(threshold)) if is_probability else threshold
    return Judged(
        model=model,
        function=function,
        engine=binder.engine,
        score_name=score_words(bound.record(), is_probability),
        threshold=reported_threshold,
        inside_scores=all_sets[0].scores,
        sets=all_sets,
        given=None if scored_given is None else decided("given", GIVEN, scored_given),
        known=known,
        miss_rates=_miss_rates(scoring, evaluated),
        evaluated=evaluated.tables,
        notes=[*notes, *model_facts(model, inside)[1]],
        facts={**evaluated.facts, "threshold": reported_threshold, "score": bound.name},
    )


def _kept_outputs(binder: Binder) -> OutputKind:
    """Choose what makes images similar: their features, or their logits if no layer of the model gives features."""
    outputs = binder.outputs
    if binder.model.is_backbone:
        return "features"
    with Evaluation(binder.model, outputs.like.device):
        outputs.rows("logits", outputs.sample)  # a model that cannot run at all is refused
        try:
            width = outputs.rows("features", outputs.sample).shape[1]
        except InputError:
            return "logits"
    return "features" if width <= _WIDEST_FEATURES else "logits"


def _is_multi_label(binder: Binder) -> bool:
    with Evaluation(binder.model, binder.outputs.like.device):
        return binder.outputs.is_multi_label()


def _require_unsaturated(threshold: float) -> None:
    if threshold > _SATURATED:
        raise input_error(
            f"The top probability of 95% of the ID images is within {expit(-threshold):.0e} of 1, so it cannot tell "
            "images or masks apart.",
            "Use {score}. For a model that detects by msp, the score 'own' is its log-odds.",
            score="energy",
        )


def _miss_rates(scoring: Scoring, evaluated: Report) -> dict[str, Estimate]:
    """Return each set's ID-positive FPR95. Its interval also allows for the threshold being set on a sample."""
    score = scoring.scores[0]
    if evaluated.facts["fpr95_convention"] == "id-positive":
        rows = evaluated["metrics"].rows
    else:
        kinds = dict.fromkeys(scoring.outside, "other")
        rows = metric_rows(scoring.inside.scores[score.name], scoring.by_set(score), kinds, "id")
    return {name: row["fpr95"] for name, row in zip(scoring.outside, rows, strict=False)}
