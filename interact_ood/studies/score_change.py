"""What the order penalties act on, measured on test images: the change in logits between two fractions shown."""

from typing import Any

import numpy as np
import torch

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


def _of_one_image(fewer: np.ndarray, more: np.ndarray, label: int) -> tuple[float, float, float]:
    before, after = reward_values(np.stack([fewer, more]), "log-odds", label)
    change = np.pad(more - fewer, (len(more) == 1, 0))  # a lone logit is that of class 1 against class 0
    entropy = torch.distributions.Categorical(logits=torch.from_numpy(change)).entropy().item()
    return after - before, 1 - entropy / np.log(len(change)), change.argmax() == label


def measure_changes(model: Classifier, images: ImageSet, settings: dict[str, Any]) -> dict[str, Any]:
    """For each range and image: the change in log-odds, how sure the change in logits is, and whether it is right."""
    chosen, ranges = sorted(images.select(settings["images"], seed=settings["seed"])), settings["ranges"]
    labels = model_labels(images, model.classes, model.n_classes, model.imagenet_weights, "Give its classes.")
    draws = np.random.default_rng(settings["seed"]).random((len(chosen), settings["grid"] ** 2))
    rows, read = [list[tuple[float, float, float]]() for _ in ranges], list[int]()
    for batch, indices in input_batches(model, images, chosen):
        its_draws = torch.from_numpy(draws[np.searchsorted(chosen, indices)]).to(batch.device)
        read += indices.tolist()
        for fractions, found in zip(ranges, rows, strict=True):
            with Evaluation(model, batch.device):
                shown = partly_shown(batch, its_draws, fractions)
                logits = [
                    logits_of(model(one), len(one)).cpu().double().expand(len(batch), -1).numpy() for one in shown
                ]
            found += map(_of_one_image, *logits, labels[indices].tolist())
    keys = "log-odds", "certainty", "correct"
    changes = [dict(zip(keys, rounded(np.array(found, float).T), strict=True)) for found in rows]
    return {"images": digest(read), "changes": changes}
