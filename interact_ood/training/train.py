"""Train a classifier with one of the methods, resumably."""

import json
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..datasets.from_python import Images, as_image_set
from ..datasets.image_set import with_all_labels
from ..datasets.members import SetDigest
from ..models.classifier import Classifier
from ..models.devices import find_device
from ..models.names import is_users
from ..models.networks import Network
from ..models.preprocessing import Preprocessing
from ..models.splitting import with_heads
from ..models.zoo import from_zoo
from ..reports.report import Report
from ..support.errors import input_error, spell
from ..support.precision import require_float64
from ..support.seeding import seeded
from ..support.version import library_versions
from . import distributed
from .data import Pixels, TrainingData, pixel_statistics
from .inputs import (
    Arrays,
    classes_and_labels,
    preprocessing_for_floats,
    read_arrays,
    require_suitable_outliers,
    require_trainable_inputs,
    split_off_validation,
    starting_model,
)
from .loop import Trainer
from .loss_digest import loss_digest, runs_own_code
from .method import Method
from .recipe import Recipe
from .record import TrainingRecord
from .resuming import Basis, claim_folder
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
    """Train a classifier, plainly or by a method that is meant to help OOD detection.

    The folder `out` receives model.safetensors, log.csv and log.png, and `load_model(checkpoint=out)` loads the model.
    The checkpoint is replaced after each epoch, and the last epoch is the result; no test set is read. Images left over
    after an epoch's last full batch are not used in that epoch.

    After an interruption, the same call carries on. On a CPU with the same number of threads, that gives the same
    weights bit for bit. A folder that holds other work is refused. A loss that is not finite stops the training, and
    leaves the last checkpoint as it was.

    Args:
        method: A built-in method's name, "module:Class", or a subclass of `Method`.
        model: As for `load_model`. A name starts from scratch unless there is a checkpoint. A module is copied
            and taken to be fresh; to fine-tune one, pass it through `load_model` with its input statistics.
        images: The labelled training set, in any form that `evaluate` takes. It must have no random augmentation,
            since each method brings its own. Floats reach the network as they are, but for that augmentation.
        checkpoint: Weights to start from.
        new_head: Replace the last layer of those weights, to learn other classes.
        outliers: OOD images, for the methods that train on some, such as "oe".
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
        keep_every: With n, also keep the checkpoint of every n-th epoch.
        **constants: Any constant of the method or optimiser, such as `epochs=10, lr=0.05, tau=0.04`. `warmup`
            and `milestones` are fractions of the run.

    Returns:
        The log of all epochs.
    """
    images = with_all_labels(as_image_set(images, "the training set", kept=True))
    outliers = None if outliers is None else as_image_set(outliers, "the outliers", kept=True)
    kind = find_method(method)
    folder = Path(out)
    model, checkpoint = from_zoo(model, checkpoint)
    require_suitable_outliers(kind, images, outliers)
    split = split_off_validation(images, limit, validation, kind.uses_labels)

    fine_tuning = checkpoint is not None or isinstance(model, Classifier)
    has_weights = fine_tuning or is_users(model)
    if kind.needs_trained_start and not has_weights:
        warnings.warn(
            f"{kind.name} is meant to start from a trained model; from scratch it may never learn. Give such weights "
            f"as {spell('checkpoint')}.",
            stacklevel=2,
        )
    start = starting_model(
        model, images, checkpoint=checkpoint, input_size=input_size, mean=mean, std=std, assume=assume, seed=seed
    )
    are_floats = images.shape is not None
    if are_floats and not fine_tuning:
        steps = preprocessing_for_floats(images, start.preprocessing, statistics_given=mean is not None)
        start = start.with_record(replace(start.record, preprocessing=steps))
    require_trainable_inputs(start, [images] if outliers is None else [images, outliers])
    classes, labels = classes_and_labels(images, start, keeps_head=has_weights and not new_head)
    configured, recipe = configure(kind, preset, constants, len(classes), fine_tuning)
    job = _Job(
        method=configured,
        recipe=recipe,
        preset=preset,
        seed=seed,
        start=start,
        has_weights=has_weights,
        fine_tuning=fine_tuning,
        new_head=new_head,
        classes=classes,
        dataset_name=images.name,
        outliers_name=None if outliers is None else outliers.name,
    )

    with ExitStack() as stack:
        own_device = stack.enter_context(distributed.process_group(find_device(device)))
        require_float64(own_device)
        is_first = distributed.rank() == 0
        progress = progress and is_first
        arrays = read_arrays(images, labels, split, outliers, start.preprocessing, progress)
        preprocessing = start.preprocessing
        channels = len(preprocessing.mean)
        if mean is None and not fine_tuning and not are_floats:
            data_mean, data_std = pixel_statistics(arrays.pixels, channels)
            preprocessing = replace(preprocessing, mean=data_mean, std=data_std)

        image_digest = SetDigest(images, split.training, progress).labelled(labels)
        outlier_digest = None if outliers is None else SetDigest(outliers, progress=progress).unlabelled[:16]
        # It describes the start, so it is taken before the network is built from it.
        basis = job.basis(arrays, image_digest, outlier_digest, preprocessing)

        network = job.build_network()
        data = _on_device(arrays, preprocessing, seed, own_device)
        trainer = Trainer(network, configured, recipe, data, _half_precision(own_device) if mixed_precision else None)
        earlier = claim_folder(folder, basis, arrays, stack)
        if earlier is not None:
            trainer.resume(earlier.tensors, earlier.log)

        description = job.description(basis, trainer, len(arrays.held_out_labels))
        held_out = Pixels(arrays.held_out_pixels, own_device, channels)
        record = TrainingRecord(folder, description, trainer, held_out, arrays.held_out_labels, keep_every)
        try:
            trainer.run(record.add_epoch if is_first else lambda row: None, compiled=compile, progress=progress)
        finally:
            if is_first:
                record.write_log()
    return record.report()


@dataclass(frozen=True, kw_only=True)
class _Job:
    """What one call of `train` asks for, apart from its pixels."""

    method: Method
    recipe: Recipe
    preset: str
    seed: int
    start: Classifier
    has_weights: bool  # whether the start's weights are the user's, and not drawn from the seed
    fine_tuning: bool  # whether they are also trained
    new_head: bool
    classes: list[str]
    dataset_name: str
    outliers_name: str | None

    def basis(
        self, arrays: Arrays, image_digest: str, outlier_digest: str | None, preprocessing: Preprocessing
    ) -> Basis:
        start = self.start.identity() if self.has_weights else None
        outliers = arrays.outliers
        settings = {
            "method": self.method.name,
            "model": self.start.name,
            "start": "scratch" if start is None else start.weights,
            "new_head": self.new_head,
            "constants": asdict(self.recipe) | self.method.constants,
            "preprocessing": preprocessing.settings(),
            "images": f"{len(arrays.labels)}, set {image_digest}",
            "outliers": None if outliers is None else f"{len(outliers)}, set {outlier_digest}",
            "seed": self.seed,
        }
        return Basis(json.loads(json.dumps(settings, default=repr)), start, self._loss_digest())

    def _loss_digest(self) -> str | None:
        if distributed.rank() != 0 or not runs_own_code(self.start, type(self.method)):
            return None
        return loss_digest(self.start, self.method, self.recipe, len(self.classes))

    def build_network(self) -> Network:
        """Give the start the method's heads, and set the method up on the result."""
        method = self.method
        network_class = network_kinds()[method.network_kind]
        has_other_heads = type(self.start.network) is not network_class
        was_converted = getattr(self.start.network, "fine_tuned", False)
        with seeded(self.seed + 1):  # the trunk drew from `seed`
            network = with_heads(self.start, network_class, len(self.classes), self.new_head)
            if method.needs_features and isinstance(network.head, nn.Identity):
                problem = (
                    f"{method.name} needs a network whose last step is a linear layer, and {self.start.name}'s is not."
                )
                raise input_error(problem, "Choose another {model} or {method}.")
            network.fine_tuned = self.fine_tuning and (has_other_heads or was_converted)
            method.setup(network)
        return network

    def description(self, basis: Basis, trainer: Trainer, n_held_out: int) -> dict[str, Any]:
        """Return what each checkpoint says of itself, apart from its log."""
        architecture = {"network": self.method.network_kind, "fine_tuned": trainer.network.fine_tuned}
        return {
            "settings": basis.settings,
            "architecture": architecture | self.start.blueprint,
            "rehearsal": basis.loss_digest,
            "start_identity": None if basis.start is None else basis.start.as_json(),
            "classes": self.classes,
            "score": self.method.score,
            "uses_labels": self.method.uses_labels,
            "dataset": self.dataset_name,
            "outliers": self.outliers_name,
            "preset": self.preset,
            "started_from": self._started_from(),
            "epochs": trainer.epochs,
            "stages": [stage.name for stage in trainer.stages],
            "validation_images": n_held_out,
            "provenance": {
                **library_versions("torch"),
                "device": trainer.device.type,
                "processes": distributed.world_size(),
                "half_precision": None if trainer.half is None else str(trainer.half),
            },
        }

    def _started_from(self) -> str:
        if self.fine_tuning:
            return self.start.weights
        return "the module's own weights" if self.has_weights else "scratch"


def _on_device(arrays: Arrays, preprocessing: Preprocessing, seed: int, device: torch.device) -> TrainingData:
    channels = len(preprocessing.mean)
    pixels = Pixels(arrays.pixels, device, channels)
    labels = torch.from_numpy(arrays.labels).to(device)
    outliers = None if arrays.outliers is None else Pixels(arrays.outliers, device, channels)
    return TrainingData(pixels, labels, outliers, preprocessing, seed)


def _half_precision(device: torch.device) -> torch.dtype | None:
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
