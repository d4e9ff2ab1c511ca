"""The features of real models."""

import numpy as np

from ..datasets.image_set import ImageSet
from ..detection.inference import outputs
from ..models.classifier import Classifier
from ..support.errors import InputError, require_known, spell
from . import FEATURES


def features_of(model: Classifier, images: ImageSet, layer: str, limit: int | None, progress: bool) -> np.ndarray:
    require_known("features", layer, FEATURES, "kind of features")
    projector = getattr(model.network, "projector", None) if layer == "projector" else lambda features: features
    if projector is None:
        raise InputError(f"{model.weights} has no projector. Use {spell('features', 'backbone')}.", setting="features")
    return outputs(model, images, {layer: lambda batch: projector(model.features(batch))}, limit, progress)[layer]


def require_sets(sets: dict[str, ImageSet]) -> None:
    if not sets:
        raise InputError(
            f"Give at least one OOD set, with {spell('ood')}, {spell('near')} or {spell('far')}.", setting="ood"
        )
