"""How the pictures of a set became floats: which float is black, which is white, and how far apart grey levels are.

Two sets that differ in this can be told apart by it alone, whatever they show.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Statistics = tuple[tuple[float, ...], tuple[float, ...]]  # mean and standard deviation of pixels in [0, 1]

_NORMALISERS = ("Normalize", "ImageClassification")  # the second is what torchvision's weights.transforms() gives
_TOLERANCE = 0.03  # of the range from black to white: published statistics differ by less in their rounding
_DARK = 16  # floats above this are grey levels, and not fractions or normalised values
# Black, white, and what the brightest float must exceed. Bicubic resizing lets a few floats overshoot.
_USUAL_RANGES = (0, 1, 0), (0, 255, _DARK), (-1, 1, 0.9)
_FEWEST_LEVELS = 16  # which show the step between grey levels


@dataclass(frozen=True)
class Scale:
    """What is known of a set's floats. Each array has a number for each channel.

    Attributes:
        low, high: Black and white if the `statistics` are known, and otherwise the extremes that were seen.
        step: The distance between neighbouring grey levels, if the floats were seen to come from 8-bit pictures.
        statistics: By which the floats were normalised, if that is known.
        shown_by: Whether a `Normalize` or the "range" of the floats gave the statistics.
        is_tensor: Whether the floats were computed beforehand. Users edit those on purpose, as in `0.5 * images`.
    """

    low: np.ndarray
    high: np.ndarray
    step: np.ndarray | None = None
    statistics: Statistics | None = None
    shown_by: Literal["", "Normalize", "range"] = ""
    is_tensor: bool = False

    def __str__(self) -> str:
        if self.statistics is None or self.shown_by == "range":
            return f"floats from {self.low.min():.3g} to {self.high.max():.3g}"
        mean, std = self.statistics
        return f"floats normalised by the mean ({_listed(mean)}) and the standard deviation ({_listed(std)})"


def _listed(values: Sequence[float]) -> str:
    return ", ".join(f"{value:.4g}" for value in values)


def known_scale(
    statistics: Statistics, shown_by: Literal["", "Normalize", "range"] = "", step: np.ndarray | None = None
) -> Scale:
    mean, std = np.array(statistics)
    return Scale((0 - mean) / std, (1 - mean) / std, step, statistics, shown_by)


@contextmanager
def watching_normalisation() -> Iterator[set[Statistics]]:
    """Collect the statistics of each `Normalize` of torchvision that runs, however deep in the user's code."""
    from torch.nn.modules.module import register_module_forward_pre_hook

    from ..support.evaluation_mode import Watcher

    seen: set[Statistics] = set()

    def look(module: Any, inputs: tuple[Any, ...]) -> None:
        kinds = [kind.__name__ for kind in type(module).__mro__ if kind.__module__.startswith("torchvision.")]
        if not set(kinds) & set(_NORMALISERS):
            return
        mean = np.ravel(np.asarray(module.mean))
        std = np.ravel(np.asarray(module.std))
        image: Any = inputs[0] if inputs else None
        in_grey_levels = "Normalize" in kinds and hasattr(image, "max") and image.max() > _DARK
        white = 255 if in_grey_levels or mean.max() > _DARK else 1
        seen.add((tuple((mean / white).tolist()), tuple((std / white).tolist())))

    with register_module_forward_pre_hook(Watcher(look)):
        yield seen


def _step(channels: np.ndarray) -> np.ndarray | None:
    """Return the distance between each channel's grey levels, if its values are those of an 8-bit picture."""
    steps = []
    for values in channels:
        gaps = np.diff(np.unique(values))
        if not _FEWEST_LEVELS <= len(gaps) < 256:
            return None
        multiples = gaps / gaps.min()
        if np.abs(multiples - multiples.round()).max() > 0.2:
            return None
        steps.append(gaps.sum() / multiples.round().sum())
    return np.array(steps)


def _for_each_channel(statistics: Statistics, n_channels: int) -> Statistics:
    mean, std = statistics
    return tuple(np.resize(mean, n_channels).tolist()), tuple(np.resize(std, n_channels).tolist())


def _scale_from_normalize(seen: Scale, statistics: Statistics) -> Scale | None:
    """Return the scale that a `Normalize` gives, unless the floats show that another step has changed them."""
    mean, std = _for_each_channel(statistics, len(seen.low))
    scale = known_scale((mean, std), "Normalize", seen.step)
    grey_level = (scale.high - scale.low) / 255
    was_divided_twice = seen.step is not None and (seen.high < scale.low + 1.5 * grey_level).all()  # by 255
    if was_divided_twice:
        return known_scale((tuple(255 * np.array(mean)), tuple(255 * np.array(std))), "Normalize", seen.step)
    margin = 128 * grey_level
    if (seen.low >= scale.low - margin).all() and (seen.high <= scale.high + margin).all():
        return scale
    return None


def _scale_from_range(seen: Scale, channels: np.ndarray) -> Scale | None:
    """Return the scale of the usual range that the floats fill, if there is one."""
    if not (seen.high > seen.low).any():
        return None
    may_be_resized = not seen.is_tensor and seen.step is None
    for black, white, brightest in _USUAL_RANGES:
        fractions = (channels - black) / (white - black)
        within = np.mean((fractions >= 0) & (fractions <= 1))
        fits = within == 1 or (may_be_resized and within > 0.95 and np.ptp(fractions) < 1.5)
        # Half-contrast images lie from -1 to 1 too, so that range counts only where nothing else can tell.
        is_telling = black == 0 or (may_be_resized and seen.low.min() < -0.9)
        if fits and is_telling and seen.high.max() > brightest:
            mean = -black / (white - black)
            std = 1 / (white - black)
            return known_scale(_for_each_channel(((mean,), (std,)), len(channels)), "range", seen.step)
    return None


def scale_of(images: Sequence[np.ndarray], normalised_by: frozenset[Statistics], is_tensor: bool) -> Scale:
    """Find the scale of some (C, H, W) images. `normalised_by` is what was seen to run while they were read."""
    channels = np.concatenate([image.reshape(len(image), -1) for image in images], axis=1).astype(np.float64)
    seen = Scale(channels.min(axis=1), channels.max(axis=1), _step(channels), is_tensor=is_tensor)
    from_normalize = _scale_from_normalize(seen, *normalised_by) if len(normalised_by) == 1 else None
    return from_normalize or _scale_from_range(seen, channels) or seen


def _grey_level(scale: Scale) -> np.ndarray | None:
    return scale.step if scale.statistics is None else (scale.high - scale.low) / 255


def _is_normalised(scale: Scale) -> bool:
    return scale.statistics is None and bool((scale.low < -0.25 * scale.high).all())


def _is_raw(scale: Scale) -> bool:
    return scale.statistics is not None and not scale.low.any()


def contradicts(scale: Scale, reference: Scale) -> bool:
    """Tell whether the same picture would give other floats. It is False where the floats cannot tell."""
    if _is_raw(scale) and _is_normalised(reference):
        return scale.step is not None or reference.step is not None
    if _is_raw(reference) and _is_normalised(scale):
        return scale.step is not None
    step = _grey_level(scale)
    reference_step = _grey_level(reference)
    if scale.is_tensor or step is None or reference_step is None:
        return False
    finer = np.minimum(step, reference_step)
    # Pictures with fewer levels, such as posterised ones, have a multiple of the true step.
    ratio = np.maximum(step, reference_step) / finer
    levels = (np.maximum(scale.high, reference.high) - np.minimum(scale.low, reference.low)) / finer
    return bool((np.abs(ratio / ratio.round() - 1) > _TOLERANCE).any() or (levels > 255 * (1 + _TOLERANCE)).any())
