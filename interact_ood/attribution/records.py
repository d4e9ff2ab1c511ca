"""One image of a run, and its conversion to and from the columns of the run's file."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields
from typing import Any

import numpy as np

from ..games.rewards import OOD_SCORES, LogitKind
from ..games.sampling import OTHER_PASSES
from ..reports.intervals import Estimate
from ..store.format import Columns
from ..store.header import Header
from .explanation import Explanation
from .sampled import SampledExplanation

Result = Explanation | SampledExplanation

DEGREES = ("mean_degree", "logit_degree")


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
    explanation: Result


_IN_HEADER = ("reward", "keep", "logit_kind")
_RECORD_COLUMNS = [field.name for field in fields(Record) if field.name != "explanation"]
_EXACT_COLUMNS = [field.name for field in fields(Explanation) if field.name not in _IN_HEADER]
_SAMPLED_COLUMNS = [field.name for field in fields(SampledExplanation) if field.name not in _IN_HEADER]


def degree_row(degree: Estimate | None) -> np.ndarray:
    """Return a degree as it is stored: its value and the ends of its interval."""
    return np.full(3, np.nan) if degree is None else np.array(astuple(degree))


def to_columns(record: Record) -> Columns:
    result = record.explanation
    row = {name: getattr(record, name) for name in _RECORD_COLUMNS}
    if isinstance(result, SampledExplanation):
        row |= {name: getattr(result, name) for name in _SAMPLED_COLUMNS}
        row |= {name: degree_row(getattr(result, name)) for name in DEGREES}
        row["passes"] = len(result.values)
        row["players"] = result.players.astype(np.int16)
    else:
        row |= {name: getattr(result, name) for name in _EXACT_COLUMNS}
        row["order_strength"] = result.order_strength()
        row["noise_floor"] = result.noise_floor()
    return {name: _column_of_one(value) for name, value in row.items() if value is not None}


def _column_of_one(value: object) -> np.ndarray:
    return np.array([value], dtype=object) if isinstance(value, str) else np.asarray(value)[None]


def to_records(block: Columns, header: Header, budget: int | None = None) -> Iterator[Record]:
    """Yield the images of a block. Of a sampled one, no more passes than the `budget` allows are read."""
    for place in range(len(block["key"])):
        row = _row(block, place, header)
        result = _sampled_result(row, header, budget) if header.sampled else _exact_result(row, header)
        yield Record(explanation=result, **{name: row[name] for name in _RECORD_COLUMNS})


def _row(block: Columns, place: int, header: Header) -> dict[str, Any]:
    row: dict[str, Any] = {"logits": None}
    for name, column in block.items():
        value = column[place]
        row[name] = value.item() if isinstance(value, np.generic) else value
    return row


def _logit_kind(header: Header) -> LogitKind:
    unavailable = set(header.description.unavailable_rewards)
    if header.description.scoring_logits not in ("", header.work.logit_function):
        unavailable.update(OOD_SCORES)
    return LogitKind(header.description.multi_label, tuple(sorted(unavailable)))


def _exact_result(row: dict[str, Any], header: Header) -> Explanation:
    stored = {name: row[name] for name in _EXACT_COLUMNS}
    return Explanation(reward=header.reward, logit_kind=_logit_kind(header), **stored)


def _sampled_result(row: dict[str, Any], header: Header, budget: int | None) -> SampledExplanation:
    passes = min(row["passes"], budget - OTHER_PASSES) if budget else row["passes"]
    n_players = row["players"].max() + 1
    # The rows of a file are filled up to its most passes and its most players.
    stored = {name: row[name] for name in _SAMPLED_COLUMNS}
    stored["coalitions"] = row["coalitions"][:passes, :n_players]
    stored["values"] = row["values"][:passes]
    stored["logits"] = None if row["logits"] is None else row["logits"][:passes]
    assert header.work.sampling is not None
    keep = header.work.sampling.keep
    return SampledExplanation(reward=header.reward, keep=keep, logit_kind=_logit_kind(header), **stored)
