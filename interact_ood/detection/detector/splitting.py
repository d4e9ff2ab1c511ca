"""Which images fit a score, and which set its threshold. No image may do both, also as a copy under another name."""

import math
import warnings
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...datasets.ahead import each_image
from ...datasets.image_set import ImageSet, UnreadableSetError, image_key
from ...support.errors import InputError, input_error
from ...support.text import counted
from .calibration import count_for

Places = dict[int, int]  # the index of each distinct image of a set, by its `pixel_key`

_FEWEST_TO_FIT = 5
_HIGHEST_RANK = 200  # which holds the rate within a seventh of that asked. Further images serve the fit better.


def pixel_key(pixels: np.ndarray) -> int:
    """Return 64 bits that identify an image by its pixels."""
    return int(image_key(pixels)[:16], 16)


@dataclass(frozen=True)
class Split:
    """The images that set the threshold, and those that the score may be fitted on.

    Attributes:
        training_keys: The `pixel_key` of each training image.
        n_copies: How many images were left out because they repeat another.
    """

    calibration: ImageSet
    training: ImageSet | None
    training_keys: np.ndarray
    n_copies: int


def _key_or_error(images: ImageSet, index: int) -> int | InputError:
    try:
        return pixel_key(images[index])
    except InputError as error:
        return error


def _keys(images: ImageSet, progress: bool) -> dict[int, int]:
    """Return the key of each readable image, by its index."""
    keys = {}
    label = f"Looking for copies in {images.name}"
    with closing(each_image(partial(_key_or_error, images), images, range(len(images)), label, progress)) as outcomes:
        for index, outcome in outcomes:
            if not isinstance(outcome, InputError):
                keys[index] = outcome
            elif isinstance(outcome, UnreadableSetError) or outcome.setting:  # leaving this image out would not help
                raise outcome
            else:
                warnings.warn(f"{outcome} It is left out.", stacklevel=4)
    if not keys:
        raise InputError(f"None of the images of {images.name} can be read.")
    return keys


def require_enough(name: str, count: int, false_alarms: float, n_to_fit: int = 0) -> None:
    """Refuse a set whose `count` usable images cannot give that rate, after `n_to_fit` have gone to the fit."""
    needed = count_for(1, false_alarms)
    if count >= needed + n_to_fit:
        return
    problem = f"A rate of {100 * false_alarms:g}% false alarms takes {needed:,} different images to set the threshold"
    problem += f" and {n_to_fit} more to fit the score," if n_to_fit else " that the fit has not seen,"
    problem += f" but {name} has {counted(count, 'such image')}."
    if count <= n_to_fit:
        raise InputError(f"{problem} Give a larger set.", setting="images")
    lowest_rate = math.ceil(1000 / (count - n_to_fit + 1)) / 1000
    raise input_error(
        problem, "Give more images, or allow more false alarms with {false_alarms}.", false_alarms=lowest_rate
    )


def _halved(places: Places, name: str, false_alarms: float, seed: int) -> tuple[Places, Places]:
    """Split at random, whatever the names and the order. About half set the threshold: a number that wastes none."""
    require_enough(name, len(places), false_alarms, _FEWEST_TO_FIT)
    rank = min(max(1, round(false_alarms * len(places) / 2)), _HIGHEST_RANK)
    count = min(count_for(rank, false_alarms), len(places) - _FEWEST_TO_FIT)
    keys = sorted(places)
    shuffled = [keys[place] for place in np.random.default_rng(seed).permutation(len(keys))]
    return {key: places[key] for key in shuffled[:count]}, {key: places[key] for key in shuffled[count:]}


def _first_of_each(keys: dict[int, int]) -> Places:
    return {key: index for index, key in reversed(keys.items())}


def _subset(images: ImageSet, places: Places) -> ImageSet:
    return images.subset(sorted(places.values()))


def split_images(
    images: ImageSet, training: ImageSet | None, fits: bool, false_alarms: float, seed: int, progress: bool
) -> Split:
    """Keep the two sides apart. If the score `fits` on images and there are no others, `images` are split in two."""
    keys = _keys(images, progress)
    calibration = _first_of_each(keys)
    n_copies = len(keys) - len(calibration)
    if not fits:
        require_enough(images.name, len(calibration), false_alarms)
        return Split(_subset(images, calibration), None, np.empty(0, np.uint64), n_copies)

    training_keys = keys if training is None else _keys(training, progress)
    fitted = set(training_keys.values())
    if training is None or fitted == calibration.keys():
        calibration, for_fit = _halved(calibration, images.name, false_alarms, seed)
        fitted = set(for_fit)
        training = _subset(images, for_fit)
    else:
        if fitted > calibration.keys():  # the user has picked these out of the training set
            fitted -= calibration.keys()
        unseen = {key: index for key, index in calibration.items() if key not in fitted}
        n_copies += len(calibration) - len(unseen)
        calibration = unseen
        require_enough(images.name, len(calibration), false_alarms)
        training = training.subset([index for index, key in training_keys.items() if key in fitted])
    return Split(_subset(images, calibration), training, np.array(sorted(fitted), np.uint64), n_copies)


def fitted_among(images: ImageSet, limit: int | None, training_keys: np.ndarray, progress: bool) -> set[int]:
    """Return the images that a score was fitted on, among those that must be drawn to find `limit` others.

    The score finds them more typical than any new image.
    """
    keys = set(training_keys.tolist())
    if not keys:
        return set()
    order = images.select(limit)
    if len(order) < len(images):
        order = images.select(len(images))  # which starts with the same images
    fitted = set()
    outcomes = each_image(partial(_key_or_error, images), images, order, f"Checking {images.name}", progress)
    with closing(outcomes):
        for n_drawn, (index, key) in enumerate(outcomes, start=1):
            if key in keys:  # an unreadable image is named when it is used
                fitted.add(index)
            if n_drawn - len(fitted) == limit:
                break
    if len(fitted) == len(images):
        raise InputError(
            f"The detector was fitted on all these images of {images.name}. Give ID images that it has not seen."
        )
    return fitted
