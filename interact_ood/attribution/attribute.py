"""Explain the images of a set, and keep the results."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from typing import Any, Literal

from ..datasets.from_python import Images, as_image_set
from ..detection.adaptation import adapt_to_sets
from ..detection.binding import Binder
from ..detection.cropping import warn_of_cropping
from ..detection.inference import warn_of_enlarging
from ..detection.resolving import ScoreLike
from ..games.masking import MID_GREY
from ..games.rewards import warn_of_lone_output
from ..games.sampling import DEFAULT_FITS, chosen_sampling
from ..models.classifier import Classifier
from ..support.errors import InputError, concerning, input_error, spell
from ..support.progress import progress_bar
from ..support.shards import Shard, check_shard
from .baselines import BaselineLike, as_baseline
from .filling import Request, filled_run
from .job import Job
from .limits import require_size
from .patches import Patches
from .regions import PlayersLike, as_players, known_player_count
from .reward import is_of_logits, resolve_reward, reward_function
from .run import Run
from .several import Module, each_model


def attribute(
    model: Module | Sequence[Module] | Mapping[str, Module],
    images: Images,
    out: str | PathLike[str] | None = None,
    *,
    limit: int | None = None,
    indices: Sequence[int] | None = None,
    image_seed: int = 0,
    players: PlayersLike = None,
    budget: int | None = None,
    keep: float | None = None,
    seed: int = 0,
    baseline: BaselineLike = MID_GREY,
    background: Literal["keep", "mask"] = "keep",
    reward: ScoreLike = "log-odds",
    training_images: Images | None = None,
    train_limit: int | None = None,
    k: int | None = None,
    target: str | int | None = "auto",
    engine: Literal["auto", "fast", "dense"] = "auto",
    memory: float | None = None,
    compact: bool = False,
    fits: int = DEFAULT_FITS,
    shard: Shard | None = None,
    progress: bool = True,
) -> Any:
    """Explain many images, and store the results in a file called a run.

    Each image is explained as by `explain`. Images that the run already holds are not computed again.

    Before stored results are reused, the model is checked to be the same. It must still give its recorded outputs for
    two made-up images, and the stored ones for up to 128 coalitions of up to 32 images, the most extreme first. A
    change that moves none of those by about 1e-4 of the largest logit goes unnoticed. If the model has changed and
    there is no `out`, its run gets a new, numbered file.

    Stored images take on the labels and file names that the set has now. If an image was replaced or deleted, its
    result moves to the folder RUN.h5.replaced. An image whose logits are not finite is named in an error once the
    others are done. A job that cannot fit in memory or on disk is refused before it starts.

    Args:
        model, images: As for `evaluate`. A set with random augmentation is refused.
        out: The HDF5 file. In a folder, by default ./runs, it is named after the model, images and settings. For
            several models, a folder in which each run takes its model's name.
        limit: Take only this many images, balanced over classes. `image_seed` fixes which.
        indices: Take only the images at these places of the set.
        players: A number, "all", a `Grid`, a `LabelMap` or `Superpixels`, as for `explain`.
        budget, keep, seed: How a game is sampled, as for `explain`. Its coalitions depend on the seed and the image's
            pixels alone. A larger budget adds passes to the stored ones, and a smaller one reads the first of them.
        baseline, background, reward, training_images, train_limit, k, engine, memory: As for `explain`.
        target: The class that is explained: "label", "predicted", or a class by index or name. "auto" is the label if
            the set's classes are known to be the model's, and otherwise the prediction. They are known if every class
            name of the set is one of the model's, or if its folders are ImageNet's WordNet ids.
        compact: Store the rewards but not the logits. With 12 players that takes 32 KiB an image, in place of 192 KiB
            with 10 classes or 16 MiB with 1,000. A run is always compact if its reward is a score other than the
            formulas of logits that `explain` lists.
        fits: In a sampled run, how many of the first images are stored together with their heat map and pairs. For any
            other image, those are computed when they are read. Mean degrees need neither.
        shard: (i, n) computes only every n-th image, from image i on, to split the work among n processes. Shards can
            write one run at the same time, and the one that completes it merges it.
        progress: Show progress bars.

    Returns:
        The `Run`, narrowed to the images asked for, as far as they are done. For several models, a dict of runs by
        name, which `compare` and `plot` take.
    """
    images = as_image_set(images, "images", kept=True)
    reward = resolve_reward(reward)
    training = None if training_images is None else as_image_set(training_images, "the training set", kept=True)
    shard_index, n_shards = check_shard(shard)
    regions = as_players(players)
    sampling = chosen_sampling(regions, budget, keep, seed)
    patches = Patches(regions, as_baseline(baseline), background, sampled=sampling is not None)
    require_size(known_player_count(regions), sampling)
    if not (isinstance(fits, Integral) and fits >= 0):
        raise InputError(f"{spell('fits')} is a number of images, not {fits!r}.", setting="fits")
    chosen = images.select(limit, indices, image_seed)
    if not chosen:
        raise input_error("No image is selected:", "list at least one in {indices}.")
    request = Request(chosen, "auto" if target is None else target, shard_index, n_shards, progress)
    is_score = not is_of_logits(reward)

    def run_of(classifier: Classifier, path: str | PathLike[str] | None, has_rivals: bool) -> Run:
        warn_of_enlarging(classifier, images)
        warn_of_cropping(classifier, images)
        binder = Binder(classifier, training, train_limit, k, progress)
        if has_rivals and is_score:
            binder.require_any_model([reward])
        function = reward_function(reward, binder)
        job = Job(classifier, images, patches, function, sampling, compact or is_score, engine, memory, fits)
        if isinstance(function, str):
            warn_of_lone_output(job.reward.n_classes, function)
        return filled_run(job, request, path)

    if not isinstance(model, Mapping | list | tuple):
        return run_of(adapt_to_sets(model, images, training), out, has_rivals=False)
    runs = {}
    with progress_bar("Models", len(model), progress, main=True) as bar:
        for name, classifier, file in each_model(model, out, images, training):
            with concerning(name):
                runs[name] = run_of(classifier, file, has_rivals=len(model) > 1)
            bar.update()
    return runs
