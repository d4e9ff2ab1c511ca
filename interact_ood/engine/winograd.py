"""Convolution along one axis with fewer multiplications (Winograd's minimal filtering).

A tile of m outputs and r taps needs m + r - 1 products in place of m r. A strided convolution is the sum of
one unstrided convolution per phase, and each phase is treated alone.
"""

from functools import cache
from math import inf, prod
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from .windows import Window

# Exact binary fractions near 1 keep float32 accurate; more than six points would not. Opposite points share sums.
NEAR, FAR = 0.75, 1.5
POINTS = (0.0, inf, NEAR, -NEAR, FAR, -FAR)


class Algorithm(NamedTuple):
    """output = outputs @ ((inputs @ signal[picks]) * (filters @ kernel)[kinds]). Tiles share no pick or product."""

    picks: np.ndarray
    inputs: np.ndarray  # (products, picks)
    filters: np.ndarray  # (kinds, taps)
    kinds: np.ndarray  # (products,)
    outputs: np.ndarray  # (out_length, products)
    tiles: np.ndarray  # each tile's first `pick`, `product` and `output`; then the numbers of all three
    padded: np.ndarray  # for a tile of F(4, 3), how many of its first inputs are zero padding, 0 or 1; else -1


def _powers(points: tuple[float, ...], count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients at each point; at infinity, its leading coefficient."""
    return np.array([np.eye(count)[-1] if point == inf else point ** np.arange(count) for point in points])


@cache
def _tile_matrices(size: int, taps: int, largest: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The input, filter and output transforms of a tile, sharing filters with tiles of `largest` outputs."""
    if largest == 1:
        return np.eye(taps), np.eye(taps), np.ones((1, taps))
    all_points = POINTS[: largest + taps - 1]
    points = all_points[: size + taps - 1]
    # Moving the Lagrange denominators into the filters leaves input coefficients that float32 holds exactly.
    scale = np.array([1 if p == inf else prod(p - q for q in all_points if q not in (p, inf)) for p in all_points])
    inputs = np.linalg.inv(_powers(points, len(points))).T * scale[: len(points), None]
    return inputs.round(13), _powers(all_points, taps) / scale[:, None], _powers(points, size).T


def _padded_inputs(inputs: np.ndarray, outputs: np.ndarray) -> int:
    forth, _, back = _tile_matrices(4, 3, 4)
    if np.array_equal(outputs, back):
        for start, end in ((0, 6), (0, 5), (1, 6), (1, 5)):
            if np.array_equal(inputs, forth[:, start:end]):
                return start
    return -1


def _even_parts(positions: np.ndarray, largest: int) -> list[np.ndarray]:
    return np.array_split(positions, -(-len(positions) // largest))


@cache
def algorithm(window: Window, tile: int) -> Algorithm:
    """The convolution in tiles of up to `tile` outputs. Tiles of 1 multiply each input by each tap."""
    # Each phase is a set of taps whose inputs lie one stride apart.
    step = window.stride if window.dilation == 1 else window.taps
    phases = [np.arange(phase, window.taps, step) for phase in range(min(step, window.taps))]
    tiles = _even_parts(np.arange(window.out_length), tile)
    # Many taps leave points for only part of a tile at a time.
    largest = [1 if len(taps) == 1 else max(1, min(len(tiles[0]), len(POINTS) + 1 - len(taps))) for taps in phases]
    filters = [
        _tile_matrices(size, len(taps), size)[1] @ np.eye(window.taps)[taps]
        for taps, size in zip(phases, largest, strict=True)
    ]
    first_kinds = np.cumsum([0, *map(len, filters)])

    picks, inputs, outputs, kinds = [], [], [], []
    for positions in tiles:
        rows, columns, tile_kinds = [], [], []
        for taps, size, first_kind in zip(phases, largest, first_kinds, strict=False):
            for part in _even_parts(positions, size):
                forth, _, back = _tile_matrices(len(part), len(taps), size)
                padded = (part[0] + np.arange(len(forth))) * window.stride + taps[0] * window.dilation
                rows.append(forth @ (window.source(padded)[:, None] == np.arange(window.length)))
                columns.append((positions[:, None] == part) @ back)
                tile_kinds.append(first_kind + np.arange(len(forth)))
        reads = np.vstack(rows)
        kept, read = reads.any(axis=1), reads.any(axis=0)  # a product of nothing but padding is zero
        picks.append(np.flatnonzero(read))
        inputs.append(reads[np.ix_(kept, read)])
        outputs.append(np.hstack(columns)[:, kept])
        kinds.append(np.concatenate(tile_kinds)[kept])
    used, renumbered = np.unique(np.concatenate(kinds), return_inverse=True)
    counts = [(0, 0, 0), *zip(map(len, picks), map(len, kinds), map(len, tiles), strict=True)]
    return Algorithm(
        picks=np.concatenate(picks),
        inputs=block_diag(*inputs),
        filters=np.vstack(filters)[used],
        kinds=renumbered,
        outputs=block_diag(*outputs),
        tiles=np.cumsum(counts, axis=0).view([(name, np.int64) for name in ("pick", "product", "output")])[:, 0],
        padded=np.array(list(map(_padded_inputs, inputs, outputs))),
    )
