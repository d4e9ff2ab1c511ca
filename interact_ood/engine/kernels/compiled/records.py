"""Arrays of records, which compiled code reads by name."""

import numpy as np


def record_type(names: str, field_type: type = np.int64) -> np.dtype:
    """Return the type of records with these fields, which are separated by spaces."""
    return np.dtype([(name, field_type) for name in names.split()], align=True)


def records(dtype: np.dtype, **columns: np.ndarray | int) -> np.ndarray:
    """Return an array of records, from a column for each field."""
    assert tuple(columns) == dtype.names
    entries = np.empty(np.broadcast(*columns.values()).size, dtype)
    for name, column in columns.items():
        entries[name] = column
    return entries
