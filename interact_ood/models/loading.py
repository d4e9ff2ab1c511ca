"""From a name and a checkpoint to a classifier."""

import copy
import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..class_names import CIFAR_CLASSES
from ..engine.guard import without_wrappers
from ..errors import InputError, brief, unknown
from ..text_files import read_lines
from . import CIFAR_MODELS, DEFAULT_MODEL, zoo
from .checkpoints import State, load_strictly, read_checkpoint
from .classifier import Classifier
from .external import build_from_factory, own_classifier, timm_classifier
from .imagenet import guess_resnet, imagenet_classes, imagenet_classifier, torchvision_names
from .layouts import cifar_classifier, describe_small_network, has_cifar_stem
from .networks import Network, build_trunk
from .preprocessing import CIFAR10, SMALL_IMAGE, Preprocessing
from .splitting import with_heads
from .trained import checkpoint_file, network_state, read_description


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
) -> Classifier:
    """Build a classifier and load its weights. Weights are never random unless `untrained` asks for that.

    Args:
        model: A built-in or torchvision name, "zoo:METHOD", "timm:NAME", "module:function", or a module. By
            default what the checkpoint holds, or without one ImageNet ResNet-18.
        checkpoint: A PyTorch or safetensors file, or a folder of `train`. Without one, pretrained ImageNet
            weights are downloaded.
        logits: Which logit function to use, if the model has several.
        input_size, mean, std: Replace the model's own or assumed preprocessing; pixels are in [0, 1].
        classes: Names in logit order: a list, a file with one per line, "cifar10", "cifar100" or "imagenet".
        device: By default CUDA if there is one. A module given as `model` stays where it is.
        untrained: Initialise at random, as a control.
        seed: Of any random initialisation.
        data_size: The side of the images to come. It decides only where model and checkpoint do not.
    """
    model, checkpoint = zoo.from_zoo(without_wrappers(model), checkpoint)
    if untrained and checkpoint is not None:
        raise InputError("--untrained and a --checkpoint or zoo model contradict each other: give one.")
    if untrained and is_users(model):
        raise InputError("--untrained is for named architectures. Your own model has the weights that it comes with.")
    state = description = None
    source = f"untrained (seed {seed})" if untrained else ""
    if checkpoint is not None:
        path = checkpoint_file(Path(checkpoint))
        state, description = read_checkpoint(path), read_description(path)
        source = f"{path.resolve().parent.name}/{path.name}" if description else path.name
        source = zoo.PREFIX + path.stem if path.parent == zoo.FOLDER else source
    size = input_size or (data_size if data_size and data_size <= SMALL_IMAGE else 224)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if state is not None and description is not None:
            classifier = _self_described(description, state, source, model)
        elif isinstance(model, nn.Module):
            classifier = own_classifier(model, type(model).__name__, type(model), state, source, size)
        else:
            classifier = _named(model, state, source, untrained, size)
    if classifier.network is not model:
        classifier.eval()
        device = device or "default"

    _set_preprocessing(classifier, input_size, mean, std)
    if classes is not None:
        classifier.classes = _class_names(classes)
        classifier.assumptions.pop("classes", None)
    if logits is not None:
        if logits not in classifier.logit_functions:
            raise unknown("logit function", logits, classifier.logit_functions)
        classifier.logit_function = logits
    return classifier if device is None else classifier.to(find_device(None if device == "default" else device))


def is_users(model: str | nn.Module | None) -> bool:
    """Whether the user's code builds it, with whatever weights it likes."""
    return isinstance(model, nn.Module) or (
        model is not None and ":" in model and not model.startswith(("timm:", zoo.PREFIX))
    )


def find_device(device: str | torch.device | None) -> torch.device:
    """By default CUDA, if there is one."""
    try:
        found = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if found.type != "cuda" or found.index is not None:
            return torch.empty(0, device=found).device
        return torch.device("cuda", torch.cuda.current_device())
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"Cannot use the device {device!r} ({brief(error)}). Try --device cpu.") from error


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def _self_described(
    description: dict[str, Any], state: State, source: str, model: str | nn.Module | None
) -> Classifier:
    """A checkpoint that `train` wrote."""
    settings, architecture, classes = description["settings"], description["architecture"], description["classes"]
    name, steps = settings["model"], settings["preprocessing"]
    preprocessing = Preprocessing(**steps | {"mean": tuple(steps["mean"]), "std": tuple(steps["std"])})
    if architecture["family"] == "user":
        # The name of a user's function is only ever taken from the caller: a file must not choose code to run.
        if model is None or (isinstance(model, str) and ":" not in model):
            raise InputError(
                f"{source} is a model of your own ({name}). Name it again with --model, as files run no code."
            )
        classifier = load_model(copy.deepcopy(model), device="cpu")
    elif model is not None and not (isinstance(model, str) and name == (model if ":" in model else _canonical(model))):
        raise InputError(f"{source} holds a {name}. Leave out --model.")
    elif architecture["family"] == "32 px":
        network = Network(*build_trunk(name, architecture["projection"]), len(classes))
        classifier = Classifier(network, name=name, variant="", weights="", preprocessing=preprocessing)
    else:
        classifier = _named(name if name.startswith("timm:") else _canonical(name), None, source, True, 224)

    classifier.preprocessing = preprocessing
    classifier.network = with_heads(classifier, architecture["network"], len(classes))
    if description.get("without_projector"):
        del classifier.network.projector
    load_strictly(classifier.network, network_state(state), source, name)
    if architecture["family"] == "32 px":
        classifier.variant = describe_small_network(name, classifier.network)
    else:
        classifier.variant = re.sub(r"(, \d+ classes)?$", f", {len(classes)} classes", classifier.variant, count=1)
    classifier.variant += f", trained with {settings['method']}"
    classifier.weights, classifier.classes, classifier.assumptions = source, tuple(classes), {}
    classifier.logit_function, classifier.score = classifier.logit_functions[0], description["score"]
    classifier.trained_as = {key: settings[key] for key in ("method", "seed", "constants")}
    classifier.trained_as |= {key: description[key] for key in ("dataset", "outliers", "uses_labels")}
    if (done := len(description["log"])) < description["epochs"]:
        headless = "" if description["log"][-1]["stage"] == description["stages"][-1] else ", classifier untrained"
        classifier.weights += f" (epoch {done} of {description['epochs']}{headless})"
        classifier.trained_as["unfinished_at"] = done
    return classifier


def _named(name: str | None, state: State | None, source: str, untrained: bool, size: int) -> Classifier:
    if name is not None and name.startswith("timm:"):
        return timm_classifier(name.removeprefix("timm:"), state, source, untrained)
    if name is not None and ":" in name:
        network, factory = build_from_factory(name)
        return own_classifier(network, name, factory, state, source, size)

    name = None if name is None else _canonical(name)
    if state is not None and name in (None, *CIFAR_MODELS) and has_cifar_stem(state):
        return cifar_classifier(state, source, name)
    name = name or (DEFAULT_MODEL if state is None else guess_resnet(state))
    if name is None:
        raise InputError(f"Cannot tell which network {source} holds. Name it with --model.")
    has_imagenet_variant = name in torchvision_names()
    if untrained and name in CIFAR_MODELS and (size <= SMALL_IMAGE or not has_imagenet_variant):
        network = Network(*build_trunk(name), 10)
        variant, preprocessing = describe_small_network(name, network), Preprocessing(32, 32, *CIFAR10)
        return Classifier(network, name=name, variant=variant, weights=source, preprocessing=preprocessing)
    if has_imagenet_variant:
        return imagenet_classifier(name, state, source, untrained)
    if state is not None:
        raise InputError(f"{source} does not hold a {name}: it has no 3x3 'conv1'. Name its network with --model.")
    raise InputError(f"{name} has no pretrained weights. Give trained ones with --checkpoint, or use --untrained.")


def _canonical(name: str) -> str:
    known = {re.sub("[-_]", "", option): option for option in (*CIFAR_MODELS, *torchvision_names())}
    try:
        return known[re.sub("[-_]", "", name.lower())]
    except KeyError:
        hint = f"Use {', '.join(CIFAR_MODELS)}, a torchvision classifier, zoo:METHOD, timm:NAME or module:function."
        raise unknown("model", name, known.values(), hint) from None


def _set_preprocessing(
    classifier: Classifier, size: int | None, mean: Sequence[float] | None, std: Sequence[float] | None
) -> None:
    steps = classifier.preprocessing
    if size is not None:
        steps = replace(steps, size=size, resize=round(size * steps.resize / steps.size))
        classifier.assumptions.pop("size", None)
    if (mean is None) != (std is None):
        raise InputError("Give --mean and --std together.")
    if mean is not None and std is not None:
        steps = replace(steps, mean=tuple(map(float, mean)), std=tuple(map(float, std)))
        classifier.assumptions.pop("statistics", None)
    classifier.preprocessing = steps


def _class_names(classes: str | PathLike[str] | Sequence[str]) -> tuple[str, ...]:
    if not isinstance(classes, str | PathLike):
        return tuple(classes)
    if classes == "imagenet":
        return imagenet_classes()
    if str(classes) in CIFAR_CLASSES:
        return CIFAR_CLASSES[str(classes)]
    if not Path(classes).is_file():
        raise InputError(f"--classes takes cifar10, cifar100, imagenet or a file of names; {classes} is none.")
    return tuple(line for _, line in read_lines(Path(classes)))
