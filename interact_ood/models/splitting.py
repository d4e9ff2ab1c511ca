"""Any classifier as a trunk and a head, which is the form that training methods work on."""

import torch
from torch import Tensor, nn

from ..support.errors import brief, input_error
from ..support.model_outputs import logits_of
from .classifier import Classifier
from .heads import last_layer
from .networks import Encoder, Network


class _Trunk(nn.Module):
    """A foreign network's output, as one tensor."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return logits_of(self.network(images), len(images))


def _require_to_run(network: nn.Module, sample: Tensor) -> None:
    body = network.trunk if isinstance(network, Encoder) else network
    try:
        body(sample)
    except (RuntimeError, AssertionError) as error:
        problem = f"The model fails on images of shape {tuple(sample.shape[1:])} ({brief(error)})."
        raise input_error(problem, "Give the side that it expects as {input_size}.") from error


def _remove_auxiliary_heads(network: nn.Module) -> None:
    if getattr(network, "aux_logits", False):  # torchvision's GoogLeNet and Inception
        for name in ("aux_logits", "aux1", "aux2", "AuxLogits"):
            setattr(network, name, None)


def _split_foreign(network: nn.Module, sample: Tensor) -> tuple[nn.Module, nn.Module]:
    """Take the last layer out if it is linear and gives the logits. Otherwise the head is an identity."""
    _remove_auxiliary_heads(network)
    trunk = _Trunk(network).eval()
    name, layer = last_layer(network)
    layer_outputs: list[Tensor] = []
    with layer.register_forward_hook(lambda _, inputs, output: layer_outputs.append(output.clone())):
        logits = logits_of(network(sample), len(sample))
    gives_logits = len(layer_outputs) == 1 and torch.equal(layer_outputs[0], logits)
    if not (name and isinstance(layer, nn.Linear) and gives_logits):
        return trunk, nn.Identity()
    network.set_submodule(name, nn.Identity())
    return trunk, layer


def _resize_last_layer(trunk: nn.Module, n_classes: int) -> None:
    name, layer = last_layer(trunk)
    if isinstance(layer, nn.Conv2d) and layer.out_channels != n_classes:
        geometry = {key: getattr(layer, key) for key in ("kernel_size", "stride", "padding", "dilation")}
        trunk.set_submodule(name, nn.Conv2d(layer.in_channels, n_classes, **geometry))
    elif isinstance(layer, nn.Linear) and layer.out_features != n_classes:
        trunk.set_submodule(name, nn.Linear(layer.in_features, n_classes))


@torch.no_grad()
def with_heads(model: Classifier, kind: type[Network], n_classes: int, new_head: bool = False) -> Network:
    """Put the model's trunk under the heads of a kind of network. Its own heads are kept where they fit.

    The model's network is taken apart for this, so give a copy of one that is still needed.
    """
    size = model.preprocessing.size
    sample = torch.rand(2, len(model.preprocessing.mean), size, size)
    original = model.network.eval()
    _require_to_run(original, sample)
    if isinstance(original, Encoder):
        trunk = original.trunk
        head = getattr(original, "head", None)
    else:
        trunk, head = _split_foreign(original, sample)

    trunk_gives_logits = isinstance(head, nn.Identity)
    if trunk_gives_logits:
        _resize_last_layer(trunk, n_classes)
    network = kind(trunk, trunk(sample).shape[1], n_classes)
    if trunk_gives_logits:
        network.head = nn.Identity()
    elif isinstance(head, nn.Linear) and head.out_features == n_classes and not new_head:
        network.head.load_state_dict({"bias": torch.zeros(n_classes)} | head.state_dict())
        if type(original) is type(network):
            network.load_state_dict(original.state_dict(), strict=False)  # a shipped model has no projector
    return network
