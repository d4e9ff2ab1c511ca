"""The features of real models."""

import numpy as np

from ..datasets.image_set import ImageSet
from ..detection.inference import rows_of_set
from ..models.classifier import Classifier
from ..support.errors import input_error, require_known
from . import FEATURES


def features_of(model: Classifier, images: ImageSet, layer: str, limit: int | None, progress: bool) -> np.ndarray:
    """Return a row for each image, from the model's "backbone" or its "projector"."""
    require_known("features", layer, FEATURES, "kind of features")
    chosen = sorted(images.select(limit))
    if layer == "backbone":
        return rows_of_set(model, images, model.features, chosen, progress)[0]
    projector = getattr(model.network, "projector", None)
    if projector is None:
        raise input_error(f"{model.weights} has no projector.", "Use {features}.", features="backbone")
    return rows_of_set(model, images, lambda batch: projector(model.features(batch)), chosen, progress)[0]
