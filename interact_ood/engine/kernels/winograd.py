"""Convolution along one axis with fewer multiplications (Winograd's minimal filtering).

A tile of m outputs and r taps needs m + r - 1 products in place of m r. A strided convolution is the sum of
one unstrided convolution per phase, and each phase is treated alone.
"""

from functools import cache
from math import inf, prod
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ..tables.rows import divide_up
from .windows import Window

# Exact binary fractions near 1 keep float32 accurate; more than six points would not. Opposite points share sums.
NEAR = 0.75
FAR = 1.5
POINTS = (0.0, inf, NEAR, -NEAR, FAR, -FAR)

_TILE_STARTS = np.dtype([("pick", np.int64), ("product", np.int64), ("output", np.int64)])


class Algorithm(NamedTuple):
    """output = outputs @ ((inputs @ signal[picks]) * (filters @ kernel)[kinds]). Tiles share no pick or product."""

    picks: np.ndarray
    inputs: np.ndarray  # (products, picks)
    filters: np.ndarray  # (kinds, taps)
    kinds: np.ndarray  # (products,)
    outputs: np.ndarray  # (out_length, products)
    tiles: np.ndarray  # each tile's first `pick`, `product` and `output`; then the numbers of all three
    padded: np.ndarray  # for a tile of F(4, 3), how many of its first inputs are zero padding, 0 or 1; else -1

    @property
    def n_tiles(self) -> int:
        return len(self.padded)


class _Matrices(NamedTuple):
    """The three transforms of an unstrided tile."""

    inputs: np.ndarray
    filters: np.ndarray
    outputs: np.ndarray


class _Phase(NamedTuple):
    """Some taps whose inputs lie one stride apart."""

    taps: np.ndarray
    size: int  # the most outputs that it gives at a time
    first_kind: int
    filters: np.ndarray  # (its kinds, all taps)


class _Tile(NamedTuple):
    """One tile's part of each of these fields of `Algorithm`."""

    picks: np.ndarray
    inputs: np.ndarray
    kinds: np.ndarray
    outputs: np.ndarray


def _powers(points: tuple[float, ...], count: int) -> np.ndarray:
    """Return the matrix that evaluates a polynomial at each point. At infinity, that is its leading coefficient."""
    return np.array([np.eye(count)[-1] if point == inf else point ** np.arange(count) for point in points])


def _lagrange_denominator(point: float, points: tuple[float, ...]) -> float:
    if point == inf:
        return 1
    return prod(point - other for other in points if other not in (point, inf))


@cache
def _tile_matrices(size: int, taps: int, largest: int) -> _Matrices:
    """Return the transforms of a tile of `size` outputs, which shares filters with tiles of `largest` outputs."""
    if largest == 1:
        return _Matrices(np.eye(taps), np.eye(taps), np.ones((1, taps)))
    all_points = POINTS[: largest + taps - 1]
    points = all_points[: size + taps - 1]
    # Moving the Lagrange denominators into the filters leaves input coefficients that float32 holds exactly.
    scale = np.array([_lagrange_denominator(point, all_points) for point in all_points])
    inputs = np.linalg.inv(_powers(points, len(points))).T * scale[: len(points), None]
    filters = _powers(all_points, taps) / scale[:, None]
    return _Matrices(inputs.round(13), filters, _powers(points, size).T)


def _padded_inputs(tile: _Tile) -> int:
    """Return the tile's entry in `Algorithm.padded`."""
    whole = _tile_matrices(4, 3, 4)
    if np.array_equal(tile.outputs, whole.outputs):
        for start, end in ((0, 6), (0, 5), (1, 6), (1, 5)):
            if np.array_equal(tile.inputs, whole.inputs[:, start:end]):
                return start
    return -1


def _even_parts(positions: np.ndarray, largest: int) -> list[np.ndarray]:
    return np.array_split(positions, divide_up(len(positions), largest))


def _phases(window: Window, tile_size: int) -> list[_Phase]:
    step = window.stride if window.dilation == 1 else window.taps
    phases = []
    n_kinds = 0
    for first_tap in range(min(step, window.taps)):
        taps = np.arange(first_tap, window.taps, step)
        # Many taps leave points for only part of a tile at a time.
        size = 1 if len(taps) == 1 else max(1, min(tile_size, len(POINTS) + 1 - len(taps)))
        filters = _tile_matrices(size, len(taps), size).filters @ np.eye(window.taps)[taps]
        phases.append(_Phase(taps, size, n_kinds, filters))
        n_kinds += len(filters)
    return phases


def _tile(window: Window, positions: np.ndarray, phases: list[_Phase]) -> _Tile:
    """Return the tile that gives the outputs at these positions."""
    input_rows = []
    output_columns = []
    kinds = []
    for phase in phases:
        for part in _even_parts(positions, phase.size):
            matrices = _tile_matrices(len(part), len(phase.taps), phase.size)
            products = np.arange(len(matrices.inputs))
            sources = window.source((part[0] + products) * window.stride + phase.taps[0] * window.dilation)
            input_rows.append(matrices.inputs @ (sources[:, None] == np.arange(window.length)))
            output_columns.append((positions[:, None] == part) @ matrices.outputs)
            kinds.append(phase.first_kind + products)
    inputs = np.vstack(input_rows)
    is_kept = inputs.any(axis=1)  # a product of nothing but padding is zero
    is_read = inputs.any(axis=0)
    return _Tile(
        picks=np.flatnonzero(is_read),
        inputs=inputs[np.ix_(is_kept, is_read)],
        kinds=np.concatenate(kinds)[is_kept],
        outputs=np.hstack(output_columns)[:, is_kept],
    )


@cache
def algorithm(window: Window, tile: int) -> Algorithm:
    """Return the convolution in tiles of up to `tile` outputs. Tiles of 1 multiply each input by each tap."""
    positions_by_tile = _even_parts(np.arange(window.out_length), tile)
    phases = _phases(window, len(positions_by_tile[0]))
    parts = [_tile(window, positions, phases) for positions in positions_by_tile]
    used_kinds, kinds = np.unique(np.concatenate([part.kinds for part in parts]), return_inverse=True)
    counts = [(len(part.picks), len(part.kinds), len(part.outputs)) for part in parts]
    return Algorithm(
        picks=np.concatenate([part.picks for part in parts]),
        inputs=block_diag(*(part.inputs for part in parts)),
        filters=np.vstack([phase.filters for phase in phases])[used_kinds],
        kinds=kinds,
        outputs=block_diag(*(part.outputs for part in parts)),
        tiles=np.cumsum([(0, 0, 0), *counts], axis=0).view(_TILE_STARTS)[:, 0],
        padded=np.array([_padded_inputs(part) for part in parts]),
    )


def product_kinds(down: Algorithm, along: Algorithm) -> np.ndarray:
    """Return the kind of each product of the two-dimensional algorithm, row by row."""
    return (down.kinds[:, None] * len(along.filters) + along.kinds).ravel()
