"""An OOD score: a function of images, of features or of logits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from ..support.errors import InputError, brief, is_out_of_memory, require_known
from ..support.own_modules import borrowed_modules, modules_in
from .halving import Halving

_HINT_FOR_IMAGES = " It is given images: for others, use Score(function, of='logits') or of='features'."
_ROWS_AT_A_TIME = 1024


@dataclass(frozen=True)
class Score:
    """An OOD score of your own: a function that gives each image one number.

    Give it as the `score` of `evaluate`, `fit_detector`, `why` or `cues`, or as the `reward` of `explain` or
    `attribute`. Scores are always reported as higher for in-distribution (ID) images, so one that is higher for OOD is
    negated.

    Args:
        function: From a batch, as a tensor on the model's device, to one number for each image. An image's number
            must not depend on the rest of its batch.
        of: What the batch holds: "images" as the model takes them, the "features" that its last layer reads, or
            its "logits". The last two run on the fast engine.
        higher: Which images get the higher numbers: "id" or "ood".
        name: For tables, figures and runs; by default the function's.
        fitted_on: What it was fitted on, if anything, for the record.
    """

    function: Callable[[Tensor], Any]
    of: Literal["images", "features", "logits"] = "images"
    higher: Literal["id", "ood"] = "id"
    name: str = ""
    fitted_on: str = ""

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"A score needs a function, not a {type(self.function).__name__}.", setting="function")
        require_known("of", self.of, ("images", "features", "logits"), "input of a score")
        require_known("higher", self.higher, ("id", "ood"), "side")
        if not self.name:
            object.__setattr__(self, "name", name_of(self.function))

    def __call__(self, batch: Tensor) -> np.ndarray:
        """Return the float64 score of each row, higher for ID."""
        hint = _HINT_FOR_IMAGES if self.of == "images" else ""
        try:
            output = self.function(batch)
            values = output.detach().cpu().double().numpy() if isinstance(output, Tensor) else np.array(output, float)
        except Exception as error:  # the user's code can raise anything
            if isinstance(error, InputError) or is_out_of_memory(error):
                raise
            problem = f"The score {self.name} fails on {self.of} of shape {tuple(batch.shape)} ({brief(error)})."
            raise InputError(problem + hint, setting="score") from error
        if values.size != len(batch):
            raise InputError(
                f"The score {self.name} must give one number for each of {len(batch)} images, but gives the shape "
                f"{values.shape}.{hint}",
                setting="score",
            )
        values = values.reshape(-1)
        return values.copy() if self.higher == "id" else -values


@dataclass(frozen=True)
class BoundScore(Score):
    """A score that is ready for one model.

    Attributes:
        logits: Which of the model's logit functions a score of logits reads.
        method: Its constants, in words.
        formula: The name that it has among the rewards, if it has one.
        training: A digest of the images that it was fitted on here.
        built_in: Which of the named scores it is, if any.
        state: The arrays that it takes to make it again, such as what was fitted.
    """

    logits: str = ""
    method: str = ""
    formula: str = ""
    training: str = ""
    built_in: str = ""
    state: Mapping[str, np.ndarray] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def _networks(self) -> list[nn.Module]:
        return modules_in(self.function) if self.of == "images" else []

    @cached_property
    def _halving(self) -> Halving:
        return Halving()

    def __call__(self, batch: Tensor) -> np.ndarray:
        """Return the float64 score of each row, higher for ID. A batch that runs out of memory is halved."""
        return np.concatenate(self._halving(self._of_piece, batch))

    def _of_piece(self, batch: Tensor) -> np.ndarray:
        if not self._networks:
            return super().__call__(batch)
        with borrowed_modules(self._networks, batch.device):
            return super().__call__(batch)

    def record(self) -> dict[str, str]:
        """Return what runs and reports store about it."""
        keys = "name", "of", "higher", "logits", "method", "fitted_on", "training"
        return {key: getattr(self, key) for key in keys}

    def of_rows(self, rows: np.ndarray, like: Tensor) -> np.ndarray:
        """Score an array of features or logits, which reach the function with the dtype and device of `like`."""
        parts = []
        with torch.no_grad():
            for start in range(0, len(rows), _ROWS_AT_A_TIME):
                batch = torch.tensor(rows[start : start + _ROWS_AT_A_TIME])
                parts.append(self(batch.to(like)))
        return np.concatenate(parts)


def name_of(function: object) -> str:
    inner = getattr(function, "func", function)  # a partial has no name of its own
    name = getattr(inner, "__name__", type(function).__name__)
    return "your score" if name == "<lambda>" else name
