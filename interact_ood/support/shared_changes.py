"""Temporary changes to state that several threads, or nested calls, have in common."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager

_LOCK = threading.RLock()
_HOLDERS = Counter[Hashable]()
_UNDO: dict[Hashable, ExitStack] = {}


@contextmanager
def shared_change(key: Hashable, change: Callable[[ExitStack], None]) -> Iterator[None]:
    """Keep a change in force inside the block. Of overlapping blocks, the first makes it and the last undoes it.

    Args:
        key: What is changed. Blocks with the same key share the change.
        change: Makes the change, and puts the steps that undo it on the stack that it is given.
    """
    with _LOCK:
        if not _HOLDERS[key]:
            change(_UNDO.setdefault(key, ExitStack()))
        _HOLDERS[key] += 1
    try:
        yield
    finally:
        with _LOCK:
            _HOLDERS[key] -= 1
            if not _HOLDERS[key]:
                del _HOLDERS[key]
                _UNDO.pop(key).close()
