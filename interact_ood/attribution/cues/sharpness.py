"""Sharpness: how an image's contrast is shared among five octaves, from the finest detail to the coarsest.

The cosine transform gives the detail. Unlike Fourier's, it sees no edge between opposite borders of the image.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.fft import dctn, idctn

from .colour import FLAT, centred, luminance_of, spread, with_spread

OCTAVES = 5
_RINGS_AN_OCTAVE = 8
_STEPS = 40
_MOST_WEAKENING = 1e-4  # of an octave's variance, against the octave that is weakened least


@dataclass(frozen=True)
class _Bands:
    """The frequencies of one image size, in thin rings.

    Attributes:
        ring: (H, W): the ring of each frequency. Ring 0 is the finest.
        members: (H W, rings): 1 where a frequency is in a ring.
        weights: (rings, octaves): each ring's part in the two nearest octaves. Hard borders would make edges ring.
    """

    ring: np.ndarray
    members: np.ndarray
    weights: np.ndarray


@cache
def _bands(height: int, width: int) -> _Bands:
    # The finest octave is centred on waves that are three pixels long.
    cycles_a_pixel = np.hypot(np.arange(height)[:, None] / (2 * height), np.arange(width) / (2 * width))
    octave = -np.log2(np.maximum(3 * cycles_a_pixel, 1e-9)).clip(1 - OCTAVES, 0)
    ring = np.rint(_RINGS_AN_OCTAVE * octave).astype(np.intp)
    octave_of_ring = np.arange(_RINGS_AN_OCTAVE * (OCTAVES - 1) + 1) / _RINGS_AN_OCTAVE
    members = np.eye(len(octave_of_ring), dtype=np.float32)[ring.ravel()]
    weights = np.maximum(0, 1 - np.abs(octave_of_ring[:, None] - np.arange(OCTAVES)))
    return _Bands(ring, members, weights)


def _spectrum(deviations: np.ndarray) -> np.ndarray:
    return dctn(deviations, axes=(2, 3), norm="ortho")


def _ring_variances(luminance_spectrum: np.ndarray) -> np.ndarray:
    count, _, height, width = luminance_spectrum.shape
    squares = np.square(luminance_spectrum).reshape(count, -1)
    return (squares @ _bands(height, width).members).astype(np.float64) / (height * width)


def sharpness(images: np.ndarray) -> np.ndarray:
    """Return (N, 5): each octave's standard deviation of luminance over the image's. A flat image has NaN."""
    variances = _ring_variances(_spectrum(centred(luminance_of(images)))) @ _bands(*images.shape[2:]).weights
    totals = variances.sum(axis=1, keepdims=True)
    return np.sqrt(variances / np.where(totals > FLAT**2, totals, np.nan))


def set_sharpness(images: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Filter the images until their octaves are in the wanted proportions. Contrast and saturation stay."""
    bands = _bands(*images.shape[2:])
    deviations = centred(images)
    spectrum = _spectrum(deviations)
    gains = _ring_gains(_ring_variances(luminance_of(spectrum)), wanted**2, bands.weights)
    filtered = idctn(spectrum * gains[:, None, bands.ring], axes=(2, 3), norm="ortho")

    old_luminance = luminance_of(deviations)
    new_luminance = luminance_of(filtered)
    luminance = with_spread(new_luminance, spread(old_luminance))
    colour = with_spread(filtered - new_luminance, spread(deviations - old_luminance))
    return images - deviations + luminance + colour


def _ring_gains(ring_variances: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the factor of each ring's amplitude that gives the octaves the wanted shares of the variance.

    Neighbouring octaves overlap, so their gains are found by scaling each in turn towards its goal.
    """
    tiny = np.finfo(np.float32).tiny
    log_wanted = np.log(wanted + tiny)
    log_gains = np.zeros_like(wanted)
    for _ in range(_STEPS):
        present = (ring_variances * np.exp(log_gains @ weights.T)) @ weights
        log_gains += np.where(present > tiny, log_wanted - np.log(present + tiny), 0)
        log_gains -= log_gains.max(axis=1, keepdims=True)
        log_gains = np.maximum(log_gains, np.log(_MOST_WEAKENING))
    return np.exp(log_gains @ weights.T / 2).astype(np.float32)
