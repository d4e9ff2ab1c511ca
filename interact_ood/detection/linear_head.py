"""A model's scoring logits as a linear function of its features, for the scores that edit those."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ..models.classifier import Classifier
from ..support.errors import InputError, input_error
from .scores import class_logits

_SHORTEST_STRETCH = 0.01  # of the largest logit


@dataclass(frozen=True)
class LinearHead:
    """A linear map from features to logits, in float64.

    Attributes:
        remark: How it differs from the last layer alone, if it does.
    """

    weight: np.ndarray
    bias: np.ndarray
    remark: str

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weight.T + self.bias


def in_float64(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def linear_head(score: str, model: Classifier, features: np.ndarray, logits: np.ndarray) -> LinearHead:
    """Return the last layer, changed so that it gives these `logits` of these `features`.

    T2FNorm scales the features before that layer, and a temperature scales its outputs. A calibration or a prior may
    scale and shift each class's logit.
    """
    layer = model.head
    shape = (logits.shape[1], features.shape[1])
    if not isinstance(layer, nn.Linear | nn.Conv2d) or layer.weight.flatten(1).shape != shape:
        raise _not_linear(score, model)
    weight = in_float64(layer.weight.flatten(1))
    bias = np.zeros(len(weight)) if layer.bias is None else in_float64(layer.bias)
    tolerance = max(1e-4, 2 * torch.finfo(layer.weight.dtype).eps) * np.abs(logits).max()
    for head in _candidates(weight, bias, features, logits):
        if np.abs(head(features) - logits).max() <= tolerance:
            return _with_row_for_each_class(head)
    raise _not_linear(score, model)


def _candidates(weight: np.ndarray, bias: np.ndarray, features: np.ndarray, logits: np.ndarray) -> Iterator[LinearHead]:
    """Yield the heads that could give the logits, the simplest first."""
    yield LinearHead(weight, bias, "")

    products = features @ weight.T
    terms = np.column_stack([products.ravel(), np.tile(bias, len(features))])
    weight_factor, bias_factor = np.linalg.lstsq(terms, logits.ravel())[0]
    yield LinearHead(weight_factor * weight, bias_factor * bias, f"the last layer's weights times {weight_factor:.3g}")

    # Any curve is a line over a short stretch, so the images must move each logit far enough to tell.
    if (np.ptp(logits, axis=0) > _SHORTEST_STRETCH * np.abs(logits).max()).all():
        lines = [np.polyfit(own, logit, 1) for own, logit in zip(products.T, logits.T, strict=True)]
        slopes, offsets = np.transpose(lines)
        yield LinearHead(slopes[:, None] * weight, offsets, "the last layer's outputs scaled and shifted by class")


def _with_row_for_each_class(head: LinearHead) -> LinearHead:
    if len(head.weight) > 1:
        return head
    remarks = [remark for remark in (head.remark, "one logit for two classes") if remark]
    return LinearHead(class_logits(head.weight.T).T, class_logits(head.bias[None])[0], ", ".join(remarks))


def _not_linear(score: str, model: Classifier) -> InputError:
    return input_error(
        f"{score} needs logits that the last layer makes of the features by a linear map, and those of {model.name} "
        "are not.",
        "Use another {score}, such as energy or knn.",
    )
