"""A study keeps one small JSON file for each model. It holds all that the report needs, so a report can be written
without the data or the models. This is version 1.

The file is named `DATASET_MODEL_METHOD_seedN.json`. It has the keys `format`, `format_version`, `dataset`, `model`,
`method`, `seed` and `sections`. Numbers in arrays have four significant digits.

| section | what it holds |
|---|---|
| `model` | Digests of the `weights` and, if known, of the `start_weights`. Every constant of the training. The `provenance`: versions, device, and any `training_kernels` other than torch's. |
| `detection` | The accuracy, and which `logits` were scored. For the `own` and the `energy` score: each OOD set's AUROC and FPR95, and their means on the images and on 200 resamples of them. |
| `score NAME` | The same `metrics` for one of the study's further `scores`, and the record of that `score`. |
| `probes` | The same for each probe and for kNN. Only the two spectral methods have it. |
| `profile of ID`, `profile of SET` | For each reading and image, the strength at each order from 1 up, and the noise floor. A study of sampled games has `degrees` in their place. For ID images also the Walsh degrees, and the strengths of the `misclassified` ones under their predicted class (`if_predicted`). |
| `degrees NAME` | Each image's two mean `degrees` in that game. |
| `cues of SET` | The `aurocs` of each group of images under every coalition of cues; their mean is the AUROC. For each cue, the `gaps` between the two sets before and after matching. |
| `change in score` | For each range and image, the three `changes`. For each image, the `pairs` behind J(m). |
| `stability` | The strengths of the first ID images under other `players`, and on another `grid`. |

If the mask looks the same as some patches of an image, a section of profiles or degrees counts those in
`blank_players`.

Each section also has the `settings` that it was made with, a digest of its `data`, and `checks`. A study measures a
section again if one of these has changed. The checks of `model` are the model's `identity`, as in a run, and
`inputs`, a digest of its preprocessing or of the losses that your code computes.

A file may lack some of these keys. It is still reported, with these limits:

| if a result | then |
|---|---|
| has no `checks` | A study that runs measures it again if it is of a given checkpoint, refuses it if your own code trained it, and otherwise keeps it. |
| is of T2FNorm and does not name its `logits` | Its energy score is of the wrong logits, and so is its own score if it was fine-tuned. The report leaves those figures out and says so. A study that finds the weights measures them again. |
| is of an order loss whose constant `running_statistics` is true or missing | That training costs accuracy by itself, so no claim on its penalty is judged. |
"""  # noqa: E501

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..support.errors import InputError, require_known_version
from ..support.safe_files import write_text
from ..training.traits import trait
from .definition import Cell, Sections, Study
from .migration import Caveat, migrate

FORMAT = "interact-ood study result"
FORMAT_VERSION = 1

FAILURES = "failures"  # the folder, within a study's own, with the error of each model that has failed


@dataclass(frozen=True)
class Result:
    """What is recorded of one model. Each section has the `settings` and the `data` that it was computed from."""

    cell: Cell
    sections: Sections
    unchecked: frozenset[str] = frozenset()  # the sections that cannot be checked against code and files
    caveats: tuple[Caveat, ...] = ()

    def only(self, names: list[str]) -> "Result":
        """Return the result with just these sections. Without that of the model, the others are of no use."""
        if "model" not in names:
            return Result(self.cell, {})
        return Result(
            self.cell,
            {name: self.sections[name] for name in names},
            self.unchecked.intersection(names),
            tuple(caveat for caveat in self.caveats if caveat.section in names),
        )

    def matching(self, wanted: Sections) -> "Result":
        """Return the result with just those sections that have the wanted settings."""
        return self.only([name for name, section in self.sections.items() if section["settings"] == wanted.get(name)])

    @property
    def withdrawn(self) -> set[str]:
        """The sections with figures that reports leave out, and that are to be measured again."""
        return {caveat.section for caveat in self.caveats if caveat.withdraws}

    @property
    def score_sections(self) -> list[str]:
        """The sections of the further scores whose figures stand."""
        return [name for name, section in self.sections.items() if "metrics" in section and name not in self.withdrawn]

    @property
    def _trained_as(self) -> dict[str, Any]:
        return self.sections["model"]["trained_as"] or {}

    @property
    def saw_outliers(self) -> bool:
        return bool(self._trained_as.get("outliers") or trait(self.cell.arm.method, "needs_outliers"))

    @property
    def constants(self) -> dict[str, Any]:
        """The constants of the model's training, if that is known."""
        return self._trained_as.get("constants", {})

    @property
    def confounded(self) -> bool:
        """Whether a flaw in the model's training hides what its method does."""
        return any(caveat.section == "model" for caveat in self.caveats)

    def has_score(self, score: str) -> bool:
        return score in self.sections["detection"]

    def array(self, section: str, *keys: str) -> np.ndarray:
        """Return the numbers that a path of keys leads to within a section."""
        value: Any = self.sections[section]
        for key in keys:
            value = value[key]
        return np.array(value, dtype=float)


def rounded(values: ArrayLike) -> Any:
    """Return numbers as JSON with four digits, which are far finer than any interval and keep the files small."""
    return np.vectorize(lambda value: float(f"{value:.4g}"), otypes=[float])(values).tolist()


def result_path(folder: Path, cell: Cell) -> Path:
    return folder / f"{cell.stem}.json"


def failure_path(out: Path, cell: Cell) -> Path:
    return out / FAILURES / f"{cell.stem}.txt"


def stored_sections(path: Path) -> Sections:
    """Return a file's sections as they were written, or none if there is no file."""
    if not path.exists():
        return {}
    damaged = InputError(f"{path} is damaged, or no result of a study. It was left as it is: move it away.")
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        file_format = stored["format"]
        version = stored["format_version"]
        sections = stored["sections"]
    except (ValueError, KeyError, TypeError):
        raise damaged from None
    if file_format != FORMAT:
        raise damaged
    require_known_version(path, version, FORMAT_VERSION)
    return sections


def read_result(folder: Path, cell: Cell) -> Result:
    """Return what is recorded of a model, brought up to date. It has no sections if there is no file."""
    migration = migrate(cell, stored_sections(result_path(folder, cell)))
    return Result(cell, migration.sections, migration.unchecked, migration.caveats)


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def write_result(folder: Path, cell: Cell, sections: Sections) -> None:
    """Write a model's result file, with a line for each section."""
    head = _compact({"format": FORMAT, "format_version": FORMAT_VERSION, **cell.key}).removesuffix("}")
    lines = ",\n".join(f"{_compact(name)}:{_compact(section)}" for name, section in sections.items())
    write_text(result_path(folder, cell), head + ',"sections":{\n' + lines + "}}\n")


def finished_results(study: Study, folder: Path) -> list[Result]:
    """Return the results that have every section that the study asks for. Their data and code are trusted."""
    results = []
    for cell in study.cells:
        wanted = study.sections(cell)
        result = read_result(folder, cell).matching(wanted)
        if len(result.sections) == len(wanted):
            results.append(result)
    return results
