"""Export to shapiq."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..interactions import members, player_count


def interaction_values(dividends: np.ndarray) -> Any:
    try:
        import shapiq
    except ImportError as error:
        raise InputError("to_shapiq needs shapiq: run `pip install shapiq`.") from error
    n_players = player_count(dividends)
    # A bare array would be read by size and not by bits, and without the baseline v(empty) would become 0.
    coalitions = sorted(((members(index), float(value)) for index, value in enumerate(dividends)), key=_by_size)
    return shapiq.InteractionValues(
        dict(coalitions),
        index="Moebius",
        min_order=0,
        max_order=n_players,
        n_players=n_players,
        estimated=False,
        baseline_value=float(dividends[0]),
    )


def _by_size(item: tuple[tuple[int, ...], float]) -> tuple[int, tuple[int, ...]]:
    return len(item[0]), item[0]
