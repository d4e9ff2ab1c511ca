"""Weights in the order in which compiled products read them."""

import numpy as np

from ..jit import compiled
from ..workspace import Workspace, aligned_floats
from .values import LANES


@compiled
def _pack(weight: np.ndarray, mix: np.ndarray, first: int, end: int, spare: np.ndarray, out: np.ndarray) -> None:
    """`spare` has a row for each tap and one more, as long as a whole number of vectors."""
    (outputs, inputs, n_taps), block = weight.shape, spare.shape[1] // LANES
    for panel in range(first, end):
        for start in range(0, inputs, block):
            count = block if start + block < inputs else inputs - start
            for lane in range(LANES):
                channel = panel * LANES + lane
                for k in range(count):
                    for tap in range(n_taps):
                        spare[tap, k * LANES + lane] = weight[channel, start + k, tap] if channel < outputs else 0
            for kind in range(len(mix)):
                total, packed = spare[n_taps], out[kind, panel, start * LANES :]
                for index in range(count * LANES):
                    total[index] = 0
                for tap in range(n_taps):
                    factor, row = mix[kind, tap], spare[tap]
                    for index in range(count * LANES if factor else 0):
                        total[index] += factor * row[index]
                for index in range(count * LANES):
                    packed[index] = total[index]


def padded(channels: int) -> int:
    return -(-channels // LANES) * LANES


def pack_filters(weight: np.ndarray, mix: np.ndarray, workspace: Workspace) -> np.ndarray:
    """(kinds, panels of LANES outputs, inputs x LANES): the taps of (outputs, inputs, taps), mixed in float64."""
    shape = len(mix), padded(len(weight)) // LANES, weight.shape[1] * LANES
    filters, bounds = (
        aligned_floats(int(np.prod(shape))).reshape(shape),
        np.linspace(0, shape[1], workspace.threads + 1),
    )
    arrays = np.ascontiguousarray(weight), np.ascontiguousarray(mix)

    def pack(thread: int) -> None:
        spare = np.empty((weight.shape[2] + 1, 17 * LANES))
        _pack(*arrays, int(bounds[thread]), int(bounds[thread + 1]), spare, filters)

    workspace.in_parallel(pack, range(workspace.threads))
    return filters
