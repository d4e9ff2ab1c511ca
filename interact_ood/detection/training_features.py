"""The ID training images under one model: their features, their labels, and what is fitted on them."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import torch

from ..datasets.class_rule import model_labels
from ..datasets.image_set import NO_LABEL, ImageSet
from ..datasets.members import SetDigest
from ..engine.identity import call_digest
from ..models.classifier import Classifier, Features
from ..support.errors import input_error, spell
from ..support.progress import progress_bar
from .cache import Arrays, SetFeatures, cached, cached_features, checksum
from .covariance import Blocks, Moments
from .inference import row_file_of_set
from .row_file import RowFile


class _Passes:
    """The blocks of some rows, with a progress bar for each pass over them."""

    def __init__(self, rows: RowFile, label: str, progress: bool) -> None:
        self._rows = rows
        self._label = label
        self._progress = progress

    def __iter__(self) -> Iterator[np.ndarray]:
        with progress_bar(self._label, len(self._rows), self._progress) as bar:
            for block in self._rows:
                yield block
                bar.update(len(block))


class TrainingFeatures:
    """The chosen training images under one model. Nothing is read until it is asked for."""

    def __init__(self, model: Classifier, images: ImageSet, limit: int | None, progress: bool, engine: str) -> None:
        self.model = model
        self.images = images
        self.chosen = sorted(images.select(limit))
        self._progress = progress
        self._engine = engine
        self._set_digest = SetDigest(images, self.chosen, progress)
        self._moments: dict[str, Moments] = {}

    @cached_property
    def digest(self) -> str:
        """A digest of the images and their labels."""
        return self._set_digest.labelled()

    def digest_with(self, labels: np.ndarray) -> str:
        """Return a digest of the images under other labels."""
        return self._set_digest.labelled(labels)

    @cached_property
    def _features(self) -> SetFeatures:
        model = self.model
        reader = Features(model)

        def compute() -> SetFeatures:
            rows, index = row_file_of_set(model, self.images, reader, self.chosen, self._progress, self._engine)
            return SetFeatures(rows, index, rows.digest())

        identity = call_digest(reader, model.input_shape, next(model.parameters(), torch.empty(0)))
        if identity is None:
            return compute()
        return cached_features([identity, model.preprocessing.settings(), self._set_digest.unlabelled], compute)

    @cached_property
    def features(self) -> np.ndarray:
        """All features in memory. A fit that can do with `blocks` should."""
        return self._features.rows.whole()

    @property
    def blocks(self) -> Blocks:
        """The rows of `features`, a block at a time. They can be read again and again."""
        return _Passes(self._features.rows, f"Fitting on {self.images.name}", self._progress)

    @property
    def width(self) -> int:
        return self._features.rows.width

    @property
    def epsilon(self) -> float:
        """The resolution of the model's dtype."""
        return torch.finfo(next(self.model.parameters(), torch.empty(0)).dtype).eps

    def moments(self, groups: np.ndarray) -> Moments:
        """Return the running sums of the features, given each image's class. Scores share them."""
        key = checksum({"groups": groups})
        if key not in self._moments:
            self._moments[key] = Moments.of(self.blocks, groups[self.index])
        return self._moments[key]

    @property
    def index(self) -> np.ndarray:
        """The image of each row of `features`. Unreadable images have no row."""
        return self._features.index

    def groups(self, score: str) -> np.ndarray:
        """Return each image's class, numbered from 0 without gaps. Without any label, all images are of class 0."""
        labels = self.images.labels[self.chosen]
        if labels.max() != NO_LABEL:
            self._require_labels(score)
        return self._by_index(np.unique(labels, return_inverse=True)[1])

    def model_labels(self, score: str) -> np.ndarray:
        """Return each image's class, as the model numbers it."""
        self._require_labels(score)
        model = self.model
        if model.is_backbone:
            return self._by_index(self.images.labels[self.chosen])
        advice = f"{score} needs the model's own training set, or the model's class names as {spell('classes')}."
        labels = model_labels(self.images, model.classes, model.n_classes, model.imagenet_weights, advice, self.chosen)
        return self._by_index(labels)

    def _by_index(self, of_chosen: np.ndarray) -> np.ndarray:
        labels = np.full(len(self.images), NO_LABEL)
        labels[self.chosen] = of_chosen
        return labels

    def _require_labels(self, score: str) -> None:
        if self.images.labels[self.chosen].min() == NO_LABEL:
            problem = f"{score} needs a label for every training image, and {self.images.name} lacks some."
            raise input_error(problem, "Give {training_images} with labels, or use {score}.", score="knn")

    def fitted(self, key: object, fit: Callable[[], Arrays]) -> Arrays:
        """Return the cached result of `fit`. `key` is all that it depends on, besides these features and labels."""
        return cached("fit", [key, self.digest, self._features.digest], fit)

    def text(self, count: int | None = None) -> str:
        """Describe the images. Without a `count`, those that have features are counted."""
        if count is None:
            count = len(self.index)
        return f"{count:,} images of {self.images.name}"
