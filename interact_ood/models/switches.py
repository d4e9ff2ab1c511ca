"""`assume` sets what tensors cannot tell about their network. docs/reference/models.md explains each key."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from pydantic import PositiveInt
from torch import nn

from ..support.errors import input_error, require_known
from ..support.validation import validated
from .classifier import Classifier
from .networks import Encoder, Network
from .pickles import Inert
from .record import ModelRecord

_TYPES: dict[str, object] = {
    "weights": str,
    "stem_pool": bool,
    "stem_stride": PositiveInt,
    "transform_input": bool,
    "fine_tuned": bool,
    "check_statistics": bool,
    "resize": PositiveInt,
    "crop_mode": Literal["center", "squash", "border"],
    "interpolation": Literal["bilinear", "bicubic", "nearest", "lanczos"],
}
_OF_LAYERS = ("stem_pool", "stem_stride", "transform_input")
_OF_RESIZING = ("resize", "crop_mode", "interpolation")


def checked_switches(assume: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the user's `assume`, with each value in the type of its switch."""
    if assume is None:
        return {}
    if not isinstance(assume, Mapping):
        raise input_error("Give {assume} as names with values.")
    for name in assume:
        require_known("assume", name, _TYPES, "assumption")
    return {name: validated(_TYPES[name], value, name) for name, value in assume.items()}


def changes_network(switches: Mapping[str, Any]) -> bool:
    """Return whether `apply_switches` may alter the network itself, and not only its record."""
    return any(name in switches for name in (*_OF_LAYERS, "fine_tuned"))


class _Stem:
    """The first convolution and the max-pool of a built-in ResNet, or of one of torchvision's or timm's."""

    def __init__(self, resnet: nn.Module, convolution: nn.Conv2d) -> None:
        self._resnet = resnet
        self.convolution = convolution

    @property
    def stride(self) -> int:
        return self.convolution.stride[0]

    @property
    def pools(self) -> bool:
        layer = self._resnet.maxpool if hasattr(self._resnet, "maxpool") else self._resnet.relu
        return not isinstance(layer, nn.Identity | nn.ReLU)

    def set_stride(self, stride: int) -> None:
        self.convolution.stride = (stride, stride)

    def set_pooling(self, pools: bool) -> None:
        pool = nn.MaxPool2d(3, 2, 1)
        if hasattr(self._resnet, "maxpool"):
            self._resnet.maxpool = pool if pools else nn.Identity()
        else:  # a built-in ResNet has no layer for it
            self._resnet.relu = nn.Sequential(nn.ReLU(), pool) if pools else nn.ReLU()


def _find_stem(classifier: Classifier) -> _Stem | None:
    body = classifier.network.trunk if isinstance(classifier.network, Encoder) else classifier.network
    convolution = getattr(body, "conv1", None)
    if classifier.is_users or not isinstance(convolution, nn.Conv2d):
        return None
    is_built_in = isinstance(body, nn.Sequential) and hasattr(body, "relu")
    return _Stem(body, convolution) if is_built_in or hasattr(body, "maxpool") else None


def assume_stem(classifier: Classifier, pickled: Inert | None) -> Classifier:
    """Say which stem a ResNet from a file has. People change the stem for small images, and its keys stay the same.

    If the file held a whole module, `pickled` is the part with the stem, and the network is changed to match it.
    """
    stem = _find_stem(classifier)
    if stem is None or stem.convolution.out_channels != 64 or classifier.imagenet_weights:
        return classifier
    if pickled is not None and (stride := pickled.child("conv1").attribute("stride")):
        pools = pickled.child("maxpool").label.endswith("MaxPool2d")
        classifier = switch_layers(classifier, {"stem_pool": pools, "stem_stride": stride[0]})
    if stem.pools:
        return classifier.with_record(classifier.record.assuming(pool=f"stride {stem.stride} and a max-pool"))
    return classifier.with_record(classifier.record.assuming(no_pool=f"stride {stem.stride} and no max-pool"))


def _switch_layer(classifier: Classifier, name: str, value: Any) -> bool:
    """Set one switch in the network itself, and return whether that changed it."""
    network = classifier.network
    stem = _find_stem(classifier)
    if name == "stem_pool" and stem is not None:
        changes = value != stem.pools
        if changes:
            stem.set_pooling(value)
    elif name == "stem_stride" and stem is not None:
        changes = value != stem.stride
        if changes:
            stem.set_stride(value)
    elif name == "transform_input" and hasattr(network, "transform_input"):
        changes = value != network.transform_input
        network.transform_input = value
    else:
        raise input_error(f"{classifier.name} has no {name} to assume.", "Leave it out of {assume}.")
    return changes


def switch_layers(classifier: Classifier, switches: Mapping[str, Any]) -> Classifier:
    """Apply the switches of layers to the network itself. The record of the result keeps those that changed it."""
    changes = {}
    for name in _OF_LAYERS:
        if name in switches and _switch_layer(classifier, name, switches[name]):
            changes[name] = switches[name]
    return classifier.with_record(replace(classifier.record, switches=classifier.switches | changes))


def _switch_fine_tuning(classifier: Classifier, fine_tuned: bool) -> Classifier:
    network = classifier.network
    if not (isinstance(network, Network) and network.scoring_function):
        raise input_error(f"No logit of {classifier.name} depends on fine_tuned.", "Leave it out of {assume}.")
    network.fine_tuned = fine_tuned
    return classifier.with_record(replace(classifier.record, switches=classifier.switches | {"fine_tuned": fine_tuned}))


def _switch_resizing(record: ModelRecord, switches: Mapping[str, Any]) -> ModelRecord:
    resizing = {name: switches[name] for name in _OF_RESIZING if name in switches}
    if not resizing:
        return record
    preprocessing = replace(record.preprocessing, processor=None, is_chosen=True, **resizing)
    return replace(record, preprocessing=preprocessing).not_assuming("resizing")


def apply_switches(classifier: Classifier, switches: Mapping[str, Any]) -> Classifier:
    """Apply all switches, and drop the assumptions that they settle. The network itself may be changed."""
    classifier = switch_layers(classifier, switches)
    if "fine_tuned" in switches:
        classifier = _switch_fine_tuning(classifier, switches["fine_tuned"])
    record = _switch_resizing(classifier.record, switches)
    if "check_statistics" in switches:
        record = replace(record, checks_statistics=switches["check_statistics"])
    if "stem_pool" in switches:
        record = record.not_assuming("pool", "no_pool")
    return classifier.with_record(record.not_assuming(*switches))
