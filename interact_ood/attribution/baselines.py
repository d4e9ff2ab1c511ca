"""What absent patches show: a colour, a blur, or values in the model's input space."""

import hashlib
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..games.masking import MID_GREY, Colour, as_colour, blur, parse_baseline
from ..support.errors import InputError, input_error, spell
from .game_image import GameImage
from .rows import to_array

BaselineLike: TypeAlias = Colour | str | float | ArrayLike | None
Baseline = Colour | str | np.ndarray  # the string is "blur", and an array is in the model's input space


def as_baseline(baseline: BaselineLike) -> Baseline:
    """Read a `baseline` argument. Three numbers are always a colour."""
    if baseline is None:
        return MID_GREY
    if isinstance(baseline, str):
        return parse_baseline(baseline)
    try:
        values = np.asarray_chkfinite(to_array(baseline))
    except (TypeError, ValueError):
        raise _unknown_form_error("the input's shape") from None
    if values.shape != (3,):
        return values[:, None, None] if values.ndim == 1 else values
    colour = as_colour(values.tolist())
    if colour is None:
        raise input_error(
            f"The mask {baseline!r} is not 'blur' or a colour.",
            "Give {baseline} as R,G,B in whole numbers from 0 to 255. For a value of each channel in the model's "
            "input space, give it the shape (3, 1, 1).",
        )
    return colour


def _unknown_form_error(shape: str) -> InputError:
    forms = f"'blur', a colour, a finite number, or an array that broadcasts to {shape}"
    return InputError(f"{spell('baseline')} chooses the mask, and must be {forms}.", setting="baseline")


def _broadcast(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(values, (1, *shape))[0]  # it may be a batch of one
    except ValueError:
        raise _unknown_form_error(f"the input's shape {shape}") from None


def require_baseline_fits(baseline: Baseline, input_shape: tuple[int, ...]) -> None:
    if isinstance(baseline, np.ndarray):
        _broadcast(baseline, input_shape)


def baseline_input(baseline: Baseline, image: GameImage) -> np.ndarray:
    """Return the mask in the model's input space, in a shape that broadcasts to the image's."""
    if isinstance(baseline, np.ndarray):
        return _broadcast(baseline, image.input_shape)
    if isinstance(baseline, str):
        return blur(image.input)
    if image.preprocessing is not None:
        return image.preprocessing.colour(baseline)
    if baseline == MID_GREY:
        return np.zeros((1, 1, 1))
    raise input_error(
        f"This model's preprocessing is not known, so neither is its input for the colour {baseline}.",
        "Use load_model, or give {baseline} in the model's input space: one number, or an array of shape (C, 1, 1).",
    )


def baseline_setting(baseline: Baseline, input_shape: tuple[int, ...]) -> str | list[int] | dict[str, float | str]:
    """Return what a run records of its mask. Equal values get the same record, whatever their shape."""
    if isinstance(baseline, str):
        return baseline
    if not isinstance(baseline, np.ndarray):
        return list(baseline)
    values = _broadcast(baseline, input_shape)
    if not np.ptp(values):
        return {"input": float(values.flat[0])}
    return {"digest": hashlib.sha256(values.astype("<f8").tobytes()).hexdigest()[:16]}
