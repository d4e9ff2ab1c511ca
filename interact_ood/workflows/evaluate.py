"""Accuracy and OOD detection of a classifier."""

import re
from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

import numpy as np

from ..analysis.detection import curve_tables, fpr95_note, metric_rows, metric_table
from ..analysis.report import Report, estimate_text
from ..analysis.sources import distinct_names
from ..analysis.summary import assumption_lines, describe_model
from ..datasets.image_set import ImageSet, require_image_sets
from ..detection import FPR95_CONVENTIONS, SCORES
from ..errors import InputError, unknown
from ..intervals import Estimate
from ..models.classifier import Classifier
from .job import require_classifier
from .scoring import score_sets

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
        for images in [group] if isinstance(group, ImageSet | str | PathLike) else group:
            require_image_sets(inside, images)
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
    require_image_sets(images, training_images)
    wanted = [score] if isinstance(score, str) else list(dict.fromkeys(score))
    for kind, name, known in (
        ("FPR95 convention", positive, FPR95_CONVENTIONS),
        *(("score", name, SCORES) for name in wanted),
    ):
        if name not in known:
            raise unknown(kind, name, known)
    sets, kinds = ood_sets(images, ood, near, far)
    scoring = score_sets(
        model, images, sets, wanted, training_images=training_images, k=k, limit=limit, progress=progress
    )
    rows = [
        {"score": scores.label} | row
        for scores in scoring.scores.values()
        for row in metric_rows(scores.inside, scores.outside, kinds, positive)
    ]
    scored = {scores.label: {images.name: scores.inside} | scores.outside for scores in scoring.scores.values()}
    about, notes = model_facts(model)
    if first := next(iter(scoring.scores.values()), None):
        notes += _notes(model, first.outside, kinds, positive)
    if scoring.bank_size:
        notes.append(f"kNN uses neighbour {scoring.neighbour} among {scoring.bank_size:,} training images.")
    facts = {"model": about, "dataset": images.name, "n_images": scoring.n_images}
    return Report(
        "evaluate",
        [_accuracy_text(scoring.accuracy, scoring.n_images, images)],
        {"metrics": metric_table(rows, positive)} | curve_tables(scored),
        notes,
        facts | {"fpr95_convention": f"{positive}-positive"} | scoring.accuracy_facts(),
        {f"{name} on {label}": values for name, by_set in scored.items() for label, values in by_set.items()},
    )


def _accuracy_text(accuracy: Estimate | None, count: int, images: ImageSet) -> str:
    if accuracy is None:
        return f"The {count:,} images of {images.name} have no labels, so there is no accuracy."
    return f"Accuracy {estimate_text(accuracy, '.2%')} on {count:,} images of {images.name}."


def _notes(model: Classifier, sets: dict[str, np.ndarray], kinds: dict[str, str], positive: str) -> list[str]:
    sizes = ", ".join(f"{name} ({kinds[name]}, {len(scores):,} images)" for name, scores in sets.items())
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
