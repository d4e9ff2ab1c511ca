"""Where convolutions and poolings read."""

from dataclasses import dataclass

import numpy as np

from .tables import NOWHERE, spread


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
        """The input at each index of the padded axis; -1 where that is zero padding."""
        index = padded - self.padding
        return np.where((index >= 0) & (index < self.length), index, -1)

    def sources(self) -> np.ndarray:
        """(outputs, taps): the input under each tap."""
        starts = np.arange(self.out_length)[:, None] * self.stride
        return self.source(starts + np.arange(self.taps) * self.dilation)

    def reads(self) -> np.ndarray:
        """(outputs, inputs): whether an output reads an input."""
        return (self.sources()[:, :, None] == np.arange(self.length)).any(axis=1)


def window_reach(masks: np.ndarray, windows: tuple[Window, Window]) -> np.ndarray:
    return spread(spread(masks, windows[0].reads(), 0), windows[1].reads(), 1)


def crossed(down: np.ndarray, along: np.ndarray, width: int) -> np.ndarray:
    """(output positions, taps) input positions, from each axis's (outputs, taps)."""
    rows, columns = down[:, None, :, None], along[None, :, None, :]
    return np.where((rows < 0) | (columns < 0), NOWHERE, rows * width + columns).reshape(len(down) * len(along), -1)


def window_sources(windows: tuple[Window, Window]) -> np.ndarray:
    return crossed(windows[0].sources(), windows[1].sources(), windows[1].length)
