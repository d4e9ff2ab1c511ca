"""Turn the shared options into the library's objects."""

import os
from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

import interact_ood
from interact_ood.games.players import require_exact_size
from interact_ood.support.errors import InputError
from interact_ood.support.shards import check_shard, torchrun_shard

if TYPE_CHECKING:
    from interact_ood.attribution.regions import Players
    from interact_ood.datasets.image_set import ImageSet
    from interact_ood.detection.detector.detector import Detector
    from interact_ood.models.classifier import Classifier

Options = dict[str, Any]  # as click gives them, by the name of the parameter

_DEFAULT_GRID = 8
_SETTLED_BY_A_DETECTOR = (
    *("checkpoint", "untrained", "logits", "classes", "prompt", "input_size", "mean", "std", "assume"),
    *("train_dataset", "train_limit", "k"),
)


def pick(options: Options, *names: str) -> Options:
    return {name: options[name] for name in names}


def players_from(options: Options) -> "Players":
    """Return the players, and check how they are to be played before anything is downloaded."""
    from interact_ood.games.sampling import chosen_sampling

    is_exact = options["count"] != "all" and options["budget"] is None and options["keep"] is None
    if is_exact:
        require_exact_size(options["count"] or 1)
    players: Players
    if options["superpixels"] is not None:
        players = _superpixels(options)
    elif options["label_map"] is not None:
        players = _label_map(options)
    else:
        players = _grid(options)
    chosen_sampling(players, **pick(options, "budget", "keep", "seed"))
    return players


def _superpixels(options: Options) -> "Players":
    has_other_players = any(options[name] is not None for name in ("grid", "patches", "label_map"))
    if has_other_players or options["count"] not in (None, "all"):
        raise click.UsageError("--superpixels are the players: leave out --players, --grid, --patches and --label-map.")
    return interact_ood.Superpixels(options["superpixels"])


def _label_map(options: Options) -> "Players":
    if options["grid"] is not None or options["patches"] is not None:
        raise click.UsageError("--label-map replaces the grid: leave out --grid and --patches.")
    from interact_ood.attribution.regions import label_map_players

    return label_map_players(
        options["label_map"], options["count"], options["seed"], options["shared_players"], options["background_label"]
    )


def _grid(options: Options) -> "Players":
    size = _DEFAULT_GRID if options["grid"] is None else options["grid"]
    return interact_ood.Grid(
        size, options["count"], seed=options["seed"], shared=options["shared_players"], patches=options["patches"]
    )


def images_from(options: Options) -> "ImageSet":
    """Return the images of --image or --dataset, or else the sample photo."""
    files = options["image_files"]
    if options["dataset"] is None:
        return interact_ood.load_images(files, bits=options["bits"])
    if files:
        raise click.UsageError("Give --image or --dataset, not both.")
    return dataset_from(options, options["dataset"], options["split"])


def dataset_from(options: Options, name: str, split: str) -> "ImageSet":
    """Return a split of the named set. --labels applies only to that of --dataset."""
    from interact_ood.datasets.loading import load_other_set

    reading = pick(options, "data_root", "image_root", "download", "files", "columns", "bits")
    if name == options["dataset"]:
        return interact_ood.load_dataset(name, split, labels=options["labels"], **reading)
    return load_other_set(name, split, **reading)


def ood_sets_from(options: Options) -> Options:
    """Return the arguments `ood`, `near` and `far`, each a list of image sets."""
    sets = {}
    for kind in ("ood", "near", "far"):
        sets[kind] = [dataset_from(options, name, "test") for name in options[kind]]
    return sets


def selection_from(options: Options) -> Options:
    """Return the arguments that choose some images of a set."""
    seed = options["seed"] if options["image_seed"] is None else options["image_seed"]
    return pick(options, "limit", "indices") | {"image_seed": seed}


def _loading_arguments(options: Options, images: "ImageSet") -> Options:
    names = ("model", "untrained", "logits", "input_size", "mean", "std", "classes", "device", "seed", "assume")
    return pick(options, *names, "prompt") | {"data_size": images.side()}


def model_from(options: Options, images: "ImageSet") -> "Classifier":
    return interact_ood.load_model(checkpoint=options["checkpoint"], **_loading_arguments(options, images))


def epochs_from(options: Options, images: "ImageSet") -> Mapping[str, "Classifier"]:
    """Return a model for each epoch that the --checkpoint folders have kept."""
    names = options["model"]
    if not options["checkpoint"] or len(names) > 1:
        raise click.UsageError(
            "--kept-epochs needs --checkpoint to name folders that train wrote, and at most one --model."
        )
    name = names[0] if names else None
    return interact_ood.load_epochs(*options["checkpoint"], **_loading_arguments(options | {"model": name}, images))


def models_from(options: Options, images: "ImageSet") -> list["Classifier"]:
    """Return the distinct models. Each --checkpoint goes with the one --model, or with the --model in its place."""
    names = options["model"] or [None]
    checkpoints = options["checkpoint"] or [None]
    if len(names) == len(checkpoints):
        pairs = list(zip(names, checkpoints, strict=True))
    elif len(names) == 1 or not options["checkpoint"]:
        pairs = list(product(names, checkpoints))
    else:
        raise click.UsageError(
            "Give one --model for all checkpoints, or one for each. To mix a shipped model with your checkpoints, give "
            "its zoo:METHOD as a --checkpoint."
        )
    return [
        model_from(options | {"model": name, "checkpoint": checkpoint}, images)
        for name, checkpoint in dict.fromkeys(pairs)
    ]


def scores_from(
    options: Options,
    names: Sequence[str],
    models: Sequence["Classifier"],
    also: Sequence[str] = (),
    may_split: bool = False,
) -> tuple[list[Any], "ImageSet | None"]:
    """Return the scores, and the training images if one of the scores may be fitted.

    A command that `may_split` its ID set needs no training split.
    """
    from interact_ood.detection.resolving import may_need_training, resolve_score

    scores = [resolve_score(name, also=also) for name in dict.fromkeys(names)]
    to_fit = [score for score, model in product(scores, models) if may_need_training(score, model)]
    training_set = options["train_dataset"] or options["dataset"]
    if not to_fit or not training_set:
        return scores, None
    try:
        return scores, dataset_from(options, training_set, "train")
    except InputError:
        needs_training = not may_split and any(isinstance(score, str) for score in to_fit)
        if options["train_dataset"] or needs_training:
            raise
        # A detector of the user's may be fitted already, and then a set need not have a training split.
        return scores, None


def _given_options() -> dict[str, str]:
    """Return the flag of each option that the user gave to the running command, by the name of its parameter."""
    context = click.get_current_context()
    return {
        parameter.name: parameter.opts[0]
        for parameter in context.command.params
        if parameter.name and context.get_parameter_source(parameter.name) is ParameterSource.COMMANDLINE
    }


def detector_from(options: Options) -> "Detector | None":
    """Return the detector of --detector, if any. --model and --score then only name the user's own again."""
    if options["detector"] is None:
        return None
    given = _given_options()
    settled = [given[name] for name in _SETTLED_BY_A_DETECTOR if name in given]
    if settled:
        raise click.UsageError(
            f"A saved --detector already holds its model and its fitted score: leave out {', '.join(settled)}."
        )
    own = {}
    for name in given.keys() & {"model", "score"}:
        values = options[name] if isinstance(options[name], tuple) else [options[name]]
        if len(values) > 1:
            raise click.UsageError(f"A saved detector has one {name}: give {given[name]} at most once.")
        own[name] = values[0]
    return interact_ood.load_detector(options["detector"], device=options["device"], **own)


def take_share(options: Options) -> bool:
    """Return whether this is a process of torchrun. If so, narrow the shard to its part, and take its GPU."""
    index, count = check_shard(options["shard"])
    launched = torchrun_shard()
    if launched is None:
        return False
    import torch

    rank, n_processes = launched
    options["shard"] = (index + count * rank, count * n_processes)
    if options["device"] in (None, "cuda") and torch.cuda.is_available():
        local_rank = int(os.environ.get("LOCAL_RANK", 0))
        torch.cuda.set_device(local_rank % torch.cuda.device_count())
    return True
