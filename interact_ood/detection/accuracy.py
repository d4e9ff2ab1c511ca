"""The accuracy on the ID set, which can also tell that a model or its labels were misread."""

import warnings
from collections.abc import Sequence

import numpy as np

from ..datasets.class_rule import counting_from_one_error, label_assumptions, model_labels
from ..datasets.image_set import NO_LABEL, ImageSet, listed_labels
from ..games.rewards import class_count
from ..models.classifier import Classifier
from ..models.description import assumption_lines
from ..reports.intervals import Estimate
from ..support.errors import InputError, spell
from ..support.text import counted, some_of
from .metrics import proportion

_FAR_BELOW = 0.1


def assumptions_of(model: Classifier, images: ImageSet) -> dict[str, str]:
    return {**model.assumptions, **label_assumptions(images, model.classes)}


def _has_names(classes: Sequence[str] | None) -> bool:
    return not all(name.isdecimal() for name in classes or ())


def accuracy_assumptions(model: Classifier, images: ImageSet) -> dict[str, str]:
    """Return the assumptions of an accuracy, which gives a model without class names the set's, in the set's order."""
    assumptions = assumptions_of(model, images)
    set_has_named_labels = _has_names(images.classes) and listed_labels(images).max() != NO_LABEL
    if set_has_named_labels and not model.is_backbone and not _has_names(model.classes):
        names = some_of(list(images.classes or ()))
        assumptions["order"] = f"outputs 0, 1 ... are {names}, in the order of {images.name}"
    return assumptions


def labels_for(model: Classifier, images: ImageSet, indices: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the labels of some images of the model's own test set, as it numbers its classes.

    With no `indices`, this only checks that the set can be the model's.
    """
    indices = np.asarray(indices, int)
    if model.is_backbone or images.labels[indices].max(initial=listed_labels(images).max()) == NO_LABEL:
        return np.full(len(indices), NO_LABEL)
    advice = f"Use the model's own test set, or load the model with its class names as {spell('classes')}."
    return model_labels(images, model.classes, model.n_classes, model.imagenet_weights, advice, indices)


def has_the_models_classes(model: Classifier, images: ImageSet) -> bool:
    """Tell whether the set's labels show that it is of the task that the model was trained for."""
    labels = listed_labels(images)
    if model.is_backbone or labels.max() == NO_LABEL:
        return False
    try:
        labels_for(model, images, [])
    except InputError:
        return False
    # A few bare numbers fit any model that has more classes.
    return images.classes is not None or labels.max() + 1 >= class_count(model.n_classes)


def checked_accuracy(
    model: Classifier, images: ImageSet, labels: np.ndarray, predicted: np.ndarray, n_classes: int
) -> Estimate | None:
    """Return the accuracy on the images that have a label, if any has."""
    has_label = labels != NO_LABEL
    if not has_label.any():
        return None
    if not has_label.all():
        warnings.warn(f"The accuracy leaves out {counted((~has_label).sum(), 'image')} without a label.", stacklevel=4)
    labels = labels[has_label]
    predicted = predicted[has_label]
    _require_labels_from_zero(images, labels, predicted, n_classes)
    correct = predicted == labels
    warn_of_low_accuracy(model, images, correct, n_classes)
    return proportion(int(correct.sum()), len(correct))


def _require_labels_from_zero(images: ImageSet, labels: np.ndarray, predicted: np.ndarray, n_classes: int) -> None:
    """Labels that count from 1 fit the model's range if the last class is absent. Then only its predictions tell."""
    if images.classes is not None or 0 in listed_labels(images) or len(np.unique(labels)) < 2:
        return
    shifted = proportion(int((labels - 1 == predicted).sum()), len(labels))
    if shifted.low is not None and shifted.low > 0.5:
        evidence = f"for {shifted.value:.0%} of the images, it predicts the label minus one"
        raise counting_from_one_error(images, evidence, n_classes)


def _how_low(accuracy: Estimate, recorded: float | None, n_classes: int) -> str:
    """Say in what way an accuracy is suspiciously low, if it is."""
    assert accuracy.high is not None
    if recorded is not None and accuracy.high < recorded - _FAR_BELOW:
        return f"far below the {recorded:.1%} that its file records"
    chance = 1 / n_classes
    margin = min(chance + 0.01, _FAR_BELOW)
    if accuracy.value <= chance + margin and accuracy.high < (1 + chance) / 2:
        return f"near chance ({chance:.1%})"
    return ""


def warn_of_low_accuracy(model: Classifier, images: ImageSet, correct: np.ndarray, n_classes: int) -> None:
    """Warn if the model or the labels seem misread. `correct` says of each labelled image whether it was right."""
    if not len(correct) or model.weights.startswith("untrained"):
        return
    accuracy = proportion(int(correct.sum()), len(correct))
    problem = _how_low(accuracy, model.recorded_accuracy, n_classes)
    if not problem:
        return
    about = {"assumptions": accuracy_assumptions(model, images)}
    lines = assumption_lines(about, {"preprocessing": model.preprocessing.settings()})
    assumed = " ".join(f"Assumed {line}." for line in lines)
    if not assumed:
        assumed = f"Nothing was assumed: check the set and its labels, or give their order with {spell('classes')}."
    warnings.warn(
        f"The accuracy on {counted(len(correct), 'image')} of {images.name} is {accuracy.value:.1%}, {problem}. "
        f"The model may get the wrong input, or the labels may be numbered in another order. {assumed}",
        stacklevel=3,
    )
