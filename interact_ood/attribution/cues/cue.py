"""A cue: a property of an image that can be measured and set."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ...support.errors import InputError, brief, require_known
from ..rows import to_array

Range = tuple[float, float]  # the lowest and the highest pixel value that an edited image may have

_ROUNDS = 4


@dataclass(frozen=True)
class Cue:
    """A cue of your own, for `cues`.

    Both functions get images as a float32 array of shape (N, C, H, W), from 0 for black to 1 for white, at the model's
    input size. C is 3 for RGB, or 1 for a grey model. They must treat each image by itself, and repeat themselves.

    Args:
        name: For sentences, tables and figures.
        measure: From images to one number for each, or to (N, K) numbers. NaN means that an image has no such value.
        edit: From images and the values that they are to have, shaped as `measure` gives them, to the edited images.
            These are then clipped to black and white.
        toward: Where the two sets meet. "id" edits only the second set, to the ID set's values. "lower" takes both
            sets to the lower of their values, which suits what can be taken away but not restored, and "higher" to the
            higher. "narrower" takes both to the ID set's median, with the smaller of their distances from their own.
        tolerance: A difference in the cue that is too small to edit an image for.
    """

    name: str
    measure: Callable[[np.ndarray], Any]
    edit: Callable[[np.ndarray, np.ndarray], Any]
    toward: Literal["id", "lower", "higher", "narrower"] = "id"
    tolerance: float = 1e-3

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"A cue's first argument is its name, not {self.name!r}.", setting="name")
        if not callable(self.measure) or not callable(self.edit):
            raise InputError(f"The cue {self.name} needs two functions: one that measures it, and one that edits it.")
        require_known("toward", self.toward, ("id", "lower", "higher", "narrower"), "direction")
        if not 0 < self.tolerance < np.inf:
            raise InputError(f"A cue's tolerance is a number above 0, not {self.tolerance}.", setting="tolerance")


def measured(cue: Cue, images: np.ndarray) -> np.ndarray:
    """Return a cue's values, of shape (N,) or (N, K)."""
    values = to_array(_called(cue, "measure", images.copy()))
    if values.ndim not in (1, 2) or len(values) != len(images) or not values.size or np.isinf(values).any():
        raise InputError(
            f"The cue {cue.name} must measure one finite number, or one row of them, for each of {len(images)} images. "
            f"It gives {'infinite values' if np.isinf(values).any() else f'the shape {values.shape}'}.",
            setting="cue",
        )
    return values


def edited(cue: Cue, images: np.ndarray, values: np.ndarray, pixel_range: Range) -> np.ndarray:
    """Return the images with those values of a cue, as nearly as clipping allows."""
    unclipped = _edited_once(cue, images.copy(), values)
    result = unclipped.clip(*pixel_range)
    if cue.toward == "lower":
        return result
    # Where an edit pushes some pixels beyond black or white, the others have to go further.
    places = np.arange(len(images))
    for _ in range(_ROUNDS - 1):
        clipped_off = np.abs(unclipped - result[places]).mean(axis=(1, 2, 3))
        places = places[clipped_off > 1e-3]
        if not len(places):
            break
        unclipped = _edited_once(cue, result[places], values[places])
        result[places] = unclipped.clip(*pixel_range)
    return result


def _edited_once(cue: Cue, images: np.ndarray, values: np.ndarray) -> np.ndarray:
    result = np.asarray(_called(cue, "edit", images, values.copy()), np.float32)
    if result.shape != images.shape:
        problem = f"The cue {cue.name} must edit images of shape {images.shape} into the same, not {result.shape}."
        raise InputError(problem, setting="cue")
    if not np.isfinite(result).all():
        raise InputError(f"The cue {cue.name} edits some images into NaN or infinite pixels.", setting="cue")
    return result


def _called(cue: Cue, function: str, *arguments: np.ndarray) -> Any:
    try:
        return getattr(cue, function)(*arguments)
    except Exception as error:  # the user's code can raise anything
        problem = f"The cue {cue.name} fails to {function} images of shape {arguments[0].shape} ({brief(error)})."
        raise InputError(problem, setting="cue") from error
