"""Compute what a stored run lacks of a job, and store it."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from ..datasets.class_rule import ClassRule, choose_class_rule
from ..detection.accuracy import warn_of_low_accuracy
from ..store import Header, RunWriter, StoredRun, Work
from ..store.batching import BatchingWriter
from ..store.reader import stored_passes
from ..support.errors import InputError, NotFiniteError, concerning, output_exists_error
from ..support.paths import numbered_paths
from ..support.progress import Bar
from ..support.text import counted
from .forecast import announce, games_forecast
from .game import solving_bar
from .job import Job
from .limits import passes_of
from .records import to_columns
from .regions import LabelMapFolder
from .run import Run
from .staleness import find_change
from .updating import bring_up_to_date

_HOPELESS = 3  # if this many images have no finite logits before any has, the model is at fault


@dataclass(frozen=True)
class Request:
    """What one call asks of a job: the indices of the `chosen` images, their class, and its share of them."""

    chosen: list[int]
    target: str | int
    shard_index: int
    n_shards: int
    progress: bool


class _Task(NamedTuple):
    set_index: int
    key: str
    place: int  # among the chosen images


def filled_run(job: Job, request: Request, out: str | PathLike[str] | None) -> Run:
    """Return the run, with this shard's images in it. In a folder, the first file that suits the job is taken."""
    destination = Path("runs" if out is None else out)
    is_folder = out is None or destination.is_dir()
    candidates = numbered_paths(job.default_path(destination)) if is_folder else [destination]
    for path in candidates:
        with RunWriter(path, job.work, shared=request.n_shards > 1) as writer:
            change = "" if writer.existing is None else find_change(job, Run(writer.path))
            if not change:
                return _fill(job, request, writer)
    other_cause = "whether its final activation is read" if job.reward.score is None else "the score has"
    raise output_exists_error(
        f"{path} holds other work: {change}. Its code, its hooks or its attributes have changed, or {other_cause}."
    )


def _fill(job: Job, request: Request, writer: RunWriter) -> Run:
    rule = _class_rule(job, request.target)
    _check_room_early(job, request, writer)
    indices, n_players = job.identify(request.chosen, writer.existing, request.progress)
    header = _header(job, rule, n_players, writer.existing)
    if writer.existing is not None:
        bring_up_to_date(job, writer, header, rule, indices, request.progress)

    wanted_passes = passes_of(n_players, job.sampling)
    passes_so_far = stored_passes(StoredRun(writer.path, header)) if writer.existing else {}
    tasks = [
        _Task(index, key, place)
        for place, (key, index) in enumerate(indices.items())
        if place % request.n_shards == request.shard_index and passes_so_far.get(key, 0) < wanted_passes
    ]
    job.check_room(writer.path, len(tasks), n_players)
    missing_passes = sum(wanted_passes - passes_so_far.get(task.key, 0) for task in tasks)
    if request.progress and tasks:
        announce(games_forecast(job.model, job.patches.players, job.reward, len(tasks), missing_passes))
    begun = Run(writer.path, header) if job.sampling else None
    with (
        solving_bar(missing_passes, request.progress and bool(tasks)) as bar,
        BatchingWriter(writer, header) as batches,
    ):
        _compute(job, writer, batches, begun, rule, tasks, bar)

    run = _finished_images(writer, header, list(indices), wanted_passes)
    run.budget = job.sampling.budget if job.sampling else None
    run.computed = len(tasks)
    run.extended = sum(task.key in passes_so_far for task in tasks)
    run.pending = len(indices) - len(run)
    if not run.pending:
        labels = run.column("label")
        is_right = (labels == run.column("predicted"))[labels >= 0]
        warn_of_low_accuracy(job.model, job.images, is_right, header.description.n_classes)
    return run


def _class_rule(job: Job, target: str | int) -> ClassRule:
    if not job.reward.n_classes:
        return ClassRule("predicted", {}, False)
    return choose_class_rule(target, job.images, job.model.classes, job.reward.n_classes, job.model.imagenet_weights)


def _check_room_early(job: Job, request: Request, writer: RunWriter) -> None:
    """Refuse a hopeless job before its images are read. It is checked again once they are known."""
    players = job.patches.players
    if not isinstance(players, LabelMapFolder):
        n_missing = len(request.chosen) - len(writer.existing or ())
        job.check_room(writer.path, -(-n_missing // request.n_shards), players.n_players)


def _header(job: Job, rule: ClassRule, n_players: int, existing: StoredRun | None) -> Header:
    work = job.work
    if existing is not None and _knows_as_much(existing.header.work, work):
        work = existing.header.work  # responses that differ by rounding are no reason to write the file again
    return Header(work=work, reward=job.reward.name, class_rule=rule.rule, description=job.description(n_players))


def _knows_as_much(stored: Work, today: Work) -> bool:
    return stored.identity.weights == today.identity.weights and stored.identity.calls == today.identity.calls


def _compute(
    job: Job,
    writer: RunWriter,
    batches: BatchingWriter,
    begun: Run | None,
    rule: ClassRule,
    tasks: list[_Task],
    bar: Bar,
) -> None:
    """Solve and store each image, carrying on those that were `begun` with a smaller budget.

    One without finite logits is named after the others are done.
    """
    failures: list[str] = []
    any_stored = writer.existing is not None
    begun_keys = set(begun.keys if begun else ())
    for number, (index, key, place) in enumerate(tasks, 1):
        bar.set_description(f"Image {number} of {len(tasks)}", refresh=False)
        name = f"Image {job.images.names[index]}"
        with concerning(name):
            earlier = next(begun.select([key]).records()) if begun and key in begun_keys else None
            try:
                record = job.solve(index, key, place, rule, bar, earlier)
            except NotFiniteError as error:
                failures.append(f"{name}: {error}")
                if len(failures) == _HOPELESS and not any_stored:
                    break
                continue
        batches.add(to_columns(record), place)
        any_stored = True
    if failures:
        raise _failure_error(failures, writer.path if any_stored else None)


def _failure_error(failures: list[str], others_path: Path | None) -> InputError:
    sentences = [failures[0]]
    if len(failures) > 1:
        sentences.append(f"The same happens on {counted(len(failures) - 1, 'more image')}.")
    if others_path is not None:
        sentences.append(f"The other images are in {others_path}.")
    return InputError(" ".join(sentences))


def _finished_images(writer: RunWriter, header: Header, keys: list[str], wanted_passes: int) -> Run:
    """Return the run of those images that are done. Once all are, its parts are merged."""
    if writer.shared:
        run = Run(writer.path, header)
        passes_so_far = stored_passes(run)
        finished = [key for key in keys if passes_so_far.get(key, 0) >= wanted_passes]
        if len(finished) < len(keys):
            return run.select(finished)
    writer.consolidate(header)
    return Run(writer.path).select(keys)
