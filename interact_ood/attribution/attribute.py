"""Explain the images of a set, and keep the results."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Literal

from ..datasets.class_rule import ClassRule, choose_class_rule
from ..datasets.image_set import ImageSet, require_image_sets
from ..detection.inference import warn_of_enlarging
from ..games.masking import BACKGROUNDS, MID_GREY, Colour, parse_baseline
from ..games.players import Grid, require_exact_size
from ..games.rewards import REWARDS
from ..models.classifier import Classifier, require_classifier
from ..store import Header, RunWriter
from ..store.format import Columns, part_files
from ..store.reader import StoredRun
from ..support.errors import InputError, NotFiniteError, concerning, occupied, require_known
from ..support.progress import Bar
from ..support.shards import Shard, check_shard
from ..support.text import counted
from .game import solving_bar
from .job import Job
from .regions import LabelMapFolder, Players
from .run import Run, to_columns, to_records

_HOPELESS = 3  # if this many images have no finite logits before any has, the model is at fault


def attribute(
    model: Classifier,
    images: ImageSet,
    out: str | PathLike[str] | None = None,
    *,
    limit: int | None = None,
    indices: Sequence[int] | None = None,
    image_seed: int = 0,
    players: Players | None = None,
    baseline: Colour | str = MID_GREY,
    background: Literal["keep", "mask"] = "keep",
    reward: str = "log-odds",
    target: str | int = "auto",
    engine: Literal["auto", "dense"] = "auto",
    memory: float | None = None,
    compact: bool = False,
    shard: Shard | None = None,
    progress: bool = True,
) -> Run:
    """Explain images and store them in a run, computing only those that it does not hold yet.

    Args:
        model: From `load_model`.
        images: From `load_dataset` or `load_images`.
        out: The HDF5 file. In a folder, by default ./runs, it is named after the model, images and settings.
        limit: Take this many images from a class-balanced order, which `image_seed` fixes.
        indices: Take these images.
        players: A `Grid` or a `LabelMap`; by default 12 patches from the central 6x6 of an 8x8 grid.
        baseline: What absent players show: RGB bytes, a colour's name, or "blur".
        background, reward, engine, memory: As for `explain`.
        target: "label", "predicted", or a class by index or name. "auto" is the label if the set's classes
            are known to be the model's, and otherwise the prediction.
        compact: Keep the rewards but not the logits.
        shard: (i, n): compute only every n-th image, from image i on. Shards can write one run at the same time,
            and the one that completes it merges it.
        progress: Show progress bars.

    Returns:
        The run, narrowed to the images asked for, as far as they are done.
    """
    require_classifier(model)
    require_image_sets(images)
    require_known("reward", reward, REWARDS)
    require_known("background", background, BACKGROUNDS)
    own, n_shards = check_shard(shard)
    job = Job(model, images, players or Grid(), parse_baseline(baseline), background, engine, memory, compact)
    if not isinstance(job.players, LabelMapFolder):
        require_exact_size(job.players.n_players)
    chosen = images.select(limit, indices, image_seed)
    if not chosen:
        raise InputError("No image is selected.")
    warn_of_enlarging(model, images)
    path = Path("runs" if out is None else out)
    if out is None or path.is_dir():
        path /= job.default_name()

    with RunWriter(path, job.settings, shared=n_shards > 1) as writer:
        existing = writer.existing
        n_classes = job.engine.n_classes if existing is None else existing.header.about["n_classes"]
        rule = choose_class_rule(target, images, model.classes, n_classes, model.imagenet_weights)
        stored = set(existing.keys if existing else ())
        # Once before reading the images, so that a hopeless job is refused at once, and again when it is known.
        if not isinstance(job.players, LabelMapFolder):
            job.check_room(path, -(-(len(chosen) - len(stored)) // n_shards), job.players.n_players, n_classes)
        keys, n_players = job.identify(chosen, existing, progress)
        missing = {key: place for place, key in enumerate(keys) if key not in stored and place % n_shards == own}
        job.check_room(path, len(missing), n_players, n_classes)

        header = Header(job.settings, {"reward": reward, "class": rule.rule}, job.about(n_classes, n_players))
        if existing is not None:
            _continue_run(writer, existing, header, rule, keys)
        with solving_bar(len(missing) << n_players, progress and bool(missing)) as bar:
            _compute(job, writer, header, rule, [(keys[key], key, place) for key, place in missing.items()], bar)
        run = Run(path, header) if writer.shared else None
        held = keys.keys() if run is None else set(run.keys)
        if run is None or held >= keys.keys():
            writer.consolidate(header)
            run = Run(path)
        run = run.select([key for key in keys if key in held])
    run.computed, run.pending = len(missing), len(keys) - len(run)
    return run


def _compute(
    job: Job, writer: RunWriter, header: Header, rule: ClassRule, todo: list[tuple[int, str, int]], bar: Bar
) -> None:
    """`todo` has each image's index, key and place. One without finite logits is named after the others are done."""
    failures, any_stored = list[str](), writer.existing is not None
    for done, (index, key, place) in enumerate(todo):
        bar.set_description(f"Image {done + 1} of {len(todo)}", refresh=False)
        with concerning(name := f"Image {job.images.names[index]}"):
            try:
                record = job.solve(index, key, place, header.view["reward"], rule, bar)
            except NotFiniteError as error:
                failures.append(f"{name}: {error}")
                if len(failures) == _HOPELESS and not any_stored:
                    break
                continue
        writer.add(header, to_columns(record), place)
        any_stored = True
    if failures:
        others = f" So it does on {counted(len(failures) - 1, 'more image')}." if failures[1:] else ""
        raise InputError(failures[0] + others + f" The other images are in {writer.path}." * any_stored)


def _continue_run(writer: RunWriter, run: StoredRun, header: Header, rule: ClassRule, keys: dict[str, int]) -> None:
    """Refuse to mix two sets in one run, and bring its stored rewards in line with those now asked for."""
    # A set that has only moved still holds the run's images.
    if run.header.about["source"] != header.about["source"] and not keys.keys() >= set(run.keys):
        old, new = (about["source"] or "image files" for about in (run.header.about, header.about))
        raise occupied(f"{run.path} holds images of {old}, not of {new}.")

    def rescore(blocks: Iterable[Columns]) -> Iterator[Columns]:
        for record in (record for block in blocks for record in to_records(block, run.header.view["reward"])):
            label = rule.label(record.set_label, record.set_class)
            target = rule.target(label, record.explanation.predicted, record.name)
            explanation = record.explanation.with_reward(header.view["reward"], target)
            yield to_columns(replace(record, label=label, explanation=explanation))

    labels = list(map(rule.label, run.column("set_label"), run.column("set_class")))
    if run.header.view != header.view or labels != run.column("label").tolist():
        if writer.shared or part_files(run.path):  # shards may be adding images with the old reward
            raise InputError(
                f"{run.path} holds another reward or class. That can be changed only by one process, and once the "
                "run is finished or merged."
            )
        writer.consolidate(header, rescore)
    if run.header.view != header.view:
        old, new = (f"{view['reward']} (class: {view['class']})" for view in (run.header.view, header.view))
        warnings.warn(f"{run.path} now holds the {new} in place of the {old}, from the same logits.", stacklevel=3)
