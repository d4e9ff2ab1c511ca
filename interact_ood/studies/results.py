"""A study keeps one small JSON file for each model, with all that the report needs of it. This is version 1.

`DATASET_MODEL_METHOD_seedN.json` has `format`, `format_version`, those four names, and `sections`. Each section has the
`settings` it was made with, a digest of its `data`, and `checks`: a digest of every byte of its image files, and for
the model how it behaves and is preprocessed. A result without `checks` is always reported. When the study runs, it
is measured again if it is of a given checkpoint, refused if your own code trained it, and otherwise kept.
Arrays have four digits.

- `model`: digests of the `weights` and, if known, of the `start_weights`; every constant of the training; and its
  `provenance`: versions, device, and any `training_kernels` other than torch's.
- `detection`: accuracy; which `logits` were scored; for the `own` and `energy` scores, each set's AUROC and FPR95, and
  their means on the images and on 200 resamples.
- `score NAME`: the same `metrics` for each of `scores`, and the record of that `score`.
- `probes`: the same for each probe and kNN; only for the spectral pair.
- `profile of ID`, `profile of SET`: for each reading and image, the strengths at orders 1..n; the noise floor. For ID
  also the Walsh degrees, and the `misclassified` images' strengths `if_predicted`. A study of sampled games has
  `degrees` instead, one number for each image and reading. If the baseline looks the same as some players,
  `blank_players` counts those in each image.
- `degrees NAME`: each image's two mean `degrees` in that game, and any `blank_players`.
- `change in score`: for each range and image, the three `changes`; for each image the `pairs` behind J(m).
- `stability`: strengths of the first ID images under other `players` and another `grid`.

A T2FNorm result that does not name its `logits` has the energy of the wrong ones, and if it was fine-tuned its own
score too. Reports leave those figures out and say so. `study` measures them again if it finds the weights.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..detection import is_outdated
from ..models.migration import migrated_constants
from ..support.errors import InputError, require_known_version
from ..support.responses import same_response
from ..support.safe_files import write_text
from ..training.traits import trait
from .definition import INSIDE, Cell, Study

FORMAT, FORMAT_VERSION = "interact-ood study result", 1

SCORES = "own", "energy"  # of the section "detection"

Sections = dict[str, dict[str, Any]]  # each has the `settings` and the `data` that it was computed from


@dataclass(frozen=True)
class Result:
    cell: Cell
    sections: Sections

    @property
    def saw_outliers(self) -> bool:
        recorded = (self.sections["model"]["trained_as"] or {}).get("outliers")
        return bool(recorded or trait(self.cell.arm.method, "needs_outliers"))

    @property
    def constants(self) -> dict[str, Any]:
        """Of its training, if that is known."""
        return migrated_constants((self.sections["model"]["trained_as"] or {}).get("constants", {}))

    @property
    def had_running_statistics(self) -> bool:
        """Whether it was trained by an order loss that normalised its masked images by those."""
        return "cancel_first_order" in self.constants and self.constants["running_statistics"]

    @property
    def sampled(self) -> bool:
        return "degrees" in self.sections[INSIDE]

    def rows(self, section: str, reading: str) -> np.ndarray:
        """For each image its strengths at orders 1..n, or if it is sampled its mean degree alone."""
        return self.array(section, "degrees" if "degrees" in self.sections[section] else "strengths", reading)

    def has_score(self, score: str) -> bool:
        return score in self.sections["detection"]

    def array(self, section: str, *keys: str) -> np.ndarray:
        found: Any = self.sections[section]
        for key in keys:
            found = found[key]
        return np.array(found, dtype=float)


def rounded(values: Any) -> Any:
    """Four digits are far finer than any interval, and keep the files small."""
    return np.vectorize(lambda value: float(f"{value:.4g}"), otypes=[float])(values).tolist()


def result_path(folder: Path, cell: Cell) -> Path:
    return folder / f"{cell.stem}.json"


def read_sections(path: Path) -> Sections:
    if not path.exists():
        return {}
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        ours, version, sections = stored["format"] == FORMAT, stored["format_version"], stored["sections"]
    except (ValueError, KeyError, TypeError):
        ours = False
    if not ours:
        raise InputError(f"{path} is damaged, or no result of a study. It was left as it is: move it away.")
    require_known_version(path, version, FORMAT_VERSION)
    return sections


def write_sections(path: Path, cell: Cell, sections: Sections) -> None:
    """A line for each section."""
    compact = partial(json.dumps, separators=(",", ":"), allow_nan=False)
    head = compact({"format": FORMAT, "format_version": FORMAT_VERSION, **cell.key}).removesuffix("}")
    lines = ",\n".join(f"{compact(name)}:{compact(section)}" for name, section in sections.items())
    write_text(path, head + ',"sections":{\n' + lines + "}}\n")


def _without_wrong_scores(sections: Sections) -> Sections:
    """Results that do not name their scoring logits misread T2FNorm: its energy, and if fine-tuned its own score."""
    model, detection = sections["model"], sections.get("detection")
    is_t2fnorm = "t2fnorm" in model["variant"].lower()
    if detection is None or "logits" in detection or not is_t2fnorm:
        return sections
    training = model["settings"].get("training")
    from_scratch = training["start"] is None if training else model["trained_as"] is None
    wrong = ["energy"] if from_scratch else SCORES
    return sections | {"detection": {key: value for key, value in detection.items() if key not in wrong}}


def outdated_scores(sections: Sections) -> list[str]:
    """The sections of scores whose formula has been replaced, or that missed T2FNorm's scoring logits."""
    records = {name: section["score"] for name, section in sections.items() if "metrics" in section}
    if not records:
        return []
    is_t2fnorm = "t2fnorm" in sections["model"]["variant"].lower()
    misread = ("react", "ash", "scale") if is_t2fnorm else ()
    return [
        name
        for name, record in records.items()
        if is_outdated(record) or (record["name"] in misread and not record["logits"])
    ]


def _passes(stored: Any, today: Any) -> bool:
    if isinstance(today, dict):
        return stored["inputs"] == today["inputs"] and same_response(stored["response"], today["response"])
    return stored == today


def current(
    stored: Sections, wanted: Sections, data: dict[str, Any] | None = None, checks: dict[str, Any] | None = None
) -> Sections:
    """The stored sections that are still what the study asks for. What is not given or recorded is trusted."""
    kept = {
        name: section
        for name, section in stored.items()
        if name in wanted and section["settings"] == wanted[name] and (data is None or section["data"] == data[name])
        if checks is None or "checks" not in section or _passes(section["checks"], checks[name])
    }
    return _without_wrong_scores(kept) if "model" in kept else {}


def finished_results(study: Study, folder: Path) -> list[Result]:
    results = []
    for cell in study.cells:
        wanted = study.sections(cell)
        if len(sections := current(read_sections(result_path(folder, cell)), wanted)) == len(wanted):
            results.append(Result(cell, sections))
    return results


def grouped(study: Study, results: list[Result]) -> dict[tuple[str, str], dict[str, list[Result]]]:
    """For each ID set and architecture that has any, the finished seeds of every method."""
    groups: dict[tuple[str, str], dict[str, list[Result]]] = {}
    for result in results:
        methods = groups.setdefault((result.cell.data.label, result.cell.model), {arm.label: [] for arm in study.arms})
        methods[result.cell.arm.label].append(result)
    return groups


def merge_results(folders: Sequence[Path], out: Path) -> Path:
    """Each folder is the `out` of a study, or holds its result files itself. Nothing is copied if any two disagree."""

    def results_in(folder: Path) -> Path:
        return folder if any(folder.glob("*_seed*.json")) else folder / "results"

    target, chosen = results_in(out), dict[str, Path]()
    for folder in (target, *map(results_in, folders)):
        for file in sorted(folder.glob("[!.]*_seed*.json")):
            if read_sections(chosen.setdefault(file.name, file)) != read_sections(file):
                raise InputError(f"{file} and {chosen[file.name]} are different results of one model: move one away.")
    if not chosen and not any((folder / "failures").is_dir() for folder in folders):
        raise InputError(f"There is no result of a study in {', '.join(map(str, folders))}.")
    for name, file in chosen.items():
        if file.parent != target:
            write_text(target / name, file.read_text(encoding="utf-8"))
    for file in (file for folder in folders for file in folder.glob("failures/*.txt")):
        write_text(out / "failures" / file.name, file.read_text(encoding="utf-8"))
    return target
