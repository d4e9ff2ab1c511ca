"""Logits and features for the batches of a set, on the fast engine where that saves time."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor

from ..engine.solver import Engine
from ..support.errors import InputError
from ..support.guard import logits_of

_FEW_IMAGES = 256  # a set of fewer is not worth a look at the model


def as_rows(found: Any, count: int) -> Tensor:
    """Logits or features, with a row for each image and in at least float32."""
    flat = found.flatten(1) if isinstance(found, Tensor) and found.ndim > 1 else logits_of(found, count)
    return flat.to(torch.promote_types(flat.dtype, torch.float32))


def batch_size_for(shape: Sequence[int], on_gpu: bool) -> int:
    """Of (C, H, W) images, for a model's own code."""
    return max(1, (1 << (20 if on_gpu else 16)) // prod(shape[1:]))


def in_pieces(batch: Tensor) -> tuple[Tensor, ...]:
    """The fast engine takes larger batches of large images than suit other code."""
    return batch.split(batch_size_for(batch.shape[1:], batch.is_cuda))


def _joined(function: Callable[[Tensor], dict[str, Tensor]], images: Tensor) -> Tensor:
    return torch.cat(list(function(images).values()), dim=1)


class RowReader:
    """Stands in for a function from a batch to named rows. `engine` is as for `explain`."""

    def __init__(self, function: Callable[[Tensor], dict[str, Tensor]], engine: str = "auto") -> None:
        self._function, self._choice = function, engine
        self._engine: Engine | None = None
        self._widths: dict[str, int] = {}
        self._batch_size = 0

    def _plain(self, batch: Tensor) -> dict[str, Tensor]:
        pieces = [
            {name: rows.clone() for name, rows in self._function(one.clone()).items()} for one in in_pieces(batch)
        ]
        self._widths = {name: rows.shape[1] for name, rows in pieces[0].items()}
        return {name: torch.cat([piece[name] for piece in pieces]) for name in self._widths}

    def _fast(self, batch: Tensor, total: int) -> dict[str, Tensor] | None:
        if self._engine is None:
            self._engine, self._batch_size = (
                Engine(partial(_joined, self._function), batch[0], self._choice, raw=True),
                len(batch),
            )
        joined = self._engine.of_images(batch, self._batch_size, total)
        return (
            None if joined is None else dict(zip(self._widths, joined.split([*self._widths.values()], 1), strict=True))
        )

    def __call__(self, batch: Tensor, total: int) -> dict[str, Tensor]:
        """`total` is the number of images in its set."""
        wanted = self._choice == "fast" or (self._choice == "auto" and batch.is_cpu and total >= _FEW_IMAGES)
        if wanted and (self._widths or self._plain(batch[:2])):
            # The model's own code shows better whether there is a fault, and where.
            with suppress(*[InputError] * (self._choice == "auto")):
                if found := self._fast(batch, total):
                    return found
            self._choice = "dense"
        return self._plain(batch)
