"""HDF5 has no checksums. But a run's datasets follow from one another, which shows most damage."""

from pathlib import Path

import h5py
import numpy as np

from ..games.rewards import reward_values
from ..interactions import harsanyi_dividends, order_strength
from ..interactions.sampling import DRAW, roles
from .format import Columns, Header, damaged, read_rows

_DERIVED = ("logits", "values", "order_strength")  # each from the one before


def checked_keys(path: Path, file: h5py.File, header: Header) -> np.ndarray:
    """The keys of a file that has all of its datasets, each with a row for every image."""
    for name in header.columns():
        if not isinstance(file.get(name), h5py.Dataset):
            raise damaged(path, f"its dataset {name!r} is missing")
    n_players = header.about["n_players"]
    keys = read_rows(file["key"], slice(None))
    if header.sampled:
        if not (passes := file["passes"][:]).all():
            raise damaged(path, "its dataset 'passes' is blank")
        widths = dict.fromkeys(("coalitions", "logits", "values"), int(passes.max(initial=0)))
    else:
        widths = {"logits": 1 << n_players, "values": 1 << n_players, "order_strength": n_players + 1}
    for name in header.columns():
        expected = (len(keys), widths[name]) if name in widths else (len(keys),)
        if file[name].shape[: len(expected)] != expected:
            raise damaged(path, f"its dataset {name!r} has the shape {file[name].shape}, for {len(keys):,} images")
    if not (len(keys) and all(keys)):
        raise damaged(path, "its dataset 'key' is blank")
    return keys


def require_intact(path: Path, file: h5py.File, header: Header, rows: list[int], block: Columns) -> None:
    """Exact zeros are rare, except in a wiped file. Images that have any are worked out again."""
    for place, row in enumerate(rows):
        passes = int(file["passes"][row]) if header.sampled else 1 << header.about["n_players"]
        count = file["coalitions"][row, 1].sum() if header.sampled else header.about["n_players"]  # all are in pass 1
        if "players" in block and block["players"][place].max() + 1 != count:
            raise damaged(path, f"the players of image {row} are wiped")
        if "target" in block and not block["target"][place] and "logits" in header.columns():
            _require_target(path, file, header, row)
        if not all(block[name][place][:passes].all() for name in _DERIVED if name in block):
            _require_consistent(path, file, header, row, passes)
        for name in block.keys() & {"mean_degree", "logit_degree"}:  # only a constant game has degree 0
            source = file["values" if name == "mean_degree" or header.settings["compact"] else "logits"]
            if not block[name][place].all() and np.ptp(source[row, _drawn(passes)], axis=0).any():
                raise damaged(path, f"the {name!r} of image {row} is wiped")


def _drawn(passes: int) -> np.ndarray:
    return np.flatnonzero(roles(passes) == DRAW)


def _require_target(path: Path, file: h5py.File, header: Header, row: int) -> None:
    """Class 0 is common, so only one coalition is tried."""
    if not header.lone_logit_is_class_zero:
        derived = reward_values(file["logits"][row, 1:2], header.view["reward"], 0)
        if not np.allclose(file["values"][row, 1], derived, rtol=1e-6, atol=1e-6):
            raise damaged(path, f"'target', 'logits' and 'values' of image {row} disagree, as if one was wiped")


def _require_consistent(path: Path, file: h5py.File, header: Header, row: int, passes: int) -> None:
    def close(stored: np.ndarray, derived: np.ndarray) -> bool:
        return np.allclose(stored, derived, rtol=1e-6, atol=1e-6 * np.abs(derived).max())

    values = file["values"][row, :passes]
    if header.sampled and file["mean_degree"][row, 0] and not values.any():
        raise damaged(path, f"the 'values' of image {row} are wiped")
    if not header.sampled and not close(file["order_strength"][row], order_strength(harsanyi_dividends(values))):
        raise damaged(path, f"'values' and 'order_strength' of image {row} disagree, as if one was wiped")
    if "logits" in header.columns():
        target = 1 if header.lone_logit_is_class_zero else int(file["target"][row])
        if not close(values, reward_values(file["logits"][row, :passes], header.view["reward"], target)):
            raise damaged(path, f"'logits' and 'values' of image {row} disagree, as if one was wiped")
