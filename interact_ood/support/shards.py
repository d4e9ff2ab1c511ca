"""Work that is shared out among processes which need not talk to one another."""

import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from .errors import input_error

if TYPE_CHECKING:
    from torch.distributed import Store

Shard = tuple[int, int]  # this one's number, from 0, and how many there are

_STORE_NUMBERS = itertools.count()


def check_shard(shard: Shard | None) -> Shard:
    """Return the shard if it exists. None stands for the whole work."""
    index, count = shard or (0, 1)
    if not 0 <= index < count:
        problem = f"There is no shard {index}/{count}: N shards are numbered 0/N to N-1/N."
        raise input_error(problem, "Count the first number of {shard} from 0.")
    return index, count


def torchrun_shard() -> Shard | None:
    """Return this process's rank and the number of processes, if torchrun has started several."""
    count = int(os.environ.get("WORLD_SIZE", 1))
    if count > 1 and "RANK" in os.environ and "MASTER_ADDR" in os.environ:
        return int(os.environ["RANK"]), count
    return None


@cache
def _torchrun_store() -> "Store":
    from torch import distributed

    store, _, _ = next(distributed.rendezvous("env://", timeout=timedelta(days=20)))
    return store


def fresh_store() -> "Store":
    """Return torchrun's key-value store, under a prefix that no earlier call or earlier start has used."""
    from torch import distributed

    restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", 0)
    prefix = f"interact-ood/{restarts}/{next(_STORE_NUMBERS)}"
    return distributed.PrefixStore(prefix, _torchrun_store())


@contextmanager
def gathered_at_first(value: Any) -> Iterator[list[Any] | None]:
    """Give torchrun's first process the JSON value of every process. The others get None, once its block has ended.

    None may leave earlier: any node may host the key-value store, and when that one exits it takes the rest with it.
    """
    # A key-value store and no process group: workers end hours apart, and torchrun may restart them.
    store = fresh_store()
    rank, n_processes = torchrun_shard() or (0, 1)
    store.set(str(rank), json.dumps(value))
    if rank > 0:
        with suppress(RuntimeError):  # the first process hosted the store, and has finished
            store.wait(["done"])
        yield None
        return
    try:
        yield [json.loads(store.get(str(other))) for other in range(n_processes)]
    finally:
        store.set("done", "yes")
