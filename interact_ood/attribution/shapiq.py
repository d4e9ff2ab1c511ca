"""Export to shapiq."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..interactions import members, player_count
from ..support.errors import InputError


def _shapiq() -> Any:
    try:
        import shapiq
    except ImportError as error:
        raise InputError("to_shapiq needs shapiq: run `pip install shapiq`.") from error
    return shapiq


def shapiq_game(rewards: Callable[[np.ndarray], np.ndarray], n_players: int) -> Any:
    game = _shapiq().Game(n_players, normalize=False)
    game.value_function = rewards
    return game


def interaction_values(dividends: np.ndarray) -> Any:
    n_players = player_count(dividends)
    # A bare array would be read by size and not by bits, and without the baseline v(empty) would become 0.
    indices = sorted(range(len(dividends)), key=lambda index: (index.bit_count(), members(index)))
    return _shapiq().InteractionValues(
        {members(index): float(dividends[index]) for index in indices},
        index="Moebius",
        min_order=0,
        max_order=n_players,
        n_players=n_players,
        estimated=False,
        baseline_value=float(dividends[0]),
    )
