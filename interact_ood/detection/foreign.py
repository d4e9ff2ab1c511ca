"""A detector of pytorch-ood that the user has built, as a score."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from pytorch_ood import api
from torch import Tensor

from ..support.errors import InputError
from ..support.model_outputs import logits_of
from .feature_scores import State
from .foreign_fit import Shortcut, fitted_copy, refitted
from .model_outputs import ModelOutputs, OutputKind
from .score import BoundScore, Score
from .training_features import TrainingFeatures

# For each kind of detector: its input, the attribute that computes that, and the method that scores it.
_FORMS: dict[type, tuple[OutputKind, str, str]] = {
    api.LogitsDetector: ("logits", "model", "predict_logits"),
    api.FeaturesDetector: ("features", "encoder", "predict_features"),
    api.FeatureMapsDetector: ("features", "backbone", "predict_feature_maps"),
}


def _agree(first: Tensor, second: Tensor) -> bool:
    if first.numel() != second.numel():
        return False
    tolerance = 1e-4 * float(second.abs().max())
    return torch.allclose(first.flatten().to(second), second.flatten(), rtol=0, atol=tolerance)


def _reads_images_as_usual(detector: api.Detector) -> bool:
    """A subclass may do more with images than its method for logits or features knows of."""
    methods = [detector.predict, type(detector).__call__]
    return all(getattr(method, "__module__", "").startswith("pytorch_ood.") for method in methods)


def score_of_logits_alone(detector: api.Detector) -> Score | None:
    """Return the detector as a function of logits, if it needs nothing else."""
    if isinstance(detector, api.LogitsDetector) and _reads_images_as_usual(detector):
        return Score(detector.predict_logits, "logits", "ood", type(detector).__name__)
    return None


def _shortcut(detector: api.Detector, outputs: ModelOutputs) -> Shortcut | None:
    """Return None unless the detector reads the model's own logits or features, or has no network."""
    if not _reads_images_as_usual(detector):
        return None
    for detector_kind, (kind, attribute, method) in _FORMS.items():
        if not isinstance(detector, detector_kind) or not hasattr(detector, attribute):
            continue
        read = partial(outputs.rows, kind)
        network = getattr(detector, attribute)
        if network is None:
            shape = (-1, 1, 1) if detector_kind is api.FeatureMapsDetector else (-1,)
            return Shortcut(kind, attribute, method, shape, read)
        with suppress(InputError, RuntimeError):  # the model has no such outputs, or that network is on another device
            theirs = network(outputs.sample.clone())
            if kind == "logits":
                theirs = logits_of(theirs, len(outputs.sample))
            if _agree(theirs, read(outputs.sample)) and outputs.are_computed_by(kind, network):
                return Shortcut(kind, attribute, method, tuple(theirs.shape[1:]), read)
    return None


def _constants(detector: api.Detector) -> str:
    values = {name: getattr(detector, name, None) for name in getattr(detector, "hyperparameter_space", ())}
    return ", ".join(f"{name} {value:g}" for name, value in values.items() if isinstance(value, int | float))


def _call_reshaped(function: Callable[[Tensor], Tensor], shape: tuple[int, ...], rows: Tensor) -> Tensor:
    return function(rows.reshape(len(rows), *shape))


def _as_score(detector: api.Detector, shortcut: Shortcut | None) -> BoundScore:
    score = BoundScore(detector.__call__, "images", "ood", type(detector).__name__, method=_constants(detector))
    if shortcut is None:
        return score
    function = partial(_call_reshaped, getattr(detector, shortcut.method), shortcut.shape)
    return replace(score, function=function, of=shortcut.of)


def detector_score(
    detector: api.Detector,
    outputs: ModelOutputs,
    training_for: Callable[[str], TrainingFeatures],
    saved_fit: State | None = None,
) -> BoundScore:
    """Make a detector ready. If it is not fitted, a copy is fitted on what `training_for` gives for its name."""
    sample = outputs.sample
    shortcut = _shortcut(detector, outputs)
    if saved_fit:
        detector = refitted(detector, saved_fit, shortcut, sample)
    sample_input = sample if shortcut is None else shortcut.read(sample)

    def sample_scores(candidate: api.Detector) -> np.ndarray:
        return _as_score(candidate, shortcut)(sample_input.clone())

    fitted_on = "what you fitted it on" if detector.requires_fit else ""
    training_digest = ""
    state: State = {}
    try:
        sample_scores(detector)
    except InputError:
        if not detector.requires_fit:
            raise
        training = training_for(type(detector).__name__)
        (detector, state), training_digest = fitted_copy(detector, training, shortcut, sample, sample_scores)
        fitted_on = training.text(len(training.chosen))
    if shortcut is not None and getattr(detector, shortcut.attribute) is not None:
        # Some of pytorch-ood's own detectors change the image first, as ODIN does.
        of_images = _as_score(detector, None)(sample.clone())
        if not _agree(torch.from_numpy(of_images), torch.from_numpy(sample_scores(detector))):
            shortcut = None
    return replace(_as_score(detector, shortcut), fitted_on=fitted_on, training=training_digest, state=state)
