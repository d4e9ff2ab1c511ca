"""Fit scores, and make them ready for one model."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch

from ..datasets.image_set import ImageSet
from ..datasets.members import shared_images
from ..engine import ENGINES
from ..engine.response import made_up_images
from ..games.rewards import REWARDS
from ..models.classifier import Classifier
from ..models.zero_shot import logit_scale_of
from ..support.errors import InputError, input_error, require_known, spell
from ..support.evaluation_mode import Evaluation
from ..support.text import distinct_names
from . import named
from .feature_scores import State
from .linear_head import in_float64, linear_head
from .model_outputs import ModelOutputs
from .resolving import ScoreLike, is_detector, may_need_training, users_score
from .score import BoundScore
from .training_features import TrainingFeatures

_SCORES_WITHOUT_HEAD = ("knn", "mahalanobis", "relative-mahalanobis")
_SCORES_OF_PROBABILITIES = ("msp", "gen", "odin")
_USUAL_K = 50  # as in OpenOOD
_K_IF_TRAINED_FOR_KNN = 25  # as in Du et al.


def usual_k(model: Classifier) -> int:
    """Return the neighbour that the papers use for kNN, with a whole training set."""
    return _K_IF_TRAINED_FOR_KNN if model.score == "knn" and model.trained_as else _USUAL_K


class Binder:
    """Makes scores ready for one model. They share its training features.

    `apart` is a set that the training set must share no image with. The other arguments are those of `evaluate`.
    """

    def __init__(
        self,
        model: Classifier,
        training_images: ImageSet | None = None,
        train_limit: int | None = None,
        k: int | None = None,
        progress: bool = False,
        apart: ImageSet | None = None,
        engine: str = "auto",
    ) -> None:
        require_known("engine", engine, ENGINES)
        if train_limit is not None and train_limit < 1:
            raise InputError(f"{spell('train_limit')} must be at least 1, not {train_limit}.", setting="train_limit")
        if k is None:
            k = usual_k(model)
        self.model = model
        self.engine = engine
        self.outputs = ModelOutputs(model)
        self._k = k
        self.training = None
        if training_images and not (apart and shared_images(training_images, apart)):
            self.training = TrainingFeatures(model, training_images, train_limit, progress, engine)

    def require_any_model(self, scores: Sequence[ScoreLike]) -> None:
        """Refuse the scores that cannot be taken of several models."""
        for score in scores:
            if isinstance(score, str):
                continue
            bound = self.build(score)
            if bound.of == "images":
                raise InputError(
                    f"{bound.name} is a score of images, which brings its own model, so it cannot compare several. "
                    f"Make it a Score of features or logits, or give one {spell('model')} at a time.",
                    setting="score",
                )

    def build_all(self, scores: Sequence[ScoreLike]) -> list[BoundScore]:
        """Make several scores ready, under names that differ."""
        for score in scores:  # missing training images are reported before any long work
            if isinstance(score, str) and may_need_training(score, self.model):
                self._training_for(self.model.score if score == "own" else score)
        bound = [self.build(score) for score in scores]
        names = distinct_names([score.name for score in bound])
        return [replace(score, name=name) for score, name in zip(bound, names, strict=True)]

    def build(self, score: ScoreLike, saved_fit: State | None = None) -> BoundScore:
        """Make a score ready that `resolve_score` has checked. A pytorch-ood detector takes over any `saved_fit`."""
        if isinstance(score, BoundScore):
            return score
        device = self.outputs.like.device
        bind = partial(self._bind, saved_fit=saved_fit)
        # The second guard is for a function, so that a detector's own modules are put in evaluation mode too.
        with Evaluation(self.model, device), Evaluation(bind, device):
            bound = bind(score)
        if bound.of == "logits" and not bound.logits:
            return replace(bound, logits=self.model.scoring_function)
        return bound

    def _bind(self, score: Any, saved_fit: State | None) -> BoundScore:
        if isinstance(score, str):
            return self._own() if score == "own" else self._named(score)
        if is_detector(score):
            from .foreign import detector_score

            return detector_score(score, self.outputs, self._training_for, saved_fit)
        return users_score(score)

    def _training_for(self, score_name: str) -> TrainingFeatures:
        if self.training is None:
            name = "kNN" if score_name == "knn" else score_name
            problem = f"{name} needs the ID training images to be fitted on, and they must not be the test images:"
            raise input_error(problem, "give {training_images}.")
        return self.training

    def _own(self) -> BoundScore:
        """Build the score of the model's training method."""
        model = self.model
        score = self._named(model.score)
        name = f"own: {score.name}"
        if score.of != "logits":
            return replace(score, name=name, logits="")
        logit_function = getattr(model.network, "scoring_function", "") or model.logit_function
        if logit_function != model.logit_function:
            name += f" of {logit_function} logits"
        return replace(score, name=name, logits=logit_function)

    def _named(self, name: str) -> BoundScore:
        return replace(self._by_name(name), built_in=name)

    def _by_name(self, name: str) -> BoundScore:
        if name == "mcm":
            return named.mcm_score(logit_scale_of(self.model))
        if self.model.is_backbone and name not in _SCORES_WITHOUT_HEAD:
            raise input_error(
                f"{name} needs a classifier, and {self.model.name} has only features.",
                "Use {score}, or another score of features: mahalanobis, relative-mahalanobis or one of your own.",
                score="knn",
            )
        if name in _SCORES_OF_PROBABILITIES:
            return self._of_probabilities(name)
        if name in REWARDS:
            return named.reward_score(name)
        if name == "knn":
            return named.knn_score(self._training_for(name), self._k)
        if name == "mahalanobis":
            return named.mahalanobis_score(self._training_for(name))
        if name == "relative-mahalanobis":
            return named.relative_mahalanobis_score(self._training_for(name))
        return self._of_head(name)

    @cached_property
    def _multi_label(self) -> bool:
        return self.outputs.is_multi_label()

    def _of_probabilities(self, name: str) -> BoundScore:
        if name == "gen":
            score = named.gen_score(self._multi_label)
        elif name == "odin":
            score = named.odin_score(self.model, self.outputs.reader("logits"), self._multi_label)
        else:
            score = named.msp_score(self._multi_label)
        return _with_remark(score, "a sigmoid for each class") if self._multi_label else score

    def _of_head(self, name: str) -> BoundScore:
        """Build a score that makes its own logits of the features."""
        model = self.model
        # Images of several strengths show whether the model normalises its features.
        strengths = torch.linspace(0.25, 2, 8, dtype=torch.float64)[:, None, None, None]
        images = (strengths * made_up_images(8, *model.input_shape)).to(self.outputs.like)
        features = in_float64(self.outputs.rows("features", images))
        logits = in_float64(self.outputs.rows("logits", images))
        head = linear_head(name, model, features, logits)
        if name == "react":
            score = named.react_score(head, self._training_for(name))
        elif name == "vim":
            score = named.vim_score(head, self._training_for(name))
        else:
            score = named.sharpening_score(name, head)
            if features.min() < 0:
                caution = f"{name} is meant for features that are never negative, unlike those of {model.name}."
                warnings.warn(f"{caution} If it detects badly, try {spell('score', 'energy')}.", stacklevel=2)
        if model.scoring_function != model.logit_functions[0]:
            score = replace(score, logits=model.scoring_function)
        return _with_remark(score, head.remark)


def _with_remark(score: BoundScore, remark: str) -> BoundScore:
    parts = [part for part in (score.method, remark) if part]
    return replace(score, method=", ".join(parts))
