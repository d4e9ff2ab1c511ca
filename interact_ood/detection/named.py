"""The post-hoc scores that have names. They are pytorch-ood's, which are all higher for OOD."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from pytorch_ood import detector as detectors
from torch import Tensor, nn
from torch.nn import functional as F

from ..models.classifier import Classifier
from ..support.errors import InputError, spell
from ..support.guard import logits_of
from .bank import Bank
from .score import BoundScore


class _Logits(nn.Module):
    def __init__(self, read: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.read = read

    def forward(self, images: Tensor) -> Tensor:
        return logits_of(self.read(images), len(images))


def _linear_head(name: str, model: Classifier, features: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Its weights and biases. `features` and `logits` are those of some images."""
    head = model.head
    if not isinstance(head, nn.Linear | nn.Conv2d) or head.weight.flatten(1).shape != (
        logits.shape[1],
        features.shape[1],
    ):
        raise InputError(f"{name} needs a last layer that is linear, and that of {model.name} is not.", setting="score")
    weight = head.weight.detach().flatten(1).to(features)
    bias = weight.new_zeros(len(weight)) if head.bias is None else head.bias.detach().to(features)
    if not torch.allclose(F.linear(features, weight, bias), logits, 0, 1e-2 * float(logits.abs().max())):
        warnings.warn(
            f"{name} applies the last layer of {model.name} straight to the features, but its logits differ from that.",
            stacklevel=2,
        )
    if name in ("ash", "scale") and features.min() < 0:
        warnings.warn(
            f"{name} is meant for features that are never negative, unlike those of {model.name}.", stacklevel=2
        )
    return weight, bias


def _fit(name: str, detector: Any, bank: Bank, like: Tensor) -> None:
    given = dict(vars(detector))
    constants = [value.tolist() if isinstance(value, Tensor) else value for value in map(given.get, ("d", "w", "b"))]

    def fit() -> dict[str, Any]:
        by_class = "mahalanobis" in name
        features, labels = bank.labelled(name) if by_class else (bank.features, np.zeros(len(bank.features), int))
        rows = torch.from_numpy(features).to(like), torch.from_numpy(labels)
        try:
            (detector.fit_feature_maps if name == "react" else detector.fit_features)(*rows)
        except torch.linalg.LinAlgError as error:
            raise InputError(f"{name} cannot be fitted: the features of {bank.text()} are degenerate.") from error
        changed = {key: value for key, value in vars(detector).items() if value is not given.get(key)}
        return {key: value.cpu().numpy() if isinstance(value, Tensor) else value for key, value in changed.items()}

    count, width = bank.features.shape
    if name != "react" and count < 2 * width:
        warnings.warn(
            f"{name} estimates a covariance of {width:,} features from only {bank.text()}, so it is unreliable. "
            f"Give more {spell('training_images')}, or a larger {spell('train_limit')}.",
            stacklevel=2,
        )
    for key, value in bank.fitted([name, constants, version("pytorch-ood")], fit).items():
        setattr(detector, key, torch.from_numpy(value).to(like) if np.ndim(value) else np.asarray(value).item())


def of_logits(name: str, model: Classifier, read: Callable[[], Callable[[Tensor], Any]]) -> BoundScore:
    """`read` gives the model's scoring logits as a function of images."""
    if name == "gen":
        gen = detectors.GEN(None)
        method = f"gamma {gen.gamma:g}, over all classes"
        return BoundScore(gen.predict_logits, "logits", "ood", name, logits=model.scoring_function, method=method)
    # The step is meant in pixels from 0 to 1.
    std = np.resize(model.preprocessing.std, model.input_shape[0]).tolist()
    odin = detectors.ODIN(_Logits(read()), norm_std=std)
    method = f"temperature {odin.temperature:g}, step {odin.eps:g}"
    return BoundScore(odin.predict, "images", "ood", name, logits=model.scoring_function, method=method)


def of_features(
    name: str, model: Classifier, features: Tensor, logits: Callable[[], Tensor], bank: Bank | None
) -> BoundScore:
    """`features` and `logits` are those of some images."""
    detector: Any
    if "mahalanobis" in name:
        detector = (detectors.Mahalanobis if name == "mahalanobis" else detectors.RMD)(None)
        function, method = detector.predict_features, ""
    else:
        weight, bias = _linear_head(name, model, features, logits())
    if name == "vim":
        width, features = weight.shape[1], features.float()  # it computes in float32 whatever it is given
        kept = 1000 if width > 1500 else 512 if width >= 768 else width // 2  # as its authors choose
        detector = detectors.ViM(None, kept, weight.float(), bias.float())
        function, method = detector.predict_features, f"{kept} of {width} dimensions"
    elif "mahalanobis" not in name:
        kind = {"react": detectors.ReAct, "ash": detectors.ASH, "scale": detectors.SCALE}[name]
        detector = kind(None, lambda maps: F.linear(maps.flatten(1), weight, bias))
        method = "ASH-S, " * (name == "ash") + f"percentile {100 * detector.percentile:g}"

        def function(rows: Tensor) -> Tensor:
            return detector.predict_feature_maps(rows[..., None, None])

    score = BoundScore(function, "features", "ood", name, method=method)
    if bank is None:
        return score
    _fit(name, detector, bank, features)
    return replace(score, fitted_on=bank.text(), training=bank.digest)
