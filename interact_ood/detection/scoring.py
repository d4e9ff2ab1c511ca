"""Every image's OOD scores, and the accuracy on the ID set, from one pass over each set."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from ..datasets.class_rule import model_labels
from ..datasets.image_set import NO_LABEL, ImageSet
from ..games.rewards import check_outputs, class_count, predicted_class
from ..models.classifier import Classifier
from ..reports.intervals import Estimate
from ..support.errors import advised, spell
from ..support.text import counted
from .accuracy import warn_of_low_accuracy
from .inference import outputs, warn_of_enlarging, without_activation
from .metrics import proportion
from .scores import knn_scores, logit_scores

_FEATURES = "features"


@dataclass(frozen=True)
class Scores:
    label: str
    inside: np.ndarray
    outside: dict[str, np.ndarray]


@dataclass(frozen=True)
class Scoring:
    scores: dict[str, Scores]  # by the names that were asked for
    n_images: int  # readable ones of the ID set
    accuracy: Estimate | None
    neighbour: int
    bank_size: int  # 0 without kNN

    def accuracy_facts(self) -> dict[str, float | None]:
        ends = vars(self.accuracy).values() if self.accuracy else [None] * 3
        return dict(zip(("accuracy", "accuracy_low", "accuracy_high"), ends, strict=True))


def _formula_and_output(name: str, model: Classifier) -> tuple[str, str]:
    formula = model.score if name == "own" else name
    own_output = getattr(model.network, "scoring_function", "") or model.logit_function
    return formula, _FEATURES if formula == "knn" else own_output if name == "own" else model.scoring_function


def _label(name: str, model: Classifier) -> str:
    if name != "own":
        return name
    formula, output = _formula_and_output(name, model)
    return f"own: {formula}" + ("" if output in (model.logit_function, _FEATURES) else f" of {output} logits")


def score_sets(
    model: Classifier,
    images: ImageSet,
    sets: Mapping[str, ImageSet],
    names: Sequence[str],
    *,
    training_images: ImageSet | None,
    k: int | None = None,
    limit: int | None,
    progress: bool,
) -> Scoring:
    """The arguments are those of `evaluate`."""
    warn_of_enlarging(model, images)
    labelled = images.labels.max() != NO_LABEL
    advice = f"Use the model's own test set, or load the model with its class names as {spell('classes')}."
    labels = model_labels(images, model.classes, model.n_classes, model.imagenet_weights, advice) if labelled else None

    @cache
    def logit_reader(name: str) -> Callable[..., Any]:
        return without_activation(model, partial(model, logits=name))

    wanted = {name: _formula_and_output(name, model) for name in names if sets}
    functions: dict[str, Callable[..., Any]] = {
        output: model.features if output == _FEATURES else logit_reader(output) for _, output in wanted.values()
    }
    bank, neighbour = np.empty(0), (25 if model.score == "knn" else 50) if k is None else k
    if _FEATURES in functions:
        if training_images is None or training_images.source == images.source:
            raise advised("kNN needs the ID training images, apart from the test images:", "give {training_images}.")
        bank = outputs(model, training_images, {_FEATURES: model.features}, None, progress)[_FEATURES]
    inside = outputs(
        model, images, functions | {model.logit_function: logit_reader(model.logit_function)}, limit, progress
    )
    logits, index = inside[model.logit_function], inside["index"]
    outside = {name: outputs(model, other, functions, limit, progress) for name, other in sets.items()}

    def scored(name: str, rows: dict[str, np.ndarray]) -> np.ndarray:
        formula, output = wanted[name]
        check_outputs(rows[output], "logit" if formula == "knn" else formula)
        return knn_scores(rows[output], bank, neighbour) if formula == "knn" else logit_scores(rows[output], formula)

    scores = {
        name: Scores(
            _label(name, model), scored(name, inside), {key: scored(name, rows) for key, rows in outside.items()}
        )
        for name in wanted
    }
    check_outputs(logits, "log-odds")
    if logits.shape[1] == 1 and {"energy", "max-logit"} & {formula for formula, _ in wanted.values()}:
        warnings.warn("With one logit, energy and max-logit only rank the images by class 1. Use msp.", stacklevel=3)
    accuracy, known = None, images.labels[index] != NO_LABEL
    if labels is not None and known.any():
        if not known.all():
            warnings.warn(f"The accuracy leaves out {counted((~known).sum(), 'image')} without a label.", stacklevel=3)
        correct = (predicted_class(logits) == labels[index])[known]
        accuracy = proportion(int(correct.sum()), len(correct))
        warn_of_low_accuracy(model, images, correct, class_count(logits.shape[1]))
    return Scoring(scores, len(index), accuracy, neighbour, len(bank))
