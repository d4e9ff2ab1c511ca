"""ImageNet classifiers: torchvision's architectures, with weights from Hugging Face, torchvision or a file."""

import hashlib
import json
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torchvision import models

from ..support.errors import InputError, advised, brief
from .checkpoints import Weights, read_weights
from .classifier import Classifier, last_layer
from .preprocessing import IMAGENET, Preprocessing
from .state_dicts import State, load_strictly, without_common_prefix

HUB_WEIGHTS = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
_HUB_FINGERPRINTS = ("862fa2deb02ad6c2", "6cb98f5b6374cd3d")


def torchvision_names() -> list[str]:
    return models.list_models(module=models)


def imagenet_classes() -> tuple[str, ...]:
    return tuple(models.ResNet18_Weights.IMAGENET1K_V1.meta["categories"])


def timm_preprocessing(config: dict[str, Any]) -> Preprocessing:
    size = config["input_size"][-1]
    mean, std = tuple(config["mean"]), tuple(config["std"])
    return Preprocessing(
        size, int(size / config["crop_pct"]), mean, std, config["interpolation"], config.get("crop_mode") or "center"
    )


def _torchvision_preprocessing(published: Any) -> Preprocessing:
    steps = published.transforms()
    sizes = steps.crop_size[0], steps.resize_size[0]
    return Preprocessing(*sizes, tuple(steps.mean), tuple(steps.std), steps.interpolation.value)


def _published(name: str, path: Path, classifier: Classifier) -> Preprocessing | None:
    """That of published weights, if the file holds some: they must not depend on how they were fetched."""
    if classifier.fingerprint() in _HUB_FINGERPRINTS:
        return Preprocessing(224, 235, *IMAGENET, "bicubic")
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    for published in models.get_model_weights(name):  # their files are named after their digest
        if digest.startswith(Path(published.url).stem.rpartition("-")[2]):
            return _torchvision_preprocessing(published)
    return None


def preprocessing_beside(path: Path) -> Preprocessing | None:
    """timm saves a config.json beside its weights."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return timm_preprocessing(json.loads(path.with_name("config.json").read_bytes())["pretrained_cfg"])
    return None


def unavailable(weights: str, error: Exception) -> InputError:
    return advised(
        f"Cannot get the weights {weights} ({brief(error)}).",
        "Download them where there is a connection, and pass the file with {checkpoint}.",
    )


def _download(name: str) -> tuple[State, str, Preprocessing]:
    if name in HUB_WEIGHTS:
        repository = HUB_WEIGHTS[name]
        try:
            config, weights = (_hub_file(repository, file) for file in ("config.json", "model.safetensors"))
        except Exception as error:  # the hub client raises its HTTP library's errors as well as its own
            raise unavailable(f"model.safetensors of huggingface.co/{repository}", error) from error
        preprocessing = timm_preprocessing(json.loads(config.read_bytes())["pretrained_cfg"])
        return read_weights(weights).state, repository, preprocessing
    default = models.get_model_weights(name).DEFAULT
    try:
        state = default.get_state_dict(check_hash=True, weights_only=True, map_location="cpu")
    except (OSError, RuntimeError) as error:
        raise unavailable(default.url, error) from error
    return state, f"torchvision {default}", _torchvision_preprocessing(default)


def _hub_file(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # A cached file is used without asking the hub, so that a node without a connection does not wait.
    cached = try_to_load_from_cache(repository, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))


def _build(name: str, state: State | None, **options: Any) -> nn.Module:
    if name in ("googlenet", "inception_v3"):
        # Their published weights expect the input rescaled, and come with heads used only in training.
        auxiliary = any("aux" in key.lower() for key in state or ())
        options |= {"transform_input": True, "aux_logits": auxiliary, "init_weights": False}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        return models.get_model(name, **options)


def class_count(network: nn.Module, state: State) -> int | None:
    """How many rows `state` has for the network's last layer."""
    weight = without_common_prefix(state, network.state_dict()).get(f"{last_layer(network)[0]}.weight")
    return None if weight is None else len(weight)


def _load(name: str, state: State, source: str) -> tuple[nn.Module, int]:
    if name.startswith("densenet"):  # its published files predate the ban on dots in module names
        state = {re.sub(r"\.(norm|conv)\.([12])\.", r".\1\2.", key): tensor for key, tensor in state.items()}
    network = _build(name, state)
    n_classes = class_count(network, state) or 1000
    if n_classes != 1000:
        network = _build(name, state, num_classes=n_classes)
    load_strictly(network, state, source, f"torchvision's {name}")
    return network, n_classes


def guess_resnet(state: State) -> str | None:
    """Which of torchvision's plain ResNets has exactly these convolutions."""
    for name in ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152"):
        with torch.device("meta"):
            own = models.get_model(name).state_dict()
        found = without_common_prefix(state, own)
        if {key for key in found if "conv" in key} == {key for key in own if "conv" in key}:
            return name
    return None


def imagenet_classifier(name: str, weights: Weights | None, source: str, untrained: bool) -> Classifier:
    preprocessing = _torchvision_preprocessing(models.get_model_weights(name).DEFAULT)
    if untrained:
        network, n_classes = _build(name, None), 1000
    elif weights is None:
        state, source, preprocessing = _download(name)
        network, n_classes = _load(name, state, source)
    else:
        network, n_classes = _load(name, weights.state, source)
    on_imagenet = n_classes == 1000 and not untrained
    stem = ", 7x7 stem" if isinstance(network, models.ResNet) else ""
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
    if published := on_imagenet and _published(name, weights.path, classifier):
        classifier.preprocessing = published
        return classifier
    classifier.assumptions = {"statistics": "ImageNet's"} | ({"classes": "ImageNet's"} if on_imagenet else {})
    classifier.assumptions |= {"size": f"{preprocessing.size} px", "resizing": ""}
    if hasattr(network, "transform_input"):
        classifier.assumptions["transform_input"] = "rescaled inside the network, as for torchvision's weights"
    return classifier
