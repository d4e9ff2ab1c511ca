"""From a name, and perhaps other people's weights, to a classifier on a device."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import torch
from torch import nn

from ..support.class_names import CIFAR_CLASSES
from ..support.errors import InputError, advised, brief, spell, unknown
from ..support.text_files import read_lines
from . import CIFAR_MODELS, DEFAULT_MODEL, zoo
from .checkpoints import State
from .classifier import Classifier
from .external import build_from_factory, own_classifier, timm_classifier
from .imagenet import guess_resnet, imagenet_classes, imagenet_classifier, torchvision_names
from .layouts import cifar_classifier, describe_small_network, has_cifar_stem
from .networks import Network, build_trunk
from .preprocessing import CIFAR10, SMALL_IMAGE, Preprocessing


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
        raise advised(f"Cannot use the device {device!r} ({brief(error)}).", "Try {device}.", device="cpu") from error


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def named_classifier(
    name: str | None, state: State | None, source: str, untrained: bool, size: int, kinds: Iterable[type[Network]] = ()
) -> Classifier:
    if name is not None and name.startswith("timm:"):
        return timm_classifier(name.removeprefix("timm:"), state, source, untrained)
    if name is not None and ":" in name:
        network, factory = build_from_factory(name)
        return own_classifier(network, name, factory, state, source, size)

    name = None if name is None else canonical_name(name)
    if state is not None and name in (None, *CIFAR_MODELS) and has_cifar_stem(state):
        return cifar_classifier(state, source, name, kinds)
    name = name or (DEFAULT_MODEL if state is None else guess_resnet(state))
    if name is None:
        raise advised(f"Cannot tell which network {source} holds.", "Name it with {model}.")
    has_imagenet_variant = name in torchvision_names()
    if untrained and name in CIFAR_MODELS and (size <= SMALL_IMAGE or not has_imagenet_variant):
        network = Network(*build_trunk(name), 10)
        variant, preprocessing = describe_small_network(name, network), Preprocessing(32, 32, *CIFAR10)
        return Classifier(network, name=name, variant=variant, weights=source, preprocessing=preprocessing)
    if has_imagenet_variant:
        return imagenet_classifier(name, state, source, untrained)
    if state is not None:
        raise advised(f"{source} does not hold a {name}: it has no 3x3 'conv1'.", "Name its network with {model}.")
    raise advised(f"{name} has no pretrained weights.", "Give trained ones with {checkpoint}, or use {untrained}.")


def canonical_name(name: str) -> str:
    known = {re.sub("[-_]", "", option): option for option in (*CIFAR_MODELS, *torchvision_names())}
    try:
        return known[re.sub("[-_]", "", name.lower())]
    except KeyError:
        hint = f"Use {', '.join(CIFAR_MODELS)}, a torchvision classifier, zoo:METHOD, timm:NAME or module:function."
        raise unknown("model", name, known.values(), hint) from None


def set_preprocessing(
    classifier: Classifier, size: int | None, mean: Sequence[float] | None, std: Sequence[float] | None
) -> None:
    steps = classifier.preprocessing
    if size is not None:
        steps = replace(steps, size=size, resize=round(size * steps.resize / steps.size))
        classifier.assumptions.pop("size", None)
    if (mean is None) != (std is None):
        raise advised("Give {mean} and {std} together.")
    if mean is not None and std is not None:
        steps = replace(steps, mean=tuple(map(float, mean)), std=tuple(map(float, std)))
        classifier.assumptions.pop("statistics", None)
    classifier.preprocessing = steps


def class_names(classes: str | PathLike[str] | Sequence[str]) -> tuple[str, ...]:
    if not isinstance(classes, str | PathLike) and isinstance(classes, Iterable):
        return tuple(classes)
    if classes == "imagenet":
        return imagenet_classes()
    if str(classes) in CIFAR_CLASSES:
        return CIFAR_CLASSES[str(classes)]
    if not Path(str(classes)).is_file():
        raise InputError(
            f"{spell('classes')} takes cifar10, cifar100, imagenet or a file of names; {classes} is none.",
            setting="classes",
        )
    return tuple(line for _, line in read_lines(Path(str(classes))))
