"""Models that are not built in: a user's own, and timm's."""

from collections.abc import Callable
from typing import Any

from torch import nn

from ..support.errors import InputError
from ..support.user_code import imported
from .checkpoints import Weights
from .classifier import Classifier
from .imagenet import class_count, imagenet_classes, timm_preprocessing, unavailable
from .preprocessing import IMAGENET, Preprocessing
from .state_dicts import State, load_strictly, plain_keys


def build_from_factory(spec: str) -> tuple[nn.Module, Callable[[], Any]]:
    with imported(spec, "a function without arguments that returns a torch.nn.Module") as factory:
        network = factory()
    if not isinstance(network, nn.Module):
        raise InputError(f"{spec} returned a {type(network).__name__}, but must return a torch.nn.Module.")
    return network, factory


def _likely_preprocessing(network: nn.Module, size: int) -> tuple[Preprocessing, str]:
    """And whose it is."""
    for inner in network.modules():
        if isinstance(inner, Classifier):
            return inner.preprocessing, f"those of the {inner.name} inside it"
    plain, config = Preprocessing(size, size, *IMAGENET), getattr(network, "pretrained_cfg", None) or {}
    if "mean" in config and (tuple(config["mean"]), tuple(config["std"])) != IMAGENET:
        return Preprocessing(
            size, size, tuple(config["mean"]), tuple(config["std"])
        ), "those of timm's pretrained weights"
    return plain, "ImageNet's"


def own_classifier(
    network: nn.Module, name: str, factory: Any, weights: Weights | None, source: str, size: int
) -> Classifier:
    if weights is not None:
        holds_both = weights.whole.keys() == plain_keys(network.state_dict()).keys() != weights.state.keys()
        load_strictly(network, weights.whole if holds_both else weights.state, source, name)
        weights.assumptions = {} if holds_both else weights.assumptions
    preprocessing, statistics = _likely_preprocessing(network, size)
    return Classifier(
        network,
        name=name,
        variant=f"user's {type(network).__name__}",
        weights=source or "the module's own",
        preprocessing=preprocessing,
        assumptions={"statistics": statistics, "size": f"{preprocessing.size} px"},
        factory=factory,
    )


def timm_classifier(name: str, state: State | None, source: str, untrained: bool) -> Classifier:
    try:
        import timm
    except ImportError as error:
        raise InputError(f"timm:{name} needs timm: run `pip install timm`.") from error
    if not timm.is_model(name):
        raise InputError(f"timm has no model {name!r}; timm.list_models() names those it has.")
    pretrained = state is None and not untrained
    try:
        network = timm.create_model(name, pretrained=pretrained)
    except Exception as error:  # as for the hub client, which timm calls
        raise unavailable(f"of timm:{name}", error) from error
    config = network.pretrained_cfg
    if state is not None:
        n_classes = class_count(network, state)
        head = f"{config.get('classifier')}.weight"
        n_classes = 0 if head in network.state_dict() and not any(key.endswith(head) for key in state) else n_classes
        if n_classes not in (None, network.num_classes):
            network = timm.create_model(name, num_classes=n_classes)
        load_strictly(network, state, source, f"timm:{name}")
    on_imagenet = network.num_classes == 1000 and not untrained
    assumptions = {} if pretrained else {"statistics": "those of timm's pretrained weights", "resizing": ""}
    if on_imagenet and not pretrained:
        assumptions["classes"] = "ImageNet's"
    return Classifier(
        network,
        name=f"timm:{name}",
        variant=f"timm's {config['architecture']}, {network.num_classes} classes",
        weights=source or config.get("hf_hub_id") or config["url"],
        preprocessing=timm_preprocessing(config),
        classes=imagenet_classes() if on_imagenet else None,
        assumptions=assumptions,
        imagenet_weights=on_imagenet,
    )
