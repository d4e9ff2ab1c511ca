"""Find damage in a run's file. HDF5 has no checksums, but the datasets follow from one another, which shows most."""

import h5py
import numpy as np

from ..games.rewards import reward_values
from ..interactions import harsanyi_dividends, order_strength
from ..interactions.sampling import DRAW, pass_roles
from .format import OPTIONAL_COLUMNS, RAGGED_COLUMNS, Columns, damage_error
from .run_file import RunFile

_DERIVED = ("logits", "values", "order_strength")  # each from the one before
_DEGREES = ("mean_degree", "logit_degree")


def checked_keys(file: RunFile) -> np.ndarray:
    """Return the keys of a file, once it is known to have all of its datasets, each with a row for every image."""
    names = [name for name in file.header.columns() if name not in OPTIONAL_COLUMNS]
    for name in names:
        if not isinstance(file.hdf5.get(name), h5py.Dataset):
            raise damage_error(file.path, f"its dataset {name!r} is missing")
    keys = file.read("key")
    row_lengths = _row_lengths(file)
    for name in names:
        shape = file.dataset(name).shape
        expected = (len(keys), row_lengths[name]) if name in row_lengths else (len(keys),)
        if shape[: len(expected)] != expected:
            raise damage_error(file.path, f"its dataset {name!r} has the shape {shape}, for {len(keys):,} images")
    if not len(keys) or not all(keys):
        raise damage_error(file.path, "its dataset 'key' is blank")
    return keys


def _row_lengths(file: RunFile) -> dict[str, int]:
    """Return the length that the rows must have in those datasets where it is known."""
    n_players = file.header.description.n_players
    if not file.header.sampled:
        return {"logits": 1 << n_players, "values": 1 << n_players, "order_strength": n_players + 1}
    passes = file.read("passes")
    if not passes.all():
        raise damage_error(file.path, "its dataset 'passes' is blank")
    return dict.fromkeys(RAGGED_COLUMNS, int(passes.max(initial=0)))


def require_intact(file: RunFile, rows: list[int], block: Columns) -> None:
    """Refuse a block, read from those rows of the file, of which a part is wiped.

    Exact zeros are rare, except in a wiped file. So only images that have any are worked out again.
    """
    header = file.header
    if header.of_cues:
        _require_cue_rows(file, rows, block)
        return
    n_players = header.description.n_players
    has_logits = not header.work.compact
    for place, row in enumerate(rows):
        passes = int(file.dataset("passes")[row]) if header.sampled else 1 << n_players
        if "players" in block:
            _require_players(file, row, block["players"][place], n_players)
        if has_logits and "target" in block and block["target"][place] == 0:
            _require_class_zero(file, row)
        if not all(block[name][place][:passes].all() for name in _DERIVED if name in block):
            _require_consistent(file, row, passes)
        for name in _DEGREES:
            if name in block and not block[name][place].all():
                _require_constant_game(file, row, passes, name)


def _require_cue_rows(file: RunFile, rows: list[int], block: Columns) -> None:
    for name in ("set", "set_rows", "passes"):
        if name in block and not block[name].all():
            raise damage_error(file.path, f"its dataset {name!r} is blank")
    if "values" in block and not np.array_equal(block["values"][:, -1], file.read("score")[rows]):
        raise damage_error(file.path, "its datasets 'values' and 'score' disagree, as if one was wiped")


def _require_players(file: RunFile, row: int, player_map: np.ndarray, n_players: int) -> None:
    if file.header.sampled:  # an image may have fewer players than the run, and all of its own are in pass 1
        n_players = file.dataset("coalitions")[row, 1].sum()
    if player_map.max() + 1 != n_players:
        raise damage_error(file.path, f"the players of image {row} are wiped")


def _require_class_zero(file: RunFile, row: int) -> None:
    """Check that an image's rewards are those of class 0. That class is common, so only one coalition is tried."""
    derived = reward_values(file.dataset("logits")[row, 1:2], file.header.reward, 0)
    if not np.allclose(file.dataset("values")[row, 1], derived, rtol=1e-6, atol=1e-6):
        raise damage_error(file.path, f"'target', 'logits' and 'values' of image {row} disagree, as if one was wiped")


def _require_consistent(file: RunFile, row: int, passes: int) -> None:
    """Check that an image's rewards follow from its logits, and its strengths from its rewards."""
    header = file.header
    values = file.dataset("values")[row, :passes]
    if header.sampled:
        if file.dataset("mean_degree")[row, 0] and not values.any():
            raise damage_error(file.path, f"the 'values' of image {row} are wiped")
    elif not _agree(file.read("order_strength", row), order_strength(harsanyi_dividends(values))):
        raise damage_error(file.path, f"'values' and 'order_strength' of image {row} disagree, as if one was wiped")
    if not header.work.compact:
        logits = file.dataset("logits")[row, :passes]
        target = int(file.read("target", row))
        if not _agree(values, reward_values(logits, header.reward, target)):
            raise damage_error(file.path, f"'logits' and 'values' of image {row} disagree, as if one was wiped")


def _agree(stored: np.ndarray, derived: np.ndarray) -> bool:
    return np.allclose(stored, derived, rtol=1e-6, atol=1e-6 * np.abs(derived).max())


def _require_constant_game(file: RunFile, row: int, passes: int, degree_name: str) -> None:
    """Check a degree of 0, which only a constant game has."""
    of_logits = degree_name == "logit_degree" and not file.header.work.compact
    draws = np.flatnonzero(pass_roles(passes) == DRAW)
    outputs = file.dataset("logits" if of_logits else "values")[row, draws]
    if np.ptp(outputs, axis=0).any():
        raise damage_error(file.path, f"the {degree_name!r} of image {row} is wiped")
