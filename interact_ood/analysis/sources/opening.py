"""Open what the user gives an analysis."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ...attribution.explanation import Explanation
from ...attribution.run import Run, open_run
from ...attribution.sampled import NeedsDividendsError, SampledExplanation
from ...store.paths import has_run_suffix
from ...store.reader import StoredRun
from ...support.errors import input_error
from ...support.progress import Bar, progress_bar
from .notes import explanation_notes, images_used, run_notes

RunLike = Run | str | PathLike[str]
Runs = RunLike | Sequence[RunLike]
Source = RunLike | Explanation | SampledExplanation
Which = int | str | None  # an image of a run, by its place or its name

Kind = TypeVar("Kind")


class Contents(NamedTuple, Generic[Kind]):
    """The explanations in a source, and what they are: as notes, and as facts for a report."""

    explanations: Iterator[Kind]
    notes: list[str]
    facts: dict[str, Any]


def is_one_run(runs: object) -> bool:
    return isinstance(runs, Run | str | PathLike)


def is_folder(runs: object) -> bool:
    return isinstance(runs, str | PathLike) and Path(runs).is_dir()


def as_run(run: Any) -> Run:
    """Return a run, opening it if a file is given. Anything else is refused."""
    return run if isinstance(run, Run) else open_run(run)


def as_list(runs: RunLike | Iterable[RunLike]) -> list[Any]:
    """Return one argument or several as a list, without opening any."""
    if isinstance(runs, Run | str | PathLike | Explanation | SampledExplanation):
        return [runs]
    return list(runs)


def as_runs(runs: RunLike | Iterable[RunLike]) -> list[Run]:
    return [as_run(run) for run in as_list(runs)]


def with_folders_opened(arguments: Sequence[Any]) -> list[Any]:
    """Replace each folder by its runs that are not named otherwise: by name, but cross-entropy models first."""
    paths = [run.path if isinstance(run, Run) else Path(run) for run in arguments if is_one_run(run)]
    named = {path.resolve() for path in paths}
    opened: list[Any] = []
    for argument in arguments:
        if is_folder(argument):
            files = _run_files(argument, of_cues=False)
            if not files:
                raise input_error(
                    f"The folder {argument} holds no run.",
                    "Make runs with attribute first. It takes the images as {images}, and writes the runs to {out}.",
                )
            opened.extend(open_run(file) for file in files if file.resolve() not in named)
        else:
            opened.append(argument)
    return opened


def files_of_cue_runs(path: Path) -> list[Path]:
    """Return a file as it is, and for a folder its runs of cues, in the order of `with_folders_opened`."""
    if not path.is_dir():
        return [path]
    files = _run_files(path, of_cues=True)
    if not files:
        raise input_error(f"The folder {path} holds no run of cues.", "Give it to cues as {out} first.")
    return files


def holds_only_cues(path: Path) -> bool:
    """Tell whether this is a run of cues, or a folder with such runs and no others."""
    if path.is_dir():
        return bool(_run_files(path, of_cues=True)) and not _run_files(path, of_cues=False)
    return StoredRun(path).header.of_cues


def _run_files(folder: str | PathLike[str], of_cues: bool) -> list[Path]:
    headers = {file: StoredRun(file).header for file in Path(folder).glob("[!.]*") if has_run_suffix(file)}

    def place(file: Path) -> tuple[bool, str]:
        training = headers[file].description.training or {}
        return training.get("method") != "ce", file.stem

    return sorted((file for file, header in headers.items() if header.of_cues == of_cues), key=place)


def is_sampled(source: Source) -> bool:
    if isinstance(source, Explanation | SampledExplanation):
        return isinstance(source, SampledExplanation)
    return as_run(source).sampled


def contents_of(source: Source, image: Which = None) -> Contents[Any]:
    """Return the exact or sampled explanations in a source, or just that of one image."""
    if isinstance(source, Explanation | SampledExplanation):
        if image:
            raise input_error(f"An explanation is of one image, so it has no image {image}.", "Leave out {image}.")
        return Contents(iter([source]), explanation_notes(source), {"images_used": {}})
    run = as_run(source)
    if image is not None:
        run = run.only(image)
    return Contents(iter(progress_bar("Reading", run)), run_notes(run), images_used([run]))


def explanations(source: Source, image: Which = None) -> Contents[Explanation]:
    """Return the contents of a source for an analysis that needs all dividends."""
    if is_sampled(source):
        raise NeedsDividendsError("This analysis")
    return contents_of(source, image)


def noise_floor_of(source: Source) -> np.ndarray:
    """Return the noise floor by order, or zeros if it is unknown. A run has it of some images, which stand for all."""
    if isinstance(source, SampledExplanation):
        raise NeedsDividendsError("A noise floor")
    measured = source if isinstance(source, Explanation) else as_run(source)
    return np.nan_to_num(measured.noise_floor())


def reading_bar(runs: Sequence[Run]) -> Bar:
    return progress_bar("Reading", sum(map(len, runs)))
