"""From a name, and perhaps other people's weights, to a classifier on a device."""

import os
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
from . import BOTTLENECK_RESNETS, CIFAR_MODELS, DEFAULT_MODEL, zoo
from .checkpoints import Weights
from .classifier import Classifier
from .external import build_from_factory, own_classifier, timm_classifier
from .hugging_face import hugging_face_classifier, is_hugging_face
from .imagenet import guess_resnet, imagenet_classes, imagenet_classifier, preprocessing_beside, torchvision_names
from .layouts import cifar_classifier, describe_small_network, has_cifar_stem
from .networks import Network, build_trunk
from .pickles import stem_holder, unlike
from .preprocessing import CIFAR10, SMALL_IMAGE, Preprocessing
from .state_dicts import network_alone, take_statistics
from .switches import assume_stem


def is_foreign(name: str) -> bool:
    """Whether another library builds it."""
    return name.startswith("timm:") or (is_hugging_face(name) and _plain(name) not in _known_names())


def is_users(model: str | nn.Module | None) -> bool:
    """Whether the user's code builds it, with whatever weights it likes."""
    return isinstance(model, nn.Module) or (
        model is not None and ":" in model and not model.startswith(zoo.PREFIX) and not is_foreign(model)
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
    name: str | None,
    weights: Weights | None,
    source: str,
    untrained: bool,
    size: int,
    kinds: Iterable[type[Network]] = (),
) -> Classifier:
    if name is not None and is_users(name):
        network, factory = build_from_factory(name)
        return own_classifier(network, name, factory, weights, source, size)
    if weights is None:
        return _built_in(name, None, "", source, untrained, size, kinds)

    if name is not None and is_foreign(name) and not name.startswith("timm:"):
        return hugging_face_classifier(name, weights.state, source, untrained)
    state = dict(weights.state)
    statistics, is_timm = take_statistics(state), name is not None and name.startswith("timm:")
    state, prefix = network_alone(state)
    classifier = _built_in(name, replace(weights, state=state), prefix, source, untrained, size, kinds)
    if not is_timm:
        assume_stem(classifier, weights.module and stem_holder(weights.module))
    if weights.module is not None and (other := unlike(weights.module, classifier.network)):
        problem = f"The module in {source} has {other}, unlike the {classifier.name} that its tensors suggest."
        raise advised(problem, "Name a function that builds it with {model}.")
    if statistics is not None:
        classifier.preprocessing = replace(classifier.preprocessing, mean=statistics[0], std=statistics[1])
        classifier.assumptions["statistics"] = "those of the normalising layer in the file"
    elif "resizing" in classifier.assumptions and (beside := preprocessing_beside(weights.path)):
        classifier.preprocessing = beside
        classifier.assumptions["statistics"] = "those of the config.json beside the file"
        classifier.assumptions.pop("size", None)
    return classifier


def _built_in(
    name: str | None,
    weights: Weights | None,
    prefix: str,
    source: str,
    untrained: bool,
    size: int,
    kinds: Iterable[type[Network]],
) -> Classifier:
    state = None if weights is None else weights.state
    if name is not None and name.startswith("timm:"):
        return timm_classifier(name.removeprefix("timm:"), state, source, untrained)
    if name is not None and is_foreign(name):
        return hugging_face_classifier(name, state, source, untrained)
    name = None if name is None else canonical_name(name)
    if weights is not None and name in (None, *CIFAR_MODELS, *BOTTLENECK_RESNETS) and has_cifar_stem(weights.state):
        return cifar_classifier(weights, prefix, source, name, kinds)
    name = name or (DEFAULT_MODEL if state is None else guess_resnet(state))
    if name is None:
        raise advised(
            f"Cannot tell which network {source} holds.", "Name it with {model}: by name, or as module:function."
        )
    has_imagenet_variant = name in torchvision_names()
    if untrained and name in CIFAR_MODELS and (size <= SMALL_IMAGE or not has_imagenet_variant):
        network = Network(*build_trunk(name), 10)
        variant, preprocessing = describe_small_network(name, network), Preprocessing(32, 32, *CIFAR10)
        return Classifier(network, name=name, variant=variant, weights=source, preprocessing=preprocessing)
    if has_imagenet_variant:
        return imagenet_classifier(name, weights, source, untrained)
    if state is not None:
        raise advised(f"{source} does not hold a {name}: it has no 3x3 'conv1'.", "Name its network with {model}.")
    raise advised(f"{name} has no pretrained weights.", "Give trained ones with {checkpoint}, or use {untrained}.")


def _plain(name: str) -> str:
    return re.sub("[-_]", "", name.lower())


def _known_names() -> dict[str, str]:
    return {_plain(option): option for option in (*CIFAR_MODELS, *torchvision_names())}


def canonical_name(name: str) -> str:
    known = _known_names()
    try:
        return known[_plain(name)]
    except KeyError:
        hint = f"Use {', '.join(CIFAR_MODELS)}, a torchvision classifier, zoo:METHOD, timm:NAME, hf:NAME or "
        hint += "module:function."
        raise unknown("model", name, known.values(), hint) from None


def set_preprocessing(
    classifier: Classifier, size: int | None, mean: Sequence[float] | None, std: Sequence[float] | None
) -> None:
    steps = classifier.preprocessing
    as_it_is = steps.processor is not None and steps.processor.has_one_shape and steps.shape[1:] == (size, size)
    if size is not None and not as_it_is:
        # Networks for small images see them whole. The margin for cropping is a habit of ImageNet's.
        resize = size if size <= SMALL_IMAGE else round(size * steps.resize / steps.size)
        steps = replace(steps, size=size, resize=resize, processor=None)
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
    if span := re.fullmatch(r"([0-9]{1,6})-([0-9]{1,6})", str(classes)):
        return tuple(map(str, range(int(span[1]), int(span[2]) + 1)))
    if "," in str(classes) and not os.path.isfile(classes):  # noqa: PTH113, since Path refuses long names
        return tuple(name.strip() for name in str(classes).split(","))
    if not Path(str(classes)).is_file():
        raise InputError(
            f"{spell('classes')} takes cifar10, cifar100, imagenet, names with commas, numbers as in 1-10, or a file "
            f"of names; {classes} is none.",
            setting="classes",
        )
    return tuple(line for _, line in read_lines(Path(str(classes))))
