"""Score every image once, and apply the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from ...attribution.reward import RewardFunction, is_of_logits
from ...datasets.image_set import ImageSet
from ...detection.binding import Binder
from ...detection.cropping import crop_cautions
from ...detection.detector.detector import Detector, calibration_cautions, detector_scoring
from ...detection.metrics import threshold_at_95
from ...detection.model_outputs import OutputKind
from ...detection.report import evaluation_report, metric_rows, model_facts, model_notes, score_note
from ...detection.resolving import ScoreLike
from ...detection.score import BoundScore
from ...detection.scoring import Scorer, Scoring, score_sets
from ...models.classifier import Classifier
from ...reports.intervals import Estimate
from ...reports.report import Report
from ...reports.table import Table
from ...reports.wording import Caution
from ...support.errors import InputError, input_error
from ...support.evaluation_mode import Evaluation
from .choice import group_numbers
from .decisions import FALSE_ALARM, GIVEN, MISS, Decisions, decisions_on
from .groups import Group
from .resemblance import KnownImages, accepted_images_of, training_images_of

_SATURATED = 20  # log-odds above which float64 probabilities tell images apart worse than float32 logits do
_WIDEST_FEATURES = 8192  # a head that reads more, such as whole feature maps, would fill the memory


@dataclass(frozen=True, eq=False)
class Judged:
    """A detector, and its decisions on all images.

    Attributes:
        function: The score, as the reward of a game.
        inside_scores: Those of the ID set, or without one those that the detector was calibrated on.
        sets: The ID set, and then the OOD sets. A saved detector needs none.
        given: The images that the user wants explained.
        known: The images among which nearest ones are sought.
        miss_rates: By set, where the interval must allow for the threshold being set on a sample.
        evaluated: The tables of `evaluate`.
        detector: The user's, if the threshold is not set on the ID set.
        is_probability: Whether the numbers are the probabilities of a `score` that is their log-odds.
    """

    model: Classifier
    function: RewardFunction
    engine: str
    score: BoundScore
    threshold: float
    inside_scores: np.ndarray
    sets: list[Decisions]
    given: Decisions | None
    known: KnownImages | None
    miss_rates: dict[str, Estimate]
    evaluated: dict[str, Table]
    notes: list[str]
    facts: dict[str, Any]
    detector: Detector | None
    is_probability: bool = False

    def tables(self, groups: list[Group]) -> dict[str, Table]:
        """Return the tables of `evaluate`, with each image's group, and its score as `why` gives it."""
        values = [value for decisions in self.sets for value in decisions.scores.tolist()]
        numbers = [number for decisions in self.sets for number in group_numbers(decisions, groups).tolist()]
        scores = self.evaluated["scores"]
        rows = [
            {**row, self.score.name: value, "group": number or None}
            for row, value, number in zip(scores.rows, values, numbers, strict=True)
        ]
        return {"metrics": self.evaluated["metrics"], "scores": replace(scores, rows=rows)}


@dataclass(frozen=True, eq=False)
class Inputs:
    """The images of a call. `kinds` says of each OOD set whether it is near or far."""

    inside: ImageSet | None
    outside: dict[str, ImageSet]
    kinds: dict[str, str]
    given: ImageSet | None
    limit: int | None

    @property
    def sets(self) -> list[ImageSet]:
        return [] if self.inside is None else [self.inside, *self.outside.values()]


def judge_by_scores(
    binder: Binder, scores: Sequence[ScoreLike], inputs: Inputs, positive: str, progress: bool
) -> Judged:
    """Take all the scores, of which the first is the detector's. Each gets its threshold from the ID set."""
    assert inputs.inside is not None
    model = binder.model
    keep = _kept_outputs(binder)
    scoring = score_sets(
        binder, inputs.inside, inputs.outside, scores, limit=inputs.limit, progress=progress, keep=keep
    )
    bound = scoring.scores[0]
    thresholds = {name: threshold_at_95(values) for name, values in scoring.inside.scores.items()}
    sets = _decided_sets(model, scoring, thresholds)
    evaluated = evaluation_report(model, scoring, inputs.kinds, positive)
    if binder.training and keep == "features":
        known = training_images_of(binder.training)
    else:
        known = accepted_images_of(model, sets[0])
    judged = Judged(
        model=model,
        function=scores[0] if isinstance(scores[0], str) and is_of_logits(scores[0]) else bound,
        engine=binder.engine,
        score=bound,
        threshold=thresholds[bound.name],
        inside_scores=sets[0].scores,
        sets=sets,
        given=_decided_given(binder, scoring.scores, keep, inputs.given, thresholds),
        known=known,
        miss_rates=_miss_rates(scoring, evaluated),
        evaluated=evaluated.tables,
        notes=_notes(model, scoring.scores, keep, inputs, with_advice=True),
        facts=evaluated.facts,
        detector=None,
    )
    return _as_probabilities(judged) if judged.function == "msp" and not _is_multi_label(binder) else judged


def judge_by_detector(binder: Binder, detector: Detector, inputs: Inputs, positive: str, progress: bool) -> Judged:
    """Apply a detector's own score and threshold."""
    model = detector.model
    keep = _kept_outputs(binder)
    thresholds = {detector.score.name: detector.threshold}
    judged = Judged(
        model=model,
        function=detector.score,
        engine=binder.engine,
        score=detector.score,
        threshold=detector.threshold,
        inside_scores=detector.calibration.scores,
        sets=[],
        given=_decided_given(binder, [detector.score], keep, inputs.given, thresholds),
        known=None,
        miss_rates={},
        evaluated=dict.fromkeys(("metrics", "scores"), Table("", {}, [])),
        notes=_notes(model, [detector.score], keep, inputs, with_advice=False),
        facts={},
        detector=detector,
    )
    if inputs.inside is None:
        return replace(judged, facts={"model": model_facts(model), "scores": [detector.score.record()]})
    scoring = detector_scoring(
        detector, inputs.inside, inputs.outside, limit=inputs.limit, engine=binder.engine, progress=progress, keep=keep
    )
    sets = _decided_sets(model, scoring, thresholds)
    evaluated = evaluation_report(model, scoring, inputs.kinds, positive, detector.threshold)
    evaluated.notes.extend(calibration_cautions(detector, scoring))
    return replace(
        judged,
        inside_scores=sets[0].scores,
        sets=sets,
        known=accepted_images_of(model, sets[0]),
        evaluated=evaluated.tables,
        notes=list(dict.fromkeys([*judged.notes, *(note for note in evaluated.notes if isinstance(note, Caution))])),
        facts=evaluated.facts,
    )


def _decided_sets(model: Classifier, scoring: Scoring, thresholds: dict[str, float]) -> list[Decisions]:
    inside = decisions_on(model, scoring.inside.images.name, FALSE_ALARM, scoring.inside, thresholds, scoring.labels)
    return [inside, *(decisions_on(model, name, MISS, scored, thresholds) for name, scored in scoring.outside.items())]


def _decided_given(
    binder: Binder, scores: list[BoundScore], keep: OutputKind, given: ImageSet | None, thresholds: dict[str, float]
) -> Decisions | None:
    if given is None:
        return None
    scored = Scorer(binder, scores, keep)(given, None, False)
    return decisions_on(binder.model, "given", GIVEN, scored, thresholds)


def _notes(
    model: Classifier, scores: list[BoundScore], keep: OutputKind, inputs: Inputs, with_advice: bool
) -> list[str]:
    notes = [note for note in map(score_note, scores) if note]
    if keep == "logits":
        notes.append("The model's features cannot be had, so images are compared by their logits.")
    shown = inputs.sets if inputs.given is None else [*inputs.sets, inputs.given]
    return [*notes, *model_notes(model, inputs.inside), *crop_cautions(model, shown, with_advice)]


def _as_probabilities(judged: Judged) -> Judged:
    """Give msp as the top probability. The decisions stay those of its log-odds, which do not tie at 1."""
    _require_unsaturated(judged.threshold)

    def converted(decisions: Decisions) -> Decisions:
        return replace(decisions, scores=expit(decisions.scores))

    return replace(
        judged,
        is_probability=True,
        threshold=float(expit(judged.threshold)),
        inside_scores=expit(judged.inside_scores),
        sets=[converted(decisions) for decisions in judged.sets],
        given=judged.given and converted(judged.given),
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
            "images apart, nor sets of their patches.",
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
