"""`load_model`. It is here and not in models/, because it rebuilds the heads that training methods define."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..models import zoo
from ..models.checkpoints import read_weights
from ..models.classifier import Classifier
from ..models.external import own_classifier
from ..models.hugging_face import PREFIX, take_own_processor
from ..models.layouts import describe_small_network
from ..models.loading import (
    canonical_name,
    class_names,
    find_device,
    is_foreign,
    is_users,
    named_classifier,
    set_preprocessing,
)
from ..models.networks import Network, build_trunk
from ..models.preprocessing import SMALL_IMAGE, Preprocessing
from ..models.splitting import with_heads
from ..models.state_dicts import State, load_strictly
from ..models.switches import apply_switches, checked_switches, rebuild
from ..models.trained import RESUME_PREFIX, checkpoint_file, read_description
from ..support.errors import advised, require_known
from ..support.guard import seeded, without_wrappers
from .settings import network_kinds


def load_model(
    model: str | nn.Module | None = None,
    checkpoint: str | PathLike[str] | None = None,
    *,
    logits: str | None = None,
    input_size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    classes: str | PathLike[str] | Sequence[str] | None = None,
    device: str | torch.device | None = None,
    untrained: bool = False,
    seed: int = 0,
    data_size: int | None = None,
    assume: Mapping[str, Any] | None = None,
) -> Classifier:
    """Build a classifier and load its weights. Weights are never random unless `untrained` asks for that.

    Args:
        model: A built-in or torchvision name, "zoo:METHOD", "timm:NAME", "hf:NAME" or such a model's folder,
            "module:function", or a module. By default what the checkpoint holds, or else ImageNet ResNet-18.
        checkpoint: A PyTorch or safetensors file, or a folder of `train`. Without one, pretrained ImageNet
            weights are downloaded and cached: timm's a1_in1k for resnet18 and resnet50, and otherwise torchvision's.
        logits: Which logit function to use, if the model has several. T2FNorm has "classifying", W h / (tau |h|) + b,
            and "scoring", W h / tau + b, or as in OpenOOD W h + b if it was fine-tuned from another method's weights.
            CSI has "classifying" and "ensemble", its joint head averaged over four rotations of the masked image.
            Your own module lists names in `logit_functions`, and takes one as the second argument of `forward`.
        input_size, mean, std: Replace the model's own or assumed preprocessing; pixels are in [0, 1]. One mean makes a
            one-channel model. Up to a size of 64 the model sees the whole image; above, its own margin is cropped off.
        classes: Names in logit order: a list, text with commas, a file with one per line, "cifar10", "cifar100" or
            "imagenet". For a set whose labels count from 1, give their range, as in "1-102".
        device: By default CUDA if there is one. A module given as `model` stays where it is. Apple's "mps"
            is refused, as it has no float64.
        untrained: Initialise at random, as a control.
        seed: Of any random initialisation.
        data_size: The side of the images to come. It decides only where model and checkpoint do not.
        assume: What else a checkpoint cannot tell: "weights", "stem_pool", "stem_stride", "transform_input",
            "fine_tuned", "check_statistics", "resize", "crop_mode" and "interpolation".
    """
    model, checkpoint = zoo.from_zoo(without_wrappers(model), checkpoint)
    if untrained and checkpoint is not None:
        raise advised("{untrained} and a {checkpoint} or zoo model contradict each other: give one.")
    if untrained and is_users(model):
        raise advised("{untrained} is for named architectures. Your own model has the weights that it comes with.")
    weights = description = None
    source, switches = f"untrained (seed {seed})" if untrained else "", checked_switches(assume)
    if checkpoint is None and "weights" in switches:
        raise advised("Choosing weights needs a {checkpoint}.")
    if checkpoint is not None:
        path = checkpoint_file(Path(checkpoint))
        weights, description = read_weights(path, switches.get("weights")), read_description(path)
        source = f"{path.resolve().parent.name}/{path.name}" if description else path.name
        source = zoo.PREFIX + path.stem if path.parent == zoo.FOLDER else source
    size = input_size or (data_size if data_size and data_size <= SMALL_IMAGE else 224)
    with seeded(seed):
        if weights is not None and description is not None:
            classifier = _self_described(description, weights.whole, source, model)
        elif isinstance(model, Classifier) and weights is None:
            classifier = copy.copy(model)
            classifier.assumptions, classifier.switches = dict(model.assumptions), dict(model.switches)
        elif isinstance(model, nn.Module):
            classifier = own_classifier(model, type(model).__name__, type(model), weights, source, size)
        else:
            classifier = named_classifier(model, weights, source, untrained, size, network_kinds().values())
    if description is not None or not isinstance(model, nn.Module):
        classifier.eval()
        device = device or "default"
    if weights is not None and description is None:
        classifier.assumptions |= weights.assumptions
        classifier.recorded_accuracy = weights.accuracy

    if switches or any(given is not None for given in (input_size, mean, std, logits)):
        classifier._measured = {}
    if mean is None and classifier.is_users and "statistics" in classifier.assumptions:
        take_own_processor(classifier)
    if mean is not None or "statistics" in classifier.assumptions:
        classifier.checks_statistics = True
    set_preprocessing(classifier, input_size, mean, std)
    apply_switches(classifier, switches)
    if "resizing" in classifier.assumptions:
        classifier.assumptions["resizing"] = classifier.preprocessing.resizing()
    if classifier.is_backbone:
        classifier.score = "knn"
    if classes is not None:
        classifier.classes = class_names(classes)
        classifier.assumptions.pop("classes", None)
    if logits is not None:
        require_known("logits", logits, classifier.logit_functions, "logit function")
        classifier.logit_function, classifier.logits_chosen = logits, True
    return classifier if device is None else classifier.to(find_device(None if device == "default" else device))


def _self_described(
    description: dict[str, Any], state: State, source: str, model: str | nn.Module | None
) -> Classifier:
    """A checkpoint that `train` wrote."""
    settings, architecture, classes = description["settings"], description["architecture"], description["classes"]
    name, steps = settings["model"], settings["preprocessing"]
    plain_steps: Any = {key: value for key, value in steps.items() if key not in ("processor", "shape")}
    preprocessing = Preprocessing(**plain_steps | {"mean": tuple(steps["mean"]), "std": tuple(steps["std"])})
    if architecture["family"] == "user":
        # The name of a user's function is only ever taken from the caller: a file must not choose code to run.
        if model is None or (isinstance(model, str) and ":" not in model):
            raise advised(
                f"{source} is a model of your own ({name}).", "Name it again with {model}, as files run no code."
            )
        classifier = load_model(copy.deepcopy(model), device="cpu")
    elif model is not None and not (
        isinstance(model, str)
        and name in ((model, PREFIX + model) if is_foreign(model) or ":" in model else [canonical_name(model)])
    ):
        raise advised(f"{source} holds a {name}.", "Leave out {model}.")
    elif architecture["family"] == "32 px":
        network = Network(*build_trunk(name, architecture["projection"]), len(classes))
        classifier = Classifier(network, name=name, variant="", weights="", preprocessing=preprocessing)
    else:
        classifier = named_classifier(name if is_foreign(name) else canonical_name(name), None, source, True, 224)

    if "processor" in steps:
        if classifier.preprocessing.processor is None:
            problem = f"{source} was trained with a Hugging Face processor."
            raise advised(problem, "Give the Hugging Face model that has it as {model}.")
        preprocessing = replace(preprocessing, processor=classifier.preprocessing.processor)
    classifier.preprocessing = preprocessing
    classifier.checks_statistics = None
    classifier.multi_label = False
    rebuild(classifier, architecture.get("switches", {}))
    classifier.network = with_heads(classifier, network_kinds()[architecture["network"]], len(classes))
    # Older checkpoints do not say it, but record their start.
    began_trained = description["started_from"] not in ("scratch", "the module's own weights")
    classifier.network.fine_tuned = architecture.get("fine_tuned", began_trained)
    held_out = description["log"][-1].get("validation_accuracy")
    classifier.recorded_accuracy = description.get("measured", {}).get("accuracy", held_out)
    if description.get("without_projector"):
        del classifier.network.projector
    load_strictly(
        classifier.network, {key: state[key] for key in state if not key.startswith(RESUME_PREFIX)}, source, name
    )
    if architecture["family"] == "32 px":
        classifier.variant = describe_small_network(name, classifier.network)
    else:
        classifier.variant = re.sub(r"(, \d+ classes)?$", f", {len(classes)} classes", classifier.variant, count=1)
    classifier.variant += f", trained with {settings['method']}"
    classifier.weights, classifier.classes, classifier.assumptions = source, tuple(classes), {}
    classifier.logit_function, classifier.score = classifier.logit_functions[0], description["score"]
    classifier.trained_as = {key: settings[key] for key in ("method", "seed", "constants")}
    classifier.trained_as |= {key: description[key] for key in ("dataset", "outliers", "uses_labels")}
    classifier._epoch = done = len(description["log"])
    if measured := description.get("measured"):
        aurocs = {name: found["auroc"] for name, found in measured.items() if isinstance(found, dict)}
        figures = {key: measured[key] for key in ("accuracy", "score")}
        figures |= {"auroc": aurocs, "dataset": description["dataset"].removesuffix(" train") + " test"}
        classifier._measured = {classifier.fingerprint(): figures}
    if done < description["epochs"]:
        headless = "" if description["log"][-1]["stage"] == description["stages"][-1] else ", classifier untrained"
        classifier.weights += f" (epoch {done} of {description['epochs']}{headless})"
        classifier.trained_as["unfinished_at"] = done
    return classifier
