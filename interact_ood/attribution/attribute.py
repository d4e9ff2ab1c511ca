"""Explain the images of a set, and keep the results."""

from collections.abc import Mapping, Sequence, Sized
from os import PathLike
from pathlib import Path
from typing import Any, Literal, cast

from torch import nn

from ..datasets.class_rule import ClassRule, choose_class_rule
from ..datasets.from_python import Images, as_image_set
from ..detection.accuracy import warn_of_low_accuracy
from ..detection.adaptation import adapt_to_sets
from ..detection.binding import Binder, ScoreLike
from ..detection.inference import warn_of_enlarging
from ..games.masking import BACKGROUNDS, MID_GREY, Colour, parse_baseline
from ..games.players import grid_of, is_count
from ..games.rewards import warn_of_lone_output
from ..games.sampling import chosen_sampling
from ..models.classifier import Classifier
from ..store import Header, RunWriter, StoredRun
from ..support.errors import InputError, NotFiniteError, advised, concerning, occupied, require_known
from ..support.progress import Bar, progress_bar
from ..support.safe_files import numbered
from ..support.shards import Shard, check_shard
from ..support.text import counted
from .game import solving_bar
from .job import Job
from .limits import passes_of, require_size
from .reading import is_of_logits, loaded_reward
from .regions import LabelMapFolder, Players
from .run import Run, to_columns
from .several import each_model, is_several
from .staleness import bring_up_to_date, changed_outputs

Model = Classifier | nn.Module

_HOPELESS = 3  # if this many images have no finite logits before any has, the model is at fault


def attribute(
    model: Model | Sequence[Model] | Mapping[str, Model],
    images: Images,
    out: str | PathLike[str] | None = None,
    *,
    limit: int | None = None,
    indices: Sequence[int] | None = None,
    image_seed: int = 0,
    players: Players | int | Literal["all"] | None = None,
    budget: int | None = None,
    keep: float | None = None,
    seed: int = 0,
    baseline: Colour | str = MID_GREY,
    background: Literal["keep", "mask"] = "keep",
    reward: ScoreLike = "log-odds",
    training_images: Images | None = None,
    train_limit: int | None = None,
    k: int | None = None,
    target: str | int = "auto",
    engine: Literal["auto", "fast", "dense"] = "auto",
    memory: float | None = None,
    compact: bool = False,
    shard: Shard | None = None,
    progress: bool = True,
) -> Any:
    """Explain images and store them in a run, computing only those that it does not hold yet.

    Stored results count only if today's model still gives its recorded outputs for two made-up images, and the stored
    ones for up to 128 coalitions of up to 32 images, the most extreme first. A change that moves none of those by about
    1e-4 of the largest logit goes unnoticed. Without `out`, a model that behaves otherwise gets a numbered file.

    Stored images take today's labels and file names. The result of one that was replaced or deleted moves to the folder
    RUN.h5.replaced. An image whose logits are not finite is named after the others are done. A job that cannot fit in
    memory or on disk is refused before it starts.

    Args:
        model, images: As for `evaluate`. A set with random augmentation is refused.
        out: The HDF5 file. In a folder, by default ./runs, it is named after the model, images and settings. For
            several models, a folder in which each run takes its model's name.
        limit: Take this many images from a class-balanced order, which `image_seed` fixes.
        indices: Take these images.
        players: A number, "all", a `Grid`, a `LabelMap` or `Superpixels`, as for `explain`.
        budget, keep, seed: Of a sampled game, as for `explain`. Its coalitions depend on the seed and the image's
            pixels alone. A larger budget adds passes to the stored ones, and a smaller one reads the first of them.
        baseline: What absent players show: RGB bytes, a colour's name, or "blur".
        background, reward, training_images, train_limit, k, engine, memory: As for `explain`.
        target: "label", "predicted", or a class by index or name. "auto" is the label if the set's classes
            are known to be the model's, and otherwise the prediction. They are known if every class name of the set is
            one of the model's, or if its folders are ImageNet's WordNet ids.
        compact: Keep the rewards but not the logits, as a run of any score that is no reward does. With 12
            players that is 32 KiB an image, in place of 192 KiB with 10 classes or 16 MiB with 1,000.
        shard: (i, n): compute only every n-th image, from image i on. Shards can write one run at the same time,
            and the one that completes it merges it.
        progress: Show progress bars.

    Returns:
        The `Run`, narrowed to the images asked for, as far as they are done. For several models, a dict of runs by
        name, which `compare` and `plot` take.
    """
    images, reward = as_image_set(images, "images", kept=True), loaded_reward(reward)
    training = None if training_images is None else as_image_set(training_images, "the training set", kept=True)
    require_known("background", background, BACKGROUNDS)
    own, n_shards = check_shard(shard)
    if not isinstance(players := grid_of(players) if is_count(players) else players, Players):
        raise advised("Give {players} as a number, a Grid, a LabelMap or Superpixels.")
    sampling = chosen_sampling(players, budget, keep, seed)
    baseline = parse_baseline(baseline)
    require_size(1 if isinstance(players, LabelMapFolder) else players.n_players, sampling)
    chosen = images.select(limit, indices, image_seed)
    if not chosen:
        raise InputError("No image is selected.")
    compact = compact or not is_of_logits(reward)

    def run_of(model: Classifier, out: str | PathLike[str] | None, several: bool) -> Run:
        warn_of_enlarging(model, images)
        binder = Binder(model, training, train_limit, k, progress)
        if several and not is_of_logits(reward):
            binder.require_any_model([reward])
        read: Any = reward if is_of_logits(reward) else binder.one(reward)
        job = Job(model, images, players, baseline, background, engine, memory, compact, read, sampling)
        if is_of_logits(reward):
            warn_of_lone_output(job.engine.n_classes, read)
        return _stored(job, out, chosen, target, (own, n_shards), progress)

    if not is_several(model):
        return run_of(adapt_to_sets(model, images, training), out, False)
    runs, count = {}, len(cast(Sized, model))
    with progress_bar("Models", count, progress, main=True) as bar:
        for name, one, file in each_model(model, out, images, training):
            with concerning(name):
                runs[name] = run_of(one, file, count > 1)
            bar.update()
    return runs


def _stored(
    job: Job, out: str | PathLike[str] | None, chosen: list[int], target: str | int, shard: Shard, progress: bool
) -> Run:
    given = Path("runs" if out is None else out)
    for path in numbered(given / job.default_name()) if out is None or given.is_dir() else [given]:
        with RunWriter(path, job.settings, shared=shard[1] > 1) as writer:
            if writer.existing is None or not (image := changed_outputs(job, Run(writer.path))):
                return _fill(job, writer, chosen, target, shard, progress)
    raise occupied(
        f"{path} holds other work: for {image}, the model no longer gives the outputs that are stored. Its code, its "
        "hooks or its attributes have changed, "
        + ("or whether its final activation is read." if is_of_logits(job.reward) else "or the score has.")
    )


def _fill(job: Job, writer: RunWriter, chosen: list[int], target: str | int, shard: Shard, progress: bool) -> Run:
    (own, n_shards), model, path = shard, job.model, writer.path
    rule = ClassRule("predicted", {}, False)
    if job.reading.n_classes:
        rule = choose_class_rule(target, job.images, model.classes, job.reading.n_classes, model.imagenet_weights)
    # Once before reading the images, so that a hopeless job is refused at once, and again when it is known.
    if not isinstance(job.players, LabelMapFolder):
        job.check_room(path, -(-(len(chosen) - len(writer.existing or ())) // n_shards), job.players.n_players)
    keys, n_players = job.identify(chosen, writer.existing, progress)
    header = Header(job.settings, {"reward": job.reading.name, "class": rule.rule}, job.about(n_players))
    if writer.existing is not None:
        # Today's differs at most by rounding, which is no reason to write the file again.
        header.about.update({key: writer.existing.header.about.get(key, today) for key, today in job.responses.items()})
        bring_up_to_date(job, writer, header, rule, keys, progress)
    wanted, stored = passes_of(n_players, job.sampling), StoredRun(path, header)._passes() if writer.existing else {}
    missing = {key: at for at, key in enumerate(keys) if stored.get(key, 0) < wanted and at % n_shards == own}
    job.check_room(path, len(missing), n_players)

    with solving_bar(sum(wanted - stored.get(key, 0) for key in missing), progress and bool(missing)) as bar:
        _compute(job, writer, header, rule, [(keys[key], key, place) for key, place in missing.items()], bar)
    run = Run(path, header) if writer.shared else None
    held = keys.keys() if run is None else {key for key, passes in run._passes().items() if passes >= wanted}
    if run is None or held >= keys.keys():
        writer.consolidate(header)
        run = Run(path)
    run = run.select([key for key in keys if key in held])
    run.budget = job.sampling.budget if job.sampling else None
    run.computed, run.pending = len(missing), len(keys) - len(run)
    run._extended = sum(key in stored for key in missing)
    if not run.pending:
        labels = run.column("label")
        warn_of_low_accuracy(
            model, job.images, (labels == run.column("predicted"))[labels >= 0], header.about["n_classes"]
        )
    return run


def _compute(
    job: Job, writer: RunWriter, header: Header, rule: ClassRule, todo: list[tuple[int, str, int]], bar: Bar
) -> None:
    """`todo` has each image's index, key and place. One without finite logits is named after the others are done."""
    failures, any_stored = list[str](), writer.existing is not None
    stored = Run(writer.path, header) if job.sampling else None
    begun = set(stored.keys if stored else ())
    for done, (index, key, place) in enumerate(todo):
        bar.set_description(f"Image {done + 1} of {len(todo)}", refresh=False)
        with concerning(name := f"Image {job.images.names[index]}"):
            try:
                earlier = next(stored.select([key]).records()) if stored and key in begun else None
                record = job.solve(index, key, place, rule, bar, earlier)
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
