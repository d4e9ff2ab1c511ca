"""An accuracy can tell that a model or its labels were misread."""

import warnings

import numpy as np

from ..datasets.class_rule import label_assumptions
from ..datasets.image_set import NO_LABEL, ImageSet
from ..models.classifier import Classifier
from ..models.description import assumption_lines
from ..support.text import counted, some_of
from .metrics import proportion

_FAR_BELOW = 0.1


def assumptions_of(model: Classifier, images: ImageSet) -> dict[str, str]:
    return model.assumptions | label_assumptions(images, model.classes)


def accuracy_assumptions(model: Classifier, images: ImageSet) -> dict[str, str]:
    """An accuracy takes a model without class names to have the set's classes, in the set's order."""
    named = images.classes and not all(map(str.isdecimal, images.classes)) and images.labels.max() != NO_LABEL
    if not named or model.is_backbone or not all(map(str.isdecimal, model.classes or ())):
        return assumptions_of(model, images)
    order = f"outputs 0, 1 ... are {some_of(list(images.classes or ()))}, in the order of {images.name}"
    return assumptions_of(model, images) | {"order": order}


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
