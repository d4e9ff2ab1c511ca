"""Bring a run file up to date as it is opened. No other code knows what earlier versions wrote.

The file itself is not changed. Its `format_version` does not tell its age, since exact runs are still written as
version 1, so the upgrade goes by the file's contents.
"""

from collections.abc import Callable

import h5py
import numpy as np

from ..games.rewards import predicted_class
from .format import Rows
from .header import Header

Corrections = dict[str, Callable[[h5py.File, Rows], np.ndarray]]  # by dataset, what is read in place of its rows


def upgraded(header: Header) -> tuple[Header, Corrections]:
    """Return a file's header as this version would have written it, and the corrections that its datasets need."""
    if header.about.get("n_classes") == 1:
        return _with_two_classes(header)
    return header, {}


def _with_two_classes(header: Header) -> tuple[Header, Corrections]:
    """Call a lone logit that of class 1, against a class 0.

    Early runs call it class 0, and record that as every target and prediction. So whatever their class rule says, all
    their rewards are those of class 1.
    """
    view = header.view | {"class": 1}
    about = header.about | {"n_classes": 2}
    corrections: Corrections = {
        "target": _class_one,
        "predicted": _class_one if header.work.compact else _predicted_from_logits,
    }
    names = header.description.classes
    if names and len(names) == 1:  # the name, and the labels that were matched with it, move to class 1
        about["classes"] = [f"not {names[0]}", names[0]]
        corrections["label"] = _label_one_for_zero
    return Header(header.settings, view, about), corrections


def _class_one(file: h5py.File, rows: Rows) -> np.ndarray:
    return np.ones_like(file["target"][rows])


def _predicted_from_logits(file: h5py.File, rows: Rows) -> np.ndarray:
    return predicted_class(file["logits"][rows, -1])


def _label_one_for_zero(file: h5py.File, rows: Rows) -> np.ndarray:
    labels = file["label"][rows]
    return np.where(labels == 0, 1, labels)
