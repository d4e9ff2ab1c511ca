"""The memory and threads that kernels share."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from math import prod

import numpy as np
import torch
from torch import Tensor

from .cost import Machine

_CACHE_LINE = 64  # bytes


def suits_compiled_code(like: Tensor) -> bool:
    return like.device.type == "cpu" and like.dtype == torch.float32


def aligned_floats(*shape: int) -> np.ndarray:
    """Return uninitialised floats that start on a cache line. NumPy asks for huge pages, which are quicker to touch."""
    count = prod(shape)
    raw = np.empty(count + _CACHE_LINE // 4, np.float32)
    start = (-raw.ctypes.data % _CACHE_LINE) // 4
    return raw[start : start + count].reshape(shape)


class Workspace:
    """Memory and threads for work on tensors such as `like`.

    Memory is reused: a fresh large tensor costs more in page faults than most kernels spend on it.
    """

    def __init__(self, like: Tensor, machine: Machine) -> None:
        self.like = like
        self.machine = machine
        self.threads = 1
        self.compiled = suits_compiled_code(like)
        self._buffers: dict[str, Tensor] = {}
        self._scratch: dict[int, np.ndarray] = {}
        self._pool: ThreadPoolExecutor | None = None

    def table(self, name: str, rows: int, channels: int) -> Tensor:
        """Return an uninitialised table that stays valid until `name` is asked for again."""
        size = rows * channels
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers.pop(name, None)  # first, so that both are never held
            self._buffers[name] = torch.from_numpy(aligned_floats(size)) if self.compiled else self.like.new_empty(size)
        return self._buffers[name][:size].view(rows, channels)

    def release(self) -> None:
        self._buffers.clear()

    def scratch(self, thread: int, size: int) -> np.ndarray:
        """Return at least `size` floats that only this thread uses."""
        if thread not in self._scratch or len(self._scratch[thread]) < size:
            self._scratch[thread] = aligned_floats(size)
            self._scratch[thread][:] = 0  # stray subnormal numbers in the padding of rows would be slow
        return self._scratch[thread]

    def blocks(self, rows: int, channels: int, least: int = 1) -> list[slice]:
        """Cut rows into blocks whose temporaries stay in cache."""
        step = max(least, self.machine.block_floats // channels)
        return [slice(start, start + step) for start in range(0, rows, step)]

    def upload(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.like.device, non_blocking=True)

    @contextmanager
    def threaded(self) -> Iterator[None]:
        """Provide as many threads as torch may use. None outlives the block, so the process can still fork."""
        self.threads = torch.get_num_threads() if self.like.device.type == "cpu" else 1
        with ThreadPoolExecutor(max(1, self.threads - 1)) as pool:
            self._pool = pool
            yield

    def in_parallel(self, function: Callable[[int], None], n_threads: int) -> None:
        """Call the function on so many threads, this one included, with the number of each."""
        assert self._pool is not None
        others = [self._pool.submit(function, thread) for thread in range(1, n_threads)]
        try:
            function(0)
        finally:
            wait(others)
        for other in others:
            other.result()
