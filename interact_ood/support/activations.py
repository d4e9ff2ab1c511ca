"""Read the logits of a model that ends in a softmax or a sigmoid."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .errors import NotLogitsError, spell
from .model_outputs import Model, logits_of

_ACTIVATIONS = {
    "softmax": "softmax",
    "logsoftmax": "log-softmax",
    "sigmoid": "sigmoid",
    "expit": "sigmoid",
    "logsigmoid": "log-sigmoid",
}


def _activation_name(function: object) -> str:
    """Return the name of the activation that a torch function computes, or "" if classifiers do not end in it."""
    name = getattr(function, "__name__", "")
    return _ACTIVATIONS.get(name.lower().removeprefix("special_").replace("_", ""), "")


class LastActivation(TorchFunctionMode):
    """A context that notes the last softmax or sigmoid that is applied to one vector for each image."""

    name = ""
    input = torch.empty(0)
    output = torch.empty(0)

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = _activation_name(func)
        if not name:
            return func(*args, **kwargs)
        argument = args[0] if args else kwargs["input"]
        if argument.shape[2:].numel() != 1:
            return func(*args, **kwargs)
        before = argument.clone()  # the activation may work in place
        self.output = func(*args, **kwargs)
        self.input = before
        self.name = name
        return self.output

    def gave(self, outputs: Tensor) -> bool:
        """Return whether `outputs` are the activation's result, as it is or after a logarithm or an exponential."""
        if self.output.numel() != outputs.numel():
            return False
        noted = self.output.flatten().to(outputs)
        final = outputs.flatten()
        pairs = [(noted, final), (noted, final.exp()), (noted.exp(), final)]
        return any(torch.allclose(first, second, rtol=1e-6, atol=1e-6) for first, second in pairs)


@dataclass(frozen=True, eq=False)
class _BeforeActivation:
    """A model whose outputs are what goes into another model's last activation."""

    model: Model
    name: str

    def __call__(self, images: Tensor) -> Tensor:
        with LastActivation() as activation:
            self.model(images)
        return activation.input.reshape(len(images), -1)


def without_last_activation(model: Model, seen: LastActivation, outputs: Tensor) -> Model:
    """Return a model that gives logits. It is `model`, unless the pass `seen` made `outputs` with an activation."""
    if not seen.gave(outputs):
        return model
    if seen.name != "log-softmax":  # which changes no probability, so that nobody can have meant something else
        warnings.warn(
            f"The model ends in a {seen.name}, so its outputs look like probabilities: what goes into that is read as "
            f"the logits. To explain the outputs themselves, use {spell('reward', 'logit')}.",
            stacklevel=2,
        )
    return _BeforeActivation(model, seen.name)


def is_multi_label(model: object, read: Model, n_outputs: int) -> bool:
    """Return whether each of several classes has a sigmoid of its own.

    `read` is what `without_last_activation` made of the model.
    """
    ends_in_sigmoid = isinstance(read, _BeforeActivation) and read.name.endswith("sigmoid")
    declared = model.multi_label if hasattr(model, "multi_label") else declares_multi_label(model)
    return n_outputs > 1 and (ends_in_sigmoid or declared)


def declares_multi_label(model: object) -> bool:
    """Return whether a model is, or holds, a Hugging Face model whose configuration calls it multi-label."""
    if not isinstance(model, torch.nn.Module):
        return False
    configs = (getattr(module, "config", None) for module in model.modules())
    return any(getattr(config, "problem_type", None) == "multi_label_classification" for config in configs)


def require_no_hidden_sigmoid(read: Model, images: Tensor) -> None:
    """Refuse a model whose outputs stay from 0 to 1, and reach an end, however strong the `images` are made."""
    by_strength = []
    for strength in (1, -10, 100, -1000):
        outputs = logits_of(read(strength * images), len(images))
        if outputs.min() < 0 or outputs.max() > 1:
            return
        by_strength.append(outputs)
    all_outputs = torch.cat(by_strength)
    reaches_an_end = (all_outputs * (1 - all_outputs)).min() < 1e-3
    if reaches_an_end and (by_strength[0] > 0).all():
        raise NotLogitsError(
            "The model's outputs never leave the range from 0 to 1, so they are probabilities, and the logits behind "
            f"them cannot be read. Take its last activation out, or explain an output with {spell('reward', 'logit')}."
        )
