"""Training in the processes that torchrun starts. Alone, all of this does nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

_ALONE = ContextVar("alone", default=False)


@contextmanager
def alone() -> Iterator[None]:
    """Train in this process only, while torchrun's others do other work."""
    token = _ALONE.set(True)
    try:
        yield
    finally:
        _ALONE.reset(token)


def _joined() -> bool:
    return not _ALONE.get() and dist.is_available() and dist.is_initialized()


def rank() -> int:
    return dist.get_rank() if _joined() else 0


def world_size() -> int:
    return dist.get_world_size() if _joined() else 1


@contextmanager
def process_group(device: torch.device) -> Iterator[torch.device]:
    """Join the other processes, if there are any. Yields this one's device."""
    if _ALONE.get() or int(os.environ.get("WORLD_SIZE", 1)) == 1 or world_size() > 1:
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
        dist.barrier()  # a process that left early would break the connections of those still writing
    finally:
        dist.destroy_process_group()


def from_first(value: Any) -> Any:
    """The first process's value, in every process. Other hosts need not see its files."""
    box = [value]
    if world_size() > 1:
        dist.broadcast_object_list(box)
    return box[0]


def mean_over_processes(value: Tensor) -> Tensor:
    total = value.detach().clone()
    if world_size() > 1:
        dist.all_reduce(total)
    return total / world_size()


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        parts = [torch.empty_like(rows) for _ in range(world_size())]
        dist.all_gather(parts, rows)
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        # Every process's loss depends on our rows. The sum is right because their gradients are then averaged.
        return (mean_over_processes(gradients[0].contiguous()) * world_size()).chunk(world_size())[rank()]


def gather(rows: Tensor) -> Tensor:
    """The rows of all processes, with gradients."""
    return _Gather.apply(rows.contiguous()) if world_size() > 1 else rows
