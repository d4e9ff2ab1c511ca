"""The named scores of features, each made of a few arrays. A fit gives those, and so does a saved detector."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from torch import Tensor

from .covariance import Gaussians, VirtualLogit
from .linear_head import LinearHead, in_float64
from .neighbours import Neighbours
from .score import BoundScore
from .scores import logit_scores, sharpened

Formula = Callable[[np.ndarray], np.ndarray]
State = Mapping[str, np.ndarray]

TOGETHER = "together."  # before the names of the Gaussian of all classes together


def on_tensor(formula: Formula, rows: Tensor) -> np.ndarray:
    return formula(in_float64(rows))


def _energy(state: State, features: np.ndarray) -> np.ndarray:
    head = LinearHead(state["weight"], state["bias"], "")
    return logit_scores(head(features), "energy")


def _gaussians(state: State, prefix: str = "") -> Gaussians:
    return Gaussians(state[f"{prefix}origin"], state[f"{prefix}whitening"], state[f"{prefix}centres"])


def _sharpening(state: State, prune: bool) -> Formula:
    percentile = float(state["percentile"])
    return lambda features: -_energy(state, sharpened(features, percentile, prune))


def _react(state: State) -> Formula:
    threshold = float(state["threshold"])
    return lambda features: -_energy(state, np.minimum(features, threshold))


def _vim(state: State) -> Formula:
    virtual_logit = VirtualLogit(state["origin"], state["others"], state["alpha"])
    return lambda features: virtual_logit(features) - _energy(state, features)


def _mahalanobis(state: State) -> Formula:
    gaussians = _gaussians(state)
    return lambda features: gaussians.distances(features) / 2


def _relative_mahalanobis(state: State) -> Formula:
    by_class = _gaussians(state)
    together = _gaussians(state, TOGETHER)
    return lambda features: by_class.distances(features) - together.distances(features)


# These are higher for OOD images.
_FORMULAS: dict[str, Callable[[State], Formula]] = {
    "ash": partial(_sharpening, prune=True),
    "scale": partial(_sharpening, prune=False),
    "react": _react,
    "vim": _vim,
    "mahalanobis": _mahalanobis,
    "relative-mahalanobis": _relative_mahalanobis,
}
FEATURE_SCORES = ("knn", *_FORMULAS)


def score_from_state(name: str, state: State) -> BoundScore:
    if name == "knn":
        neighbours = Neighbours(state["features"], int(state["k"]))
        return BoundScore(neighbours, "features", "id", name, built_in=name, state=state)
    function = partial(on_tensor, _FORMULAS[name](state))
    return BoundScore(function, "features", "ood", name, built_in=name, state=state)
