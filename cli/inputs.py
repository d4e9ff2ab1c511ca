"""From the shared options to the library's objects."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING, Any

import click

import interact_ood
from interact_ood.games.players import require_exact_size
from interact_ood.support.errors import InputError
from interact_ood.support.shards import check_shard, torchrun_shard

if TYPE_CHECKING:
    from interact_ood.attribution.regions import Players
    from interact_ood.datasets.image_set import ImageSet
    from interact_ood.models.classifier import Classifier

Options = dict[str, Any]


def pick(options: Options, *names: str) -> Options:
    return {name: options[name] for name in names}


def players_from(options: Options) -> "Players":
    """It also checks how they are to be played, before any download."""
    from interact_ood.games.sampling import chosen_sampling

    if options["count"] != "all" and options["budget"] is None and options["keep"] is None:
        require_exact_size(options["count"] or 1)
    chosen_sampling(players := _players(options), **pick(options, "budget", "keep", "seed"))
    return players


def _players(options: Options) -> "Players":
    count, seed, shared = options["count"], options["seed"], options["shared_players"]
    if options["superpixels"] is not None:
        if count not in (None, "all") or any(options[name] is not None for name in ("grid", "patches", "label_map")):
            raise click.UsageError(
                "--superpixels are the players: leave out --players, --grid, --patches and --label-map."
            )
        return interact_ood.Superpixels(options["superpixels"])
    if options["label_map"] is None:
        size = 8 if options["grid"] is None else options["grid"]
        return interact_ood.Grid(size, count, seed=seed, shared=shared, patches=options["patches"])
    if options["grid"] is not None or options["patches"] is not None:
        raise click.UsageError("--label-map replaces the grid: leave out --grid and --patches.")
    from interact_ood.attribution.regions import label_map_players

    return label_map_players(options["label_map"], count, seed, shared, options["background_label"])


def images_from(options: Options) -> "ImageSet":
    files = options["image_files"]
    if options["dataset"] is None:
        return interact_ood.load_images(files, bits=options["bits"])
    if files:
        raise click.UsageError("Give --image or --dataset, not both.")
    return dataset_from(options, options["dataset"], options["split"])


def dataset_from(options: Options, name: str, split: str) -> "ImageSet":
    from interact_ood.datasets.loading import load_other_set

    reading = pick(options, "data_root", "image_root", "download", "files", "columns", "bits")
    if name == options["dataset"]:
        return interact_ood.load_dataset(name, split, labels=options["labels"], **reading)
    return load_other_set(name, split, **reading)


def _loading(options: Options, images: "ImageSet") -> Options:
    names = ("model", "untrained", "logits", "input_size", "mean", "std", "classes", "device", "seed", "assume")
    return pick(options, *names) | {"data_size": images.side()}


def model_from(options: Options, images: "ImageSet") -> "Classifier":
    return interact_ood.load_model(checkpoint=options["checkpoint"], **_loading(options, images))


def epochs_from(options: Options, images: "ImageSet") -> Mapping[str, "Classifier"]:
    if not options["checkpoint"] or len(options["model"]) > 1:
        raise click.UsageError("--kept-epochs takes folders of train as --checkpoint, and at most one --model.")
    loading = _loading(options | {"model": next(iter(options["model"]), None)}, images)
    return interact_ood.load_epochs(*options["checkpoint"], **loading)


def models_from(options: Options, images: "ImageSet") -> list["Classifier"]:
    """Each checkpoint goes with the one model, or with the model in its place."""
    names, files = options["model"] or [None], options["checkpoint"] or [None]
    if len(names) not in (1, len(files)) and files != [None]:
        raise click.UsageError(
            "Give one --model for all checkpoints, or one for each. zoo:METHOD is also a --checkpoint."
        )
    pairs = zip(names, files, strict=True) if len(names) == len(files) else product(names, files)
    return [model_from(options | {"model": name, "checkpoint": file}, images) for name, file in dict.fromkeys(pairs)]


def scores_from(
    options: Options, names: Sequence[str], models: Sequence["Classifier"], also: Sequence[str] = ()
) -> tuple[list[Any], "ImageSet | None"]:
    """The scores, and the training images if one of them may be fitted."""
    from interact_ood.detection.resolving import may_need_training, resolve_score

    scores, source = [resolve_score(name, also=also) for name in dict.fromkeys(names)], options["train_dataset"]
    fitted = [score for score in scores for model in models if may_need_training(score, model)]
    if not fitted or not (source or options["dataset"]):
        return scores, None
    # A detector of the user's may be fitted already, and then a set need not have a training split.
    with suppress(*[InputError] * (not source and not any(isinstance(score, str) for score in fitted))):
        return scores, dataset_from(options, source or options["dataset"], "train")
    return scores, None


def ood_sets_from(options: Options) -> Options:
    return {kind: [dataset_from(options, name, "test") for name in options[kind]] for kind in ("ood", "near", "far")}


def selection_from(options: Options) -> Options:
    seed = options["seed"] if options["image_seed"] is None else options["image_seed"]
    return pick(options, "limit", "indices") | {"image_seed": seed}


def take_share(options: Options) -> bool:
    """Whether this is a process of torchrun. If so, narrows the shard to its part, and takes its GPU."""
    index, count = check_shard(options["shard"])
    if (launched := torchrun_shard()) is None:
        return False
    import torch

    rank, processes = launched
    options["shard"] = index + count * rank, count * processes
    if options["device"] in (None, "cuda") and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    return True
