"""A bare convolution, and its weights in the forms that kernels want."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from ..tables.workspace import Workspace
from .windows import Window, window_reach, window_sources
from .winograd import Algorithm, algorithm

Weights = TypeVar("Weights", Tensor, np.ndarray)

_TILES = (1, 2, 4)


def _stays_still(window: Window) -> bool:
    return np.array_equal(window.sources().ravel(), np.arange(window.length))


class LiveShares(NamedTuple):
    """The share of a convolution's inputs that are not zero in some row of a block."""

    alike: float = 1  # if the rows are one position under neighbouring coalitions
    unlike: float = 1  # if they have nothing in common


_ALL_LIVE = LiveShares()


@dataclass(eq=False)
class Convolution:
    """A convolution without a bias.

    Attributes:
        depthwise: Whether each channel is a group of its own.
        in_place: Whether each position is a linear map of itself.
    """

    windows: tuple[Window, Window]
    weight: Tensor  # as the model holds it
    groups: int
    live: LiveShares = _ALL_LIVE  # an estimate, which only chooses among kernels

    def __post_init__(self) -> None:
        self.out_channels = len(self.weight)
        self.in_channels = self.weight.shape[1] * self.groups
        self.taps = self.weight.shape[2:].numel()
        self.depthwise = self.groups > 1 and self.groups == self.in_channels == self.out_channels
        self.in_place = self.taps == 1 and self.groups == 1 and all(map(_stays_still, self.windows))
        self._last_prepared: dict[Hashable, Tensor | np.ndarray] = {}

    def reach(self, masks: np.ndarray) -> np.ndarray:
        return masks if self.in_place else window_reach(masks, self.windows)

    @cached_property
    def sources(self) -> np.ndarray:
        """The input position under each (output position, tap)."""
        return window_sources(self.windows)

    @cached_property
    def is_finite(self) -> bool:
        """Whether zeros may be skipped: zero times an infinite weight is NaN."""
        return bool(self.weight.sum().isfinite())

    @property
    def tiles(self) -> tuple[int, ...]:
        """The sizes that Winograd's algorithm can have."""
        suits = self.groups == 1 and self.taps > 1 and all(window.reads().any() for window in self.windows)
        return _TILES if suits else ()

    def algorithms(self, tile: int) -> tuple[Algorithm, Algorithm]:
        """Return Winograd's algorithm down the columns and along the rows."""
        down, along = self.windows
        return algorithm(down, tile), algorithm(along, tile)

    def prepared(self, form: Hashable, prepare: Callable[[], Weights]) -> Weights:
        """Return the weights in some form. The last form is kept, since the next image is likely to want it too."""
        if form not in self._last_prepared:
            self._last_prepared.clear()  # first, so that two forms are never held
            self._last_prepared[form] = prepare()
        return cast(Weights, self._last_prepared[form])

    def filters_by_tap(self) -> Tensor:
        """Return the weights as (taps, inputs per group, outputs)."""
        return self.prepared("by tap", lambda: self._by_tap().contiguous())

    def winograd_filters(self, tile: int, workspace: Workspace) -> Tensor:
        """Return the weights for this tile size, as (kinds, inputs, outputs)."""
        return self.prepared(("winograd", tile), partial(self._transform, tile, workspace))

    def _by_tap(self) -> Tensor:
        return self.weight.flatten(2).permute(2, 1, 0)

    def _transform(self, tile: int, workspace: Workspace) -> Tensor:
        by_tap = self._by_tap()
        down, along = self.algorithms(tile)
        mix = workspace.upload(np.kron(down.filters, along.filters))
        filters = by_tap.new_empty(len(mix), *by_tap.shape[1:])
        for block in workspace.blocks(self.in_channels, len(mix) * self.out_channels):
            filters[:, block] = torch.tensordot(mix, by_tap[:, block].double(), 1)  # in float64, for accuracy
        return filters
