"""Work that is shared out among processes which need not talk to one another."""

import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import Any

from .errors import InputError

Shard = tuple[int, int]  # this one's number, from 0, and how many there are
_MEETINGS = itertools.count()


def check_shard(shard: Shard | None) -> Shard:
    index, count = shard or (0, 1)
    if not 0 <= index < count:
        raise InputError(f"There is no shard {index}/{count}: N shards are numbered 0/N to N-1/N.")
    return index, count


def torchrun_shard() -> Shard | None:
    count = int(os.environ.get("WORLD_SIZE", 1))
    return (int(os.environ["RANK"]), count) if count > 1 and {"RANK", "MASTER_ADDR"} <= os.environ.keys() else None


@cache
def _meeting_point() -> Any:
    from torch import distributed

    return next(distributed.rendezvous("env://", timeout=timedelta(days=20)))[0]


def fresh_store() -> Any:
    """torchrun's key-value store, under a prefix that no earlier call or earlier start has used."""
    from torch import distributed

    prefix = f"interact-ood/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{next(_MEETINGS)}"
    return distributed.PrefixStore(prefix, _meeting_point())


@contextmanager
def gathered_at_first(value: Any) -> Iterator[list[Any] | None]:
    """Under torchrun, the first process gets every one's value. The others get None, once its block has ended.

    None may leave earlier: any node may host the meeting point, and when that one exits it takes the rest with it.
    """
    # A key-value store and no process group: workers end hours apart, and torchrun may restart them.
    store, (rank, processes) = fresh_store(), torchrun_shard() or (0, 1)
    store.set(str(rank), json.dumps(value))
    if rank:
        with suppress(RuntimeError):  # the first process hosted the store, and has finished
            store.wait(["done"])
        yield None
        return
    try:
        yield [json.loads(store.get(str(other))) for other in range(processes)]
    finally:
        store.set("done", "yes")
