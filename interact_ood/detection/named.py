"""The post-hoc scores that have names, made ready for a model."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from ..models.classifier import Classifier
from ..support.errors import InputError, input_error, spell
from ..support.model_outputs import Model
from . import IN_FLOAT64, odin
from .cache import checksum
from .covariance import Gaussians, Moments, VirtualLogit
from .feature_scores import TOGETHER, State, on_tensor, score_from_state
from .linear_head import LinearHead
from .percentile import percentile
from .score import BoundScore
from .scores import concept_matching, generalised_entropy, logit_scores
from .training_features import TrainingFeatures

_GAMMA = 0.1
_SHARPENING_PERCENTILE = 65
_CLIPPING_PERCENTILE = 90


def _of_features(name: str, state: State, method: str, training: TrainingFeatures | None = None) -> BoundScore:
    score = replace(score_from_state(name, state), method=method)
    if training is None:
        return score
    return replace(score, fitted_on=training.text(), training=training.digest)


def _of_logits(formula: str, logits: Tensor) -> np.ndarray:
    return logit_scores(logits.cpu().numpy(), formula)


def reward_score(name: str) -> BoundScore:
    """Build a score that is one of the rewards too, such as the energy."""
    return BoundScore(partial(_of_logits, name), "logits", name=name, formula=name)


def msp_score(multi_label: bool) -> BoundScore:
    # What goes into a sigmoid is the log-odds of its probability.
    function = partial(_of_logits, "max-logit" if multi_label else "msp")
    return BoundScore(function, "logits", name="msp", formula="msp")


def knn_score(training: TrainingFeatures, k: int) -> BoundScore:
    return _of_features("knn", {"features": training.features, "k": np.array(k)}, f"neighbour {k}", training)


def mcm_score(logit_scale: float) -> BoundScore:
    formula = partial(concept_matching, logit_scale=logit_scale)
    return BoundScore(partial(on_tensor, formula), "logits", name="mcm", method="temperature 1")


def gen_score(multi_label: bool) -> BoundScore:
    formula = partial(generalised_entropy, gamma=_GAMMA, multi_label=multi_label)
    method = f"gamma {_GAMMA:g}, over all classes, {IN_FLOAT64}"
    return BoundScore(partial(on_tensor, formula), "logits", "ood", "gen", method=method)


def odin_score(model: Classifier, read: Model, multi_label: bool) -> BoundScore:
    """Build ODIN. `read` gives the logits by which the model detects."""
    std = np.resize(model.preprocessing.std, model.input_shape[0]).tolist()
    function = odin.Odin(read, std, multi_label)
    method = f"temperature {odin.TEMPERATURE:g}, step {odin.STEP:g}"
    return BoundScore(function, "images", "ood", "odin", logits=model.scoring_function, method=method)


def sharpening_score(name: str, head: LinearHead) -> BoundScore:
    """Build `ash` or `scale`."""
    state = _state_of(head) | {"percentile": np.array(_SHARPENING_PERCENTILE)}
    method = f"percentile {_SHARPENING_PERCENTILE}"
    return _of_features(name, state, f"ASH-S, {method}" if name == "ash" else method)


def react_score(head: LinearHead, training: TrainingFeatures) -> BoundScore:
    def fit() -> dict[str, np.ndarray]:
        return {"threshold": np.array(percentile(training.blocks, _CLIPPING_PERCENTILE))}

    state = _state_of(head) | training.fitted(["react", _CLIPPING_PERCENTILE], fit)
    return _of_features("react", state, f"percentile {_CLIPPING_PERCENTILE}", training)


def vim_score(head: LinearHead, training: TrainingFeatures) -> BoundScore:
    def fit() -> dict[str, np.ndarray]:
        moments = Moments.of(training.blocks, np.zeros(len(training.index), int))
        return vars(VirtualLogit.fit(training.blocks, moments, head.weight, head.bias, training.epsilon))

    key = ["virtual logit", checksum({"weight": head.weight, "bias": head.bias})]
    virtual_logit = VirtualLogit(**training.fitted(key, fit))
    _check_covariance("vim", virtual_logit.dimensions, training)
    method = f"{virtual_logit.dimensions} of {training.width} dimensions, {IN_FLOAT64}"
    return _of_features("vim", _state_of(head) | vars(virtual_logit), method, training)


def mahalanobis_score(training: TrainingFeatures) -> BoundScore:
    gaussians = _gaussians(training, training.groups("mahalanobis"))
    _check_covariance("mahalanobis", gaussians.rank, training)
    method = f"all images as one class, {IN_FLOAT64}" if len(gaussians.centres) == 1 else IN_FLOAT64
    return _of_features("mahalanobis", vars(gaussians), method, training)


def relative_mahalanobis_score(training: TrainingFeatures) -> BoundScore:
    name = "relative-mahalanobis"
    groups = several_groups(name, training)
    by_class = _gaussians(training, groups)
    _check_covariance(name, by_class.rank, training)
    together = _gaussians(training, groups, together=True)
    state = vars(by_class) | {TOGETHER + key: array for key, array in vars(together).items()}
    return _of_features(name, state, IN_FLOAT64, training)


def _state_of(head: LinearHead) -> dict[str, np.ndarray]:
    return {"weight": head.weight, "bias": head.bias}


def several_groups(name: str, training: TrainingFeatures) -> np.ndarray:
    """Return the training images' `groups`, for a score that compares each class with all classes together."""
    groups = training.groups(name)
    if not groups[training.chosen].any():
        problem = f"{name} is 0 for every image unless {training.images.name} has labels of two classes or more."
        raise input_error(problem, "Give such {training_images}, or use {score}.", score="mahalanobis")
    return groups


def _gaussians(training: TrainingFeatures, groups: np.ndarray, together: bool = False) -> Gaussians:
    """Fit a Gaussian for each of the images' `groups`, or one for all `together`, which takes the same sums."""

    def fit() -> dict[str, np.ndarray]:
        moments = training.moments(groups)
        return vars(Gaussians.fit(moments.together() if together else moments, training.epsilon))

    return Gaussians(**training.fitted(["gaussians", checksum({"groups": groups}), together], fit))


def _check_covariance(name: str, n_directions: int, training: TrainingFeatures) -> None:
    width = training.width
    advice = f"Give more {spell('training_images')}, or a larger {spell('train_limit')}."
    if n_directions == 0:
        problem = f"{name} cannot be fitted: the features of {training.text()} vary too little."
        raise InputError(f"{problem} {advice}", setting="training_images")
    if len(training.index) < 2 * width:
        warnings.warn(
            f"{name} estimates a covariance of {width:,} features from only {training.text()}, so it may detect worse "
            f"than with a whole training set. {advice}",
            stacklevel=2,
        )
