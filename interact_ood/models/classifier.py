"""A network together with what is known about it."""

import hashlib
import inspect
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..support.errors import InputError
from ..support.guard import Ensemble, Evaluation, first_logits, unwrap
from .networks import Encoder, Network
from .preprocessing import Preprocessing


class Classifier(nn.Module):
    """What `load_model` returns: a module from preprocessed images to logits.

    Attributes:
        network: The module itself.
        name: Its short name, such as "resnet18".
        variant: What was built: stem, shortcuts, class count.
        weights: Where the weights came from.
        preprocessing: How pixels become its input.
        classes: Class names in logit order, if known.
        logit_function: Which of `logit_functions` a call returns.
        assumptions: What the weights did not tell, by topic.
        trained_as: For a checkpoint of `train`: its method, seed, constants and data.
        score: The OOD score that its training method uses.
    """

    def __init__(
        self,
        network: nn.Module,
        *,
        name: str,
        variant: str,
        weights: str,
        preprocessing: Preprocessing,
        classes: Sequence[str] | None = None,
        assumptions: dict[str, str] | None = None,
        imagenet_weights: bool = False,
        factory: Any = None,
    ) -> None:
        super().__init__()
        self.network, self.training = network, network.training
        self.name, self.variant, self.weights = name, variant, weights
        self.preprocessing, self.classes = preprocessing, None if classes is None else tuple(classes)
        self.assumptions, self.imagenet_weights = assumptions or {}, imagenet_weights
        self.logit_function = self.logit_functions[0]
        self.trained_as: dict[str, Any] | None = None
        self.score, self._factory = "msp", factory

    @property
    def logit_functions(self) -> tuple[str, ...]:
        return tuple(getattr(self.network, "logit_functions", Network.logit_functions))

    def forward(self, images: Tensor, logits: str | None = None) -> Any:
        if type(self.network) is Encoder:
            raise InputError(
                f"{self.weights} holds features but no classifier, so it has no logits to explain. "
                "Fit a linear head on its features, and save that with it as 'fc'."
            )
        if self.logit_functions != Network.logit_functions:
            return self.network(images, logits or self.logit_function)
        return self.network(images)

    @property
    def _ensemble(self) -> Ensemble | None:
        return self.network.ensemble(self.logit_function) if isinstance(self.network, Network) else None

    @property
    def n_classes(self) -> int:
        if isinstance(self.network, Network):
            return self.network.n_classes
        model: Any = unwrap(self)
        like, size = next(model.parameters(), torch.empty(0)), self.preprocessing.size
        with Evaluation(model, like.device):
            return first_logits(model, like.new_zeros(1, len(self.preprocessing.mean), size, size)).shape[1]

    @property
    def blueprint(self) -> dict[str, Any]:
        """With the name, what it takes to build the trunk again."""
        small = isinstance(self.network, Encoder) and isinstance(self.network.trunk, nn.Sequential)
        projects = any(".shortcut." in key for key in self.network.state_dict())
        if small:
            return {"family": "32 px", "projection": projects}
        return {"family": "user" if self._factory else "library"}

    def about(self) -> dict[str, Any]:
        """What outputs record of it, for people."""
        known = {"variant": self.variant, "weights": self.weights, "assumptions": self.assumptions}
        classes = self.classes and list(self.classes)
        return {"model": self.name, **known, "classes": classes, "training": self.trained_as}

    @property
    def head(self) -> nn.Module:
        """The layer from features to logits: the network's own `head`, or else its last with weights."""
        return self.network.head if isinstance(self.network, Network) else last_layer(self.network)[1]

    def features(self, images: Tensor) -> Tensor:
        """What the head reads."""
        if isinstance(self.network, Encoder):
            return self.network.features(images)
        seen: list[Tensor] = []
        with self.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            self.network(images)
        return seen[-1]

    def fingerprint(self) -> str:
        """A digest that changes with the weights, and with the code of a user's own model."""
        digest = hashlib.sha256()
        for key, tensor in sorted(self.network.state_dict().items()):
            if isinstance(tensor, Tensor) and not key.endswith("num_batches_tracked"):
                digest.update(f"{key} {tensor.dtype} {tuple(tensor.shape)}".encode())
                digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        if self._factory is not None:
            digest.update(_definition(self.network, self._factory).encode())
        return digest.hexdigest()[:16]

    def extra_repr(self) -> str:
        return f"{self.name}: {self.variant}; weights {self.weights}"


def last_layer(network: nn.Module) -> tuple[str, nn.Module]:
    layers = [item for item in network.named_modules() if isinstance(item[1], nn.Linear | nn.Conv2d)]
    if not layers:
        raise InputError("The model has no linear or convolutional layer that could be its head.")
    return layers[-1]


# Settings of torch's own layers that change the output. Listing them keeps the digest across torch versions.
_LAYER_SETTINGS = (
    *("stride", "padding", "dilation", "padding_mode", "kernel_size", "ceil_mode", "count_include_pad"),
    *("output_size", "eps", "negative_slope", "alpha", "min_val", "max_val", "approximate", "dim", "num_groups"),
)


def _definition(network: nn.Module, factory: Any) -> str:
    """What, besides the weights, decides a user's logits: layers, their settings, and the user's source."""
    lines = []
    for name, module in network.named_modules():
        from_torch = type(module).__module__.startswith("torch.")
        lines.append(f"{name} {type(module).__name__}")
        for key, value in sorted(vars(module).items()):
            if key in _LAYER_SETTINGS if from_torch else (key != "training" and not key.startswith("_")):
                lines.append(f"{key} {_plain(value)}")
        lines += [f"{key} {_plain(module._buffers[key])}" for key in sorted(module._non_persistent_buffers_set)]
    owners = {factory, *(type(module) for module in network.modules())}
    return "\n".join(lines + sorted({_source(owner) for owner in owners}))


def _plain(value: Any) -> str:
    if isinstance(value, Tensor):
        return hashlib.sha256(value.detach().cpu().double().numpy().tobytes()).hexdigest()
    if isinstance(value, tuple | list):
        return str([_plain(item) for item in value])
    return repr(value) if isinstance(value, int | float | str) else ""


def _source(owner: Any) -> str:
    """The file that defines a function or class, unless that is part of an installed library."""
    try:
        path = Path(inspect.getfile(owner))
        installed = "site-packages" in path.parts or path.is_relative_to(sysconfig.get_path("stdlib"))
        ours = path.is_relative_to(Path(__file__).parents[1])
        return "" if installed or ours else path.read_text(errors="replace")
    except (OSError, TypeError):
        return ""


def require_classifier(model: object) -> None:
    if not isinstance(model, Classifier):
        raise InputError("The model's preprocessing must be known: pass load_model(model, mean=..., std=...).")
