"""Models that the user's own code builds."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torch import nn

from ..support.errors import InputError
from ..support.user_code import import_named
from .checkpoints import Weights
from .classifier import Classifier
from .preprocessing import IMAGENET, Preprocessing
from .state_dicts import load_strictly, plain_keys

# The statistics under which mid-grey is an input of 0.
_MID_GREY = 128 / 255
_USUAL_STD = 0.25


def build_from_factory(spec: str) -> tuple[nn.Module, Callable[[], nn.Module]]:
    """Return the network that "module:function" builds, and that function."""
    with import_named(spec, "a function without arguments that returns a torch.nn.Module") as factory:
        network = factory()
    if not isinstance(network, nn.Module):
        raise InputError(f"{spec} returned a {type(network).__name__}, but must return a torch.nn.Module.")
    return network, factory


def _likely_preprocessing(network: nn.Module, size: int) -> tuple[Preprocessing, str]:
    """Return a guess at the preprocessing, and the words that say whose statistics it has."""
    for inner in network.modules():
        if isinstance(inner, Classifier):
            return inner.preprocessing, f"those of the {inner.name} inside it"
    timm_config = getattr(network, "pretrained_cfg", None) or {}
    if "mean" in timm_config:
        statistics = tuple(timm_config["mean"]), tuple(timm_config["std"])
        if statistics != IMAGENET:
            return Preprocessing(size, size, *statistics), "those of timm's pretrained weights"
    return Preprocessing(size, size, *IMAGENET), "ImageNet's"


def _load_weights(network: nn.Module, name: str, weights: Weights, source: str) -> dict[str, str]:
    """Load the weights into the network, and return what was assumed in choosing them."""
    keys = plain_keys(network.state_dict()).keys()
    holds_its_own_average = keys == weights.whole.keys() and keys != weights.state.keys()
    if holds_its_own_average:
        load_strictly(network, weights.whole, source, name)
        return {}
    load_strictly(network, weights.state, source, name)
    return weights.assumptions


def own_classifier(
    network: nn.Module, name: str, factory: Callable[..., object], weights: Weights | None, source: str, size: int
) -> Classifier:
    """Describe a user's network, after loading any `weights` into it. `factory` is the function or class behind it."""
    assumed_of_weights = {} if weights is None else _load_weights(network, name, weights, source)
    preprocessing, whose_statistics = _likely_preprocessing(network, size)
    return Classifier(
        network,
        name=name,
        variant=f"user's {type(network).__name__}",
        weights=source or "the module's own",
        preprocessing=preprocessing,
        assumptions={"statistics": whose_statistics, "size": f"{preprocessing.size} px", **assumed_of_weights},
        factory=factory,
    )


def bare_classifier(module: nn.Module, shape: Sequence[int]) -> Classifier:
    """Describe a module that is given its input, as floats of that (C, H, W). Mid-grey is taken to be 0 there."""
    model = own_classifier(module, type(module).__name__, type(module), None, "", min(shape[1:]))
    channels = 3 if shape[0] == 3 else 1
    record = replace(
        model.record,
        preprocessing=replace(model.preprocessing, mean=(_MID_GREY,) * channels, std=(_USUAL_STD,) * channels),
        float_shape=tuple(shape),
        checks_statistics=True,
        score="knn" if model.is_backbone else model.score,
        assumptions={"grey": "an input of 0, which matters for masking and for drawing"},
    )
    return model.with_record(record)
