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
from ..support.guard import seeded
from ..support.own_modules import borrowed, modules_in
from .bank import Bank
from .inference import input_batches
from .named import several_groups
from .rows import batch_size_for

# What pytorch-ood's own detectors make of labels. Any other one takes them for the model's class numbers.
_IGNORING_LABELS = ("DICE", "fDBD", "KLMatching", "KNN", "NACUE", "NCI", "NNGuide", "PNML", "ReAct", "ViM", "VRA")
_GROUPING_BY_LABEL = ("GMM", "Mahalanobis", "MahalanobisODIN", "MultiMahalanobis")

_FEATURE_BATCH = 1024


@dataclass(frozen=True)
class Shortcut:
    """How a detector reads the model's own logits or features.

    Attributes:
        of: "logits" or "features".
        attribute: The detector's attribute that computes them of images.
        method: The name of its method that scores them.
        shape: Of one image's, as that method takes them.
        read: The model's function of images that gives them.
    """

    of: Any
    attribute: str
    method: str
    shape: tuple[int, ...]
    read: Callable[[Tensor], Tensor]


class _TrainingImages(Dataset[tuple[Tensor, int]]):
    """The readable training images as the model takes them, on the CPU."""

    def __init__(self, bank: Bank, labels: np.ndarray) -> None:
        self._bank = bank
        self._labels = labels
        self._readable = [index for _, some in input_batches(bank.model, bank.images, bank.chosen) for index in some]

    def __len__(self) -> int:
        return len(self._readable)

    def __getitem__(self, place: int) -> tuple[Tensor, int]:
        return self.__getitems__([place])[0]

    def __getitems__(self, places: Sequence[int]) -> list[tuple[Tensor, int]]:
        chosen = [int(self._readable[place]) for place in places]
        items: list[tuple[Tensor, int]] = []
        for batch, indices in input_batches(self._bank.model, self._bank.images, chosen):
            items += zip(batch.cpu(), self._labels[indices].tolist(), strict=True)
        return items


def fitted_copy(
    detector: Any, bank: Bank, shortcut: Shortcut | None, like: Tensor, test: Callable[[Any], np.ndarray]
) -> tuple[Any, str]:
    """The copy, and a digest of what it was fitted on.

    `like` has the model's dtype and device. `test` gives a fitted detector's scores of some fixed images.
    """
    name = type(detector).__name__
    is_original = _is_original(detector)

    def fit(labels: np.ndarray) -> Any:
        return _fit(detector, bank, labels, shortcut, like)

    if is_original and name in _IGNORING_LABELS:
        return fit(np.zeros(len(bank.images), int)), bank.digest
    if is_original and name in _GROUPING_BY_LABEL:
        return fit(bank.groups(name)), bank.digest
    if is_original and name == "RMD":
        return fit(several_groups(name, bank)), bank.digest
    try:
        labels = bank.model_labels(name)
    except InputError:
        fitted = None if is_original else _fitted_without_labels(fit, test, bank)
        if fitted is None:
            raise
        return fitted, bank.digest
    return fit(labels), bank.digest_with(labels)


def _fitted_without_labels(fit: Callable[[np.ndarray], Any], test: Callable[[Any], np.ndarray], bank: Bank) -> Any:
    """A detector of the user's own needs no labels if two made-up labellings give the same scores. Otherwise None."""
    alike = np.zeros(len(bank.images), int)
    alternating = alike.copy()
    alternating[bank.chosen[::2]] = 1
    with suppress(InputError):
        fitted = fit(alike)
        if np.array_equal(test(fitted), test(fit(alternating))):
            return fitted
    return None


def _is_original(detector: Any) -> bool:
    return type(detector).__module__.startswith("pytorch_ood.")


def _fit(detector: Any, bank: Bank, labels: np.ndarray, shortcut: Shortcut | None, like: Tensor) -> Any:
    """`labels` has one for each image of the set."""
    modules = modules_in(detector)
    # To move a detector moves its networks, so it goes to where they are.
    device = next(nn.ModuleList(modules).parameters(), like).device
    loader, stand_in = _loader(detector, bank, labels, shortcut, like)
    try:
        fitted = _copy(detector, modules)
        if shortcut and stand_in:
            setattr(fitted, shortcut.attribute, stand_in)
        with borrowed(modules, device), seeded(0), torch.enable_grad():
            fitted.to(device)
            fitted.fit(loader)
    except Exception as error:  # each detector fails in its own ways
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        problem = f"{type(detector).__name__} cannot be fitted on {bank.images.name} ({brief(error)})."
        raise InputError(f"{problem} Call its fit yourself first.", setting="score") from error
    if shortcut and stand_in:
        setattr(fitted, shortcut.attribute, getattr(detector, shortcut.attribute))
    return fitted


def _loader(
    detector: Any, bank: Bank, labels: np.ndarray, shortcut: Shortcut | None, like: Tensor
) -> tuple[DataLoader[Any], Callable[[Tensor], Tensor] | None]:
    """The training data, and what is to read it in place of the detector's own network, if anything."""
    has_no_network = shortcut is not None and getattr(detector, shortcut.attribute) is None
    # The features are cached, but a subclass may do more with images than to read those.
    if shortcut and shortcut.of == "features" and (has_no_network or _is_original(detector)):
        features = torch.from_numpy(bank.features).to(like.dtype).reshape(len(bank.index), *shortcut.shape)
        rows = TensorDataset(features, torch.from_numpy(labels[bank.index]).long())
        return DataLoader(rows, _FEATURE_BATCH), nn.Identity()
    loader = DataLoader(_TrainingImages(bank, labels), batch_size_for(bank.model.input_shape, like.is_cuda))
    return loader, shortcut.read if shortcut and has_no_network else None


def _copy(detector: Any, modules: list[nn.Module]) -> Any:
    """It shares the user's networks and functions, and nothing that fitting changes."""
    functions = [value for value in vars(detector).values() if callable(value) and not isinstance(value, api.Detector)]
    layers = nn.ModuleList(modules).modules()
    return copy.deepcopy(detector, {id(shared): shared for shared in [*functions, *layers]})
