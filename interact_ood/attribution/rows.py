"""Arrays and coalitions as callers give them. This imports no torch, since stored results use it too."""

from typing import Any

import numpy as np

from ..support.errors import InputError


def _off_device(values: Any) -> Any:
    """Return a tensor as a float64 array, and anything else as it is."""
    return values.detach().cpu().double().numpy() if hasattr(values, "detach") else values


def to_array(values: Any) -> np.ndarray:
    """Return a caller's tensor, array or numbers in float64."""
    return np.asarray(_off_device(values), dtype=float)


def as_rows(coalitions: Any, n_players: int) -> np.ndarray:
    """Return a caller's coalitions as (m, n_players) booleans."""
    expected = f"Coalitions are booleans of shape (m, {n_players}), True where a player is present"
    try:
        rows = np.atleast_2d(_off_device(coalitions))
    except ValueError:
        raise InputError(f"{expected}, but these rows differ in length.") from None
    if rows.shape[1:] != (n_players,):
        raise InputError(f"{expected}, but these have shape {rows.shape}.")
    if rows.dtype != bool and not (rows.dtype.kind in "iuf" and np.isin(rows, (0, 1)).all()):
        raise InputError(f"{expected}, but these hold other values than 0 and 1.")
    return rows.astype(bool, order="C")


def rows_of_indices(indices: np.ndarray, n_players: int) -> np.ndarray:
    """Return the booleans of coalitions that are numbered as in an exact game, where bit i is player i."""
    return (indices[:, None] >> np.arange(n_players) & 1).astype(bool)
