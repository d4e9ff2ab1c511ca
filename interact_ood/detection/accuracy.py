"""An accuracy can tell that a model or its labels were misread."""

import warnings
from collections.abc import Sequence

import numpy as np

from ..datasets.class_rule import counting_from_one_error, label_assumptions, model_labels
from ..datasets.image_set import NO_LABEL, ImageSet, listed_labels
from ..models.classifier import Classifier
from ..models.description import assumption_lines
from ..support.errors import spell
from ..support.text import counted, some_of
from .metrics import proportion

_FAR_BELOW = 0.1


def assumptions_of(model: Classifier, images: ImageSet) -> dict[str, str]:
    return model.assumptions | label_assumptions(images, model.classes)


def accuracy_assumptions(model: Classifier, images: ImageSet) -> dict[str, str]:
    """An accuracy takes a model without class names to have the set's classes, in the set's order."""
    named = images.classes and not all(map(str.isdecimal, images.classes)) and listed_labels(images).max() != NO_LABEL
    if not named or model.is_backbone or not all(map(str.isdecimal, model.classes or ())):
        return assumptions_of(model, images)
    order = f"outputs 0, 1 ... are {some_of(list(images.classes or ()))}, in the order of {images.name}"
    return assumptions_of(model, images) | {"order": order}


def labels_for(model: Classifier, images: ImageSet, indices: Sequence[int] | np.ndarray) -> np.ndarray:
    """The labels of some images of the model's own test set, as it numbers its classes.

    With no `indices`, this only checks that the set can be the model's.
    """
    indices = np.asarray(indices, int)
    if model.is_backbone or images.labels[indices].max(initial=listed_labels(images).max()) == NO_LABEL:
        return np.full(len(indices), NO_LABEL)
    advice = f"Use the model's own test set, or load the model with its class names as {spell('classes')}."
    return model_labels(images, model.classes, model.n_classes, model.imagenet_weights, advice, indices)


def require_labels_from_zero(images: ImageSet, labels: np.ndarray, predicted: np.ndarray, n_classes: int) -> None:
    """Labels that count from 1 fit the model's range if the last class is absent. Then only its predictions tell."""
    labelled = labels != NO_LABEL
    labels = labels[labelled]
    if images.classes is not None or 0 in listed_labels(images) or len(np.unique(labels)) < 2:
        return
    shifted = proportion(int((labels - 1 == predicted[labelled]).sum()), len(labels))
    if shifted.low is not None and shifted.low > 0.5:
        evidence = f"for {shifted.value:.0%} of the images, it predicts the label less one"
        raise counting_from_one_error(images, evidence, n_classes)


def warn_of_low_accuracy(model: Classifier, images: ImageSet, correct: np.ndarray, n_classes: int) -> None:
    """`correct` has a truth for each labelled image."""
    if not len(correct) or model.weights.startswith("untrained"):
        return
    found, chance = proportion(int(correct.sum()), len(correct)), 1 / n_classes
    assert found.high is not None
    if model.recorded_accuracy is not None and found.high < model.recorded_accuracy - _FAR_BELOW:
        problem = f"far below the {model.recorded_accuracy:.1%} that its file records"
    elif found.value <= chance + min(chance + 0.01, _FAR_BELOW) and found.high < (1 + chance) / 2:
        problem = f"near chance ({chance:.1%})"
    else:
        return
    lines = assumption_lines(
        {"assumptions": accuracy_assumptions(model, images)}, {"preprocessing": model.preprocessing.settings()}
    )
    assumed = "".join(f" Assumed {line}." for line in lines) or " Nothing was assumed: check the set and its labels."
    accuracy = f"The accuracy on {counted(len(correct), 'image')} of {images.name} is {found.value:.1%}"
    warnings.warn(f"{accuracy}, {problem}. The model or the labels may be misread.{assumed}", stacklevel=3)
