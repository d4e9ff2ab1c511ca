"""Coalitions as callers give them."""

from typing import Any

import numpy as np

from ..support.errors import InputError


def as_rows(coalitions: Any, n_players: int) -> np.ndarray:
    expected = f"Coalitions are booleans of shape (m, {n_players}), True where a player is present"
    try:
        rows = np.atleast_2d(coalitions.detach().cpu().double() if hasattr(coalitions, "detach") else coalitions)
    except ValueError:
        raise InputError(f"{expected}, but these rows differ in length.") from None
    if rows.shape[1:] != (n_players,):
        raise InputError(f"{expected}, but these have shape {rows.shape}.")
    if rows.dtype != bool and not (rows.dtype.kind in "iuf" and np.isin(rows, (0, 1)).all()):
        raise InputError(f"{expected}, but these hold other values than 0 and 1.")
    return rows.astype(bool, order="C")
