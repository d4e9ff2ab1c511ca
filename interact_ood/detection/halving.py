"""Halve a batch that runs out of memory."""

import math
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from ..support.errors import is_out_of_memory

Result = TypeVar("Result")


class Halving:
    """Calls a function on pieces of a batch that fit in memory, and remembers their size for the next batch."""

    def __init__(self) -> None:
        self._largest: int | None = None

    def __call__(self, function: Callable[[Tensor], Result], batch: Tensor) -> list[Result]:
        """Return the result of each piece. If a single row does not fit, its error is raised."""
        results: list[Result] = []
        largest = self._largest
        n_done = 0
        while n_done < len(batch) or not results:
            piece = batch[n_done:][:largest]
            try:
                results.append(function(piece.clone()))  # a copy, since it may edit its input and then fail
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or len(piece) <= 1:
                    raise
            else:
                n_done += len(piece)
                self._largest = largest
                continue
            # Outside the handler, whose traceback holds the tensors.
            largest = math.ceil(len(piece) / 2)
            torch.cuda.empty_cache()
        return results
