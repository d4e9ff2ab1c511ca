"""The layer that gives a foreign network's logits, and the features that it reads."""

from contextlib import ExitStack
from functools import partial
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..support.errors import InputError, input_error
from ..support.evaluation_mode import Evaluation, Watcher
from ..support.model_outputs import first_logits


class HeadLayer(NamedTuple):
    """The name of the layer that is most like a head, and whether the logits are its outputs."""

    name: str
    gives_logits: bool


def _weighted_layers(network: nn.Module) -> dict[str, nn.Module]:
    layers: dict[str, nn.Module] = {
        name: layer for name, layer in network.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)
    }
    if not layers:
        raise InputError("The model has no linear or convolutional layer that could be its head, the last layer.")
    return layers


def last_layer(network: nn.Module) -> tuple[str, nn.Module]:
    """Return the linear or convolutional layer that was defined last, after its name."""
    return _weighted_layers(network).popitem()


def _n_outputs(layer: nn.Module) -> int:
    return len(layer.state_dict().get("weight", ()))


def find_head(network: nn.Module, shape: tuple[int, ...]) -> HeadLayer:
    """Find the last layer to run that has an output for each logit.

    If there is none, it is the last to run of any size, which counts if the logits are some of its outputs. The order
    in which layers were defined tells nothing.
    """
    layers = _weighted_layers(network)
    like = next(network.parameters())
    image = torch.linspace(-1, 1, prod(shape)).reshape(1, *shape).to(like)
    called: list[str] = []

    def note_call(name: str, *_: object) -> None:
        called.append(name)

    with Evaluation(network, like.device):
        with ExitStack() as hooks:
            for name, layer in layers.items():
                hooks.enter_context(layer.register_forward_pre_hook(Watcher(partial(note_call, name))))
            logits = first_logits(network, image.clone())
        if not called:
            return HeadLayer(list(layers)[-1], gives_logits=False)
        for name in reversed(called):
            layer = layers[name]
            if _n_outputs(layer) == logits.shape[1]:
                outputs = layer(input_of_layer(layer, network, image.clone()))
                return HeadLayer(name, outputs.numel() == logits.numel() or _is_pooled_head(layer, outputs, logits))
        last = layers[called[-1]]
        outputs = last(input_of_layer(last, network, image))
        return HeadLayer(called[-1], gives_logits=bool(torch.isin(logits, outputs).all()))


def _is_pooled_head(layer: nn.Module, outputs: Tensor, logits: Tensor) -> bool:
    """Tell whether the logits are pooled or picked from a layer that classifies each place, as in SqueezeNet.

    The last layer of a backbone has as many outputs as the network too. But it mixes neighbouring places, or a
    normalisation or a shortcut follows it. Only the order of the classes is compared, which allows for a temperature.
    """
    if isinstance(layer, nn.Conv2d):
        if layer.kernel_size != (1, 1):
            return False
        outputs = outputs.movedim(1, -1)
    places = outputs.reshape(-1, logits.shape[1])
    pooled = [places.mean(0), places.relu().mean(0), places.amax(0), places[0], places[-1]]
    order = logits[0].argsort()
    is_tied = logits[0, order].diff() == 0
    for scores in pooled:
        rounding = 1e-4 * scores.abs().max()
        rises = scores[order].diff() >= -rounding
        if (rises | is_tied).all():
            return True
    return False


def input_of_layer(layer: nn.Module, network: nn.Module, images: Tensor) -> Tensor:
    """Run the network, and return what the layer read in its last call."""
    seen: list[Tensor] = []
    with layer.register_forward_pre_hook(Watcher(lambda _, inputs: seen.append(inputs[0]))):
        network(images)
    if not seen:
        problem = "The model never calls its last layer, so its features cannot be read."
        raise input_error(problem, "Use a score of logits, as with {score}.", score="energy")
    return seen[-1]
