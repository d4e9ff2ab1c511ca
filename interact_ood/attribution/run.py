"""A stored run as the explanations of its images."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..games.sampling import OTHER_PASSES
from ..reports.panels import Panel
from ..store.reader import StoredRun
from ..support.errors import InputError, input_error
from .profile import Profiled
from .records import DEGREES, Record, Result, degree_row, to_records
from .sampled import NeedsDividendsError

if TYPE_CHECKING:
    from pandas import DataFrame


class Run(StoredRun, Profiled):
    """The stored explanations of many images, from `attribute` or `open_run`.

    `run[i]` is the `Explanation` of image i. In a sampled run it is a `SampledExplanation`, and there are mean degrees
    in place of strengths by order. A run shows the images that its file held when it was opened.

    Attributes:
        path: The HDF5 file.
        keys: The identity of each image.
        computed: How many images the call that returned this object had to compute.
        extended: How many of the computed images only got more passes.
        pending: How many more images that call left to other shards.
        budget: If it is set, no more passes of a sampled image than this are read.
    """

    computed = 0
    extended = 0
    pending = 0
    budget: int | None = None
    _last_sampled: tuple[tuple[str, int | None], Result] | None = None  # by its key and budget

    @property
    def sampled(self) -> bool:
        """Whether the run's games are sampled, and not exact."""
        return self.header.sampled

    @property
    def reward(self) -> str:
        """The name of the run's reward."""
        return self.header.reward

    def budgets(self) -> np.ndarray:
        """Return the budget of each image of a sampled run, as far as its passes are read."""
        self._require_sampled()
        stored = self.column("passes") + OTHER_PASSES
        return np.minimum(stored, self.budget) if self.budget else stored

    def mean_degrees(self, logits: bool = False) -> np.ndarray:
        """Return (images, 3) of a sampled run: the mean degree and its interval, of the reward or centred `logits`."""
        self._require_sampled()
        name = "logit_degree" if logits else "mean_degree"
        degrees = self.column(name)
        is_shortened = self.budgets() < self.column("passes") + OTHER_PASSES
        for row in np.flatnonzero(is_shortened).tolist():
            degrees[row] = degree_row(getattr(self[row], name))
        return degrees

    def _require_sampled(self) -> None:
        if not self.sampled:
            problem = f"{self.path} is exact, and this needs a sampled run:"
            raise input_error(problem, "compute one with {players}.", players="all")

    def _require_exact(self, what: str) -> None:
        if self.sampled:
            raise NeedsDividendsError(f"{self.path} is sampled. {what}")

    def records(self) -> Iterator[Record]:
        """Yield each image's explanation together with its name and labels."""
        for block in self.blocks():
            yield from to_records(block, self.header, self.budget)

    # The type of a result follows from the run's file, which a type checker cannot see.
    def __getitem__(self, index: int) -> Any:
        key = self.keys[index]
        if self._last_sampled is not None and self._last_sampled[0] == (key, self.budget):
            return self._last_sampled[1]
        result = next(self.select([key]).records()).explanation
        if self.sampled:  # it is kept, since a summary and a figure would each fit it
            self._last_sampled = ((key, self.budget), result)
        return result

    def __iter__(self) -> Iterator[Any]:
        return (record.explanation for record in self.records())

    def class_name(self, index: int) -> str:
        """Return the name of one of the model's classes, or else its number in words."""
        if index < 0:
            return "no class"
        names = self.header.description.classes or ()
        return names[index] if index < len(names) else f"class {index}"

    def noise_floor(self) -> np.ndarray:
        """Return (n + 1,): the size of dividends that rounding alone would give, averaged over images that have one."""
        self._require_exact("A noise floor")
        floors = self.column("noise_floor")
        is_measured = np.isfinite(floors).all(axis=1)
        if is_measured.any():
            floors = floors[is_measured]
        return floors.mean(axis=0)

    def to_pandas(self) -> "DataFrame":
        """Return a row for each image: its name and classes, and its reward with all players and with none.

        An exact run adds the mean |I(S)| at each order, as `strength_1` and so on. A sampled one adds its degrees.
        """
        from pandas import DataFrame

        full = 1 if self.sampled else -1
        ends = np.concatenate([block["values"][:, [full, 0]] for block in self.blocks(["values"])])
        return DataFrame(
            {
                "set": self.header.description.dataset,
                **{name: self.column(name) for name in ("name", "label", "predicted", "target")},
                "reward": self.reward,
                "value": ends[:, 0],
                "baseline_value": ends[:, 1],
                **self._interaction_columns(),
                "key": self.keys,
            }
        )

    def _interaction_columns(self) -> dict[str, np.ndarray]:
        if not self.sampled:
            by_order = self._strengths().T
            return {f"strength_{order}": by_order[order] for order in range(1, len(by_order))}
        by_heading: dict[str, np.ndarray] = {}
        for name in DEGREES:
            values, lows, highs = self.mean_degrees(logits=name == "logit_degree").T
            by_heading |= {name: values, f"{name}_low": lows, f"{name}_high": highs}
        return by_heading

    def __repr__(self) -> str:
        images = f"{len(self)} images of {self.header.description.dataset}"
        return f"<Run {self.path}: {self.reward} of {self.header.work.model} on {images}>"

    def _strengths(self) -> np.ndarray:
        self._require_exact("The strength by order")
        return self.column("order_strength")

    def _panels(self) -> list[Panel]:
        if not self.sampled:
            return super()._panels()
        from .degrees import draw_degrees  # which imports matplotlib

        return [lambda run, ax: draw_degrees({run.path.stem: run}, ax)]


def open_run(path: str | PathLike[str]) -> Run:
    """Open a run that `attribute` has stored.

    One that is still being written, or was interrupted, shows its finished images.
    """
    if not isinstance(path, str | PathLike):
        raise InputError(f"This needs a stored run or its file, not a {type(path).__name__}: make one with attribute.")
    if Path(path).is_dir():
        raise InputError(f"{str(path)!r} is not a run: name its .h5 file.")
    run = Run(Path(path))
    if run.header.of_cues:
        raise InputError(f"{path} is a run of cues, and not of patches. Draw it with plot, or read it with open_cues.")
    return run
