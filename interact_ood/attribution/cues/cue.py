"""A cue: a property of an image that can be measured and set."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ...support.errors import InputError, brief, require_known
from ..rows import to_array

Range = tuple[float, float]  # the lowest and the highest pixel value that an edited image may have

_ROUNDS = 12


@dataclass(frozen=True)
class Cue:
    """A property of images, defined by you, that `cues` tests a detector against.

    It takes one function that measures the property, and one that edits images to change it. Both get images as a
    float32 array of shape (N, C, H, W), from 0 for black to 1 for white, at the model's input size. C is 3 for RGB, or
    1 for a grey model. They must treat each image by itself, and give the same result each time.

    Args:
        name: What the cue is called in sentences, tables and figures.
        measure: Takes images, and returns one number for each, or (N, K) numbers. NaN means that an image has no such
            value.
        edit: Takes images and the values that they are to have, shaped as `measure` gives them, and returns the edited
            images. These are then clipped to the range from 0 to 1.
        toward: Which values the two sets are edited to. "id" leaves the ID set alone, and edits the other set to its
            values. "lower" takes both sets to the lower of their values, which suits what can be taken away but not
            restored. "higher" takes both to the higher. "narrower" centres both on the ID set's median, and gives them
            the smaller of their two spreads. Where the means of the sets differ by no more than chance, "id" and
            "narrower" let them meet halfway, so that neither set is edited more than the other.
        tolerance: A difference, in the cue's own unit, that is too small to edit an image for.
    """

    name: str
    measure: Callable[[np.ndarray], Any]
    edit: Callable[[np.ndarray, np.ndarray], Any]
    toward: Literal["id", "lower", "higher", "narrower"] = "id"
    tolerance: float = 0

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"A cue's first argument is its name, not {self.name!r}.", setting="name")
        if not callable(self.measure) or not callable(self.edit):
            raise InputError(f"The cue {self.name} needs two functions: one that measures it, and one that edits it.")
        require_known("toward", self.toward, ("id", "lower", "higher", "narrower"), "direction")
        if not 0 <= self.tolerance < np.inf:
            raise InputError(f"A cue's tolerance is a number from 0 up, not {self.tolerance}.", setting="tolerance")


def measured(cue: Cue, images: np.ndarray) -> np.ndarray:
    """Return a cue's values, of shape (N,) or (N, K)."""
    with _blaming(cue, "measure", images):
        values = to_array(cue.measure(images.copy()))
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
    with _blaming(cue, "edit", images):
        result = np.asarray(cue.edit(images, values.copy()), np.float32)
    if result.shape != images.shape:
        problem = f"The cue {cue.name} must edit images of shape {images.shape} into the same, not {result.shape}."
        raise InputError(problem, setting="cue")
    if not np.isfinite(result).all():
        raise InputError(f"The cue {cue.name} edits some images into NaN or infinite pixels.", setting="cue")
    return result


@contextmanager
def _blaming(cue: Cue, action: str, images: np.ndarray) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the user's code can raise anything
        problem = f"The cue {cue.name} fails to {action} images of shape {images.shape} ({brief(error)})."
        raise InputError(problem, setting="cue") from error
