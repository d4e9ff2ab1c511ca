"""Adapt a model to the sets that it is to read. The model that was given stays as it is."""

from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from ..datasets.image_set import ImageSet, float_scales
from ..datasets.scales import Scale
from ..models.classifier import Classifier, as_classifier
from ..models.own import bare_classifier
from ..support.errors import InputError, input_error
from ..support.wrappers import without_wrappers
from .normalisation import require_one_scale, require_plausible_statistics, require_the_models_scale

_GUESSES_AT_STATISTICS = ("grey", "statistics")  # topics of a model's assumptions


def adapt_to_sets(model: object, *sets: ImageSet | None) -> Classifier:
    """Return a model that knows the shape of any floats among the sets. A bare module will do if they tell enough."""
    present = [images for images in sets if images is not None]
    float_sets = [images for images in present if images.shape is not None]
    if float_sets:
        classifier = _adapt_to_floats(model, float_sets, with_pictures=len(float_sets) < len(present))
    else:
        classifier = as_classifier(model)
    if present:
        require_plausible_statistics(classifier, present[0], in_distribution=False)
    return classifier


def _adapt_to_floats(model: object, float_sets: Sequence[ImageSet], with_pictures: bool) -> Classifier:
    first = float_sets[0]
    shape = _common_shape(float_sets)
    scale = _scale_with_statistics(first)
    # Pictures need statistics, which a bare module can get only from the floats.
    can_do_without_loading = scale is not None or not with_pictures
    inner = without_wrappers(model)
    if isinstance(inner, nn.Module) and not isinstance(inner, Classifier) and can_do_without_loading:
        classifier = bare_classifier(inner, shape)
    else:
        classifier = as_classifier(inner)

    is_guessed = any(topic in classifier.assumptions for topic in _GUESSES_AT_STATISTICS)
    # Floats that are not normalised are more likely a slip than news, for a network whose layout we know.
    if is_guessed and scale is not None and (scale.shown_by == "Normalize" or classifier.is_users):
        require_one_scale(float_sets)
        classifier = _with_statistics_of(classifier, first, scale)
    elif is_guessed and scale is None and not with_pictures:
        require_one_scale(float_sets)
    else:
        require_the_models_scale(classifier, float_sets)

    picture_shape = classifier.preprocessing.shape
    if with_pictures and shape != picture_shape:
        problem = f"{first.name} has inputs of shape {shape}, but pictures would get {picture_shape}."
        raise input_error(problem, "Give all sets in one form, or load the model with that {input_size}.")
    return classifier.for_floats(shape)


def _common_shape(float_sets: Sequence[ImageSet]) -> tuple[int, ...]:
    first, *others = float_sets
    assert first.shape is not None
    for other in others:
        if other.shape != first.shape:
            problem = f"{first.name} has inputs of shape {first.shape}, but {other.name} of {other.shape}."
            raise InputError(f"{problem} Give all sets the same transform.")
    return first.shape


def _scale_with_statistics(images: ImageSet) -> Scale | None:
    """Return the scale of a set of floats, if that shows its statistics."""
    return next((scale for scale in float_scales(images) if scale.statistics is not None), None)


def _with_statistics_of(model: Classifier, images: ImageSet, scale: Scale) -> Classifier:
    """Replace a guess at the model's statistics by those that a set shows."""
    assert scale.statistics is not None
    mean, std = scale.statistics
    channels = 3 if len(scale.low) == 3 else 1
    preprocessing = replace(model.preprocessing, mean=mean[:channels], std=std[:channels])
    record = replace(model.record, preprocessing=preprocessing).not_assuming(*_GUESSES_AT_STATISTICS)
    if scale.shown_by == "range":
        grey = (scale.low.min() + scale.high.max()) / 2
        record = record.assuming(grey=f"an input of {grey:g}, as {images.name} has {scale}")
    return model.with_record(record)
