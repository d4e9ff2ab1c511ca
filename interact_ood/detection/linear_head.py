"""A model's scoring logits as a linear function of its features, for the scores that edit those."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ..models.classifier import Classifier
from ..support.errors import InputError
from .scores import class_logits


@dataclass(frozen=True)
class LinearHead:
    """In float64, with a row for each class.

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
    """The last layer, with the factors that make it give these `logits` of these `features`.

    T2FNorm scales the features before that layer, and a temperature scales its outputs.
    """
    layer = model.head
    shape = (logits.shape[1], features.shape[1])
    if not isinstance(layer, nn.Linear | nn.Conv2d) or layer.weight.flatten(1).shape != shape:
        raise _not_linear(score, model)
    weight = in_float64(layer.weight.flatten(1))
    bias = np.zeros(len(weight)) if layer.bias is None else in_float64(layer.bias)

    terms = np.column_stack([(features @ weight.T).ravel(), np.tile(bias, len(features))])
    tolerance = max(1e-4, 2 * torch.finfo(layer.weight.dtype).eps) * np.abs(logits).max()
    candidates = [np.ones(2), np.linalg.lstsq(terms, logits.ravel())[0]]
    factors = next((pair for pair in candidates if np.abs(terms @ pair - logits.ravel()).max() <= tolerance), None)
    if factors is None:
        raise _not_linear(score, model)

    remarks = []
    if factors is not candidates[0]:
        remarks.append(f"the last layer's weights times {factors[0]:.3g}")
    if len(weight) == 1:
        remarks.append("one logit for two classes")
    weight = class_logits(factors[0] * weight.T).T
    bias = class_logits(factors[1] * bias[None])[0]
    return LinearHead(weight, bias, ", ".join(remarks))


def _not_linear(score: str, model: Classifier) -> InputError:
    return InputError(
        f"{score} needs logits that the last layer makes of the features by a linear map, and those of {model.name} "
        "are not. Use another score, such as energy or knn.",
        setting="score",
    )
