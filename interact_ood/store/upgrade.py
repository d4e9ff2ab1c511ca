"""Bring a run file up to date as it is opened. No other code knows what earlier versions wrote.

The file itself is not changed. Its `format_version` does not tell its age, since exact runs are still written as
version 1, so the upgrade goes by the file's contents.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import h5py
import numpy as np

from ..games.rewards import predicted_class
from ..support.identity import ModelIdentity
from .format import Rows
from .header import Header, Json, Work

Corrections = dict[str, Callable[[h5py.File, Rows], np.ndarray]]  # by dataset, what is read in place of its rows


def upgraded(settings: Json, view: Json, about: Json) -> tuple[Header, Corrections]:
    """Return the header of a file with these attributes, and the corrections that its datasets need."""
    unrecorded = {"identity": {"weights": settings["weights"]}, "response": None, "scoring_logits": ""}
    header = Header.from_attributes(settings, view, unrecorded | about)
    corrections: Corrections = {}
    if header.description.n_classes == 1:
        header, corrections = _with_two_classes(header)
    return header, corrections | {"stored_fit": _stored_fits}


def former_work(work: Work) -> Work:
    """Return the work as earlier versions described it, from which they made the default name of its file."""
    identity = work.identity
    return replace(work, identity=ModelIdentity(identity.alias or identity.weights))


def former_text_advice(stored: Work, today: Work) -> str:
    """Return what may carry on a run of the user's own model that records no identity, or "" for any other run."""
    if stored.identity.environment or not today.identity.alias or stored.identity.same_weights(today.identity):
        return ""
    return "An earlier version made it, and knew your model by the text of its files. If you edited them, undo that."


def score_flaw(record: Mapping[str, str]) -> str:
    """Return what is wrong with a stored score whose formula could give rounding noise or ties, or else ""."""
    was_fragile = record.get("name") in ("gen", "mahalanobis", "relative-mahalanobis", "vim")
    if was_fragile and "in float64" not in record["method"]:
        return "from an earlier version, in which rounding could decide it: compute the run again"
    return ""


def _with_two_classes(header: Header) -> tuple[Header, Corrections]:
    """Call a lone logit that of class 1, against a class 0.

    Early runs call it class 0, and record that as every target and prediction. So whatever their class rule says, all
    their rewards are those of class 1.
    """
    description = replace(header.description, n_classes=2)
    corrections: Corrections = {
        "target": _class_one,
        "predicted": _class_one if header.work.compact else _predicted_from_logits,
    }
    names = header.description.classes
    if names and len(names) == 1:  # the name, and the labels that were matched with it, move to class 1
        description = replace(description, classes=[f"not {names[0]}", names[0]])
        corrections["label"] = _label_one_for_zero
    return replace(header, class_rule=1, description=description), corrections


def _stored_fits(file: h5py.File, rows: Rows) -> np.ndarray:
    """Read the fits, or blanks. Earlier versions wrote none, and add no rows to those that they find."""
    fits = file.get("stored_fit")
    if isinstance(fits, h5py.Dataset) and fits.shape == file["key"].shape and h5py.check_string_dtype(fits.dtype):
        return fits.asstr(errors="replace")[rows]
    return np.full(len(file["key"]), "", dtype=object)[rows]


def _class_one(file: h5py.File, rows: Rows) -> np.ndarray:
    return np.ones_like(file["target"][rows])


def _predicted_from_logits(file: h5py.File, rows: Rows) -> np.ndarray:
    return predicted_class(file["logits"][rows, -1])


def _label_one_for_zero(file: h5py.File, rows: Rows) -> np.ndarray:
    labels = file["label"][rows]
    return np.where(labels == 0, 1, labels)
