"""Read the logits of a model that ends in a softmax or a sigmoid."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .errors import NotLogitsError, spell
from .guard import Model, logits_of

_NAMES = {"softmax": "softmax", "logsoftmax": "log-softmax", "sigmoid": "sigmoid", "logsigmoid": "log-sigmoid"}
_NAMES["expit"] = "sigmoid"


def activation_name(step: Any) -> str:
    """Of a function, a method's name or a module's class, if it is one of those that end classifiers."""
    name = step if isinstance(step, str) else getattr(step, "__name__", "")
    return _NAMES.get(name.lower().removeprefix("special_").replace("_", ""), "")


class LastActivation(TorchFunctionMode):
    """Notes the last such call on one vector for each image."""

    name = ""
    input = output = torch.empty(0)

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = activation_name(func)
        given = (args[0] if args else kwargs["input"]) if name else None
        if given is None or given.shape[2:].numel() != 1:
            return func(*args, **(kwargs or {}))
        self.name, self.input, self.output = name, given.clone(), func(*args, **(kwargs or {}))
        return self.output

    def gave(self, outputs: Tensor) -> bool:
        """Whether those are its result, as it is or after a logarithm or an exponential."""
        if self.output.numel() != outputs.numel():
            return False
        ours, theirs = self.output.flatten().to(outputs), outputs.flatten()
        pairs = (ours, theirs), (ours, theirs.exp()), (ours.exp(), theirs)
        return any(torch.allclose(*pair, rtol=1e-6, atol=1e-6) for pair in pairs)


def reading_logits(model: Model, seen: LastActivation, outputs: Tensor) -> Model:
    """The model itself, unless the pass that was `seen` to give `outputs` ended in an activation."""
    if not seen.gave(outputs):
        return model
    if seen.name != "log-softmax":  # which changes no probability, so that nobody can have meant something else
        warnings.warn(
            f"The model ends in a {seen.name}, so its outputs look like probabilities: what goes into that is read as "
            "the logits. The reward 'logit' explains the outputs themselves.",
            stacklevel=2,
        )
    return _BeforeActivation(model, seen.name)


@dataclass(frozen=True, eq=False)
class _BeforeActivation:
    model: Model
    name: str

    def __call__(self, images: Tensor) -> Tensor:
        with LastActivation() as seen:
            self.model(images)
        return seen.input.reshape(len(images), -1)


def is_multi_label(model: object, read: Model, n_outputs: int) -> bool:
    """Whether each of several classes has a sigmoid of its own. `read` is what `reading_logits` made of the model."""
    ends_in_sigmoid = isinstance(read, _BeforeActivation) and read.name.endswith("sigmoid")
    declared = model.multi_label if hasattr(model, "multi_label") else declares_multi_label(model)
    return n_outputs > 1 and (ends_in_sigmoid or declared)


def declares_multi_label(model: object) -> bool:
    """Whether it is, or holds, a Hugging Face model whose configuration says so."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else []
    kinds = (getattr(getattr(module, "config", None), "problem_type", None) for module in modules)
    return "multi_label_classification" in kinds


def require_no_hidden_sigmoid(read: Model, images: Tensor) -> None:
    """Refuse a model whose outputs stay from 0 to 1, and reach an end, however strong the `images` are made."""
    outputs = []
    for strength in (1, -10, 100, -1000):
        outputs.append(logits_of(read(strength * images), len(images)))
        if outputs[-1].min() < 0 or outputs[-1].max() > 1:
            return
    joined = torch.cat(outputs)
    if (joined * (1 - joined)).min() < 1e-3 and (outputs[0] > 0).all():
        raise NotLogitsError(
            "The model's outputs never leave the range from 0 to 1, so they are probabilities, and the logits behind "
            f"them cannot be read. Take its last activation out, or explain an output with {spell('reward', 'logit')}."
        )
