"""Weights in the order in which compiled products read them."""

import numpy as np

from ...jit import compiled
from ...tables.rows import divide_up
from ...tables.workspace import Workspace, aligned_floats
from .values import LANES

_BLOCK_INPUTS = 17  # packed at a time


def padded(channels: int) -> int:
    """Return the floats of the whole vectors that hold so many channels."""
    return divide_up(channels, LANES) * LANES


@compiled
def _pack(
    weight: np.ndarray, mix: np.ndarray, first_panel: int, end_panel: int, spare: np.ndarray, out: np.ndarray
) -> None:
    """Fill some panels of `out`. `spare` has a row for each tap and one more, as long as a whole number of vectors."""
    outputs, inputs, n_taps = weight.shape
    block = spare.shape[1] // LANES
    for panel in range(first_panel, end_panel):
        for start in range(0, inputs, block):
            count = block if start + block < inputs else inputs - start
            for lane in range(LANES):
                channel = panel * LANES + lane
                for offset in range(count):
                    for tap in range(n_taps):
                        value = weight[channel, start + offset, tap] if channel < outputs else 0
                        spare[tap, offset * LANES + lane] = value
            for kind in range(len(mix)):
                total = spare[n_taps]
                packed = out[kind, panel, start * LANES :]
                for index in range(count * LANES):
                    total[index] = 0
                for tap in range(n_taps):
                    factor = mix[kind, tap]
                    row = spare[tap]
                    for index in range(count * LANES if factor else 0):
                        total[index] += factor * row[index]
                for index in range(count * LANES):
                    packed[index] = total[index]


def pack_filters(weight: np.ndarray, mix: np.ndarray, workspace: Workspace) -> np.ndarray:
    """Mix the taps of (outputs, inputs, taps) weights in float64, by the (kinds, taps) matrix `mix`.

    Return them as (kinds, panels of LANES outputs, inputs x LANES).
    """
    weight = np.ascontiguousarray(weight)
    mix = np.ascontiguousarray(mix)
    outputs, inputs, n_taps = weight.shape
    n_panels = divide_up(outputs, LANES)
    filters = aligned_floats(len(mix), n_panels, inputs * LANES)
    bounds = np.linspace(0, n_panels, workspace.threads + 1)

    def pack(thread: int) -> None:
        spare = np.empty((n_taps + 1, _BLOCK_INPUTS * LANES))
        _pack(weight, mix, int(bounds[thread]), int(bounds[thread + 1]), spare, filters)

    workspace.in_parallel(pack, workspace.threads)
    return filters
