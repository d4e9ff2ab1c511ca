"""Fit a copy of a pytorch-ood detector on the training images, by its own `fit` and a DataLoader."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from pytorch_ood import api
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

from ..support.errors import InputError, brief, is_out_of_memory
from ..support.own_modules import borrowed_modules, modules_in
from ..support.seeding import seeded
from .feature_scores import State
from .inference import input_batches
from .model_outputs import OutputKind
from .named import several_groups
from .rows import batch_size_for
from .training_features import TrainingFeatures

# What pytorch-ood's own detectors make of labels. Any other one takes them for the model's class numbers.
_IGNORING_LABELS = ("DICE", "fDBD", "KLMatching", "KNN", "NACUE", "NCI", "NNGuide", "PNML", "ReAct", "ViM", "VRA")
_GROUPING_BY_LABEL = ("GMM", "Mahalanobis", "MahalanobisODIN", "MultiMahalanobis")

_FEATURE_BATCH = 1024
_ATTRIBUTE = "attribute."  # before the name of one that fitting has set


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


class Fitted(NamedTuple):
    """A fitted copy of a detector, and the arrays from which `refitted` makes it again."""

    detector: api.Detector
    state: dict[str, np.ndarray]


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
) -> tuple[Fitted, str]:
    """Return a fitted copy of the detector, and a digest of what it was fitted on.

    `like` has the model's dtype and device. `test` gives a fitted detector's scores of some fixed images.
    """
    name = type(detector).__name__
    is_original = _is_original(detector)

    def fit(labels: np.ndarray) -> Fitted:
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
    fit: Callable[[np.ndarray], Fitted], test: Callable[[api.Detector], np.ndarray], training: TrainingFeatures
) -> Fitted | None:
    """Return the fitted detector if two made-up labellings give the same scores, which shows that it needs none."""
    alike = np.zeros(len(training.images), int)
    alternating = alike.copy()
    alternating[training.chosen[::2]] = 1
    with suppress(InputError):
        fitted = fit(alike)
        if np.array_equal(test(fitted.detector), test(fit(alternating).detector)):
            return fitted
    return None


def _is_original(detector: api.Detector) -> bool:
    return type(detector).__module__.startswith("pytorch_ood.")


def _fit(
    detector: api.Detector, training: TrainingFeatures, labels: np.ndarray, shortcut: Shortcut | None, like: Tensor
) -> Fitted:
    """Fit a copy of the detector. `labels` has one for each image of the set."""
    has_no_network = shortcut is not None and getattr(detector, shortcut.attribute) is None
    # The features are cached, but a subclass may do more with images than to read those.
    if shortcut and shortcut.of == "features" and (has_no_network or _is_original(detector)):
        rows = {"features": training.features, "labels": labels[training.index]}
        return Fitted(_fit_on_features(detector, rows, shortcut, like, training.images.name), rows)
    loader = DataLoader(_TrainingImages(training, labels), batch_size_for(training.model.input_shape, like.is_cuda))
    stand_ins = {shortcut.attribute: shortcut.read} if shortcut and has_no_network else {}
    fitted = _fit_by_loader(detector, loader, stand_ins, like, training.images.name)
    return Fitted(fitted, _plain_attributes(fitted, detector))


def _fit_on_features(detector: api.Detector, rows: State, shortcut: Shortcut, like: Tensor, name: str) -> api.Detector:
    features = torch.from_numpy(rows["features"]).to(like.dtype)
    features = features.reshape(len(features), *shortcut.shape)
    loader = DataLoader(TensorDataset(features, torch.from_numpy(rows["labels"]).long()), _FEATURE_BATCH)
    return _fit_by_loader(detector, loader, {shortcut.attribute: nn.Identity()}, like, name)


def _fit_by_loader(
    detector: api.Detector, loader: DataLoader[Any], stand_ins: Mapping[str, object], like: Tensor, name: str
) -> api.Detector:
    """Fit a copy on the set `name`. Meanwhile, the `stand_ins` take the place of those of its attributes."""
    modules = modules_in(detector)
    # To move a detector moves its networks, so it goes to where they are.
    device = next(nn.ModuleList(modules).parameters(), like).device
    try:
        fitted = _copy(detector, modules)
        for attribute, stand_in in stand_ins.items():
            setattr(fitted, attribute, stand_in)
        with borrowed_modules(modules, device), seeded(0), torch.enable_grad():
            fitted.to(device)
            fitted.fit(loader)
    except Exception as error:  # each detector fails in its own ways
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        problem = f"{type(detector).__name__} cannot be fitted on {name} ({brief(error)})."
        raise InputError(f"{problem} Call its fit yourself first.", setting="score") from error
    for attribute in stand_ins:
        setattr(fitted, attribute, getattr(detector, attribute))
    return fitted


def _plain_attributes(fitted: api.Detector, original: api.Detector) -> dict[str, np.ndarray]:
    """Return the numbers, arrays and tensors that fitting has set. Each name ends in the kind of its value."""
    arrays = {}
    for name, value in vars(fitted).items():
        if value is vars(original).get(name):
            continue
        if isinstance(value, Tensor):
            arrays[f"{_ATTRIBUTE}{name}.tensor"] = value.detach().cpu().numpy()
        elif isinstance(value, np.ndarray):
            arrays[f"{_ATTRIBUTE}{name}.array"] = value
        elif isinstance(value, int | float | np.number):
            arrays[f"{_ATTRIBUTE}{name}.number"] = np.array(value)
    return arrays


def refitted(detector: api.Detector, state: State, shortcut: Shortcut | None, like: Tensor) -> api.Detector:
    """Return a copy of the detector that is fitted as the one whose `state` this is."""
    if shortcut and "features" in state:
        return _fit_on_features(detector, state, shortcut, like, "the saved features")
    fitted = _copy(detector, modules_in(detector))
    for key, array in state.items():
        name, _, kind = key.removeprefix(_ATTRIBUTE).rpartition(".")
        if kind == "tensor":
            vars(fitted)[name] = torch.from_numpy(array).to(like.device)
        elif kind in ("array", "number"):
            vars(fitted)[name] = array if kind == "array" else array.item()
    return fitted


def _copy(detector: api.Detector, modules: list[nn.Module]) -> api.Detector:
    """Return a copy that shares the user's networks and functions, and nothing that fitting changes."""
    functions = [value for value in vars(detector).values() if callable(value) and not isinstance(value, api.Detector)]
    layers = nn.ModuleList(modules).modules()
    return copy.deepcopy(detector, {id(shared): shared for shared in [*functions, *layers]})
