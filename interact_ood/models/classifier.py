"""A network together with what is known about it."""

import hashlib
import inspect
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..support.activations import declares_multi_label
from ..support.errors import InputError
from ..support.guard import Ensemble, Evaluation, first_logits, unwrap, without_wrappers
from ..support.user_code import is_own_code
from .heads import find_head, input_of, weighted_layers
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
        recorded_accuracy: The accuracy that its file records, if any.
        switches: Where `assume` changed the network.
        checks_statistics: Whether its input statistics are held against its first BatchNorm layer. None if they
            came with its weights.
        multi_label: Whether each class has a probability of its own, so that a softmax over them means nothing.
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
        self.score, self.is_users, self.logits_chosen = "msp", factory is not None, False
        self.recorded_accuracy: float | None = None
        self.switches: dict[str, Any] = {}
        self.checks_statistics: bool | None = None
        self.multi_label = declares_multi_label(network)
        self._epoch: int | None = None  # of a checkpoint of train
        self._measured: dict[str, Any] = {}  # the figures of a shipped model, under the fingerprint that they hold for
        self._shape: tuple[int, ...] | None = None  # of the float tensors that it is given, if any
        # Now, since the files may be edited later, and another model's may take their modules' names.
        owners = [factory, *map(type, network.modules())] if self.is_users else []
        self._sources = sorted(set(map(_source, dict.fromkeys(owners))))

    @property
    def logit_functions(self) -> tuple[str, ...]:
        return tuple(getattr(self.network, "logit_functions", Network.logit_functions))

    @property
    def input_shape(self) -> tuple[int, ...]:
        """(C, H, W)."""
        return self._shape or self.preprocessing.shape

    @property
    def is_backbone(self) -> bool:
        """Whether it has features, but no classifier."""
        return type(self.network) is Encoder or _lacks_head(self.network)

    def _input(self, pixels: np.ndarray) -> np.ndarray:
        """Of an image of a set. Floats are the input as they are."""
        return pixels if pixels.dtype.kind == "f" else self.preprocessing.normalise(self.preprocessing.fit(pixels))

    def _picture(self, pixels: np.ndarray) -> np.ndarray:
        """(H, W, 3) bytes of an image of a set, as the model sees it."""
        return self.preprocessing.restore(pixels) if pixels.dtype.kind == "f" else self.preprocessing.fit(pixels)

    def forward(self, images: Tensor, logits: str | None = None) -> Any:
        if type(self.network) is Encoder:
            raise InputError(
                f"{self.weights} holds features but no classifier, so it has no logits to explain. "
                "Use a score of features, such as knn or mahalanobis, or fit a linear head and save it with it as 'fc'."
            )
        require_a_classifying_head(self.network)
        if self.logit_functions != Network.logit_functions:
            return self.network(images, logits or self.logit_function)
        return self.network(images)

    @property
    def scoring_function(self) -> str:
        """The logit function that OOD scores read: its method's, unless one was chosen."""
        own = "" if self.logits_chosen else getattr(self.network, "scoring_function", "")
        return own or self.logit_function

    @property
    def _ensemble(self) -> Ensemble | None:
        return self.network.ensemble(self.logit_function) if isinstance(self.network, Network) else None

    @property
    def n_classes(self) -> int:
        if isinstance(self.network, Network):
            return self.network.n_classes
        model: Any = unwrap(self)
        like = next(model.parameters(), torch.empty(0))
        with Evaluation(model, like.device):
            return first_logits(model, like.new_zeros(1, *self.input_shape)).shape[1]

    @property
    def blueprint(self) -> dict[str, Any]:
        """With the name, what it takes to build the trunk again."""
        small = isinstance(self.network, Encoder) and isinstance(self.network.trunk, nn.Sequential)
        projects = any(".shortcut." in key for key in self.network.state_dict())
        family = {"family": "user" if self.is_users else "library"}
        found: dict[str, Any] = {"family": "32 px", "projection": projects} if small else family
        return found | ({"switches": self.switches} if self.switches else {})

    def about(self) -> dict[str, Any]:
        """What outputs record of it, for people."""
        known = {"variant": self.variant, "weights": self.weights, "assumptions": self.assumptions}
        classes = self.classes and list(self.classes)
        recorded = {"epoch": self._epoch, "measured": self._measured and self._measured.get(self.fingerprint())}
        recorded = {key: one for key, one in recorded.items() if one}
        return {"model": self.name, **known, "classes": classes, "training": self.trained_as, **recorded}

    @cached_property
    def _found_head(self) -> tuple[str, bool]:
        return find_head(self.network, self.input_shape)

    @property
    def head(self) -> nn.Module:
        """The layer from features to logits: the network's own `head`, or else the last that gives them."""
        if self.is_backbone:
            raise InputError(f"{self.name} has no classifier, so it has no head.")
        return (
            self.network.head if isinstance(self.network, Network) else self.network.get_submodule(self._found_head[0])
        )

    def features(self, images: Tensor) -> Tensor:
        """What the head reads."""
        if isinstance(self.network, Encoder):
            return self.network.features(images)
        return self.network(images) if self.is_backbone else input_of(self.head, self.network, images)

    def fingerprint(self) -> str:
        """A digest that changes with the weights, and with the code of a user's own model."""
        digest = hashlib.sha256()
        for key, tensor in sorted(self.network.state_dict().items()):
            if isinstance(tensor, Tensor) and not key.endswith("num_batches_tracked"):
                digest.update(f"{key} {tensor.dtype} {tuple(tensor.shape)}".encode())
                digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        if self.is_users:
            digest.update("\n".join(_layers(self.network) + self._sources).encode())
        digest.update(str(sorted(self.switches.items()) or "").encode())
        return digest.hexdigest()[:16]

    def extra_repr(self) -> str:
        return f"{self.name}: {self.variant}; weights {self.weights}"


class Features(nn.Module):
    """A classifier's features, flattened, as a model that the fast engine can follow."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model
        self.layer = "" if isinstance(model.network, Encoder) or model.is_backbone else model._found_head[0]
        if self.layer and not model._found_head[1]:
            raise InputError(
                f"No layer of {model.name} gives its logits, so its features are not known. Give a score of images "
                "that computes them itself, such as a pytorch-ood detector with your encoder.",
                setting="score",
            )

    def forward(self, images: Tensor) -> Tensor:
        return torch.flatten(self.model.features(images), 1)


def last_layer(network: nn.Module) -> tuple[str, nn.Module]:
    return weighted_layers(network).popitem()


# Settings of torch's own layers that change the output. Listing them keeps the digest across torch versions.
_LAYER_SETTINGS = (
    *("stride", "padding", "dilation", "padding_mode", "kernel_size", "ceil_mode", "count_include_pad"),
    *("output_size", "eps", "negative_slope", "alpha", "min_val", "max_val", "approximate", "dim", "num_groups"),
)


def _layers(network: nn.Module) -> list[str]:
    """A user's layers and their settings. What else decides the logits is found by running the model."""
    lines = []
    for name, module in network.named_modules():
        from_torch = type(module).__module__.startswith("torch.")
        lines.append(f"{name} {type(module).__name__}")
        for key, value in sorted(vars(module).items()):
            if key in _LAYER_SETTINGS if from_torch else (key != "training" and not key.startswith("_")):
                lines.append(f"{key} {_plain(value)}")
        lines += [f"{key} {_plain(module._buffers[key])}" for key in sorted(module._non_persistent_buffers_set)]
    return lines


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
        return path.read_text(errors="replace") if is_own_code(path) else ""
    except (OSError, TypeError):
        return ""


def as_classifier(model: object) -> Classifier:
    if not isinstance(inner := without_wrappers(model), Classifier):
        raise InputError("The model's preprocessing must be known: pass load_model(model, mean=..., std=...).")
    return inner


def _lacks_head(network: object) -> bool:
    heads = [getattr(network, name) for name in ("fc", "classifier", "heads") if hasattr(network, name)]
    removed = type(network).__module__.startswith("torchvision.") and [type(head) for head in heads] == [nn.Identity]
    return removed or getattr(network, "num_classes", None) == 0  # as timm says it


def require_a_classifying_head(network: object) -> None:
    if _lacks_head(network):
        raise InputError(
            f"The {type(network).__name__} has no classifier: its outputs are features, and not logits. "
            "Use a score of features, such as knn or mahalanobis."
        )
