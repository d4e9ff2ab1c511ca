"""Names that tell several models apart in a report."""

import re
from collections.abc import Mapping, Sequence

from ..datasets.image_set import ImageSet
from ..models.classifier import Classifier
from ..models.trained import FILE_NAME
from ..support.errors import input_error
from ..support.text import distinct_names
from .adaptation import adapt_to_sets
from .detector.detector import Detector


def named_models(models: object, *sets: ImageSet | None) -> dict[str, Classifier]:
    """Adapt one model, a list or a mapping of them to the sets, and return each under its name."""
    members = models.values() if isinstance(models, Mapping) else models if isinstance(models, list | tuple) else ()
    if any(isinstance(member, Detector) for member in members):
        raise input_error("Each detector has its own score and threshold:", "give one at a time as the {model}.")
    if isinstance(models, Mapping):
        by_name = {str(name): adapt_to_sets(model, *sets) for name, model in models.items()}
    else:
        listed = models if isinstance(models, list | tuple) else [models]
        classifiers = [adapt_to_sets(model, *sets) for model in listed]
        by_name = dict(zip(_names_of(classifiers), classifiers, strict=True))
    if not by_name:
        raise input_error("Give at least one {model}.")
    return by_name


def _names_of(models: Sequence[Classifier]) -> Sequence[str]:
    """Name models by their training methods where those tell them apart, or else by their weights or networks."""
    for name_of in (_method_name, _file_name, _weights_name):
        names = [name_of(model) for model in models]
        if len(set(names)) == len(names):
            return names
    return distinct_names([model.name for model in models])


def _method_name(model: Classifier) -> str:
    trained_as = model.record.trained_as
    return model.name if trained_as is None else trained_as.method


def _file_name(model: Classifier) -> str:
    """Return the training folder, or the file without its extension."""
    file = model.weights.partition(" (epoch")[0].removesuffix(f"/{FILE_NAME}")
    return re.sub(r"\.(pt|pth|th|ckpt|bin|safetensors)$", "", file)


def _weights_name(model: Classifier) -> str:
    return model.weights
