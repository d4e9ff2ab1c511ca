"""Accuracy and OOD detection of a classifier."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from ..analysis.detection import curve_tables, fpr95_note, metric_rows, metric_table
from ..analysis.report import Report, estimate_text
from ..analysis.sources import distinct_names
from ..analysis.summary import assumption_lines, describe_model
from ..datasets.image_set import NO_LABEL, ImageSet
from ..detection import FPR95_CONVENTIONS, SCORES
from ..detection.metrics import proportion
from ..detection.scores import knn_scores, logit_scores
from ..errors import InputError, unknown
from ..games.rewards import warn_of_probabilities
from ..intervals import Estimate
from ..models.classifier import Classifier
from .class_rule import model_labels
from .inference import outputs
from .job import require_classifier, warn_of_enlarging

Sets = ImageSet | Sequence[ImageSet]

# OpenOOD's division, for a CIFAR ID set.
_NEAR = r"cifar(10|100)|tin|tiny.?imagenet.*"
_FAR = r"mnist|svhn|textures?|dtd|places(365)?|lsun.*|isun"


def known_kind(name: str, inside: str) -> str:
    stem = re.sub(r"^test_|[ _](test|train|val)$", "", name.lower())
    if not re.match(r"cifar10", inside):
        return "other"
    return "near" if re.fullmatch(_NEAR, stem) else "far" if re.fullmatch(_FAR, stem) else "other"


def ood_sets(inside: ImageSet, ood: Sets, near: Sets, far: Sets) -> tuple[dict[str, ImageSet], dict[str, str]]:
    """The sets by name, and the kind of each. One that is also given as near or far is that."""
    by_source: dict[str, tuple[ImageSet, str]] = {}
    for kind, group in (("", ood), ("near", near), ("far", far)):
        for images in [group] if isinstance(group, ImageSet) else group:
            if images.source == inside.source != "":
                raise InputError(f"{images.name} is the ID set, so it cannot be an OOD set too.")
            by_source[images.source or str(id(images))] = images, kind or known_kind(images.name, inside.name)
    names = distinct_names([inside.name, *(images.name for images, _ in by_source.values())])[1:]
    found = dict(zip(names, by_source.values(), strict=True))
    return {name: images for name, (images, _) in found.items()}, {name: kind for name, (_, kind) in found.items()}


def model_facts(model: Classifier) -> tuple[dict[str, Any], list[str]]:
    """What every output says of the model, as data and as notes."""
    about, settings = (
        model.about(),
        {"preprocessing": model.preprocessing.settings(), "logit_function": model.logit_function},
    )
    facts = {key: about[key] for key in ("variant", "weights", "assumptions", "training")} | settings
    notes = [f"{describe_model(about, settings)}.", *(f"Assumed {line}." for line in assumption_lines(about, settings))]
    return {"name": model.name, "input_size": model.preprocessing.size} | facts, notes


def evaluate(
    model: Classifier,
    images: ImageSet,
    ood: Sets = (),
    *,
    near: Sets = (),
    far: Sets = (),
    score: str | Sequence[str] = "own",
    positive: Literal["id", "ood"] = "id",
    training_images: ImageSet | None = None,
    k: int | None = None,
    limit: int | None = None,
    progress: bool = True,
) -> Report:
    """Measure accuracy on the ID images, and how well scores tell them from each OOD set.

    Args:
        model: From `load_model`.
        images: The ID test set.
        ood: OOD sets. Well-known ones count as near or far by their name, if the ID set is a CIFAR.
        near, far: OOD sets of that kind.
        score: One or more of "own" (the training method's), "msp", "energy", "max-logit" and "knn".
        positive: FPR95's convention: the class of which 95% is recognised.
        training_images, k: For kNN: the ID training set, and which neighbour's distance is the score. By
            default the 50th, as in OpenOOD, or the 25th for a model whose own score is kNN, as in Du et al.
        limit: Use only this many images of each set, balanced over classes.

    The report's `arrays` are every image's scores, by score and then by set.
    """
    require_classifier(model)
    wanted = [score] if isinstance(score, str) else list(dict.fromkeys(score))
    for kind, name, known in (
        ("FPR95 convention", positive, FPR95_CONVENTIONS),
        *(("score", name, SCORES) for name in wanted),
    ):
        if name not in known:
            raise unknown(kind, name, known)
    sets, kinds = ood_sets(images, ood, near, far)
    warn_of_enlarging(model, images)
    labelled = images.labels.min() != NO_LABEL
    advice = "Give the model's own test set as --dataset, or its class names with --classes."
    labels = model_labels(images, model.classes, model.n_classes, model.imagenet_weights, advice) if labelled else None

    # Each score: its formula, and the output that it reads.
    own_output = getattr(model.network, "scoring_function", model.logit_function)
    scores = {
        name: (model.score, own_output) if name == "own" else (name, model.logit_function) for name in wanted if sets
    }
    scores = {name: (formula, "features" if formula == "knn" else output) for name, (formula, output) in scores.items()}
    functions: dict[str, Callable[..., Any]] = {
        output: model.features if output == "features" else partial(model, logits=output)
        for _, output in scores.values()
    }
    bank, k = np.empty(0), (25 if model.score == "knn" else 50) if k is None else k
    if "features" in functions:
        if training_images is None or training_images.source == images.source:
            raise InputError("kNN needs the ID training images, apart from the test images: give --train-dataset.")
        bank = outputs(model, training_images, {"features": model.features}, None, progress)["features"]
    inside = outputs(model, images, functions | {model.logit_function: model}, limit, progress)
    warn_of_probabilities(inside[model.logit_function])
    found = {images.name: inside} | {
        name: outputs(model, other, functions, limit, progress) for name, other in sets.items()
    }

    scored = {
        _label(name, formula, output, model): {
            label: knn_scores(rows[output], bank, k) if formula == "knn" else logit_scores(rows[output], formula)
            for label, rows in found.items()
        }
        for name, (formula, output) in scores.items()
    }
    rows = [
        {"score": name} | row
        for name, values in scored.items()
        for row in metric_rows(values[images.name], {label: values[label] for label in sets}, kinds, positive)
    ]
    count, accuracy = len(inside["index"]), None
    if labels is not None:
        accuracy = proportion(
            int((inside[model.logit_function].argmax(axis=1) == labels[inside["index"]]).sum()), count
        )
    facts, notes = model_facts(model)
    notes += _notes(model, sets, found, kinds, positive) if sets else []
    notes += [f"kNN uses neighbour {k} among {len(bank):,} training images."] if len(bank) else []
    facts = {"model": facts, "dataset": images.name, "n_images": count, "fpr95_convention": f"{positive}-positive"}
    facts |= dict(
        zip(
            ("accuracy", "accuracy_low", "accuracy_high"),
            vars(accuracy).values() if accuracy else [None] * 3,
            strict=True,
        )
    )
    return Report(
        "evaluate",
        [_accuracy_text(accuracy, count, images)],
        {"metrics": metric_table(rows, positive)} | curve_tables(scored),
        notes,
        facts,
        {f"{name} on {label}": values for name, by_set in scored.items() for label, values in by_set.items()},
    )


def _label(name: str, formula: str, output: str, model: Classifier) -> str:
    if name != "own":
        return name
    return f"own: {formula}" + ("" if output in (model.logit_function, "features") else f" of {output} logits")


def _accuracy_text(accuracy: Estimate | None, count: int, images: ImageSet) -> str:
    if accuracy is None:
        return f"The {count:,} images of {images.name} have no labels, so there is no accuracy."
    return f"Accuracy {estimate_text(accuracy, '.2%')} on {count:,} images of {images.name}."


def _notes(
    model: Classifier, sets: dict[str, ImageSet], found: dict[str, Any], kinds: dict[str, str], positive: str
) -> list[str]:
    sizes = ", ".join(f"{name} ({kinds[name]}, {len(found[name]['index']):,} images)" for name in sets)
    notes = [
        f"OOD sets: {sizes}. Means are of the sets' metrics. AUPR is average precision, and depends on these sizes.",
        fpr95_note(positive),
        "Brackets are 95% intervals over images, for this one checkpoint: Wilson's for accuracy, DeLong's for one "
        "set's AUROC, and otherwise a bootstrap.",
    ]
    if "other" in kinds.values():
        notes.append("Sets of the kind 'other' are in neither mean: give them with --near or --far.")
    if outliers := (model.trained_as or {}).get("outliers"):
        seen = " That set is evaluated here, so its figures are not those of unseen data." if outliers in sets else ""
        notes.append(f"This model saw outliers in training ({outliers}).{seen}")
    return notes
