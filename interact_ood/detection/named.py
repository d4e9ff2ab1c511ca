"""The post-hoc scores that have names, made ready for a model. Their formulas are all higher for OOD."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..models.classifier import Classifier
from ..support.errors import InputError, advised, spell
from ..support.guard import Model
from . import IN_FLOAT64, odin
from .bank import Bank
from .cache import checksum
from .covariance import Gaussians, VirtualLogit, noise_floor
from .linear_head import LinearHead, in_float64
from .score import BoundScore
from .scores import generalised_entropy, logit_scores, sharpened

Formula = Callable[[np.ndarray], np.ndarray]

_GAMMA = 0.1
_SHARPENING_PERCENTILE = 65
_CLIPPING_PERCENTILE = 90


def _on_tensor(formula: Formula, rows: Tensor) -> np.ndarray:
    return formula(in_float64(rows))


def _of_features(name: str, formula: Formula, method: str, bank: Bank | None = None) -> BoundScore:
    score = BoundScore(partial(_on_tensor, formula), "features", "ood", name, method=method)
    return score if bank is None else replace(score, fitted_on=bank.text(), training=bank.digest)


def gen_score(multi_label: bool) -> BoundScore:
    formula = partial(generalised_entropy, gamma=_GAMMA, multi_label=multi_label)
    method = f"gamma {_GAMMA:g}, over all classes, {IN_FLOAT64}"
    return BoundScore(partial(_on_tensor, formula), "logits", "ood", "gen", method=method)


def odin_score(model: Classifier, read: Model, multi_label: bool) -> BoundScore:
    """`read` gives the model's scoring logits."""
    std = np.resize(model.preprocessing.std, model.input_shape[0]).tolist()
    function = odin.Odin(read, std, multi_label)
    method = f"temperature {odin.TEMPERATURE:g}, step {odin.STEP:g}"
    return BoundScore(function, "images", "ood", "odin", logits=model.scoring_function, method=method)


def sharpening_score(name: str, head: LinearHead) -> BoundScore:
    """This is `ash` or `scale`."""
    prune = name == "ash"

    def formula(features: np.ndarray) -> np.ndarray:
        return -logit_scores(head(sharpened(features, _SHARPENING_PERCENTILE, prune)), "energy")

    method = f"percentile {_SHARPENING_PERCENTILE}"
    return _of_features(name, formula, f"ASH-S, {method}" if prune else method)


def react_score(head: LinearHead, bank: Bank) -> BoundScore:
    def fit() -> dict[str, np.ndarray]:
        return {"threshold": np.percentile(bank.features, _CLIPPING_PERCENTILE)}

    threshold = float(bank.fitted(["react", _CLIPPING_PERCENTILE], fit)["threshold"])

    def formula(features: np.ndarray) -> np.ndarray:
        return -logit_scores(head(np.minimum(features, threshold)), "energy")

    return _of_features("react", formula, f"percentile {_CLIPPING_PERCENTILE}", bank)


def vim_score(head: LinearHead, bank: Bank) -> BoundScore:
    def fit() -> dict[str, np.ndarray]:
        return vars(VirtualLogit.fit(bank.features, head.weight, head.bias, _noise_floor(bank)))

    key = ["virtual logit", checksum({"weight": head.weight, "bias": head.bias})]
    virtual_logit = VirtualLogit(**bank.fitted(key, fit))
    _check_covariance("vim", virtual_logit.dimensions, bank)

    def formula(features: np.ndarray) -> np.ndarray:
        return virtual_logit(features) - logit_scores(head(features), "energy")

    method = f"{virtual_logit.dimensions} of {bank.features.shape[1]} dimensions, {IN_FLOAT64}"
    return _of_features("vim", formula, method, bank)


def mahalanobis_score(bank: Bank) -> BoundScore:
    gaussians = _gaussians(bank, bank.groups("mahalanobis")[bank.index])
    _check_covariance("mahalanobis", gaussians.rank, bank)
    method = f"all images as one class, {IN_FLOAT64}" if len(gaussians.centres) == 1 else IN_FLOAT64
    return _of_features("mahalanobis", lambda features: gaussians.distances(features) / 2, method, bank)


def relative_mahalanobis_score(bank: Bank) -> BoundScore:
    name = "relative-mahalanobis"
    groups = several_groups(name, bank)[bank.index]
    by_class = _gaussians(bank, groups)
    _check_covariance(name, by_class.rank, bank)
    together = _gaussians(bank, np.zeros_like(groups))

    def formula(features: np.ndarray) -> np.ndarray:
        return by_class.distances(features) - together.distances(features)

    return _of_features(name, formula, IN_FLOAT64, bank)


def several_groups(name: str, bank: Bank) -> np.ndarray:
    """The bank's `groups`, for a score that compares each class with all classes together."""
    groups = bank.groups(name)
    if not groups[bank.chosen].any():
        problem = f"{name} is 0 for every image unless {bank.images.name} has labels of two classes or more."
        raise advised(problem, "Give such {training_images}, or use {score}.", score="mahalanobis")
    return groups


def _noise_floor(bank: Bank) -> float:
    like = next(bank.model.parameters(), torch.empty(0))
    return noise_floor(bank.features, torch.finfo(like.dtype).eps)


def _gaussians(bank: Bank, groups: np.ndarray) -> Gaussians:
    def fit() -> dict[str, np.ndarray]:
        return vars(Gaussians.fit(bank.features, groups, _noise_floor(bank)))

    return Gaussians(**bank.fitted(["gaussians", checksum({"groups": groups})], fit))


def _check_covariance(name: str, n_directions: int, bank: Bank) -> None:
    count, width = bank.features.shape
    advice = f"Give more {spell('training_images')}, or a larger {spell('train_limit')}."
    if n_directions == 0:
        problem = f"{name} cannot be fitted: the features of {bank.text()} vary too little."
        raise InputError(f"{problem} {advice}", setting="training_images")
    if count < 2 * width:
        warnings.warn(
            f"{name} estimates a covariance of {width:,} features from only {bank.text()}, so it may detect worse "
            f"than with a whole training set. {advice}",
            stacklevel=2,
        )
