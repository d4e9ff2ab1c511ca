"""Where convolutions and poolings read."""

from dataclasses import dataclass

import numpy as np

from ..tables.rows import NOWHERE, spread_both


@dataclass(frozen=True)
class Window:
    """Where a convolution or a pooling reads along one axis."""

    length: int
    out_length: int
    taps: int
    stride: int
    dilation: int
    padding: int  # before the first input

    def source(self, padded: np.ndarray) -> np.ndarray:
        """Return the input at each index of the padded axis, or NOWHERE where that is zero padding."""
        index = padded - self.padding
        return np.where((index >= 0) & (index < self.length), index, NOWHERE)

    def sources(self) -> np.ndarray:
        """Return the input under each (output, tap)."""
        first_taps = np.arange(self.out_length)[:, None] * self.stride
        return self.source(first_taps + np.arange(self.taps) * self.dilation)

    def reads(self) -> np.ndarray:
        """Return for each (output, input) whether the one reads the other."""
        return (self.sources()[:, :, None] == np.arange(self.length)).any(axis=1)


def window_reach(masks: np.ndarray, windows: tuple[Window, Window]) -> np.ndarray:
    """Return the output's masks, from the input's."""
    down, along = windows
    return spread_both(masks, down.reads(), along.reads())


def crossed(down: np.ndarray, along: np.ndarray, width: int) -> np.ndarray:
    """Return the (output positions, taps) input positions, from each axis's (outputs, taps)."""
    rows = down[:, None, :, None]
    columns = along[None, :, None, :]
    positions = np.where((rows < 0) | (columns < 0), NOWHERE, rows * width + columns)
    return positions.reshape(len(down) * len(along), -1)


def window_sources(windows: tuple[Window, Window]) -> np.ndarray:
    """Return the input position under each (output position, tap)."""
    down, along = windows
    return crossed(down.sources(), along.sources(), along.length)
