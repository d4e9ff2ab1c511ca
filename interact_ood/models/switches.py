"""What tensors cannot tell about their network is assumed aloud, and `assume` sets it:

- `weights`: which of several sets of weights, by its key. Assumed: the exponential moving average, if there is one.
- `stem_pool`, `stem_stride`: a ResNet's max-pool, and the stride of its first convolution. Assumed: false and 1 after a
  3x3 stem; true and 2 after a 7x7 one.
- `resize`, `crop_mode`, `interpolation`: the side before cropping; `center`, `squash` or `border`; Pillow's filter.
  Assumed: those of a timm `config.json` beside the file, or else of the architecture's default weights.
- `transform_input`: the rescaling inside GoogLeNet and Inception. Assumed: true.
- `fine_tuned`: which scoring logits T2FNorm has. Assumed: false; a checkpoint of `train` records it.
- `check_statistics`: whether to refuse input statistics that the first BatchNorm layer contradicts. Assumed: true,
  unless the statistics came with the weights. Turn it off if that layer was frozen while the inputs changed.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from pydantic import PositiveInt
from torch import nn

from ..support.errors import InputError, advised, require_known
from ..support.validation import validated
from .classifier import Classifier
from .networks import Encoder, Network
from .pickles import Inert

_TYPES: dict[str, Any] = {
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


def checked_switches(assume: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(assume, Mapping | None):
        raise advised("Give {assume} as names with values.")
    for name in assume or ():
        require_known("assume", name, _TYPES, "assumption")
    return {name: validated(_TYPES[name], value, name) for name, value in (assume or {}).items()}


def _resnet(classifier: Classifier) -> Any:
    """The module that holds the stem, if the network is a built-in ResNet or one of torchvision's or timm's."""
    body = classifier.network.trunk if isinstance(classifier.network, Encoder) else classifier.network
    ours = isinstance(body, nn.Sequential) and hasattr(body, "relu")
    plain = isinstance(getattr(body, "conv1", None), nn.Conv2d) and (ours or hasattr(body, "maxpool"))
    return body if plain and not classifier.is_users else None


def _stem(resnet: Any) -> dict[str, Any]:
    pool = resnet.maxpool if hasattr(resnet, "maxpool") else resnet.relu
    return {"stem_pool": not isinstance(pool, nn.Identity | nn.ReLU), "stem_stride": resnet.conv1.stride[0]}


def assume_stem(classifier: Classifier, pickled: Inert | None) -> None:
    """For a ResNet from a file. People change the stem for small images, and its keys stay the same."""
    if (resnet := _resnet(classifier)) is None or resnet.conv1.out_channels != 64 or classifier.imagenet_weights:
        return
    if pickled is not None and (stride := pickled.child("conv1").attribute("stride")):
        rebuild(
            classifier, {"stem_pool": pickled.child("maxpool").label.endswith("MaxPool2d"), "stem_stride": stride[0]}
        )
    pool, stride = _stem(resnet).values()
    classifier.assumptions["pool" if pool else "no_pool"] = f"stride {stride} and {'a' if pool else 'no'} max-pool"


def rebuild(classifier: Classifier, switches: Mapping[str, Any]) -> None:
    """Apply those switches that change what the network computes. `classifier.switches` keeps the changes."""
    network, resnet = classifier.network, _resnet(classifier)
    usual = _stem(resnet) if resnet is not None else {}
    usual |= {"transform_input": network.transform_input} if hasattr(network, "transform_input") else {}
    for name in [name for name in ("stem_pool", "stem_stride", "transform_input") if name in switches]:
        if name not in usual:
            raise InputError(f"{classifier.name} has no {name} to assume.", setting="assume")
        if (value := switches[name]) == usual[name]:
            continue
        if name == "stem_stride":
            resnet.conv1.stride = (value, value)
        elif name == "transform_input":
            network.transform_input = value
        elif hasattr(resnet, "maxpool"):
            resnet.maxpool = nn.MaxPool2d(3, 2, 1) if value else nn.Identity()
        else:
            resnet.relu = nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, 2, 1)) if value else nn.ReLU()
        classifier.switches[name] = value


def apply_switches(classifier: Classifier, switches: Mapping[str, Any]) -> None:
    rebuild(classifier, switches)
    if "fine_tuned" in switches:
        if not (isinstance(classifier.network, Network) and classifier.network.scoring_function):
            raise InputError(f"No logit of {classifier.name} depends on fine_tuned.", setting="assume")
        classifier.network.fine_tuned = switches["fine_tuned"]
        classifier.switches["fine_tuned"] = switches["fine_tuned"]
    resizing = {name: switches[name] for name in ("resize", "crop_mode", "interpolation") if name in switches}
    if resizing:
        classifier.preprocessing = replace(classifier.preprocessing, processor=None, **resizing)
    classifier.checks_statistics = switches.get("check_statistics", classifier.checks_statistics)
    settled = {*switches, *(["resizing"] * bool(resizing)), *(("pool", "no_pool") * ("stem_pool" in switches))}
    classifier.assumptions = {topic: text for topic, text in classifier.assumptions.items() if topic not in settled}
