"""A detector of pytorch-ood that the user has built, as a score."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from pytorch_ood import api
from torch import Tensor

from ..support.errors import InputError
from ..support.guard import logits_of
from .bank import Bank
from .foreign_fit import Shortcut, fitted_copy
from .score import BoundScore

# Each kind's input, the attribute that computes that, and the method that scores it.
_FORMS = {
    api.LogitsDetector: ("logits", "model", "predict_logits"),
    api.FeaturesDetector: ("features", "encoder", "predict_features"),
    api.FeatureMapsDetector: ("features", "backbone", "predict_feature_maps"),
}


def _same(first: Tensor, second: Tensor) -> bool:
    return first.numel() == second.numel() and torch.allclose(
        first.flatten().to(second), second.flatten(), 0, 1e-4 * float(second.abs().max())
    )


def _reshaped(function: Callable[[Tensor], Any], shape: tuple[int, ...], rows: Tensor) -> Any:
    return function(rows.reshape(len(rows), *shape))


def _shortcut(detector: Any, sample: Tensor, ours: Callable[[str, Tensor], Tensor]) -> Shortcut | None:
    """None unless it reads the model's own logits or features, or has no network."""
    for kind, (of, attribute, method) in _FORMS.items():
        if not isinstance(detector, kind) or not hasattr(detector, attribute):
            continue
        network = getattr(detector, attribute)
        if network is None:
            shape = (-1, 1, 1) if kind is api.FeatureMapsDetector else (-1,)
            return Shortcut(of, attribute, method, shape, partial(ours, of))
        with suppress(InputError, RuntimeError):  # the model has no such outputs, or that network is elsewhere
            theirs = logits_of(network(sample), len(sample)) if of == "logits" else network(sample)
            if _same(theirs, ours(of, sample)):
                return Shortcut(of, attribute, method, tuple(theirs.shape[1:]), partial(ours, of))
    return None


def _as_score(detector: Any, shortcut: Shortcut | None) -> BoundScore:
    score = BoundScore(detector.predict, "images", "ood", type(detector).__name__, method=_constants(detector))
    if shortcut is None:
        return score
    function = partial(_reshaped, getattr(detector, shortcut.method), shortcut.shape)
    return replace(score, function=function, of=shortcut.of)


def detector_score(
    detector: Any, sample: Tensor, ours: Callable[[str, Tensor], Tensor], bank: Callable[[str], Bank]
) -> BoundScore:
    """`ours` gives the model's "logits" or "features" of images. An unfitted detector is fitted as a copy."""
    shortcut = _shortcut(detector, sample, ours)
    sample_input = sample if shortcut is None else shortcut.read(sample)

    def sample_scores(candidate: Any) -> np.ndarray:
        return _as_score(candidate, shortcut)(sample_input.clone())

    fitted_on = "what you fitted it on" if detector.requires_fit else ""
    training = ""
    try:
        sample_scores(detector)
    except InputError:
        if not detector.requires_fit:
            raise
        images = bank(type(detector).__name__)
        detector, training = fitted_copy(detector, images, shortcut, sample, sample_scores)
        fitted_on = images.text(len(images.chosen))
    if shortcut is not None and getattr(detector, shortcut.attribute) is not None:
        # A subclass may do more with images than its parent's method for features knows of.
        of_images = _as_score(detector, None)(sample.clone())
        if not _same(torch.from_numpy(of_images), torch.from_numpy(sample_scores(detector))):
            shortcut = None
    return replace(_as_score(detector, shortcut), fitted_on=fitted_on, training=training)


def _constants(detector: Any) -> str:
    found = {key: getattr(detector, key, None) for key in getattr(detector, "hyperparameter_space", ())}
    return ", ".join(f"{key} {value:g}" for key, value in found.items() if isinstance(value, int | float))
