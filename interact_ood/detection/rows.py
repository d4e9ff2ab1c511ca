"""Logits and features for the batches of a set, on the fast engine where that saves time."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

import torch
from torch import Tensor

from ..engine.solver import Engine
from ..support.errors import InputError
from ..support.model_outputs import logits_of
from .halving import Halving

NamedRows = dict[str, Tensor]

_FEW_IMAGES = 256  # a set of fewer is not worth a look at the model
_BATCH_PIXELS_ON_CPU = 1 << 16
_BATCH_PIXELS_ON_GPU = 1 << 20


def as_rows(output: object, count: int) -> Tensor:
    """Return logits or features with a row for each of `count` images, and in at least float32."""
    rows = output.flatten(1) if isinstance(output, Tensor) and output.ndim > 1 else logits_of(output, count)
    return rows.to(torch.promote_types(rows.dtype, torch.float32))


def batch_size_for(shape: Sequence[int], on_gpu: bool) -> int:
    """Return how many (C, H, W) images a model's own code gets at a time."""
    batch_pixels = _BATCH_PIXELS_ON_GPU if on_gpu else _BATCH_PIXELS_ON_CPU
    return max(1, batch_pixels // prod(shape[1:]))


def in_pieces(batch: Tensor) -> tuple[Tensor, ...]:
    """Split a batch for the fast engine, which takes more large images at a time than suit other code."""
    return batch.split(batch_size_for(batch.shape[1:], batch.is_cuda))


def _side_by_side(function: Callable[[Tensor], NamedRows], images: Tensor) -> Tensor:
    return torch.cat(list(function(images).values()), dim=1)


class RowReader:
    """Stands in for a function from a batch to named rows. `engine` is as for `explain`."""

    def __init__(self, function: Callable[[Tensor], NamedRows], engine: str = "auto") -> None:
        self._function = function
        self._choice = engine
        self._engine: Engine | None = None
        self._widths: dict[str, int] = {}
        self._batch_size = 0
        self._halving = Halving()

    def __call__(self, batch: Tensor, total: int) -> NamedRows:
        """Read a batch of a set that has `total` images."""
        may_pay = batch.is_cpu and total >= _FEW_IMAGES
        if self._choice == "fast" or (self._choice == "auto" and may_pay):
            rows = self._read_fast(batch, total)
            if rows is not None:
                return rows
            self._choice = "dense"
        return self._read_plainly(batch)

    def _read_piece(self, piece: Tensor) -> NamedRows:
        return {name: rows.clone() for name, rows in self._function(piece).items()}

    def _read_plainly(self, batch: Tensor) -> NamedRows:
        pieces = []
        for piece in in_pieces(batch):
            pieces += self._halving(self._read_piece, piece)
        self._widths = {name: rows.shape[1] for name, rows in pieces[0].items()}
        return {name: torch.cat([piece[name] for piece in pieces]) for name in self._widths}

    def _read_fast(self, batch: Tensor, total: int) -> NamedRows | None:
        """Return None if the fast engine cannot do it, or would not save time."""
        if not self._widths:
            self._read_plainly(batch[:2])
        if not self._widths:
            return None
        try:
            if self._engine is None:
                self._engine = Engine(partial(_side_by_side, self._function), batch[0], self._choice, raw=True)
                self._batch_size = len(batch)
            joined = self._engine.of_images(batch, self._batch_size, total)
        except InputError:
            if self._choice == "fast":
                raise
            return None  # the model's own code shows better whether there is a fault, and where
        if joined is None:
            return None
        parts = joined.split(list(self._widths.values()), dim=1)
        return dict(zip(self._widths, parts, strict=True))
