"""Work on a set's images in threads, ahead of whoever uses the results, and in their order.

Pillow and NumPy let other threads run while they decode, resize and look up. Unlike processes, threads need no copy of
the set, and no guard in the user's script.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from functools import cache
from itertools import takewhile
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from ..support.memory import available_memory
from ..support.progress import progress_bar
from .image_set import ImageSet, ThreadSafeRead

Result = TypeVar("Result")

_MOST_THREADS = 16
_TINY_SIDE = 64  # up to it, an image takes mostly Python's time, for which threads would only queue
_BYTES_FOR_A_PIXEL = 24  # of an image's copies while it is decoded, if it is half as long again as its shorter side
_IMAGES_IN_A_TASK = 2
_FEW_IMAGES = 16


def threads_for(images: ImageSet, output_side: int = 0, for_gpu: bool = False) -> int:
    """Return how many threads should read a set: as many as torch may use, or 0 if the calling thread should.

    `output_side` is the size to which the images are brought. A single thread pays only while a GPU does the rest.
    """
    import torch

    if not isinstance(images.read, ThreadSafeRead):
        return 0
    count = min(torch.get_num_threads(), _MOST_THREADS)
    if count > 1:
        side = images.side() or 1
        count = min(count, available_memory() // 4 // (_BYTES_FOR_A_PIXEL * side**2))
        if count > 1 and max(side, output_side) > _TINY_SIDE:
            return count
    return 1 if for_gpu else 0


def in_batches(indices: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    return (indices[start : start + size] for start in range(0, len(indices), size))


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _keep_torch_on_this_thread() -> None:
    """Keep torchvision's transforms from starting a team of threads in each of ours. The limit is this thread's own."""
    import torch

    torch.get_num_threads()  # torch sets a thread's limit when it is first used there
    _openmp().limit(limits=1)


def read_ahead(
    work: Callable[[Iterable[int]], Result], batches: Iterable[Sequence[int]], n_threads: int
) -> Generator[Result, None, None]:
    """Yield the result of each batch of indices, or raise its error, in order. Two for each thread are under way.

    When this ends or is closed, each thread finishes the image that it is at, and is gone. With 0 threads, a batch is
    worked on by the caller, when it is asked for.
    """
    if n_threads == 0:
        yield from map(work, batches)
        return
    stopped = threading.Event()
    waiting: deque[Future[Result]] = deque()
    _openmp()  # here, since it walks the loaded libraries
    pool = ThreadPoolExecutor(n_threads, "interact-ood reader", _keep_torch_on_this_thread)
    try:
        for batch in batches:
            indices = takewhile(lambda _: not stopped.is_set(), batch)
            waiting.append(pool.submit(copy_context().run, work, indices))  # the context says how errors spell settings
            if len(waiting) > 2 * n_threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def each_image(
    work: Callable[[int], Result], images: ImageSet, indices: Sequence[int], label: str, progress: bool
) -> Generator[tuple[int, Result], None, None]:
    """Yield each index with the result of some work that reads that image, under a progress bar."""

    def of_batch(batch: Iterable[int]) -> list[tuple[int, Result]]:
        return [(index, work(index)) for index in batch]

    n_threads = threads_for(images) if len(indices) > _FEW_IMAGES else 0
    batches = read_ahead(of_batch, in_batches(indices, _IMAGES_IN_A_TASK), n_threads)
    with closing(batches), progress_bar(label, len(indices), progress) as bar:
        for results in batches:
            yield from results
            bar.update(len(results))
