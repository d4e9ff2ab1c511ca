"""Which class an image's reward is taken for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..games.rewards import check_class
from ..support.errors import InputError, advised, spell, unknown
from .image_set import NO_LABEL, ImageSet


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


@dataclass(frozen=True)
class ClassRule:
    """Attributes:
    rule: "label", "predicted", or a class index.
    by_name: The model's class for each of the set's class names, if those are known to be the model's.
    by_index: Whether the set's labels are the model's class indices as they stand.
    """

    rule: str | int
    by_name: dict[str, int]
    by_index: bool

    def label(self, set_label: int, set_class: str) -> int:
        return set_label if self.by_index else self.by_name.get(_plain(set_class), NO_LABEL)

    def target(self, label: int, predicted: int, image: str) -> int:
        if self.rule == "label" and label == NO_LABEL:
            raise advised(f"{image} has no label among the model's classes:", "use {target}.", target="predicted")
        return self.rule if isinstance(self.rule, int) else label if self.rule == "label" else predicted


def choose_class_rule(
    target: str | int, images: ImageSet, classes: Sequence[str] | None, n_classes: int, on_imagenet: bool
) -> ClassRule:
    if classes is not None and len(classes) != n_classes:
        raise InputError(
            f"{spell('classes')} has {len(classes)} names, but the model has {n_classes} classes.", setting="classes"
        )
    plain = [_plain(name) for name in classes or ()]
    # ImageNet has two classes called "crane": a name that is not unique identifies nothing.
    known = {name: index for index, name in enumerate(plain) if plain.count(name) == 1}
    set_classes = images.classes or ()
    by_name = known if set_classes and all(_plain(name) in known for name in set_classes) else {}
    # ImageNet's own folders are WordNet ids, and its classes are numbered in their order.
    by_index = on_imagenet and len(set_classes) == 1000 and all(re.fullmatch(r"n\d{8}", c) for c in set_classes)

    if target == "auto":
        return ClassRule("label" if by_name or by_index else "predicted", by_name, by_index)
    if target == "label":
        if images.labels.min() == NO_LABEL:
            raise InputError(
                f"{spell('target', 'label')} needs a label for every image, and {images.name} lacks some.",
                setting="target",
            )
        if not by_name and images.labels.max() >= n_classes:
            raise InputError(
                f"{images.name} has the label {images.labels.max()}, but the model only {n_classes} classes."
            )
        return ClassRule("label", by_name, not by_name)
    if target == "predicted":
        return ClassRule("predicted", by_name, by_index)
    if isinstance(target, str) and not re.fullmatch(r"-?[0-9]+", target):
        if _plain(target) not in known:
            hint = "Give auto, label, predicted, a class index, or a name that one class of the model has."
            raise unknown("target", target, list(classes or ()), hint, kind="class")
        target = known[_plain(target)]
    check_class(int(target), n_classes)
    return ClassRule(int(target), by_name, by_index)


def model_labels(
    images: ImageSet, classes: Sequence[str] | None, n_classes: int, on_imagenet: bool, advice: str
) -> np.ndarray:
    """The labels of a set that the user declares to be the model's own, as the model numbers its classes."""
    rule = choose_class_rule("auto", images, classes, n_classes, on_imagenet)
    if rule.rule == "label":
        return np.array([rule.label(int(label), images.label_name(index)) for index, label in enumerate(images.labels)])
    count = len(images.classes or ()) or images.labels.max() + 1
    if count > n_classes or (images.classes and count != n_classes):
        raise InputError(f"The model has {n_classes} classes, but {images.name} has {count}. {advice}")
    if images.classes and classes and not all(name.isdigit() for name in classes):
        for name in images.classes:
            if _plain(name) not in map(_plain, classes):
                raise InputError(f"{images.name} has the class {name!r}, and the model has none of that name. {advice}")
    return images.labels
