"""Any classifier as a trunk and a head, which is the form that training methods work on."""

import torch
from torch import Tensor, nn

from ..support.errors import advised, brief
from ..support.guard import logits_of
from .classifier import Classifier, last_layer
from .networks import Encoder, Network


class _Trunk(nn.Module):
    """A foreign network's output, as one tensor."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return logits_of(self.network(images), len(images))


def _without_auxiliary_heads(network: nn.Module) -> nn.Module:
    if getattr(network, "aux_logits", False):  # torchvision's GoogLeNet and Inception
        for name in ("aux_logits", "aux1", "aux2", "AuxLogits"):
            setattr(network, name, None)
    return network


def _split_foreign(network: nn.Module, sample: Tensor) -> tuple[nn.Module, nn.Linear | None]:
    """Take the last layer out if it is linear and gives the logits. Otherwise the network stays whole."""
    trunk = _Trunk(_without_auxiliary_heads(network)).eval()
    name, layer = last_layer(network)
    seen: list[Tensor] = []
    with layer.register_forward_hook(lambda _, inputs, output: seen.append(output.clone())):
        output = network(sample)
    logits = logits_of(output, len(sample))
    if not (name and isinstance(layer, nn.Linear) and len(seen) == 1 and torch.equal(seen[0], logits)):
        return trunk, None
    network.set_submodule(name, nn.Identity())
    return trunk, layer


def _resize_last_layer(trunk: nn.Module, n_classes: int) -> None:
    name, layer = last_layer(trunk)
    if isinstance(layer, nn.Conv2d) and layer.out_channels != n_classes:
        shape = {key: getattr(layer, key) for key in ("kernel_size", "stride", "padding", "dilation")}
        trunk.set_submodule(name, nn.Conv2d(layer.in_channels, n_classes, **shape))
    elif isinstance(layer, nn.Linear) and layer.out_features != n_classes:
        trunk.set_submodule(name, nn.Linear(layer.in_features, n_classes))


@torch.no_grad()
def with_heads(model: Classifier, kind: type[Network], n_classes: int, new_head: bool = False) -> Network:
    """The model's trunk under the heads of a kind of network. Its own heads are kept where they fit."""
    size, channels = model.preprocessing.size, len(model.preprocessing.mean)
    sample, source = torch.rand(2, channels, size, size), model.network.eval()
    try:
        (source.trunk if isinstance(source, Encoder) else source)(sample)
    except (RuntimeError, AssertionError) as error:
        raise advised(
            f"The model fails on images of shape {tuple(sample.shape[1:])} ({brief(error)}).", "See {input_size}."
        ) from error
    if isinstance(source, Encoder):
        trunk, head = source.trunk, getattr(source, "head", None)
        headless = isinstance(head, nn.Identity)
    else:
        trunk, head = _split_foreign(source, sample)
        headless = head is None
    if headless:
        _resize_last_layer(trunk, n_classes)
    network = kind(trunk, trunk(sample).shape[1], n_classes)
    if headless:
        network.head = nn.Identity()
    elif isinstance(head, nn.Linear) and head.out_features == n_classes and not new_head:
        network.head.load_state_dict({"bias": torch.zeros(n_classes)} | head.state_dict())
        if type(source) is type(network):
            network.load_state_dict(source.state_dict(), strict=False)  # a shipped model has no projector
    return network
