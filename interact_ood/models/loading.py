"""`load_model`: build or restore a classifier, apply the user's options, and move it to a device."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..support.errors import input_error, spell, unknown_name_error
from ..support.seeding import seeded
from ..support.wrappers import without_wrappers
from . import zoo
from .building import build_classifier
from .checkpoints import read_weights
from .classifier import Classifier
from .devices import find_device
from .hugging_face import with_own_processor
from .names import is_users
from .options import with_classes, with_input_size, with_statistics
from .preprocessing import IMAGENET_SIZE, SMALL_IMAGE
from .restoring import restore_classifier
from .switches import apply_switches, changes_network, checked_switches
from .trained import checkpoint_file, read_description
from .zero_shot import as_zero_shot


def load_model(
    model: str | nn.Module | None = None,
    checkpoint: str | PathLike[str] | None = None,
    *,
    logits: str | None = None,
    input_size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    classes: str | PathLike[str] | Sequence[str] | None = None,
    prompt: str | None = None,
    device: str | torch.device | None = None,
    untrained: bool = False,
    seed: int = 0,
    data_size: int | None = None,
    assume: Mapping[str, Any] | None = None,
) -> Classifier:
    """Build a classifier and load its weights.

    Weights are never random unless `untrained` asks for that.

    Args:
        model: A built-in or torchvision name, "zoo:METHOD", "timm:NAME", "hf:NAME" or such a model's folder,
            "module:function", or a module. By default what the checkpoint holds, or else ImageNet ResNet-18.
        checkpoint: A PyTorch or safetensors file, or a folder of `train`. Without one, pretrained ImageNet
            weights are downloaded and cached: timm's a1_in1k for resnet18 and resnet50, and otherwise torchvision's.
        logits: Which logit function to use, if the model has several. T2FNorm has "classifying", W h / (tau |h|) + b,
            and "scoring", W h / tau + b, or as in OpenOOD W h + b if it was fine-tuned from another method's weights.
            CSI has "classifying" and "ensemble", its joint head averaged over four rotations of the masked image.
            Your own module lists names in `logit_functions`, and takes one as the second argument of `forward`.
        input_size, mean, std: Replace the model's own or assumed preprocessing. `mean` and `std` are for pixels from 0
            to 1, and one number each makes a one-channel model. With a size of up to 64, the model sees the whole
            image. With a larger one, the edges are cropped off, in the proportion that the model's own preprocessing
            has.
        classes: Names in logit order: a list, text with commas, a file with one per line, "cifar10", "cifar100" or
            "imagenet". For a set whose labels count from 1, give their range, as in "1-102". A CLIP or SigLIP model
            becomes a zero-shot classifier of these classes.
        prompt: The text of each class of a zero-shot model, with {} for its name. By default "a photo of a {}".
        device: By default CUDA if there is one. A module given as `model` stays where it is. Apple's "mps"
            is refused, as it has no float64.
        untrained: Initialise at random, as a control.
        seed: Fixes any random initialisation.
        data_size: The side of the images that the model will get. It chooses the input size only where the model and
            the checkpoint leave that open.
        assume: Facts that a checkpoint does not record, as a dict with any of the keys "weights", "stem_pool",
            "stem_stride", "transform_input", "fine_tuned", "check_statistics", "resize", "crop_mode" and
            "interpolation".
    """
    model, checkpoint = zoo.from_zoo(without_wrappers(model), checkpoint)
    if untrained and checkpoint is not None:
        raise input_error("{untrained} and a {checkpoint} or zoo model contradict each other: give one.")
    if untrained and is_users(model):
        raise input_error("{untrained} is for named architectures. Your own model has the weights that it comes with.")
    switches = checked_switches(assume)
    if checkpoint is None and "weights" in switches:
        raise input_error("Choosing weights with {assume} needs a {checkpoint} that holds them.")

    size = input_size or _likely_size(data_size)
    with seeded(seed):
        if checkpoint is None:
            source = f"untrained (seed {seed})" if untrained else ""
            classifier = build_classifier(model, None, source, untrained, size)
        else:
            classifier = _from_checkpoint(model, checkpoint_file(Path(checkpoint)), switches.get("weights"), size)

    # A module that the caller gave keeps its mode, its device and its layers.
    shares_callers_module = classifier is model or classifier.network is model
    if not shares_callers_module:
        classifier.eval()
    elif changes_network(switches):
        classifier = copy.deepcopy(classifier)

    if switches or any(option is not None for option in (input_size, mean, std, logits)):
        classifier = classifier.with_record(replace(classifier.record, measured=None))
    classifier = _with_input_options(classifier, input_size, mean, std, switches)
    classifier = _with_output_options(classifier, classes, logits)
    if classes is not None or prompt is not None:
        classifier = as_zero_shot(classifier, prompt)
    if device is None and shares_callers_module:
        return classifier
    return classifier.to(find_device(device))


def _likely_size(data_size: int | None) -> int:
    return data_size if data_size and data_size <= SMALL_IMAGE else IMAGENET_SIZE


def _from_checkpoint(model: str | nn.Module | None, path: Path, wanted_weights: str | None, size: int) -> Classifier:
    weights = read_weights(path, wanted_weights)
    description = read_description(path)
    if description is None:
        classifier = build_classifier(model, weights, path.name, untrained=False, size=size)
        return classifier.with_record(replace(classifier.record, recorded_accuracy=weights.accuracy))
    is_shipped = path.parent == zoo.FOLDER
    source = zoo.PREFIX + path.stem if is_shipped else f"{path.resolve().parent.name}/{path.name}"
    return restore_classifier(description, weights.whole, source, model)


def _with_input_options(
    classifier: Classifier,
    input_size: int | None,
    mean: Sequence[float] | None,
    std: Sequence[float] | None,
    switches: Mapping[str, Any],
) -> Classifier:
    if mean is None:
        classifier = with_own_processor(classifier)
    record = classifier.record
    if input_size is not None:
        record = with_input_size(record, input_size)
    record = with_statistics(record, mean, std)
    classifier = apply_switches(classifier.with_record(record), switches)
    if "resizing" not in classifier.assumptions:
        return classifier
    return classifier.with_record(classifier.record.assuming(resizing=classifier.preprocessing.resizing()))


def _with_output_options(
    classifier: Classifier, classes: str | PathLike[str] | Sequence[str] | None, logits: str | None
) -> Classifier:
    record = classifier.record
    if classifier.is_backbone:
        record = replace(record, score="knn")
    if classes is not None:
        record = with_classes(record, classes)
    if logits is not None:
        if logits not in classifier.logit_functions:
            hint = f"For this model, {spell('logits')} takes: {', '.join(classifier.logit_functions)}."
            raise unknown_name_error("logits", logits, classifier.logit_functions, hint, kind="logit function")
        record = replace(record, chosen_logits=logits)
    return classifier.with_record(record)
