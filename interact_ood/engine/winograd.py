"""Convolution along one axis with fewer multiplications (Winograd's minimal filtering).

A tile of m outputs and r taps needs m + r - 1 products in place of m r. A strided convolution is the sum of
one unstrided convolution per phase, and each phase is treated alone.
"""

from dataclasses import dataclass
from functools import cache
from math import inf, prod

import numpy as np

# Small points with exact binary fractions keep float32 accurate; more than six would not be.
POINTS = (0.0, inf, 1.0, -1.0, 0.5, -2.0)


@dataclass(frozen=True)
class Window:
    """Where a convolution or a pooling reads along one axis."""

    length: int
    out_length: int
    taps: int
    stride: int
    dilation: int
    padding: int  # before the first input
    mode: str = "zeros"

    def source(self, padded: np.ndarray) -> np.ndarray:
        """The input at each index of the padded axis; -1 where that is zero padding."""
        index = padded - self.padding
        if self.mode == "circular":
            return index % self.length
        if self.mode == "replicate":
            return np.clip(index, 0, self.length - 1)
        if self.mode == "reflect":
            return self.length - 1 - np.abs(self.length - 1 - np.abs(index))
        return np.where((index >= 0) & (index < self.length), index, -1)

    def sources(self) -> np.ndarray:
        """(outputs, taps): the input under each tap."""
        starts = np.arange(self.out_length)[:, None] * self.stride
        return self.source(starts + np.arange(self.taps) * self.dilation)

    def reads(self) -> np.ndarray:
        """(outputs, inputs): whether an output reads an input."""
        return (self.sources()[:, :, None] == np.arange(self.length)).any(axis=1)


@dataclass(frozen=True, eq=False)
class Algorithm:
    """output = outputs @ ((inputs @ signal) * (filters @ kernel)[kinds]). Products are sorted by kind."""

    inputs: np.ndarray  # (products, length)
    filters: np.ndarray  # (kinds, taps)
    kinds: np.ndarray  # (products,)
    outputs: np.ndarray  # (out_length, products)


def _powers(points: tuple[float, ...], count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients at each point; at infinity, its leading coefficient."""
    return np.array([np.eye(count)[-1] if point == inf else point ** np.arange(count) for point in points])


def _tile_matrices(size: int, taps: int, largest: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The input, filter and output transforms of a tile, sharing filters with tiles of `largest` outputs."""
    if largest == 1:
        return np.eye(taps), np.eye(taps), np.ones((1, taps))
    all_points = POINTS[: largest + taps - 1]
    points = all_points[: size + taps - 1]
    # Moving the Lagrange denominators into the filters leaves input coefficients that float32 holds exactly.
    scale = np.array([1 if p == inf else prod(p - q for q in all_points if q not in (p, inf)) for p in all_points])
    inputs = np.linalg.inv(_powers(points, len(points))).T * scale[: len(points), None]
    inputs[np.abs(inputs) < 1e-12] = 0
    return inputs, _powers(all_points, taps) / scale[:, None], _powers(points, size).T


@cache
def algorithm(window: Window, tile: int) -> Algorithm:
    """The convolution in tiles of up to `tile` outputs. Tiles of 1 multiply each input by each tap."""
    # Each phase is a set of taps whose inputs lie one stride apart.
    step = window.stride if window.dilation == 1 else window.taps
    filters: list[np.ndarray] = []
    products = []
    for phase in range(min(step, window.taps)):
        taps = np.arange(phase, window.taps, step)
        largest = 1 if len(taps) == 1 else max(1, min(tile, len(POINTS) + 1 - len(taps)))
        tiles = np.array_split(np.arange(window.out_length), -(-window.out_length // largest))
        matrices = {size: _tile_matrices(size, len(taps), len(tiles[0])) for size in set(map(len, tiles))}
        for positions in tiles:
            inputs, phase_filters, outputs = matrices[len(positions)]
            padded = (positions[0] + np.arange(len(inputs))) * window.stride + phase * window.dilation
            inputs = inputs @ (window.source(padded)[:, None] == np.arange(window.length))
            outputs = (np.arange(window.out_length)[:, None] == positions) @ outputs
            # A product of nothing but padding is zero.
            products += [(len(filters) + i, inputs[i], outputs[:, i]) for i in np.flatnonzero(inputs.any(axis=1))]
        filters += list(phase_filters @ np.eye(window.taps)[taps])
    products.sort(key=lambda product: product[0])
    used, kinds = np.unique(np.array([product[0] for product in products], dtype=int), return_inverse=True)
    return Algorithm(
        inputs=np.array([product[1] for product in products]).reshape(-1, window.length),
        filters=np.array(filters)[used],
        kinds=kinds,
        outputs=np.array([product[2] for product in products]).reshape(-1, window.out_length).T,
    )
