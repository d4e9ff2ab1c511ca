"""The features of real models."""

import numpy as np

from ..datasets.image_set import ImageSet
from ..detection.inference import rows_of_set
from ..models.classifier import Classifier
from ..support.errors import advised, require_known
from . import FEATURES


def features_of(model: Classifier, images: ImageSet, layer: str, limit: int | None, progress: bool) -> np.ndarray:
    require_known("features", layer, FEATURES, "kind of features")
    projector = getattr(model.network, "projector", None) if layer == "projector" else lambda features: features
    if projector is None:
        raise advised(f"{model.weights} has no projector.", "Use {features}.", features="backbone")
    chosen = sorted(images.select(limit))
    return rows_of_set(model, images, lambda batch: projector(model.features(batch)), chosen, progress)[0]
