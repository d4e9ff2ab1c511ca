"""ImageNet classifiers: torchvision's architectures, with weights from Hugging Face, torchvision or a file."""

import hashlib
import re
import warnings
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import nn

from ..support.errors import InputError, brief, input_error
from .checkpoints import Weights, read_weights
from .classifier import Classifier
from .heads import last_layer
from .preprocessing import IMAGENET, Preprocessing, read_timm_preprocessing
from .state_dicts import State, load_strictly, without_common_prefix

if TYPE_CHECKING:
    from torchvision.models import WeightsEnum

HUB_WEIGHTS = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
_HUB_FINGERPRINTS = ("862fa2deb02ad6c2", "6cb98f5b6374cd3d")
_HUB_PREPROCESSING = Preprocessing(224, 235, *IMAGENET, "bicubic")


class _Download(NamedTuple):
    state: State
    source: str
    preprocessing: Preprocessing


def _models() -> ModuleType:
    """Return torchvision's models. They import torch's compiler, which a network for 32 px should not wait for."""
    from torchvision import models

    return models


def imagenet_classes() -> tuple[str, ...]:
    return tuple(_models().ResNet18_Weights.IMAGENET1K_V1.meta["categories"])


def _torchvision_preprocessing(published: "WeightsEnum") -> Preprocessing:
    steps = published.transforms()
    return Preprocessing(
        size=steps.crop_size[0],
        resize=steps.resize_size[0],
        mean=tuple(steps.mean),
        std=tuple(steps.std),
        interpolation=steps.interpolation.value,
    )


def _default_preprocessing(name: str) -> Preprocessing:
    return _torchvision_preprocessing(_models().get_model_weights(name).DEFAULT)


def _published_preprocessing(classifier: Classifier, path: Path) -> Preprocessing | None:
    """Return the preprocessing of published weights, if the file holds some: how they were fetched must not matter."""
    if classifier.fingerprint() in _HUB_FINGERPRINTS:
        return _HUB_PREPROCESSING
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    for published in _models().get_model_weights(classifier.name):
        digest_in_name = Path(published.url).stem.rpartition("-")[2]
        if digest.startswith(digest_in_name):
            return _torchvision_preprocessing(published)
    return None


def download_error(weights: str, error: Exception) -> InputError:
    return input_error(
        f"Cannot get the weights {weights} ({brief(error)}).",
        "Download them where there is a connection, and pass the file with {checkpoint}.",
    )


def _hub_file(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # A cached file is used without asking the hub, so that a node without a connection does not wait.
    cached = try_to_load_from_cache(repository, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))


def _download_from_hub(repository: str) -> _Download:
    try:
        config_file = _hub_file(repository, "config.json")
        weights_file = _hub_file(repository, "model.safetensors")
    except Exception as error:  # the hub client raises its HTTP library's errors as well as its own
        raise download_error(f"model.safetensors of huggingface.co/{repository}", error) from error
    return _Download(read_weights(weights_file).state, repository, read_timm_preprocessing(config_file))


def _download_from_torchvision(name: str) -> _Download:
    default = _models().get_model_weights(name).DEFAULT
    try:
        state = default.get_state_dict(check_hash=True, weights_only=True, map_location="cpu")
    except (OSError, RuntimeError) as error:
        raise download_error(default.url, error) from error
    return _Download(state, f"torchvision {default}", _torchvision_preprocessing(default))


def _build(name: str, state: State, n_classes: int = 1000) -> nn.Module:
    """Build a network that the tensors in `state` fit, with random weights."""
    options = {}
    if name in ("googlenet", "inception_v3"):
        # Their published weights expect the input rescaled, and come with heads used only in training.
        has_auxiliary_heads = any("aux" in key.lower() for key in state)
        options = {"transform_input": True, "aux_logits": has_auxiliary_heads, "init_weights": False}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return _models().get_model(name, num_classes=n_classes, **options)


def torchvision_network(name: str, state: State, n_classes: int) -> nn.Module:
    """Build a network with random weights. Without classes, its head is an identity."""
    network = _build(name, state, n_classes or 1000)
    for head in ("fc", "classifier", "heads"):
        if n_classes == 0 and hasattr(network, head):
            setattr(network, head, nn.Identity())
    return network


def class_count(network: nn.Module, state: State) -> int | None:
    """Return how many rows `state` has for the network's last layer."""
    name, _ = last_layer(network)
    weight = without_common_prefix(state, network.state_dict()).get(f"{name}.weight")
    return None if weight is None else len(weight)


def _build_and_load(name: str, state: State, source: str) -> tuple[nn.Module, int]:
    """Return the network with those weights, and its number of classes."""
    if name.startswith("densenet"):  # its published files predate the ban on dots in module names
        state = {re.sub(r"\.(norm|conv)\.([12])\.", r".\1\2.", key): tensor for key, tensor in state.items()}
    network = _build(name, state)
    n_classes = class_count(network, state) or 1000
    if n_classes != 1000:
        network = _build(name, state, n_classes)
    load_strictly(network, state, source, f"torchvision's {name}")
    return network, n_classes


def _convolution_keys(state: State) -> set[str]:
    return {key for key in state if "conv" in key}


def guess_resnet(state: State) -> str | None:
    """Return the name of the plain ResNet of torchvision that has exactly these convolutions."""
    for name in ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152"):
        with torch.device("meta"):
            expected = _models().get_model(name).state_dict()
        if _convolution_keys(without_common_prefix(state, expected)) == _convolution_keys(expected):
            return name
    return None


def _with_likely_preprocessing(classifier: Classifier, path: Path) -> Classifier:
    """Take the preprocessing of published weights if the file holds some, and otherwise say what is assumed."""
    published = _published_preprocessing(classifier, path) if classifier.imagenet_weights else None
    if published is not None:
        return classifier.with_record(replace(classifier.record, preprocessing=published))

    assumptions = {"statistics": "ImageNet's"}
    if classifier.imagenet_weights:
        assumptions["classes"] = "ImageNet's"
    assumptions["size"] = f"{classifier.preprocessing.size} px"
    assumptions["resizing"] = classifier.preprocessing.resizing()
    if hasattr(classifier.network, "transform_input"):
        assumptions["transform_input"] = "rescaled inside the network, as for torchvision's weights"
    return classifier.with_record(classifier.record.assuming(**assumptions))


def imagenet_classifier(name: str, weights: Weights | None, source: str, untrained: bool) -> Classifier:
    """Build one of torchvision's networks with the `weights`, or else with published ones unless it is `untrained`."""
    preprocessing = _default_preprocessing(name)
    if untrained:
        network = _build(name, {})
        n_classes = 1000
    elif weights is not None:
        network, n_classes = _build_and_load(name, weights.state, source)
    else:
        download = _download_from_hub(HUB_WEIGHTS[name]) if name in HUB_WEIGHTS else _download_from_torchvision(name)
        state, source, preprocessing = download
        network, n_classes = _build_and_load(name, state, source)

    on_imagenet = n_classes == 1000 and not untrained
    stem = ", 7x7 stem" if isinstance(network, _models().ResNet) else ""
    classifier = Classifier(
        network,
        name=name,
        variant=f"torchvision's ImageNet variant{stem}, {n_classes} classes",
        weights=source,
        preprocessing=preprocessing,
        classes=imagenet_classes() if on_imagenet else None,
        imagenet_weights=on_imagenet,
    )
    if weights is None:
        return classifier
    return _with_likely_preprocessing(classifier, weights.path)
