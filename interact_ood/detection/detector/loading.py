"""From a file to a detector. format.py has the format."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ...models.classifier import Classifier
from ...models.devices import find_device
from ...models.stored import restored_model
from ...reports.wording import Caution
from ...support.errors import InputError, brief, input_error, require_known
from ...support.paths import AnyPath
from .. import SCORES
from ..binding import Binder
from ..feature_scores import FEATURE_SCORES, State, score_from_state
from ..resolving import ScoreLike, resolve_score
from ..score import BoundScore
from .behaviour import Behaviour, behaviour_of
from .calibration import Calibration
from .detector import Detector
from .format import MODEL_PREFIX, SCORE_PREFIX, Description, StoredScore, Tensors, damaged_error, read_file


def load_detector(
    path: AnyPath,
    *,
    model: str | nn.Module | None = None,
    score: ScoreLike | None = None,
    device: str | torch.device | None = None,
) -> Detector:
    """Open a saved detector.

    That needs no data, cache or connection, and runs no code from the file.

    Args:
        model: Only for a model of your own: that module, or "module:function". A copy gets the weights of the file.
        score: Only for a score of your own: that score, as it was given to `fit_detector`.
        device: By default CUDA if there is one.
    """
    path = Path(path).expanduser()
    description, tensors = read_file(path)
    try:
        detector = restored_detector(description, tensors, str(path), model, score, find_device(device))
    except InputError:
        raise
    except (LookupError, TypeError, ValueError) as error:  # its checksum is right, but another program wrote it
        raise damaged_error(path, brief(error)) from error
    today = behaviour_of(detector.model, detector.score, with_identity=description.behaviour.identity is not None)
    _require_same(description, today, path)
    return detector


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def restored_detector(
    description: Description,
    tensors: Tensors,
    source: str,
    model: str | nn.Module | None,
    score: ScoreLike | None,
    device: torch.device,
) -> Detector:
    """Build a detector again. `model` and `score` are the user's own, and `source` names the file in messages."""
    users_score = _users_score(description.score, score, source)
    classifier = restored_model(description.model, _under(MODEL_PREFIX, tensors), source, model).to(device)
    state = {name: tensor.numpy() for name, tensor in _under(SCORE_PREFIX, tensors).items()}
    calibration = Calibration(tensors["calibration"].numpy(), description.false_alarms)
    if not 1 <= calibration.rank <= len(calibration.scores) or not (np.diff(calibration.scores) >= 0).all():
        raise ValueError("its calibration scores give no threshold")
    return Detector(
        model=classifier,
        score=restored_score(description.score, state, classifier, users_score),
        calibration=calibration,
        dataset=description.dataset,
        notes=(*description.notes, *map(Caution, description.cautions)),
        training_keys=tensors["training_keys"].numpy().view(np.uint64),
        bits=description.bits,
        typical=tensors["typical"].numpy() if "typical" in tensors else None,
        users_score=users_score,
    )


def _users_score(stored: StoredScore, given: ScoreLike | None, source: str) -> ScoreLike | None:
    if stored.built_in:
        require_known("score", stored.built_in, SCORES)  # so that the file cannot name code to run
        if given is not None:
            raise input_error(f"{source} holds its score, {stored.name}.", "Leave out {score}.")
        return None
    score = None if given is None else resolve_score(given)
    if score is None or isinstance(score, str):
        problem = f"{source} has a score of your own ({stored.name})."
        raise input_error(problem, "The file holds no code, so name it again with {score}.")
    return score


def restored_score(stored: StoredScore, state: State, model: Classifier, users_score: ScoreLike | None) -> BoundScore:
    if stored.built_in in FEATURE_SCORES:
        score = score_from_state(stored.built_in, state)
    else:
        score = Binder(model).build(stored.built_in if users_score is None else users_score, saved_fit=state)
    return replace(
        score,
        name=stored.name,
        logits=stored.logits or score.logits,
        method=stored.method,
        fitted_on=stored.fitted_on,
        training=stored.training,
        state=state,
    )


def _require_same(description: Description, today: Behaviour, path: Path) -> None:
    if not description.behaviour.has_same_model(today):
        problem = f"The model gives other outputs than the {description.model.name} that {path} was fitted with"
        if description.model.family == "user":
            raise input_error(f"{problem}.", "Give that as {model}, or fit the detector anew.")
        raise InputError(f"{problem}: its library has changed, or this device rounds too much. Fit the detector anew.")
    if not description.behaviour.has_same_score(today):
        problem = f"The score gives other numbers than the {description.score.name} that {path} was fitted with."
        raise input_error(problem, "Give that as {score}, or fit the detector anew.")
