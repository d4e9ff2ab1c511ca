"""Bring a study result of an earlier version up to date when it is opened. No other module knows of old results."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..detection import is_outdated
from ..models.migration import migrated_constants
from ..reports.wording import Caution
from ..support.errors import InputError, input_error
from ..support.text import counted, listed
from .definition import Cell, Sections

_SCORES_OF_THE_HEAD = ("react", "ash", "scale")


@dataclass(frozen=True)
class Caveat:
    """A flaw in one section of a result, which the report tells of."""

    section: str
    subject: str  # what the note calls the flawed thing
    wording: Callable[[list[str]], str]  # gives one note for all subjects with this flaw
    withdraws: bool  # whether figures are left out of reports, and measured again


@dataclass(frozen=True)
class Migration:
    sections: Sections
    unchecked: frozenset[str]  # the sections that record no `checks`
    caveats: tuple[Caveat, ...]


def migrate(cell: Cell, stored: Sections) -> Migration:
    """Return the sections in today's form, and how far they can be relied on. A second migration changes nothing."""
    if "model" not in stored:
        return Migration({}, frozenset(), ())
    sections = dict(stored)
    model = stored["model"]
    caveats = []

    if "detection" in stored:
        misread = _misread_scores(model, stored["detection"])
        if misread:
            sections["detection"] = {key: value for key, value in stored["detection"].items() if key not in misread}
            caveats.append(Caveat("detection", str(cell), _misread_note, withdraws=True))

    for name, section in stored.items():
        if "metrics" in section and _is_outdated_score(model, section["score"]):
            caveats.append(Caveat(name, name, _outdated_note, withdraws=True))

    if _had_running_statistics(model):
        caveats.append(Caveat("model", cell.arm.label, _running_statistics_note, withdraws=False))

    unchecked = frozenset(name for name, section in stored.items() if "checks" not in section)
    return Migration(sections, unchecked, tuple(caveats))


def _is_t2fnorm(model: dict[str, Any]) -> bool:
    return "t2fnorm" in model["variant"].lower()


def _misread_scores(model: dict[str, Any], detection: dict[str, Any]) -> tuple[str, ...]:
    """Return the scores of a T2FNorm model that were not of the logits by which it detects."""
    if "logits" in detection or not _is_t2fnorm(model):
        return ()
    training = model["settings"].get("training")
    from_scratch = training["start"] is None if training else model["trained_as"] is None
    return ("energy",) if from_scratch else ("own", "energy")


def _is_outdated_score(model: dict[str, Any], record: dict[str, str]) -> bool:
    """Return whether a score's formula has been replaced, or it missed T2FNorm's scoring logits."""
    if is_outdated(record):
        return True
    return _is_t2fnorm(model) and record["name"] in _SCORES_OF_THE_HEAD and not record["logits"]


def _had_running_statistics(model: dict[str, Any]) -> bool:
    constants = (model["trained_as"] or {}).get("constants", {})
    is_order_loss = "cancel_first_order" in constants
    return is_order_loss and migrated_constants(constants)["running_statistics"]


def _misread_note(cells: list[str]) -> str:
    return (
        f"Detection figures are withdrawn for {'; '.join(cells)}: they were not of the logits by which T2FNorm "
        "detects. The study measures them again where it finds the weights. Accuracy and profiles stand."
    )


def _outdated_note(sections: list[str]) -> str:
    return (
        f"Recorded figures of the {listed(sections)} are withdrawn: an earlier version could compute them wrongly. "
        "The study measures them again where it finds the weights."
    )


def _running_statistics_note(methods: list[str]) -> str:
    return (
        f"In training {', '.join(methods)}, masked images were normalised by running statistics. That costs accuracy "
        "by itself, so no claim on the penalty is judged of these models. To train them again, move their result "
        "files and their folders in models/ away."
    )


def caveat_notes(caveats: Iterable[Caveat]) -> list[str]:
    """Return one note for each kind of flaw."""
    subjects: dict[Callable[[list[str]], str], list[str]] = {}
    for caveat in caveats:
        named = subjects.setdefault(caveat.wording, [])
        if caveat.subject not in named:
            named.append(caveat.subject)
    return [Caution(wording(named)) for wording, named in subjects.items()]


def unchecked_code_error(cell: Cell) -> InputError:
    """Return the refusal of a result that cannot show whether the code that trained its model has changed."""
    return input_error(
        f"An earlier version recorded {cell} with no check of your code, which may have changed since. To "
        "train it again, move its result file and its folder in models/ away.",
        "To see the recorded figures, use {report_only}.",
        report_only=True,
    )


def warn_of_unchecked_files(cells: list[Cell]) -> None:
    warnings.warn(
        f"An earlier version recorded {counted(len(cells), 'model')}, such as {cells[0]}, with a lighter check of "
        "the image files. Their names, labels and sizes are as they were, and so is a sample of their pixels. If "
        "you edited one in place, move the result files and their folders in models/ away.",
        stacklevel=5,  # the caller of `study`
    )


def existing_folder(plain: Path, checked: Path) -> Path:
    """Return the folder of a training. One from before there were checks has the plain name, and is carried on."""
    return plain if plain.exists() else checked
