"""A stored run as the explanations of its images."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..games.rewards import OOD_SCORES, LogitKind, predicted_class
from ..games.sampling import OTHER_PASSES
from ..reports.intervals import Estimate
from ..reports.panels import Panel
from ..store.format import Columns, Header
from ..store.reader import StoredRun
from ..support.errors import InputError, advised
from .explanation import Explanation
from .profile import Profiled
from .sampled import NeedsDividendsError, SampledExplanation

if TYPE_CHECKING:
    from pandas import DataFrame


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
    explanation: Any  # an Explanation or a SampledExplanation


_OWN = [field.name for field in fields(Record) if field.name != "explanation"]
_EXPLAINED = [field.name for field in fields(Explanation) if field.name not in ("reward", "logit_kind")]
_SAMPLED = [field.name for field in fields(SampledExplanation) if field.name not in ("reward", "keep", "logit_kind")]
DEGREES = ("mean_degree", "logit_degree")


def _ends(degree: Estimate | None) -> np.ndarray:
    return np.full(3, np.nan) if degree is None else np.array(astuple(degree))


def to_columns(record: Record) -> Columns:
    explanation = record.explanation
    row = {name: getattr(record, name) for name in _OWN}
    if isinstance(explanation, SampledExplanation):
        row |= {name: getattr(explanation, name) for name in _SAMPLED}
        row |= {name: _ends(getattr(explanation, name)) for name in DEGREES}
        row |= {"passes": len(explanation.values), "players": explanation.players.astype(np.int16)}
    else:
        row |= {name: getattr(explanation, name) for name in _EXPLAINED}
        row |= {"order_strength": explanation.order_strength(), "noise_floor": explanation.noise_floor()}
    return {
        name: np.array([value], dtype=object) if isinstance(value, str) else np.asarray(value)[None]
        for name, value in row.items()
        if value is not None
    }


def _logit_kind(header: Header) -> LogitKind:
    unavailable = set(header.about.get("unavailable_rewards", ()))
    if header.about.get("scoring_logits", "") not in ("", header.settings["logit_function"]):
        unavailable.update(OOD_SCORES)
    return LogitKind(header.multi_label, tuple(sorted(unavailable)))


def _sampled(values: dict[str, Any], header: Header, budget: int | None) -> SampledExplanation:
    given = {name: values[name] for name in _SAMPLED}
    given["logit_kind"] = _logit_kind(header)
    given["coalitions"] = given["coalitions"][:, : given["players"].max() + 1]
    padded = SampledExplanation(reward=header.view["reward"], keep=header.settings["sampling"]["keep"], **given)
    return padded._first(min(values["passes"], budget - OTHER_PASSES) if budget else values["passes"])


def to_records(columns: Columns, header: Header, budget: int | None = None) -> Iterator[Record]:
    for row in range(len(columns["key"])):
        values: dict[str, Any] = {"logits": None}
        for name, column in columns.items():
            values[name] = column[row].item() if isinstance(column[row], np.generic) else column[row]
        if header.lone_logit_is_class_zero:
            values["target"] = 1
            values["predicted"] = 1 if values["logits"] is None else int(predicted_class(values["logits"][-1]))
        explanation = (
            _sampled(values, header, budget)
            if header.sampled
            else Explanation(
                reward=header.view["reward"],
                logit_kind=_logit_kind(header),
                **{name: values[name] for name in _EXPLAINED},
            )
        )
        yield Record(explanation=explanation, **{name: values[name] for name in _OWN})


class Run(StoredRun, Profiled):
    """The images of a stored run, as of when it was opened. `run[i]` is the `Explanation` of one.

    In a sampled run it is a `SampledExplanation`, and there are mean degrees in place of strengths by order.

    Attributes:
        path: The HDF5 file.
        keys: The identity of each image.
        computed: How many of them the call that returned this object had to compute.
        pending: How many more that call left to other shards.
        budget: Of a sampled run, if set: no more passes of an image than this are read.
    """

    computed = pending = 0
    _extended = 0  # of the computed images, those that only got more passes
    budget: int | None = None
    _last: Any = None

    @property
    def sampled(self) -> bool:
        """Whether its games are sampled, and not exact."""
        return self.header.sampled

    def _budgets(self) -> np.ndarray:
        return np.minimum(self.column("passes") + OTHER_PASSES, self.budget or np.iinfo(np.int64).max)

    def mean_degrees(self, logits: bool = False) -> np.ndarray:
        """(images, 3) of a sampled run: the reward's mean degree and its interval, or that of all centred `logits`."""
        if not self.sampled:
            raise advised(f"{self.path} is exact, and this needs a sampled run:", "use {players}.", players="all")
        found = self.column(name := DEGREES[logits])
        for row in np.flatnonzero(self._budgets() < self.column("passes") + OTHER_PASSES).tolist():
            found[row] = _ends(getattr(self[row], name))
        return found

    def _require_exact(self, what: str) -> None:
        if self.sampled:
            raise NeedsDividendsError(f"{self.path} is sampled. {what}")

    def records(self) -> Iterator[Record]:
        return (record for block in self.blocks() for record in to_records(block, self.header, self.budget))

    def __getitem__(self, index: int) -> Any:
        # The last sampled result is kept, since a summary and a figure would each fit it.
        wanted = self.keys[index], self.budget
        if not (self.sampled and self._last and self._last[0] == wanted):
            result = next(self.select([self.keys[index]]).records()).explanation
            if not self.sampled:
                return result
            self._last = wanted, result
        return self._last[1]

    def __iter__(self) -> Iterator[Any]:
        return (record.explanation for record in self.records())

    @property
    def reward(self) -> str:
        return self.header.view["reward"]

    def class_name(self, index: int) -> str:
        names = self.header.about["classes"]
        return "no class" if index < 0 else names[index] if index < len(names or ()) else f"class {index}"

    def noise_floor(self) -> np.ndarray:
        """(n + 1,): the size of dividends that rounding alone would give, averaged over the images that have one."""
        self._require_exact("A noise floor")
        floors = self.column("noise_floor")
        measured = np.isfinite(floors).all(axis=1)
        return floors[measured if measured.any() else slice(None)].mean(axis=0)

    def to_pandas(self) -> "DataFrame":
        """A row for each image: its name and classes, and its reward with all players and with none.

        An exact run adds the mean |I(S)| at each order, as `strength_1` and so on. A sampled one adds its degrees.
        """
        from pandas import DataFrame

        columns: dict[str, Any] = {"set": self.header.about["dataset"], "name": self.column("name")}
        columns |= {name: self.column(name) for name in ("label", "predicted", "target")}
        ends = np.concatenate([block["values"][:, [1 if self.sampled else -1, 0]] for block in self.blocks(["values"])])
        columns |= {"reward": self.reward, "value": ends[:, 0], "baseline_value": ends[:, 1]}
        if not self.sampled:
            columns |= {f"strength_{order}": one for order, one in enumerate(self._strengths().T) if order}
        for name in DEGREES * self.sampled:
            names = name, f"{name}_low", f"{name}_high"
            columns |= zip(names, self.mean_degrees(name == "logit_degree").T, strict=True)
        return DataFrame(columns | {"key": self.keys})

    def __repr__(self) -> str:
        about = self.header.about
        return f"<Run {self.path}: {self.reward} of {about['model']} on {len(self)} images of {about['dataset']}>"

    def _strengths(self) -> np.ndarray:
        self._require_exact("The strength by order")
        return self.column("order_strength")

    def _panels(self) -> list[Panel]:
        if not self.sampled:
            return super()._panels()
        from .degrees import draw_degrees

        return [lambda run, ax: draw_degrees({run.path.stem: run}, ax)]


def open_run(path: str | PathLike[str]) -> Run:
    """Open a stored run. One that is being written, or was interrupted, shows its finished images."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"This needs a stored run or its file, not a {type(path).__name__}: make one with attribute.")
    if Path(path).is_dir():
        raise InputError(f"{str(path)!r} is not a run: name its .h5 file.")
    return Run(Path(path))
