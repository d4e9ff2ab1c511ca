"""From a checkpoint of `train`, which describes itself, to a classifier. trained.py has the format."""

import copy
import re
from dataclasses import replace
from typing import Any

from torch import nn

from ..support.errors import input_error
from ..support.seeding import seeded
from .building import build_classifier, untrained_small_classifier
from .classifier import Classifier
from .hugging_face import with_own_processor
from .method_networks import NETWORK_KINDS
from .names import HUGGING_FACE_PREFIX, canonical_name, is_foreign
from .networks import Network, describe_small_network
from .preprocessing import IMAGENET_SIZE, Preprocessing
from .record import Measured, TrainedAs
from .splitting import with_heads
from .state_dicts import State, load_strictly
from .switches import switch_layers
from .trained import RESUME_PREFIX

Description = dict[str, Any]  # the JSON in the checkpoint


def restore_classifier(
    description: Description, state: State, source: str, model: str | nn.Module | None
) -> Classifier:
    """Build the network again as `train` did, and load its weights. `model` is what the user gave with the file."""
    start = _starting_model(description, source, model)
    preprocessing = _recorded_preprocessing(description, start, source)
    start = start.with_record(replace(start.record, preprocessing=preprocessing))
    start = switch_layers(start, description["architecture"].get("switches", {}))
    network = _trained_network(description, start, state, source)

    classifier = Classifier(
        network,
        name=start.name,
        variant=_variant(description, start, network),
        weights=source + _progress_note(description),
        preprocessing=preprocessing,
        classes=description["classes"],
        imagenet_weights=start.imagenet_weights,
    )
    record = replace(
        classifier.record,
        own_sources=start.record.own_sources,
        switches=start.switches,
        trained_as=_trained_as(description),
        epoch=len(description["log"]),
        recorded_accuracy=_recorded_accuracy(description),
        multi_label=False,  # whatever it started from, every method trains a softmax
        score=description["score"],
    )
    classifier = classifier.with_record(record)
    return classifier.with_record(replace(record, measured=_measured(description, classifier)))


def _starting_model(description: Description, source: str, model: str | nn.Module | None) -> Classifier:
    """Build the network whose trunk was trained. Its weights do not matter."""
    name = description["settings"]["model"]
    architecture = description["architecture"]
    if architecture["family"] == "user":
        return _users_model(name, source, model)
    if model is not None and not _is_name_of(model, name):
        raise input_error(f"{source} holds a {name}.", "Leave out {model}.")
    if architecture["family"] == "32 px":
        return untrained_small_classifier(name, source, len(description["classes"]), architecture["projection"])
    # canonical_name refuses "module:function", so the file cannot name code to run.
    library_name = name if is_foreign(name) else canonical_name(name)
    return build_classifier(library_name, None, source, untrained=True, size=IMAGENET_SIZE)


def _users_model(name: str, source: str, model: str | nn.Module | None) -> Classifier:
    # The name of a user's function is only ever taken from the caller: a file must not choose code to run.
    if model is None or (isinstance(model, str) and ":" not in model):
        problem = f"{source} is a model of your own ({name})."
        raise input_error(problem, "The file holds no code, so name it again with {model}.")
    with seeded(0):
        start = build_classifier(copy.deepcopy(model), None, "", untrained=False, size=IMAGENET_SIZE)
    return with_own_processor(start).cpu()


def _is_name_of(model: str | nn.Module, recorded_name: str) -> bool:
    if not isinstance(model, str):
        return False
    if is_foreign(model) or ":" in model:
        return recorded_name in (model, HUGGING_FACE_PREFIX + model)
    return recorded_name == canonical_name(model)


def _recorded_preprocessing(description: Description, start: Classifier, source: str) -> Preprocessing:
    settings = description["settings"]["preprocessing"]
    preprocessing = Preprocessing.from_settings(settings)
    if "processor" not in settings:
        return preprocessing
    if start.preprocessing.processor is None:
        problem = f"{source} was trained with a Hugging Face processor."
        raise input_error(problem, "Give the Hugging Face model that has it as {model}.")
    return replace(preprocessing, processor=start.preprocessing.processor)


def _trained_network(description: Description, start: Classifier, state: State, source: str) -> Network:
    architecture = description["architecture"]
    network = with_heads(start, NETWORK_KINDS[architecture["network"]], len(description["classes"]))
    network.fine_tuned = architecture["fine_tuned"]
    if description.get("without_projector"):
        del network.projector
    weights = {key: tensor for key, tensor in state.items() if not key.startswith(RESUME_PREFIX)}
    load_strictly(network, weights, source, description["settings"]["model"])
    return network


def _variant(description: Description, start: Classifier, network: Network) -> str:
    if description["architecture"]["family"] == "32 px":
        variant = describe_small_network(start.name, network)
    else:
        without_classes = re.sub(r", \d+ classes$", "", start.variant)
        variant = f"{without_classes}, {network.n_classes} classes"
    return f"{variant}, trained with {description['settings']['method']}"


def _unfinished_at(description: Description) -> int | None:
    n_done = len(description["log"])
    return n_done if n_done < description["epochs"] else None


def _progress_note(description: Description) -> str:
    """Return what the name of the weights adds if their training is unfinished."""
    n_done = _unfinished_at(description)
    if n_done is None:
        return ""
    progress = f"epoch {n_done} of {description['epochs']}"
    if description["log"][-1]["stage"] != description["stages"][-1]:
        progress += ", classifier untrained"
    return f" ({progress})"


def _trained_as(description: Description) -> TrainedAs:
    settings = description["settings"]
    return TrainedAs(
        method=settings["method"],
        seed=settings["seed"],
        constants=settings["constants"],
        dataset=description["dataset"],
        outliers=description["outliers"],
        uses_labels=description["uses_labels"],
        unfinished_at=_unfinished_at(description),
    )


def _recorded_accuracy(description: Description) -> float | None:
    """Return the test accuracy of a shipped model, or else that on any images that were held out."""
    held_out_accuracy = description["log"][-1].get("validation_accuracy")
    return description.get("measured", {}).get("accuracy", held_out_accuracy)


def _measured(description: Description, classifier: Classifier) -> Measured | None:
    figures = description.get("measured")
    if not figures:
        return None
    return Measured(
        fingerprint=classifier.weights_digest(),
        accuracy=figures["accuracy"],
        score=figures["score"],
        auroc={name: metrics["auroc"] for name, metrics in figures.items() if isinstance(metrics, dict)},
        dataset=description["dataset"].removesuffix(" train") + " test",
    )
