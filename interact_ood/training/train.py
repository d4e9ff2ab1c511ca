"""Train a classifier with one of the methods, resumably."""

import json
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..datasets.from_python import Images, as_image_set
from ..datasets.image_set import with_all_labels
from ..datasets.members import shared_images
from ..detection.inference import fitted_pixels
from ..models.classifier import Classifier
from ..models.devices import find_device
from ..models.names import is_users
from ..models.splitting import with_heads
from ..models.zoo import from_zoo
from ..reports.report import Report
from ..support.errors import InputError, spell
from ..support.guard import require_float64, seeded
from ..support.version import versions
from . import distributed
from .data import Pixels, TrainingData, digest, pixel_statistics
from .inputs import (
    classes_and_labels,
    earlier_work,
    for_floats,
    require_trainable_inputs,
    split_off_validation,
    starting_model,
)
from .loop import Trainer
from .method import Method
from .record import TrainingRecord
from .rehearsal import rehearsal, runs_own_code
from .settings import configure, find_method, network_kinds


def train(
    method: str | type[Method],
    model: str | nn.Module | None,
    images: Images,
    out: str | PathLike[str],
    *,
    checkpoint: str | PathLike[str] | None = None,
    new_head: bool = False,
    outliers: Images | None = None,
    preset: str = "official",
    limit: int | None = None,
    validation: float = 0,
    seed: int = 0,
    input_size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    assume: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
    mixed_precision: bool = True,
    compile: bool = False,
    keep_every: int = 0,
    progress: bool = True,
    **constants: Any,
) -> Report:
    """Train into the folder `out`, or carry on where the same call stopped. `load_model(checkpoint=out)` loads it.

    The folder receives model.safetensors, log.csv and log.png. The checkpoint is replaced after each epoch, and the
    last epoch is the result; no test set is read. On a CPU with the same number of threads, carrying on gives the same
    weights bit for bit. A folder that holds other work is refused, and a loss that is not finite stops the run and
    spares the checkpoint. Images left over from an epoch's last full batch sit that epoch out.

    Args:
        method: A built-in method's name, "module:Class", or a subclass of `Method`.
        model: As for `load_model`. A name starts from scratch unless there is a checkpoint. A module is copied
            and taken to be fresh; to fine-tune one, pass it through `load_model` with its input statistics.
        images: The labelled training set, in any form that `evaluate` takes. It must have no random augmentation,
            since each method brings its own. Floats reach the network as they are, but for that augmentation.
        checkpoint: Weights to start from.
        new_head: Give those weights a fresh head, as other classes need.
        outliers: For the methods that train on some.
        preset: "official" is the method's published recipe; "openood" and "cheng" are common protocols: 100
            epochs of SGD with momentum 0.9, weight decay 5e-4, batches of 128 and a cosine schedule. The first has lr
            0.1 with Nesterov's momentum. The second has lr 0.01, from the supplement of Cheng, Jiang and Li; its
            batch size and schedule are our reading.
        limit: Use only this many images, balanced over classes.
        validation: The fraction of them to hold out, for an accuracy in each epoch's log. `seed` changes neither
            that split nor the images of `limit`.
        input_size, mean, std: By default the checkpoint's, or from scratch the data's own. Images of up
            to 64 px get the 32 px ResNets.
        assume: As for `load_model`.
        mixed_precision: On CUDA, run the trunk in half precision.
        compile: Pass the trunk through `torch.compile`.
        keep_every: Also keep the checkpoint of every such epoch.
        **constants: Any constant of the method or optimiser, such as `epochs=10, lr=0.05, tau=0.04`. `warmup`
            and `milestones` are fractions of the run.

    Returns:
        The log of all epochs.
    """
    images = with_all_labels(as_image_set(images, "the training set", kept=True))
    outliers = None if outliers is None else as_image_set(outliers, "the outliers", kept=True)
    kind, folder, (model, checkpoint) = find_method(method), Path(out), from_zoo(model, checkpoint)
    if kind.needs_outliers != (outliers is not None):
        advice = "needs outliers: give a folder or array with" if kind.needs_outliers else "uses no outliers: leave out"
        raise InputError(f"{kind.name} {advice} {spell('outliers')}.", setting="outliers")
    if outliers is not None and shared_images(outliers, images):
        raise InputError(f"{outliers.name} has images of the training set, so it cannot be the outliers too.")
    training_indices, held_out = split_off_validation(images, limit, validation, kind.uses_labels)
    fine_tuning = checkpoint is not None or isinstance(model, Classifier)
    own_weights = fine_tuning or is_users(model)
    if kind.needs_trained_start and not own_weights:
        warnings.warn(
            f"{kind.name} is meant to start from a trained model; from scratch it may never learn.", stacklevel=2
        )
    start = starting_model(model, checkpoint, images, input_size, mean, std, seed, assume)
    if images.shape is not None and not fine_tuning:
        steps = for_floats(images, start.preprocessing, mean is not None)
        start = start.with_record(replace(start.record, preprocessing=steps))
    require_trainable_inputs(start, [images] if outliers is None else [images, outliers])
    same_heads = type(start.network) is network_kinds()[kind.network_kind]
    converted = fine_tuning and (not same_heads or getattr(start.network, "fine_tuned", False))
    classes, labels = classes_and_labels(images, start, own_weights and not new_head)
    chosen, recipe = configure(kind, preset, constants, len(classes), fine_tuning)

    with ExitStack() as stack:
        place = stack.enter_context(distributed.process_group(find_device(device)))
        require_float64(place)
        first, progress = distributed.rank() == 0, progress and distributed.rank() == 0
        (pixels, used), (held_pixels, held) = (
            fitted_pixels(images, part, start.preprocessing, progress) for part in (training_indices, held_out)
        )
        extra = (
            None
            if outliers is None
            else fitted_pixels(outliers, range(len(outliers)), start.preprocessing, progress)[0]
        )
        if not len(pixels) or (extra is not None and not len(extra)):
            raise InputError("None of the training images, or none of the outliers, can be read.")
        preprocessing, channels = start.preprocessing, len(start.preprocessing.mean)
        if mean is None and not fine_tuning and images.shape is None:
            own_mean, own_std = pixel_statistics(pixels, channels)
            preprocessing = replace(preprocessing, mean=own_mean, std=own_std)

        settings = {
            "method": kind.name,
            "model": start.name,
            "start": start.fingerprint() if own_weights else "scratch",
            "new_head": new_head,
            "constants": asdict(recipe) | chosen.constants,
            "preprocessing": preprocessing.settings(),
            "images": f"{len(used)}, digest {digest(pixels, labels[used])}",
            "outliers": None if extra is None else f"{len(extra)}, digest {digest(extra)}",
            "seed": seed,
        }
        settings = json.loads(json.dumps(settings, default=repr))
        code = rehearsal(start, chosen, recipe, len(classes)) if first and runs_own_code(start, kind) else None
        with seeded(seed + 1):  # the trunk drew from `seed`
            network = with_heads(start, network_kinds()[kind.network_kind], len(classes), new_head)
            if kind.needs_features and isinstance(network.head, nn.Identity):
                raise InputError(
                    f"{kind.name} needs a network whose last step is a linear layer, and {start.name}'s is not."
                )
            network.fine_tuned = converted
            chosen.setup(network)
        data = TrainingData(
            Pixels(pixels, place, channels),
            torch.from_numpy(labels[used]).to(place),
            None if extra is None else Pixels(extra, place, channels),
            preprocessing,
            seed,
        )
        trainer = Trainer(network, chosen, recipe, data, _half_precision(place) if mixed_precision else None)
        if (earlier := earlier_work(folder, settings, code, stack)) is not None:
            trainer.resume(*earlier)

        description = {
            "settings": settings,
            "architecture": {"network": kind.network_kind, "fine_tuned": converted, **start.blueprint},
            "rehearsal": code,
            "classes": classes,
            "score": kind.score,
            "uses_labels": kind.uses_labels,
            "dataset": images.name,
            "outliers": outliers and outliers.name,
            "preset": preset,
            "started_from": start.weights if fine_tuning else "the module's own weights" if own_weights else "scratch",
            "epochs": trainer.epochs,
            "stages": [stage.name for stage in trainer.stages],
            "validation_images": len(held),
            "provenance": {
                **versions("torch"),
                "device": place.type,
                "processes": distributed.world_size(),
                "half_precision": trainer.half and str(trainer.half),
            },
        }
        record = TrainingRecord(
            folder, description, trainer, Pixels(held_pixels, place, channels), labels[held], keep_every
        )
        try:
            trainer.run(record.add_epoch if first else lambda row: None, compiled=compile, progress=progress)
        finally:
            if first:
                record.write_log()
    return record.report()


def _half_precision(device: torch.device) -> torch.dtype | None:
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
