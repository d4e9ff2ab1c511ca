"""A whole model as plain data and tensors, from which it is built again without a connection and without running code.

Only the names of built-in networks and of the libraries' own are ever looked up. Any other network must be given again.
"""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import torch
from torch import nn

from ..support.errors import InputError, input_error
from ..support.seeding import seeded
from ..support.wrappers import without_wrappers
from .building import build_classifier
from .classifier import Classifier
from .hugging_face import is_pooled, network_from_settings, processor_from_settings, settings_files
from .imagenet import torchvision_network
from .method_networks import NETWORK_KINDS
from .names import HUGGING_FACE_PREFIX, is_timm, is_users
from .networks import Encoder, Network, build_trunk, has_projection_shortcuts, like_parameters
from .preprocessing import Preprocessing
from .record import TrainedAs
from .splitting import with_heads
from .state_dicts import State, load_strictly
from .switches import switch_layers
from .timm_models import timm_network
from .zero_shot import TEXT_ENCODER, ZeroShotNet

Family = Literal["32 px", "torchvision", "timm", "transformers", "user"]

_KINDS: dict[str, type[Network]] = {**NETWORK_KINDS, "zero-shot": ZeroShotNet}


@dataclass(frozen=True, kw_only=True)
class StoredModel:
    """What a file says of a model. Most fields are those of its record.

    Attributes:
        family: Who builds the network.
        heads: The kind of `Network` that is put around the family's trunk, if any.
        n_outputs: The number of its logits, or 0 for a backbone.
        settings_files: The JSON from which transformers builds the network and its processor.
        pooled: Whether a backbone of transformers gives its pooled output.
    """

    family: Family
    heads: str | None
    n_outputs: int
    fine_tuned: bool
    dtype: Literal["float16", "bfloat16", "float32", "float64"]
    settings_files: dict[str, Any] = field(default_factory=dict)
    pooled: bool = False

    name: str
    variant: str
    weights: str
    imagenet_weights: bool
    switches: dict[str, bool | int]
    trained_as: TrainedAs | None
    preprocessing: dict[str, Any]
    float_shape: tuple[int, ...] | None
    classes: tuple[str, ...] | None
    multi_label: bool
    chosen_logits: str | None
    score: str
    assumptions: dict[str, str]


# The fields that a record and a stored model have alike.
_SHARED = (
    *("name", "variant", "weights", "imagenet_weights", "switches", "trained_as", "float_shape", "classes"),
    *("multi_label", "chosen_logits", "score", "assumptions"),
)


def _family(model: Classifier) -> Family:
    if model.is_users:
        return "user"
    if model.name.startswith(HUGGING_FACE_PREFIX):
        return "transformers"
    if is_timm(model.name):
        return "timm"
    return "32 px" if model.blueprint["family"] == "32 px" else "torchvision"


def stored_model(model: Classifier, as_users: bool = False) -> tuple[StoredModel, State]:
    """Return the description of a model, and its tensors. With `as_users`, its network will have to be given again."""
    network = model.network
    family = "user" if as_users else _family(model)
    heads = next((name for name, kind in _KINDS.items() if type(network) is kind), None)
    needs_settings = family == "transformers" or model.preprocessing.processor is not None
    shared: dict[str, Any] = {name: getattr(model.record, name) for name in _SHARED}
    dtype: Any = str(like_parameters(network).dtype).removeprefix("torch.")
    stored = StoredModel(
        family=family,
        heads=heads,
        n_outputs=0 if model.is_backbone else model.n_classes,
        fine_tuned=isinstance(network, Network) and network.fine_tuned,
        dtype=dtype,
        settings_files=settings_files(network, model.preprocessing) if needs_settings else {},
        pooled=is_pooled(network),
        preprocessing=model.preprocessing.settings(),
        **shared,
    )
    state = {key: value for key, value in network.state_dict().items() if isinstance(value, torch.Tensor)}
    if family == "transformers":
        state = {key: tensor for key, tensor in state.items() if not key.startswith(f"{TEXT_ENCODER}.")}
    return stored, state


def restored_model(stored: StoredModel, state: State, source: str, given: str | nn.Module | None) -> Classifier:
    """Build a model again, on the CPU. `given` is the user's own, and `source` names the file in messages."""
    preprocessing = Preprocessing.from_settings(stored.preprocessing)
    if "processor" in stored.preprocessing:
        preprocessing = replace(preprocessing, processor=processor_from_settings(stored.settings_files, stored.name))
    with seeded(0):
        if stored.family == "user":
            start = _users_model(stored, source, given, preprocessing)
        elif given is None:
            start = _described(_library_network(stored, state), stored, preprocessing)
            start = switch_layers(start, stored.switches)
        else:
            raise input_error(f"{source} already holds its model, a {stored.name}.", "Leave out {model}.")
        network = _with_stored_heads(start, stored, state)
    _drop_unsaved_parts(network, state)
    network.to("cpu", getattr(torch, stored.dtype)).eval()
    try:
        load_strictly(network, state, source, stored.name)
    except InputError as error:
        raise InputError(f"The model is not the one that was saved: {error}", setting="model") from error
    shared: dict[str, Any] = {name: getattr(stored, name) for name in _SHARED}
    record = replace(start.record, preprocessing=preprocessing, **shared)
    return _described(network, stored, preprocessing).with_record(record)


def _described(network: nn.Module, stored: StoredModel, preprocessing: Preprocessing) -> Classifier:
    return Classifier(network, name=stored.name, variant=stored.variant, weights="", preprocessing=preprocessing)


def _users_model(
    stored: StoredModel, source: str, given: str | nn.Module | None, preprocessing: Preprocessing
) -> Classifier:
    # The name of a user's function is only ever taken from the caller: a file must not choose code to run.
    if not is_users(given):
        problem = f"{source} has a model of your own ({stored.name})."
        raise input_error(problem, "The file holds no code, so name it again with {model}.")
    start = build_classifier(copy.deepcopy(without_wrappers(given)), None, "", False, preprocessing.size)
    return start.with_record(replace(start.record, preprocessing=preprocessing)).cpu()


def _library_network(stored: StoredModel, state: State) -> nn.Module:
    """Build the network as its library does, with random weights. `train` may have put other heads on it since."""
    if stored.family == "32 px":
        trunk, _ = build_trunk(stored.name, has_projection_shortcuts(state))
        return Encoder(trunk)
    if stored.family == "transformers":
        return network_from_settings(stored.settings_files, stored.name, stored.pooled)
    if stored.family == "timm":
        return timm_network(stored.name, stored.n_outputs)
    return torchvision_network(stored.name, state, stored.n_outputs)


def _with_stored_heads(start: Classifier, stored: StoredModel, state: State) -> nn.Module:
    network = start.network
    if stored.heads is None:
        return network
    kind = _KINDS[stored.heads]
    if type(network) is Encoder:
        network = kind(network.trunk, state["head.weight"].shape[1], stored.n_outputs)
    elif type(network) is not kind:
        network = with_heads(start, kind, stored.n_outputs)
    assert isinstance(network, Network)
    network.fine_tuned = stored.fine_tuned
    return network


def _drop_unsaved_parts(network: nn.Module, state: State) -> None:
    """Remove the parts that no logit depends on, if the saved model was without them."""
    if not isinstance(network, Encoder):
        return
    modules = dict(network.named_modules())
    for name in ("projector", TEXT_ENCODER):
        if name in modules and not any(key.startswith(f"{name}.") for key in state):
            parent, _, child = name.rpartition(".")
            delattr(modules[parent], child)
