"""Fit a copy of a pytorch-ood detector on the training images, by its own `fit` and a DataLoader."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pytorch_ood import api
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

from ..support.errors import InputError, brief, is_out_of_memory
from ..support.own_modules import borrowed_modules, modules_in
from ..support.seeding import seeded
from .inference import input_batches
from .model_outputs import OutputKind
from .named import several_groups
from .rows import batch_size_for
from .training_features import TrainingFeatures

# What pytorch-ood's own detectors make of labels. Any other one takes them for the model's class numbers.
_IGNORING_LABELS = ("DICE", "fDBD", "KLMatching", "KNN", "NACUE", "NCI", "NNGuide", "PNML", "ReAct", "ViM", "VRA")
_GROUPING_BY_LABEL = ("GMM", "Mahalanobis", "MahalanobisODIN", "MultiMahalanobis")

_FEATURE_BATCH = 1024


@dataclass(frozen=True)
class Shortcut:
    """How a detector reads the model's own logits or features.

    Attributes:
        of: Which of the two it reads.
        attribute: The detector's attribute that computes them of images.
        method: The name of its method that scores them.
        shape: The shape in which that method takes those of one image.
        read: The model's function of images that gives them.
    """

    of: OutputKind
    attribute: str
    method: str
    shape: tuple[int, ...]
    read: Callable[[Tensor], Tensor]


class _TrainingImages(Dataset[tuple[Tensor, int]]):
    """The readable training images as the model takes them, on the CPU."""

    def __init__(self, training: TrainingFeatures, labels: np.ndarray) -> None:
        self._training = training
        self._labels = labels
        batches = input_batches(training.model, training.images, training.chosen)
        self._readable = [index for _, indices in batches for index in indices]

    def __len__(self) -> int:
        return len(self._readable)

    def __getitem__(self, place: int) -> tuple[Tensor, int]:
        return self.__getitems__([place])[0]

    def __getitems__(self, places: Sequence[int]) -> list[tuple[Tensor, int]]:
        chosen = [int(self._readable[place]) for place in places]
        items: list[tuple[Tensor, int]] = []
        for batch, indices in input_batches(self._training.model, self._training.images, chosen):
            items += zip(batch.cpu(), self._labels[indices].tolist(), strict=True)
        return items


def fitted_copy(
    detector: api.Detector,
    training: TrainingFeatures,
    shortcut: Shortcut | None,
    like: Tensor,
    test: Callable[[api.Detector], np.ndarray],
) -> tuple[api.Detector, str]:
    """Return a fitted copy of the detector, and a digest of what it was fitted on.

    `like` has the model's dtype and device. `test` gives a fitted detector's scores of some fixed images.
    """
    name = type(detector).__name__
    is_original = _is_original(detector)

    def fit(labels: np.ndarray) -> api.Detector:
        return _fit(detector, training, labels, shortcut, like)

    if is_original and name in _IGNORING_LABELS:
        return fit(np.zeros(len(training.images), int)), training.digest
    if is_original and name in _GROUPING_BY_LABEL:
        return fit(training.groups(name)), training.digest
    if is_original and name == "RMD":
        return fit(several_groups(name, training)), training.digest
    try:
        labels = training.model_labels(name)
    except InputError:
        if is_original:
            raise
        fitted = _fitted_without_labels(fit, test, training)
        if fitted is None:
            raise
        return fitted, training.digest
    return fit(labels), training.digest_with(labels)


def _fitted_without_labels(
    fit: Callable[[np.ndarray], api.Detector], test: Callable[[api.Detector], np.ndarray], training: TrainingFeatures
) -> api.Detector | None:
    """Return the fitted detector if two made-up labellings give the same scores, which shows that it needs none."""
    alike = np.zeros(len(training.images), int)
    alternating = alike.copy()
    alternating[training.chosen[::2]] = 1
    with suppress(InputError):
        fitted = fit(alike)
        if np.array_equal(test(fitted), test(fit(alternating))):
            return fitted
    return None


def _is_original(detector: api.Detector) -> bool:
    return type(detector).__module__.startswith("pytorch_ood.")


def _fit(
    detector: api.Detector, training: TrainingFeatures, labels: np.ndarray, shortcut: Shortcut | None, like: Tensor
) -> api.Detector:
    """Fit a copy of the detector. `labels` has one for each image of the set."""
    modules = modules_in(detector)
    # To move a detector moves its networks, so it goes to where they are.
    device = next(nn.ModuleList(modules).parameters(), like).device
    loader, stand_in = _loader(detector, training, labels, shortcut, like)
    try:
        fitted = _copy(detector, modules)
        if shortcut and stand_in:
            setattr(fitted, shortcut.attribute, stand_in)
        with borrowed_modules(modules, device), seeded(0), torch.enable_grad():
            fitted.to(device)
            fitted.fit(loader)
    except Exception as error:  # each detector fails in its own ways
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        problem = f"{type(detector).__name__} cannot be fitted on {training.images.name} ({brief(error)})."
        raise InputError(f"{problem} Call its fit yourself first.", setting="score") from error
    if shortcut and stand_in:
        setattr(fitted, shortcut.attribute, getattr(detector, shortcut.attribute))
    return fitted


def _loader(
    detector: api.Detector, training: TrainingFeatures, labels: np.ndarray, shortcut: Shortcut | None, like: Tensor
) -> tuple[DataLoader[Any], Callable[[Tensor], Tensor] | None]:
    """Return the training data, and what is to read it in place of the detector's own network, if anything."""
    has_no_network = shortcut is not None and getattr(detector, shortcut.attribute) is None
    # The features are cached, but a subclass may do more with images than to read those.
    if shortcut and shortcut.of == "features" and (has_no_network or _is_original(detector)):
        features = torch.from_numpy(training.features).to(like.dtype).reshape(len(training.index), *shortcut.shape)
        rows = TensorDataset(features, torch.from_numpy(labels[training.index]).long())
        return DataLoader(rows, _FEATURE_BATCH), nn.Identity()
    loader = DataLoader(_TrainingImages(training, labels), batch_size_for(training.model.input_shape, like.is_cuda))
    stand_in = shortcut.read if shortcut and has_no_network else None
    return loader, stand_in


def _copy(detector: api.Detector, modules: list[nn.Module]) -> api.Detector:
    """Return a copy that shares the user's networks and functions, and nothing that fitting changes."""
    functions = [value for value in vars(detector).values() if callable(value) and not isinstance(value, api.Detector)]
    layers = nn.ModuleList(modules).modules()
    return copy.deepcopy(detector, {id(shared): shared for shared in [*functions, *layers]})
