"""Which class an image's reward is taken for."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

import numpy as np

from ..games.rewards import check_class, class_count
from ..support.errors import InputError, input_error, spell, unknown_name_error
from .image_set import NO_LABEL, ImageSet, caseless, listed_labels


def _plain(name: str) -> str:
    plain = re.sub(r"[\s_-]+", " ", caseless(name)).strip()
    return str(int(plain)) if plain.isdecimal() else plain


@cache
def _wordnet_ids() -> dict[str, int]:
    """Return ImageNet's class for each of the names that its own folders have."""
    ids = Path(__file__).with_name("imagenet_ids.txt").read_text(encoding="ascii").split()
    return {name: index for index, name in enumerate(ids)}


def _numbers_are_names(images: ImageSet, classes: Sequence[str] | None) -> bool:
    """Tell whether the set's labels are the names of the model's classes, and not their places.

    So it is for numbered folders under the order 0, 1, 10, 2, and for labels and names that both count from 1.
    """
    names = [_plain(name) for name in classes or ()]
    places = [str(place) for place in range(len(names))]
    if names == places or not all(name.isdecimal() for name in names):
        return False
    labels = listed_labels(images)
    has_bare_labels = images.classes is None and labels.max() != NO_LABEL
    return images.numbered or (has_bare_labels and "0" not in names and 0 not in labels)


def counting_from_one_error(images: ImageSet, evidence: str, n_classes: int) -> InputError:
    return input_error(
        f"The labels of {images.name} seem to count from 1, while the model's outputs count from 0: {evidence}.",
        "If label 1 is the model's first class, say so with {classes}.",
        classes=f"1-{n_classes}",
    )


def _require_not_from_one(images: ImageSet, n_classes: int) -> None:
    labels = listed_labels(images)
    if images.classes is None and labels.max() == n_classes and 0 not in labels:
        raise counting_from_one_error(
            images, f"it has {n_classes} classes, and the largest label is {n_classes}", n_classes
        )


def _require_no_doubt(images: ImageSet, classes: Sequence[str] | None) -> None:
    """Bare numbers are taken for the model's. That is a guess if a set further inside names them otherwise."""
    places = {_plain(name): index for index, name in enumerate(classes or ())}
    for names in images._possible_classes:
        for index, name in enumerate(names):
            if places.get(_plain(name), index) != index:
                raise InputError(
                    f"A set inside {images.name} has {name!r} as label {index}, and the model as class "
                    f"{places[_plain(name)]}. Which of these the labels of {images.name} follow cannot be seen. Give "
                    "it an attribute `classes`, with the name of each label that it yields."
                )


def label_assumptions(images: ImageSet, classes: Sequence[str] | None) -> dict[str, str]:
    assumptions = dict(images.assumptions)
    model_gives_order = classes and all(_plain(name).isdecimal() for name in classes)
    if images.numbered and not model_gives_order:
        folders = sorted({PurePosixPath(name).parent.name for name in images.names})
        numbers = [int(folder) for folder in folders if folder.isdecimal()]
        if numbers != sorted(numbers):
            assumptions["numbers"] = "folder 10 is class 10, although torchvision's ImageFolder puts it before 2"
    return assumptions


@dataclass(frozen=True)
class ClassRule:
    """How the class of each image's reward is chosen.

    Attributes:
        rule: "label", "predicted", or a class index.
        by_name: The model's class for each of the set's class names, if those are known to be the model's.
        by_index: Whether the set's labels are the model's class indices as they stand.
    """

    rule: str | int
    by_name: dict[str, int]
    by_index: bool = False

    def label(self, set_label: int, set_class: str) -> int:
        """Return the model's number for a class of the set."""
        if self.by_index:
            return set_label
        return self.by_name.get(_plain(set_class or str(set_label)), NO_LABEL)

    def target(self, label: int, predicted: int, image: str) -> int:
        if isinstance(self.rule, int):
            return self.rule
        if self.rule != "label":
            return predicted
        if label == NO_LABEL:
            raise input_error(f"{image} has no label among the model's classes:", "use {target}.", target="predicted")
        return label


def class_names_of(classes: Sequence[str] | None, n_outputs: int) -> Sequence[str] | None:
    """Return a name for each class. A model with one logit may name only the class that it stands for."""
    if classes is not None and len(classes) == n_outputs == 1:
        return [f"not {classes[0]}", classes[0]]
    return classes


def _numbers_by_name(classes: Sequence[str] | None, on_imagenet: bool) -> dict[str, int]:
    """Return the model's number for each plain name that identifies one of its classes."""
    names = [_plain(name) for name in classes or ()]
    counts = Counter(names)
    # ImageNet has two classes called "crane": a name that is not unique identifies nothing.
    numbers = {name: number for number, name in enumerate(names) if counts[name] == 1}
    if on_imagenet or (len(names) == 1000 and names[:2] == ["tench", "goldfish"]):
        numbers |= _wordnet_ids()
    return numbers


def _names_in_set(images: ImageSet, classes: Sequence[str] | None, numbers: dict[str, int]) -> Sequence[str]:
    if not _numbers_are_names(images, classes):
        return images.classes or ()
    names = [str(label) for label in np.unique(listed_labels(images)) if label != NO_LABEL]
    for name in names:
        if name not in numbers:
            raise input_error(
                f"{images.name} has the label {name}.", "That is not among the names in {classes}: add it there."
            )
    return names


def _require_models_numbers(
    images: ImageSet, set_names: Sequence[str], numbers: dict[str, int], n_classes: int
) -> None:
    """Refuse labels that cannot be matched by name, if they cannot be the model's numbers as they stand either."""
    largest = listed_labels(images).max()
    if largest >= n_classes:
        _require_not_from_one(images, n_classes)
        problem = f"{images.name} has the label {largest}, but the model only {n_classes} classes."
        raise input_error(problem, "To explain what the model predicts, use {target}.", target="predicted")
    is_reordered = any(numbers.get(_plain(name), label) != label for label, name in enumerate(set_names))
    if set_names and (is_reordered or len(set_names) != n_classes):
        problem = f"The {len(set_names)} classes of {images.name} cannot be found among the model's {n_classes}."
        raise input_error(problem, "Give the model's names as {classes}, or use {target}.", target="predicted")


def _one_class(target: str | int, classes: Sequence[str] | None, numbers: dict[str, int], n_classes: int) -> int:
    """Return the class that a name or an index stands for."""
    if isinstance(target, str) and not re.fullmatch(r"-?[0-9]+", target):
        if _plain(target) not in numbers:
            hint = (
                f"{spell('target')} takes auto, label, predicted, or the index or name of one of the model's classes."
            )
            raise unknown_name_error("target", target, list(classes or ()), hint, kind="class")
        target = numbers[_plain(target)]
    check_class(int(target), n_classes)
    return int(target)


def choose_class_rule(
    target: str | int, images: ImageSet, classes: Sequence[str] | None, n_classes: int, on_imagenet: bool
) -> ClassRule:
    """Make the rule for a `target`, as `attribute` takes it. `n_classes` may be 1, for a model with one logit."""
    classes = class_names_of(classes, n_classes)
    n_classes = class_count(n_classes)
    if classes is not None and len(classes) != n_classes:
        problem = f"{spell('classes')} has {len(classes)} names, but the model has {n_classes} classes."
        raise InputError(problem, setting="classes")
    numbers = _numbers_by_name(classes, on_imagenet)
    set_names = _names_in_set(images, classes, numbers)
    all_are_known = set_names and all(_plain(name) in numbers for name in set_names)
    by_name = numbers if all_are_known else {}

    if target == "auto":
        return ClassRule("label" if by_name else "predicted", by_name)
    if target == "predicted":
        return ClassRule("predicted", by_name)
    if target != "label":
        return ClassRule(_one_class(target, classes, numbers, n_classes), by_name)
    if listed_labels(images).min() == NO_LABEL:
        problem = f"{images.name} lacks some labels, and {spell('target', 'label')} needs a label for every image."
        raise input_error(problem, "Use {target}.", target="predicted")
    _require_no_doubt(images, classes)
    if not by_name:
        _require_models_numbers(images, set_names, numbers, n_classes)
    return ClassRule("label", by_name, by_index=not by_name)


def model_labels(
    images: ImageSet,
    classes: Sequence[str] | None,
    n_classes: int,
    on_imagenet: bool,
    advice: str,
    indices: Sequence[int] | np.ndarray | None = None,
) -> np.ndarray:
    """Return the labels of a set that the user declares to be the model's own, as the model numbers its classes.

    With `indices`, only those images' labels are read and returned. With none listed, the set is only checked.
    """
    rule = choose_class_rule("auto", images, classes, n_classes, on_imagenet)
    indices = np.arange(len(images)) if indices is None else np.asarray(indices, int)
    labels = images.labels[indices]
    if rule.rule == "label":
        names = map(images.label_name, indices.tolist())
        return np.array([rule.label(int(label), name) for label, name in zip(labels, names, strict=True)], int)
    _require_no_doubt(images, classes)
    n_classes = class_count(n_classes)
    count = len(images.classes or ()) or labels.max(initial=listed_labels(images).max()) + 1
    if count > n_classes or (images.classes and count != n_classes):
        _require_not_from_one(images, n_classes)
        raise InputError(f"The model has {n_classes} classes, but {images.name} has {count}. {advice}")
    if images.classes and classes and not all(name.isdigit() for name in classes):
        for name in images.classes:
            if _plain(name) not in map(_plain, classes):
                raise InputError(f"{images.name} has the class {name!r}, and the model has none of that name. {advice}")
    return labels
