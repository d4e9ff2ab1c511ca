"""A stored run as the explanations of its images."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..games.rewards import predicted_class
from ..store.format import Columns, Header
from ..store.reader import StoredRun
from ..support.errors import InputError
from .explanation import Explanation
from .profile import Profiled


@dataclass(frozen=True)
class Record:
    """One image of a run."""

    key: str
    name: str
    set_label: int  # as the image's set numbers it, or -1
    set_class: str  # as the image's set names it, or ""
    label: int  # as a class of the model, or -1 where that is not known
    seconds: float
    provenance: str  # JSON: versions and device
    explanation: Explanation


_OWN = [field.name for field in fields(Record) if field.name != "explanation"]
_EXPLAINED = [field.name for field in fields(Explanation) if field.name != "reward"]


def to_columns(record: Record) -> Columns:
    explanation = record.explanation
    row = {name: getattr(record, name) for name in _OWN} | {name: getattr(explanation, name) for name in _EXPLAINED}
    row |= {"order_strength": explanation.order_strength(), "noise_floor": explanation.noise_floor()}
    return {
        name: np.array([value], dtype=object) if isinstance(value, str) else np.asarray(value)[None]
        for name, value in row.items()
        if value is not None
    }


def to_records(columns: Columns, header: Header) -> Iterator[Record]:
    for row in range(len(columns["key"])):
        values: dict[str, Any] = {"logits": None}
        for name, column in columns.items():
            values[name] = column[row].item() if isinstance(column[row], np.generic) else column[row]
        if header.lone_logit_is_class_zero:
            values["target"] = 1
            values["predicted"] = 1 if values["logits"] is None else int(predicted_class(values["logits"][-1]))
        explanation = Explanation(reward=header.view["reward"], **{name: values[name] for name in _EXPLAINED})
        yield Record(explanation=explanation, **{name: values[name] for name in _OWN})


class Run(StoredRun, Profiled):
    """The images of a stored run, as of when it was opened. `run[i]` is the `Explanation` of one.

    Attributes:
        path: The HDF5 file.
        keys: The identity of each image.
        computed: How many of them the call that returned this object had to compute.
        pending: How many more that call left to other shards.
    """

    computed = pending = 0

    def records(self) -> Iterator[Record]:
        return (record for block in self.blocks() for record in to_records(block, self.header))

    def __getitem__(self, index: int) -> Explanation:
        return next(self.select([self.keys[index]]).records()).explanation

    def __iter__(self) -> Iterator[Explanation]:
        return (record.explanation for record in self.records())

    @property
    def reward(self) -> str:
        return self.header.view["reward"]

    def class_name(self, index: int) -> str:
        names = self.header.about["classes"]
        return names[index] if index < len(names or ()) else f"class {index}"

    def noise_floor(self) -> np.ndarray:
        """(n + 1,): the size of dividends that rounding alone would give, averaged over the images that have one."""
        floors = self.column("noise_floor")
        measured = np.isfinite(floors).all(axis=1)
        return floors[measured if measured.any() else slice(None)].mean(axis=0)

    def __repr__(self) -> str:
        about = self.header.about
        return f"<Run {self.path}: {self.reward} of {about['model']} on {len(self)} images of {about['dataset']}>"

    def _strengths(self) -> np.ndarray:
        return self.column("order_strength")


def open_run(path: str | PathLike[str]) -> Run:
    """Open a stored run. One that is being written, or was interrupted, shows its finished images."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"This needs a stored run or its file, not a {type(path).__name__}: make one with attribute.")
    if Path(path).is_dir():
        raise InputError(f"{str(path)!r} is not a run: name its .h5 file.")
    return Run(Path(path))
