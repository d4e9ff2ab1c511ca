"""Work that is shared out among processes which need not talk to one another."""

import json
import os
from datetime import timedelta
from typing import Any

from .errors import InputError

Shard = tuple[int, int]  # this one's number, from 0, and how many there are


def check_shard(shard: Shard | None) -> Shard:
    index, count = shard or (0, 1)
    if not 0 <= index < count:
        raise InputError(f"There is no shard {index}/{count}: N shards are numbered 0/N to N-1/N.")
    return index, count


def torchrun_shard() -> Shard | None:
    count = int(os.environ.get("WORLD_SIZE", 1))
    return (int(os.environ["RANK"]), count) if count > 1 and {"RANK", "MASTER_ADDR"} <= os.environ.keys() else None


def gather_at_first(value: Any) -> list[Any] | None:
    """Under torchrun, the first process waits for every one's value. The others get None, and need not wait."""
    from torch import distributed

    # A key-value store and no process group: workers end hours apart, and torchrun may restart them.
    store, rank, count = next(distributed.rendezvous("env://", timeout=timedelta(days=20)))
    keys = [f"interact-ood/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{other}" for other in range(count)]
    store.set(keys[rank], json.dumps(value))
    return [json.loads(store.get(key)) for key in keys] if rank == 0 else None
