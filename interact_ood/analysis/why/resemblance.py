"""The known images that an image resembles, and the misses that are near-copies of training images."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from ...datasets.image_set import NO_LABEL, ImageSet
from ...detection.image_classes import class_names
from ...detection.training_features import TrainingFeatures
from ...models.classifier import Classifier
from ...support.progress import progress_bar
from .decisions import Decisions

NEAREST = 4  # images that are shown beside a group or a case

_EXAMPLE_SIDE = 128  # pixels at most
_BLOCK = 1 << 22  # similarities held at a time
_DETAIL_SIDE = 24
_COPY_CORRELATION = 0.95  # a compressed copy has over 0.99; photos of two like parts on one rig reach 0.93


@dataclass(frozen=True, eq=False)
class Example:
    """An image to show, as the model sees it."""

    name: str
    label: str
    picture: np.ndarray


def example_of(model: Classifier, images: ImageSet, index: int, label: str) -> Example:
    picture = Image.fromarray(model.to_picture(images[index]))
    picture.thumbnail((_EXAMPLE_SIDE, _EXAMPLE_SIDE))
    return Example(images.names[index], label, np.asarray(picture))


@dataclass(frozen=True, eq=False)
class NearCopy:
    """A missed OOD image, at its place in its set, and the training image that it repeats."""

    set_name: str
    place: int
    name: str
    original: str


@dataclass(frozen=True, eq=False)
class KnownImages:
    """ID images and their features, row by row. `are_training` is False where accepted test images stand in."""

    model: Classifier
    images: ImageSet
    index: np.ndarray
    features: np.ndarray
    are_training: bool

    @cached_property
    def _lengths(self) -> np.ndarray:
        # The rows are not scaled themselves, since a copy of them all may not fit in memory.
        return np.sqrt(np.einsum("ij,ij->i", self.features, self.features)) + 1e-10

    def nearest(self, vector: np.ndarray) -> list[Example]:
        """Return the images whose features are nearest in angle."""
        similarities = self.features @ vector / self._lengths
        indices = self.index[np.argsort(-similarities, kind="stable")[:NEAREST]].tolist()
        return [example_of(self.model, self.images, index, self._label(index)) for index in indices]

    def _label(self, index: int) -> str:
        label = self.images.labels[index]
        if label == NO_LABEL or self.images.classes is not None:
            return self.images.label_name(index)
        if self.images.numbered or self.model.is_backbone:
            return f"label {label}"
        return class_names(self.model, np.array([label]))[0]

    def near_copies(self, decisions: Decisions, progress: bool) -> list[NearCopy]:
        """Return the errors whose fine detail is that of their nearest known image.

        Features alone cannot tell: two cats may be nearer in them than an image and its compressed copy are.
        """
        errors = np.flatnonzero(decisions.wrong)
        pairs = list(zip(errors.tolist(), self._nearest_indices(decisions.vectors[errors]), strict=True))
        copies = []
        for place, index in progress_bar(f"Looking for copies in {decisions.name}", pairs, progress):
            pictures = [self.model.to_picture(pixels) for pixels in (decisions.pixels(place), self.images[index])]
            if are_near_copies(*pictures):
                copies.append(NearCopy(decisions.name, place, decisions.image_name(place), self.images.names[index]))
        return copies

    def _nearest_indices(self, vectors: np.ndarray) -> list[int]:
        indices = []
        step = max(16, _BLOCK // len(self.features))
        for start in range(0, len(vectors), step):
            similarities = vectors[start : start + step] @ self.features.T
            similarities /= self._lengths
            indices += self.index[similarities.argmax(axis=1)].tolist()
        return indices


def training_images_of(training: TrainingFeatures) -> KnownImages:
    return KnownImages(training.model, training.images, training.index, training.features, are_training=True)


def accepted_images_of(model: Classifier, inside: Decisions) -> KnownImages:
    accepted = ~inside.flagged
    return KnownImages(model, inside.images, inside.index[accepted], inside.vectors[accepted], are_training=False)


def _fine_detail(picture: np.ndarray) -> np.ndarray:
    small = Image.fromarray(picture).convert("F").resize((_DETAIL_SIDE, _DETAIL_SIDE), Image.Resampling.BILINEAR)
    brightness = np.asarray(small, float)
    return (brightness - gaussian_filter(brightness, 2)).ravel()


def are_near_copies(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether two pictures differ by no more than compression, resizing or exposure would make them."""
    if np.array_equal(first, second):
        return True
    first_detail = _fine_detail(first)
    second_detail = _fine_detail(second)
    lengths = np.linalg.norm(first_detail) * np.linalg.norm(second_detail)
    return bool(lengths > 1 and first_detail @ second_detail > _COPY_CORRELATION * lengths)
