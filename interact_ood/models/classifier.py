"""A model: a network, and the frozen record of what is known about it."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..support.activations import declares_multi_label
from ..support.errors import InputError, input_error
from ..support.evaluation_mode import Evaluation
from ..support.identity import ModelIdentity
from ..support.model_outputs import Ensemble, first_logits, logits_of
from ..support.wrappers import unwrapped_float32, without_wrappers
from .heads import HeadLayer, find_head, input_of_layer
from .identity import alias_of, identity_of, weights_digest
from .migration import read_own_sources
from .networks import Encoder, Network, has_projection_shortcuts, like_parameters
from .preprocessing import Preprocessing
from .record import ModelRecord


class Classifier(nn.Module):
    """A network together with its preprocessing, class names and origin, as `load_model` returns it.

    It is a torch module that takes preprocessed images and returns logits.

    Its properties cannot be assigned. To describe it differently, pass it through `load_model` again with other
    options, or use `with_record`. Both leave it as it is.

    Attributes:
        network: The module itself.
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
        factory: Callable[..., object] | None = None,
    ) -> None:
        super().__init__()
        self.network = network
        self.training = network.training
        self._record = ModelRecord(
            name=name,
            variant=variant,
            weights=weights,
            imagenet_weights=imagenet_weights,
            # Read at once: the files may be edited later, and another model's may take their modules' names.
            own_sources=None if factory is None else read_own_sources(network, factory),
            preprocessing=preprocessing,
            classes=None if classes is None else tuple(classes),
            multi_label=declares_multi_label(network),
            assumptions=dict(assumptions or {}),
        )

    @property
    def record(self) -> ModelRecord:
        """All that is known about the network, as a frozen dataclass."""
        return self._record

    def with_record(self, record: ModelRecord) -> Self:
        """Return a model that shares the network and has another record, such as `replace(model.record, ...)`."""
        model = copy.copy(self)
        model._record = record
        vars(model).pop("_head_layer", None)  # it was found with the earlier input shape
        return model

    def for_floats(self, shape: Sequence[int]) -> Self:
        """Return a model that shares the network and is given floats of that (C, H, W) in place of pictures."""
        return self.with_record(replace(self.record, float_shape=tuple(shape)))

    # Its origin

    @property
    def name(self) -> str:
        """A short name, such as "resnet18"."""
        return self.record.name

    @property
    def variant(self) -> str:
        """What was built: stem, shortcuts, class count."""
        return self.record.variant

    @property
    def weights(self) -> str:
        """Where the weights came from."""
        return self.record.weights

    @property
    def imagenet_weights(self) -> bool:
        """Whether its outputs are taken to be ImageNet's 1,000 classes."""
        return self.record.imagenet_weights

    @property
    def is_users(self) -> bool:
        """Whether the user's own code built the network."""
        return self.record.own_sources is not None

    @property
    def assumptions(self) -> dict[str, str]:
        """What the weights did not tell, by topic."""
        return dict(self.record.assumptions)

    @property
    def switches(self) -> dict[str, bool | int]:
        """Where `assume` changed the network."""
        return dict(self.record.switches)

    @property
    def trained_as(self) -> dict[str, Any] | None:
        """The method, seed, constants and data of a checkpoint of `train`."""
        return None if self.record.trained_as is None else self.record.trained_as.as_json()

    @property
    def recorded_accuracy(self) -> float | None:
        """The accuracy that its file records, if any."""
        return self.record.recorded_accuracy

    @property
    def blueprint(self) -> dict[str, Any]:
        """What it takes, beside the name, to build the trunk again."""
        blueprint: dict[str, Any]
        if isinstance(self.network, Encoder) and isinstance(self.network.trunk, nn.Sequential):
            blueprint = {"family": "32 px", "projection": has_projection_shortcuts(self.network.state_dict())}
        else:
            blueprint = {"family": "user" if self.is_users else "library"}
        if self.switches:
            blueprint["switches"] = self.switches
        return blueprint

    def about(self) -> dict[str, Any]:
        """Return what outputs record of the model, for people."""
        about: dict[str, Any] = {
            "model": self.name,
            "variant": self.variant,
            "weights": self.weights,
            "assumptions": self.assumptions,
            "classes": None if self.classes is None else list(self.classes),
            "training": self.trained_as,
        }
        if self.record.epoch:
            about["epoch"] = self.record.epoch
        measured = self.record.measured
        if measured is not None and measured.fingerprint == self.weights_digest():
            about["measured"] = measured.as_json()
        return about

    def weights_digest(self) -> str:
        """Return a digest of the weights, which is the same on every machine."""
        return weights_digest(self.network, self.record)

    def has_weights(self, digest: str) -> bool:
        """Return whether a file that records this digest means these weights."""
        return digest in (self.weights_digest(), alias_of(self.network, self.record))

    def identity(self) -> ModelIdentity:
        """Return what files record to know this model again. `a.identity().matches(b.identity())` compares two.

        It takes a few passes over made-up images, and covers hooks and every logit function.
        """
        return identity_of(self.network, self.record, _AllOutputs(self), self.input_shape)

    def fingerprint(self) -> str:
        """Return a digest that changes with the weights, and with what the code of a user's own model computes.

        For such a model it may also change with the version of torch, which `identity` allows for.
        """
        if not self.is_users:
            return self.weights_digest()
        identity = self.identity()
        behaviour = identity.calls or [f"{number:.3g}" for number in identity.response or ()]
        return hashlib.sha256(f"{identity.weights} {behaviour}".encode()).hexdigest()[:16]

    def extra_repr(self) -> str:
        return f"{self.name}: {self.variant}; weights {self.weights}"

    # Its input

    @property
    def preprocessing(self) -> Preprocessing:
        """How pixels become its input."""
        return self.record.preprocessing

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The (C, H, W) of its input."""
        return self.record.float_shape or self.preprocessing.shape

    @property
    def checks_statistics(self) -> bool | None:
        """Whether its input statistics are held against its first BatchNorm layer. None if its weights gave them."""
        return self.record.checks_statistics

    def to_input(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (C, H, W) input for an image of a set. Floats are the input as they are."""
        if pixels.dtype.kind == "f":
            return pixels
        return self.preprocessing.normalise(self.preprocessing.fit(pixels))

    def to_picture(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (H, W, 3) bytes of an image of a set, as the model sees it."""
        if pixels.dtype.kind == "f":
            return self.preprocessing.restore(pixels)
        return self.preprocessing.fit(pixels)

    # Its output

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The class names in logit order, if they are known."""
        return self.record.classes

    @property
    def n_classes(self) -> int:
        """The number of its logits."""
        if isinstance(self.network, Network):
            return self.network.n_classes
        model = unwrapped_float32(self)
        like = like_parameters(model)
        with Evaluation(model, like.device):
            return first_logits(model, like.new_zeros(1, *self.input_shape)).shape[1]

    @property
    def multi_label(self) -> bool:
        """Whether each class has a probability of its own, so that a softmax over them means nothing."""
        return self.record.multi_label

    @property
    def score(self) -> str:
        """The OOD score that its training method uses."""
        return self.record.score

    @property
    def logit_functions(self) -> tuple[str, ...]:
        """The names of the network's ways to compute logits, the default first."""
        return tuple(getattr(self.network, "logit_functions", Network.logit_functions))

    @property
    def logit_function(self) -> str:
        """Which of `logit_functions` a call returns."""
        return self.record.chosen_logits or self.logit_functions[0]

    @property
    def logits_chosen(self) -> bool:
        """Whether the user chose the logit function."""
        return self.record.chosen_logits is not None

    @property
    def scoring_function(self) -> str:
        """The logit function that OOD scores read: its method's, unless one was chosen."""
        return self.record.chosen_logits or getattr(self.network, "scoring_function", "") or self.logit_function

    @property
    def ensemble(self) -> Ensemble | None:
        """The parts of its logit function, if that is a mean over views of the image."""
        return self.network.ensemble(self.logit_function) if isinstance(self.network, Network) else None

    @property
    def is_backbone(self) -> bool:
        """Whether it has features, but no classifier."""
        return type(self.network) is Encoder or _lacks_head(self.network)

    @cached_property
    def _head_layer(self) -> HeadLayer:
        return find_head(self.network, self.input_shape)

    @property
    def head(self) -> nn.Module:
        """The layer from features to logits: the network's own `head`, or else the last that gives them."""
        if self.is_backbone:
            raise InputError(f"{self.name} has no classifier, so it has no head.")
        if isinstance(self.network, Network):
            return self.network.head
        return self.network.get_submodule(self._head_layer.name)

    def features(self, images: Tensor) -> Tensor:
        """Return what the head reads."""
        if isinstance(self.network, Encoder):
            return self.network.features(images)
        if self.is_backbone:
            return self.network(images)
        return input_of_layer(self.head, self.network, images)

    def forward(self, images: Tensor, logits: str | None = None) -> Any:
        """Return what the network returns. `logits` names another of its logit functions."""
        if type(self.network) is Encoder:
            raise input_error(
                f"{self.weights} holds features but no classifier, so it has no logits to explain.",
                "Use a score of features, as with {reward}, or fit a linear last layer and save it with the others as "
                "'fc'.",
                reward="knn",
            )
        require_a_classifying_head(self.network)
        if self.logit_functions != Network.logit_functions:
            return self.network(images, logits or self.logit_function)
        return self.network(images)


class _AllOutputs(nn.Module):
    """The logits of all of a classifier's logit functions side by side, or the features of a backbone."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        model = self.model
        if model.is_backbone:
            return torch.flatten(model.features(images), 1)
        if len(model.logit_functions) == 1:
            return logits_of(model(images), len(images))
        return torch.cat([logits_of(model(images, name), len(images)) for name in model.logit_functions], dim=1)


class Features(nn.Module):
    """A classifier's features, flattened, as a model that the fast engine can follow.

    Attributes:
        layer: The name of the layer whose input they are. Empty if the network gives its features itself.
    """

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model
        self.layer = ""
        if isinstance(model.network, Encoder) or model.is_backbone:
            return
        head = model._head_layer
        if head.name and not head.gives_logits:
            raise InputError(
                f"No layer of {model.name} gives its logits, so its features are not known. If it is a backbone, "
                "whose outputs are its features, say so by setting `network.num_classes = 0`. Otherwise give a score "
                "of images that computes them itself, such as a pytorch-ood detector with your encoder.",
                setting="score",
            )
        self.layer = head.name

    def forward(self, images: Tensor) -> Tensor:
        return torch.flatten(self.model.features(images), 1)


def as_classifier(model: object) -> Classifier:
    inner = without_wrappers(model)
    if not isinstance(inner, Classifier):
        raise InputError("The model's preprocessing must be known: pass load_model(model, mean=..., std=...).")
    return inner


def _lacks_head(network: object) -> bool:
    if getattr(network, "num_classes", None) == 0:  # as timm says it
        return True
    if not type(network).__module__.startswith("torchvision."):
        return False
    heads = [getattr(network, name) for name in ("fc", "classifier", "heads") if hasattr(network, name)]
    return len(heads) == 1 and type(heads[0]) is nn.Identity


def require_a_classifying_head(network: object) -> None:
    if _lacks_head(network):
        problem = f"The {type(network).__name__} has no classifier: its outputs are features, and not logits."
        raise input_error(problem, "Use a score of features, as with {reward}.", reward="knn")
