"""From a detector to a file. Nothing is written unless the same detector can be built again from it."""

import warnings
from contextlib import suppress
from dataclasses import fields
from math import prod
from pathlib import Path

import numpy as np
import torch

from ...engine.response import made_up_images
from ...models.networks import like_parameters
from ...models.stored import restored_model, stored_model
from ...reports.wording import Caution
from ...support.errors import InputError, input_error, output_exists_error, spell
from ...support.evaluation_mode import Evaluation
from ..model_outputs import ModelOutputs
from .behaviour import behaviour_of
from .detector import Detector
from .format import MODEL_PREFIX, SCORE_PREFIX, Description, StoredScore, is_detector_file, write_file
from .loading import restored_score


def require_place_for_detector(path: Path) -> None:
    """Refuse to replace anything but a detector. A slip must not cost a checkpoint or an image."""
    if path.is_dir():
        raise output_exists_error(f"{path} is a folder, and a detector is one file.")
    if path.is_file() and path.stat().st_size and not is_detector_file(path):
        raise output_exists_error(f"{path} exists and is not a detector, so it is not replaced.")


def _model_returns(detector: Detector, as_users: bool) -> bool:
    """Tell whether the same model comes of what a file would hold: by its library, or when it is given again."""
    model = detector.model
    try:
        again = restored_model(*stored_model(model, as_users), "the detector", model if as_users else None)
    except (InputError, LookupError, ValueError):
        return False
    expected = behaviour_of(model, detector.score, with_identity=True)
    restored = behaviour_of(again.to(like_parameters(model).device), detector.score, with_identity=True)
    return expected.has_same_model(restored)


def _is_saved_as_users(detector: Detector) -> bool:
    """A library's network counts as the user's too once they have changed a layer or added a hook."""
    model = detector.model
    if not model.is_users and _model_returns(detector, as_users=False):
        return False
    if not _model_returns(detector, as_users=True):
        raise InputError(
            f"{model.name} could not be built again from a file: it is random, or its state is not all tensors.",
            setting="model",
        )
    if not model.is_users:
        warnings.warn(
            f"This {model.name} is not as its library builds it, so the file takes it as a model of your own: give it "
            f"again as {spell('model')} to open the file.",
            stacklevel=4,
        )
    return True


def _require_score_to_return(detector: Detector, description: Description) -> None:
    """Refuse a score of the user's that could not be made again, so that the file could never be opened."""
    score = detector.score
    if detector.users_score is None:
        return
    with suppress(InputError):
        again = restored_score(description.score, score.state, detector.model, detector.users_score)
        if description.behaviour.has_same_score(behaviour_of(detector.model, again, with_identity=False)):
            return
    if score.training:
        problem = f"What {score.name} has learnt is not plain arrays, so a file cannot hold it."
        raise input_error(problem, "Fit it in your own code, and give it fitted as the {score}.")
    problem = f"The score {score.name} gives other numbers for the same image, so it could not be recognised again."
    raise input_error(problem, "Give a {score} that repeats itself.")


def _features_are_pixels(detector: Detector) -> bool:
    """Tell whether the fit keeps features that are the images themselves, as when the head is the only layer."""
    size = prod(detector.model.input_shape)
    if not any(array.shape[1:] == (size,) for array in detector.score.state.values()):
        return False
    outputs = ModelOutputs(detector.model)
    images = made_up_images(1, *detector.model.input_shape).to(outputs.like)
    with Evaluation(detector.model, outputs.like.device):
        features = outputs.rows("features", images.clone())
    return features.numel() == size and torch.equal(features.flatten().sort().values, images.flatten().sort().values)


def save_detector(detector: Detector, path: Path, with_picture: bool) -> Path:
    path = path.expanduser()
    require_place_for_detector(path)
    if not with_picture and _features_are_pixels(detector):
        problem = f"The features of {detector.model.name} are the pixels themselves, so the file would hold pictures."
        raise input_error(
            problem, "Use a model with a hidden layer, or allow that with {with_picture}.", with_picture=True
        )
    as_users = _is_saved_as_users(detector)
    model, weights = stored_model(detector.model, as_users)
    description = Description(
        false_alarms=detector.false_alarms,
        dataset=detector.dataset,
        bits=detector.bits,
        notes=[note for note in detector.notes if not isinstance(note, Caution)],
        cautions=[str(note) for note in detector.notes if isinstance(note, Caution)],
        model=model,
        score=StoredScore(**{field.name: getattr(detector.score, field.name) for field in fields(StoredScore)}),
        behaviour=behaviour_of(detector.model, detector.score, with_identity=as_users),
    )
    _require_score_to_return(detector, description)

    arrays = {SCORE_PREFIX + name: array for name, array in detector.score.state.items()}
    arrays["calibration"] = detector.calibration.scores
    arrays["training_keys"] = detector.training_keys.view(np.int64)
    if with_picture:
        if detector.typical is None:
            problem = "This detector was opened from a file without a picture, so it has none to save."
            raise input_error(problem, "Leave out {with_picture}.")
        arrays["typical"] = detector.typical
    tensors = {name: torch.from_numpy(np.require(array, requirements=["C", "W"])) for name, array in arrays.items()}
    write_file(path, description, tensors | {MODEL_PREFIX + name: tensor for name, tensor in weights.items()})
    return path
