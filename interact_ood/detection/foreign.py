"""A detector of pytorch-ood that the user has built, as a score."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from pytorch_ood import api
from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset

from ..support.errors import InputError, brief, is_out_of_memory
from ..support.guard import logits_of
from .bank import Bank
from .inference import input_batches
from .score import BoundScore

# Each kind's input, the attribute that computes that, and how the names of its methods end.
_FORMS = {
    api.LogitsDetector: ("logits", "model", "logits"),
    api.FeaturesDetector: ("features", "encoder", "features"),
    api.FeatureMapsDetector: ("features", "backbone", "feature_maps"),
}


class _Batches(IterableDataset[Any]):
    def __init__(self, bank: Bank) -> None:
        self._bank = bank

    def __iter__(self) -> Any:
        bank = self._bank
        for batch, indices in input_batches(bank.model, bank.images, bank.chosen):
            yield batch, torch.from_numpy(bank.images.labels[indices]).long()


def _same(first: Tensor, second: Tensor) -> bool:
    return first.numel() == second.numel() and torch.allclose(
        first.flatten().to(second), second.flatten(), 0, 1e-4 * float(second.abs().max())
    )


def _reshaped(function: Callable[..., Any], shape: tuple[int, ...], rows: Tensor, *more: Tensor) -> Any:
    return function(rows.reshape(len(rows), *shape), *more)


def _short_cut(detector: Any, sample: Tensor, ours: Callable[[str], Tensor]) -> tuple[str, str, tuple[int, ...]] | None:
    """Its input, the ending of its methods and the shape of a row, if it reads the model's own logits or features."""
    for kind, (of, attribute, ending) in _FORMS.items():
        if isinstance(detector, kind) and hasattr(detector, attribute):
            if (reader := getattr(detector, attribute)) is None:
                return of, ending, (-1, 1, 1) if ending == "feature_maps" else (-1,)
            with suppress(InputError):  # this model has none
                theirs = logits_of(reader(sample), len(sample)) if of == "logits" else reader(sample)
                if _same(theirs, ours(of)):
                    return of, ending, tuple(theirs.shape[1:])
    return None


def detector_score(
    detector: Any, sample: Tensor, ours: Callable[[str], Tensor], bank: Callable[[str], Bank]
) -> BoundScore:
    """`ours` gives the model's "logits" or "features" of the `sample`. An unfitted detector is fitted as a copy."""
    name, short = type(detector).__name__, _short_cut(detector, sample, ours)
    of, ending, shape = short or ("images", "", ())

    def score_of(one: Any) -> BoundScore:
        function = partial(_reshaped, getattr(one, f"predict_{ending}"), shape) if short else one.predict
        return BoundScore(function, of, "ood", name, method=_constants(one))  # type: ignore[arg-type]

    score, given = score_of(detector), sample if short is None else ours(of)
    try:
        score(given)
        score = replace(score, fitted_on="what you fitted it on" * detector.requires_fit)
    except InputError:
        if not detector.requires_fit:
            raise
        training = bank(name)
        shared = {
            id(value): value for value in vars(detector).values() if isinstance(value, nn.Module) or callable(value)
        }
        _fit(detector := copy.deepcopy(detector, shared), training, short, given)
        score = replace(score_of(detector), fitted_on=training.text(len(training.chosen)), training=training.digest)
    # A subclass may do more with images than its parent's method for features knows of.
    with suppress(api.ModelNotSetException, TypeError):
        if short and not _same(torch.as_tensor(detector.predict(sample)), torch.from_numpy(-score(given))):
            return replace(score, function=detector.predict, of="images")
    return score


def _constants(detector: Any) -> str:
    found = {key: getattr(detector, key, None) for key in getattr(detector, "hyperparameter_space", ())}
    return ", ".join(f"{key} {value:g}" for key, value in found.items() if isinstance(value, int | float))


def _fit(detector: Any, bank: Bank, short: tuple[str, str, tuple[int, ...]] | None, like: Tensor) -> None:
    name = type(detector).__name__
    try:
        if short and short[0] == "features":
            features, labels = bank.labelled(name)
            rows = torch.from_numpy(features).to(like), torch.from_numpy(labels)
            _reshaped(getattr(detector, f"fit_{short[1]}"), short[2], *rows)
        else:
            with torch.enable_grad():
                detector.to(like.device).fit(DataLoader(_Batches(bank), batch_size=None))
    except Exception as error:  # each detector fails in its own ways
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        problem = f"{name} cannot be fitted on {bank.images.name} ({brief(error)})."
        raise InputError(f"{problem} Call its fit yourself first.", setting="score") from error
