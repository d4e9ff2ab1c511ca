"""From a name or a module, and perhaps other people's weights, to a classifier.

Throughout, `source` is what outputs call the weights, and `size` is the side of the images to come.
"""

from dataclasses import replace

from torch import nn

from ..support.errors import input_error
from . import BOTTLENECK_RESNETS, CIFAR_MODELS, DEFAULT_MODEL
from .checkpoints import Weights
from .classifier import Classifier
from .hugging_face import hugging_face_classifier
from .imagenet import guess_resnet, imagenet_classifier
from .layouts import cifar_classifier, has_cifar_stem
from .names import canonical_name, is_hugging_face, is_timm, is_users, torchvision_names
from .networks import Network, build_trunk, describe_small_network
from .own import build_from_factory, own_classifier
from .pickles import difference_from, stem_holder
from .preprocessing import CIFAR10, SMALL_IMAGE, Preprocessing, Statistics, preprocessing_beside
from .record import ModelRecord
from .state_dicts import network_alone, split_off_statistics
from .switches import assume_stem
from .timm_models import timm_classifier


def build_classifier(
    model: str | nn.Module | None, weights: Weights | None, source: str, untrained: bool, size: int
) -> Classifier:
    """Build what `load_model` takes as its `model`. A module is not copied, and gets the `weights` itself."""
    if isinstance(model, Classifier) and weights is None:
        return model
    if isinstance(model, nn.Module):
        return own_classifier(model, type(model).__name__, type(model), weights, source, size)
    if model is not None and is_users(model):
        network, factory = build_from_factory(model)
        return own_classifier(network, model, factory, weights, source, size)
    if weights is None:
        return _without_a_file(DEFAULT_MODEL if model is None else model, source, untrained, size)
    classifier = _from_file(model, weights, source)
    return classifier.with_record(classifier.record.assuming(**weights.assumptions))


def _without_a_file(name: str, source: str, untrained: bool, size: int) -> Classifier:
    """Build a named network with its published weights, or with random ones."""
    if is_timm(name):
        return timm_classifier(name, None, source, untrained)
    if is_hugging_face(name):
        return hugging_face_classifier(name, None, source, untrained)
    name = canonical_name(name)
    if untrained and name in CIFAR_MODELS and (size <= SMALL_IMAGE or name not in torchvision_names()):
        return untrained_small_classifier(name, source)
    if name in torchvision_names():
        return imagenet_classifier(name, None, source, untrained)
    raise input_error(
        f"{name} has no pretrained weights.", "Give trained ones with {checkpoint}, or use {untrained} for random ones."
    )


def untrained_small_classifier(
    name: str, source: str, n_classes: int = 10, projection: bool | None = None
) -> Classifier:
    """Build a built-in network for 32 px, with random weights and CIFAR-10's statistics."""
    network = Network(*build_trunk(name, projection), n_classes)
    return Classifier(
        network,
        name=name,
        variant=describe_small_network(name, network),
        weights=source,
        preprocessing=Preprocessing(32, 32, *CIFAR10),
    )


def _from_file(name: str | None, weights: Weights, source: str) -> Classifier:
    """Build a library's network with the weights of a file, and take what else the file shows of it."""
    if name is not None and is_hugging_face(name):
        return hugging_face_classifier(name, weights.state, source, untrained=False)
    state, statistics = split_off_statistics(weights.state)
    state, trunk_prefix = network_alone(state)
    if name is not None and is_timm(name):
        classifier = timm_classifier(name, state, source, untrained=False)
    else:
        classifier = _recognised(name, replace(weights, state=state, trunk_prefix=trunk_prefix), source)
        pickled_stem = None if weights.module is None else stem_holder(weights.module)
        classifier = assume_stem(classifier, pickled_stem)
    _require_the_pickled_network(classifier, weights, source)
    return classifier.with_record(_with_preprocessing_of_file(classifier.record, weights, statistics))


def _recognised(name: str | None, weights: Weights, source: str) -> Classifier:
    """Build the built-in or torchvision network that has these weights. Without a `name`, the keys must tell."""
    if name is not None:
        name = canonical_name(name)
    if name in (None, *CIFAR_MODELS, *BOTTLENECK_RESNETS) and has_cifar_stem(weights.state):
        return cifar_classifier(weights, source, name)
    name = name or guess_resnet(weights.state)
    if name is None:
        problem = f"Cannot tell which network {source} holds."
        raise input_error(problem, "Name it with {model}: by name, or as module:function.")
    if name not in torchvision_names():
        raise input_error(f"{source} does not hold a {name}: it has no 3x3 'conv1'.", "Name its network with {model}.")
    return imagenet_classifier(name, weights, source, untrained=False)


def _require_the_pickled_network(classifier: Classifier, weights: Weights, source: str) -> None:
    if weights.module is None:
        return
    difference = difference_from(weights.module, classifier.network)
    if difference:
        problem = f"The module in {source} has {difference}, unlike the {classifier.name} that its tensors suggest."
        raise input_error(problem, "Name a function that builds it with {model}.")


def _with_preprocessing_of_file(record: ModelRecord, weights: Weights, statistics: Statistics | None) -> ModelRecord:
    """Prefer the `statistics` of a normalising layer in the file, or else a config.json beside it, to a guess."""
    if statistics is not None:
        mean, std = statistics
        record = replace(record, preprocessing=replace(record.preprocessing, mean=mean, std=std))
        return record.assuming(statistics="those of the normalising layer in the file")
    beside = preprocessing_beside(weights.path) if "resizing" in record.assumptions else None
    if beside is not None:
        record = replace(record, preprocessing=beside)
        return record.assuming(statistics="those of the config.json beside the file").not_assuming("size")
    return record
