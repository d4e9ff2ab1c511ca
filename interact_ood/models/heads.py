"""The layer that gives a foreign network's logits, and the features that it reads."""

from contextlib import ExitStack
from functools import partial
from math import prod

import torch
from torch import Tensor, nn

from ..support.errors import InputError
from ..support.guard import Evaluation, Watcher, first_logits


def weighted_layers(network: nn.Module) -> dict[str, nn.Module]:
    layers: dict[str, nn.Module] = {
        name: layer for name, layer in network.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)
    }
    if not layers:
        raise InputError("The model has no linear or convolutional layer that could be its head.")
    return layers


def find_head(network: nn.Module, shape: tuple[int, ...]) -> tuple[str, bool]:
    """The name of the layer that gives the logits, and whether there is one.

    It is the last to run that has an output for each logit. If there is none, it is the last to run of any size, which
    counts if the logits are some of its outputs. The order in which layers were defined tells nothing.
    """
    layers = weighted_layers(network)
    called: list[str] = []
    like = next(network.parameters())
    image = torch.linspace(-1, 1, prod(shape)).reshape(1, *shape).to(like)
    with Evaluation(network, like.device):
        with ExitStack() as hooks:
            for name, layer in layers.items():
                watcher = Watcher(partial(lambda name, *_: called.append(name), name))
                hooks.enter_context(layer.register_forward_pre_hook(watcher))
            logits = first_logits(network, image.clone())
        fitting = [name for name in called if len(layers[name].state_dict().get("weight", ())) == logits.shape[1]]
        if fitting or not called:
            return (fitting or list(layers))[-1], bool(fitting)
        last = layers[called[-1]]
        return called[-1], bool(torch.isin(logits, last(input_of(last, network, image))).all())


def input_of(layer: nn.Module, network: nn.Module, images: Tensor) -> Tensor:
    seen: list[Tensor] = []
    with layer.register_forward_pre_hook(Watcher(lambda _, inputs: seen.append(inputs[0]))):
        network(images)
    if not seen:
        raise InputError("The model never calls its last layer, so its features cannot be read.")
    return seen[-1]
