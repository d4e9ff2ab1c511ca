"""Measure the sections of a result that say how well a model detects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..detection.binding import Binder
from ..detection.metrics import resampled_metrics
from ..detection.resolving import ScoreLike, may_need_training
from ..detection.scoring import Scoring, score_sets
from ..models.classifier import Classifier
from ..spectral.features import features_of
from ..spectral.probes import Features, probe_scores
from .definition import Data, Section, Sections, score_section
from .hypothesis import DETECTION_SCORES
from .inputs import StudyInputs
from .results import rounded

_NEIGHBOUR = 25  # of Du et al.'s kNN
_RESAMPLES = 200

_ScoresBySet = Mapping[str, tuple[np.ndarray, np.ndarray]]  # of the ID images and of the set's own


@dataclass(frozen=True)
class DetectionSections:
    """The measuring of one model on one ID set and its OOD sets."""

    inputs: StudyInputs
    data: Data
    model: Classifier
    progress: bool

    def detection(self) -> Section:
        # kNN gets as many training images as are evaluated of any set.
        scoring = self._scoring(DETECTION_SCORES, self.inputs.study.evaluation_limit)
        section = scoring.accuracy_facts() | {"logits": self.model.scoring_function}
        return section | dict(zip(DETECTION_SCORES, self._metrics_of_scores(scoring), strict=True))

    def other_scores(self, names: Sequence[str]) -> Sections:
        """Return the section of each score. They are measured together, so that the features are computed once."""
        scoring = self._scoring([self.inputs.score(name) for name in names], self.inputs.study.train_limit)
        sections = {}
        for name, score, metrics in zip(names, scoring.scores, self._metrics_of_scores(scoring), strict=True):
            sections[score_section(name)] = {"score": score.record(), "metrics": metrics}
        return sections

    def probes(self) -> Section:
        data = self.data
        sets = {name: self._features(name) for name in data.kinds}
        outliers = self._features(data.outliers) if data.outliers else None
        features = Features("", self._features(data.dataset, "train"), self._features(data.dataset), sets, outliers)
        scores = probe_scores(features, _NEIGHBOUR, 0)
        detectors = dict.fromkeys(detector for detector, _ in scores)
        return {detector: self._metrics({name: scores[detector, name] for name in sets}) for detector in detectors}

    def _features(self, name: str, split: str = "test") -> np.ndarray:
        images = self.inputs.images(name, split)
        return features_of(self.model, images, "backbone", self.inputs.study.evaluation_limit, self.progress)

    def _scoring(self, scores: Sequence[ScoreLike], train_limit: int | None) -> Scoring:
        needs_training = any(may_need_training(score, self.model) for score in scores)
        training = self.inputs.images(self.data.dataset, "train") if needs_training else None
        inside = self.inputs.images(self.data.dataset)
        outside = {name: self.inputs.images(name) for name in self.data.kinds}
        binder = Binder(self.model, training, train_limit, None, self.progress, inside)
        limit = self.inputs.study.evaluation_limit
        return score_sets(binder, inside, outside, scores, limit=limit, progress=self.progress)

    def _metrics_of_scores(self, scoring: Scoring) -> list[dict[str, Any]]:
        metrics = []
        for score in scoring.scores:
            inside = scoring.inside.scores[score.name]
            metrics.append(self._metrics({name: (inside, outside) for name, outside in scoring.by_set(score).items()}))
        return metrics

    def _metrics(self, scores: _ScoresBySet) -> dict[str, Any]:
        """Return the metrics as they are stored. All models have the same resamples, so differences are paired."""
        draws = {}
        for stream, (name, (inside, outside)) in enumerate(scores.items()):
            draws[name] = resampled_metrics(inside, outside, "id", stream, _RESAMPLES)

        def mean_over(names: Sequence[str], metric: str) -> list[float]:
            return rounded(np.mean([draws[name][metric] for name in names], axis=0))

        aurocs = {"all": mean_over(list(draws), "auroc")}
        for kind in ("near", "far"):
            of_kind = [name for name in draws if self.data.kinds[name] == kind]
            if of_kind:
                aurocs[kind] = mean_over(of_kind, "auroc")
        return {
            "images": min(len(side) for sides in scores.values() for side in sides),
            "sets": {name: {key: rounded(draws[name][key][0]) for key in ("auroc", "fpr95")} for name in draws},
            "auroc": aurocs,
            "fpr95": {"all": mean_over(list(draws), "fpr95")},
        }
