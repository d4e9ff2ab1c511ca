"""The label and the predicted class of each scored image, in words."""

import numpy as np

from ..datasets.class_rule import class_names_of
from ..datasets.image_set import NO_LABEL
from ..models.classifier import Classifier
from .scoring import ScoredSet


def class_names(model: Classifier, numbers: np.ndarray) -> list[str]:
    """Return the model's name for each of its classes' `numbers`, and "" where there is no class."""
    known = model.classes or ()
    names = dict(enumerate(class_names_of(known, len(known)) or ()))
    names[NO_LABEL] = ""
    return [names.get(number, f"class {number}") for number in numbers.tolist()]


def label_names(model: Classifier, scored: ScoredSet, labels: np.ndarray) -> list[str]:
    """Return each image's folder or label, as its set names it, and "" where it has none.

    `labels` are the images' classes as the model numbers them. They name the images of a set that has only numbers.
    """
    images = scored.images
    own_labels = images.labels[scored.index].tolist()
    if images.classes is not None:
        return ["" if label == NO_LABEL else images.classes[label] for label in own_labels]
    numbers = ["" if label == NO_LABEL else f"label {label}" for label in own_labels]
    return [name or number for name, number in zip(class_names(model, labels), numbers, strict=True)]
