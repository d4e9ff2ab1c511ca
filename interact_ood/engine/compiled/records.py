"""Arrays of records, which compiled code reads by name."""

import numpy as np


def record(names: str, kind: type = np.int64) -> np.dtype:
    return np.dtype([(name, kind) for name in names.split()], align=True)


def records(kind: np.dtype, *columns: np.ndarray | int) -> np.ndarray:
    """From a column for each field."""
    found = np.empty(np.broadcast(*columns).size, kind)
    for name, column in zip(kind.names or (), columns, strict=True):
        found[name] = column
    return found
