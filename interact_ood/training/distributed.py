"""Training in the processes that torchrun starts. In a single process, none of this has any effect."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.autograd.function import FunctionCtx
from torch.nn.modules.batchnorm import _BatchNorm

from ..support.shards import fresh_store

Value = TypeVar("Value")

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
    """Join the other processes, if there are any, and yield this one's device."""
    n_processes = int(os.environ.get("WORLD_SIZE", 1))
    has_joined = world_size() > 1
    if _ALONE.get() or n_processes == 1 or has_joined:
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    # A second training would otherwise find the first one's addresses in the store.
    store = fresh_store()
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=int(os.environ["RANK"]), world_size=n_processes)
    try:
        yield device
        dist.barrier()  # a process that left early would break the connections of those still writing
    finally:
        dist.destroy_process_group()


def synchronise_batch_norm(root: nn.Module) -> None:
    """Make the BatchNorm layers share their statistics among the processes, in place.

    Torch's converter would also replace subclasses, and with them whatever else they compute.
    """
    for name, layer in list(root.named_modules(remove_duplicate=False)):
        if type(layer) in (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d):
            root.set_submodule(name, nn.SyncBatchNorm.convert_sync_batchnorm(layer))
        elif type(layer).__module__.startswith("timm.") and type(layer).__name__ == "BatchNormAct2d":
            from timm.layers import convert_sync_batchnorm

            root.set_submodule(name, convert_sync_batchnorm(layer))
        elif isinstance(layer, _BatchNorm) and not isinstance(layer, nn.SyncBatchNorm):
            warnings.warn(
                f"{type(layer).__name__} cannot be synchronised: each process normalises its own images.", stacklevel=2
            )


def from_first(value: Value) -> Value:
    """Return the first process's value in every process, so that other hosts need not see its files."""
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
    def forward(ctx: FunctionCtx, rows: Tensor) -> Tensor:
        parts = [torch.empty_like(rows) for _ in range(world_size())]
        dist.all_gather(parts, rows)
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: FunctionCtx, *gradients: Tensor) -> Tensor:
        # Every process's loss depends on our rows. The sum is right because their gradients are then averaged.
        total = mean_over_processes(gradients[0].contiguous()) * world_size()
        return total.chunk(world_size())[rank()]


def gather(rows: Tensor) -> Tensor:
    """Return the rows of all processes, with gradients."""
    return _Gather.apply(rows.contiguous()) if world_size() > 1 else rows
