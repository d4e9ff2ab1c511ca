"""What the order penalties act on, measured on test images: the change in logits between two fractions shown."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..datasets.class_rule import model_labels
from ..datasets.image_set import ImageSet
from ..detection.inference import input_batches
from ..games.rewards import reward_values
from ..models.classifier import Classifier
from ..support.evaluation_mode import Evaluation
from ..support.model_outputs import logits_of
from ..training.methods.order import partly_shown
from .definition import digest
from .results import rounded


class _Change(NamedTuple):
    """How one image's logits change as more of it is shown."""

    log_odds: float  # of its true class
    certainty: float  # of the softmax of the change, from 0 to 1
    correct: bool  # whether the change favours the true class most


def measure_changes(model: Classifier, images: ImageSet, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the section of a result that has the change of each image, for each range of fractions."""
    chosen = sorted(images.select(settings["images"], seed=settings["seed"]))
    labels = model_labels(images, model.classes, model.n_classes, model.imagenet_weights, "Give its classes.")
    draws = np.random.default_rng(settings["seed"]).random((len(chosen), settings["grid"] ** 2))

    readable: list[int] = []
    by_range: list[list[_Change]] = [[] for _ in settings["ranges"]]
    for batch, indices in input_batches(model, images, chosen):
        readable += indices.tolist()
        batch_draws = torch.from_numpy(draws[np.searchsorted(chosen, indices)]).to(batch.device)
        for fractions, changes in zip(settings["ranges"], by_range, strict=True):
            shown = partly_shown(batch, batch_draws, fractions)
            fewer, more = (_logits(model, masked, len(batch)) for masked in shown)
            changes += map(_change_of_image, fewer, more, labels[indices].tolist())
    return {"images": digest(readable), "changes": [_to_store(changes) for changes in by_range]}


def _logits(model: Classifier, masked: Tensor, n_images: int) -> np.ndarray:
    """Return the logits of each image. Where nothing is shown, one blank input stands for them all."""
    with Evaluation(model, masked.device):
        logits = logits_of(model(masked), len(masked))
    return logits.cpu().double().expand(n_images, -1).numpy()


def _change_of_image(fewer: np.ndarray, more: np.ndarray, label: int) -> _Change:
    before, after = reward_values(np.stack([fewer, more]), "log-odds", label)
    change = more - fewer
    if len(change) == 1:  # a lone logit is that of class 1 against class 0
        change = np.array([0, change[0]])
    entropy = torch.distributions.Categorical(logits=torch.from_numpy(change)).entropy().item()
    return _Change(after - before, 1 - entropy / np.log(len(change)), change.argmax() == label)


def _to_store(changes: list[_Change]) -> dict[str, list[float]]:
    log_odds, certainty, correct = rounded(np.array(changes, float).T)
    return {"log-odds": log_odds, "certainty": certainty, "correct": correct}
