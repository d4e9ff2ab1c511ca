"""A bare convolution, and its weights in the forms that kernels want."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .windows import Window, window_reach, window_sources
from .winograd import Algorithm, algorithm
from .workspace import Workspace

TILES = (1, 2, 4)


@dataclass(eq=False)
class Convolution:
    windows: tuple[Window, Window]
    weight: Tensor  # as the model holds it
    groups: int
    _prepared: tuple[Hashable, Any] = field(default=(None, None), init=False)

    def __post_init__(self) -> None:
        self.out_channels, self.in_channels = len(self.weight), self.weight.shape[1] * self.groups
        self.taps = self.weight.shape[2:].numel()
        self.depthwise = 1 < self.groups == self.in_channels == self.out_channels
        still = all(np.array_equal(window.sources().ravel(), np.arange(window.length)) for window in self.windows)
        self.in_place = still and self.taps == self.groups == 1  # each position is a linear map of itself

    def reach(self, masks: np.ndarray) -> np.ndarray:
        return masks if self.in_place else window_reach(masks, self.windows)

    @cached_property
    def sources(self) -> np.ndarray:
        """(output positions, taps): the input position under each tap."""
        return window_sources(self.windows)

    @property
    def tiles(self) -> tuple[int, ...]:
        """The sizes that Winograd's algorithm can have."""
        suits = self.groups == 1 and self.taps > 1 and all(window.reads().any() for window in self.windows)
        return TILES if suits else ()

    def algorithms(self, tile: int) -> tuple[Algorithm, Algorithm]:
        return algorithm(self.windows[0], tile), algorithm(self.windows[1], tile)

    def prepared(self, form: Hashable, prepare: Callable[[], Any]) -> Any:
        """The weights in some form. The last form is kept, since the next image is likely to want it too."""
        if self._prepared[0] != form:
            self._prepared = (None, None)
            self._prepared = (form, prepare())
        return self._prepared[1]

    def filters(self, tile: int, workspace: Workspace) -> Tensor:
        """(kinds, inputs per group, outputs): the weights for this tile size, or for tile 0 tap by tap."""

        def prepare() -> Tensor:
            taps = self.weight.flatten(2).permute(2, 1, 0)
            if not tile:
                return taps.contiguous()
            mix = workspace.upload(np.kron(*(axis.filters for axis in self.algorithms(tile))))
            prepared = taps.new_empty(len(mix), *taps.shape[1:])
            for block in workspace.blocks(self.in_channels, len(mix) * self.out_channels):  # in float64, for accuracy
                prepared[:, block] = torch.tensordot(mix, taps[:, block].double(), 1)
            return prepared

        return self.prepared(tile, prepare)
