"""Bring a study result of an earlier version up to date when it is opened. No other module knows of old results."""

import hashlib
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..datasets.image_set import ImageSet, image_key
from ..models.migration import former_array_digest, migrated_constants
from ..reports.wording import Caution
from ..store.upgrade import score_flaw
from ..support.errors import InputError, input_error
from ..support.progress import progress_bar
from ..support.responses import same_response
from ..support.text import counted, listed
from .definition import Cell, Sections, Training, digest

if TYPE_CHECKING:  # these import torch, which a report does not need
    from .digests import Digests
    from .inputs import StudyInputs

_SAMPLED_IMAGES = 16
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
    if score_flaw(record):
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


def is_former(section: dict[str, Any]) -> bool:
    """Return whether a section has the digests of an earlier version."""
    checks = section.get("checks")
    return not isinstance(checks, dict) or "response" in checks


def same_data(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Return whether nothing in their `data` tells two sections apart. Digests of two versions cannot."""
    return is_former(first) != is_former(second) or first["data"] == second["data"]


class FormerDigests:
    """What earlier versions would record of today's sets and models, to check their results and find their folders.

    Their `data` of a set read only some of its files, and their `checks` all. They knew a user's model by its `alias`.
    """

    def __init__(self, inputs: "StudyInputs", digests: "Digests", progress: bool) -> None:
        self._inputs = inputs
        self._digests = digests
        self._identity = cache(lambda name, split: _set_identity(inputs.images(name, split)))
        self._content = cache(lambda name, split: _set_content(inputs.images(name, split), progress))

    def still_holds(self, cell: Cell, name: str, section: dict[str, Any]) -> bool:
        """Return whether a section's `data` are as they were, and any `checks` that it has."""
        training = cell.arm.training
        if name != "model":
            data = self._digests.by_section(cell, self._identity)[name]
            checks = self._digests.by_section(cell, self._content)[name]
        elif training is not None:
            data = self._digests.of_training_sets(cell, training, self._identity)
            checks = self.training_checks(cell, training)
        else:
            return self._is_given_model(cell, section)
        return section["data"] == data and section.get("checks", checks) == checks

    def training_checks(self, cell: Cell, training: Training) -> list[str]:
        contents = self._digests.of_training_sets(cell, training, self._content)
        start = self._digests.start_identity(cell)
        first_weights = False if start is None else start.alias
        code = [digest([first_weights, loss]) for loss in self._digests.losses(cell, training)]
        return [content for content in contents if content] + code

    def folder(self, cell: Cell, training: Training, models: Path) -> Path | None:
        """Return the folder in which an earlier version has begun this training, if there is one."""
        stem = cell.file_stem(training.method)
        if not any(path.name.startswith(stem) for path in models.glob("*")):
            return None
        work = digest([asdict(training), self._digests.of_training_sets(cell, training, self._identity)])
        plain = models / f"{stem}_{work}"  # the name from before there were checks, and of a training without any
        if plain.exists():
            return plain
        if not any(path.name.startswith(plain.name) for path in models.glob("*")):
            return None  # which spares reading every file
        checked = models / f"{plain.name}_{digest(self.training_checks(cell, training))}"
        return checked if checked.exists() else None

    def _is_given_model(self, cell: Cell, section: dict[str, Any]) -> bool:
        import torch

        from ..engine.response import response
        from ..engine.solver import Engine

        if not self._digests.given_identity(cell).has_weights(section["data"]):
            return False
        checks = section.get("checks")
        if checks is None:
            return True
        model = self._inputs.given_model(cell, "cpu")
        today = response(Engine(model, torch.zeros(model.preprocessing.shape)))
        return checks["inputs"] == self._digests.model_checks(cell).inputs and same_response(checks["response"], today)


def _set_identity(images: ImageSet) -> str:
    """Return what tells a set from another of the same name, without reading every file of it."""
    total = hashlib.sha256()
    total.update("\n".join(images.names).encode(errors="replace"))
    total.update(images.labels.astype("<i8").tobytes())
    if images.array is not None:
        total.update(former_array_digest(images.array).encode())
    stride = ceil(len(images) / _SAMPLED_IMAGES)
    for index, file in enumerate(images.files or ()):
        with suppress(OSError, InputError):  # an unreadable file is named when it is used
            total.update(f"{file.stat().st_size} ".encode())
            if index % stride == 0:
                total.update(image_key(images[index]).encode())
    return f"{len(images)} images, {total.hexdigest()[:12]}"


def _set_content(images: ImageSet, progress: bool) -> str | None:
    """Return a digest of every byte of a set's image files, or None if it has no files."""
    if not images.files:
        return None
    total = hashlib.sha256()
    for file in progress_bar(f"Checking {images.name}", images.files, progress):
        with suppress(OSError):
            total.update(file.read_bytes())
    return total.hexdigest()[:12]
