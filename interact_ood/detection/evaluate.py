"""Accuracy and OOD detection of a classifier."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ..datasets.image_set import ImageSet, require_image_sets
from ..models.classifier import Classifier, as_classifier
from ..models.description import assumption_lines, describe_model
from ..reports.report import Report
from ..reports.table import Table, cell_text, show
from ..support.errors import require_known, spell
from . import FPR95_CONVENTIONS, SCORES
from .accuracy import assumptions_of
from .curves import curve_tables, score_panels
from .metrics import auroc, fpr95_note, percentile_interval, resampled_metrics
from .scoring import score_sets
from .sets import Sets, ood_sets


def model_facts(model: Classifier, images: ImageSet | None = None) -> tuple[dict[str, Any], list[str]]:
    """What every output says of the model, as data and as notes."""
    about = model.about() | ({"assumptions": assumptions_of(model, images)} if images else {})
    settings = {"preprocessing": model.preprocessing.settings(), "logit_function": model.logit_function}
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
        ood: OOD sets. Well-known ones count as near or far by their name, if the ID set is a CIFAR or ImageNet.
        near, far: OOD sets of that kind.
        score: One or more of "own" (the training method's), "msp", "energy", "max-logit" and "knn".
        positive: FPR95's convention: the class of which 95% is recognised.
        training_images, k: For kNN: the ID training set, and which neighbour's distance is the score. By
            default the 50th, as in OpenOOD, or the 25th for a model whose own score is kNN, as in Du et al.
        limit: Use only this many images of each set, balanced over classes.

    The report's `arrays` are every image's scores, by score and then by set.
    """
    model = as_classifier(model)
    require_image_sets(images, training_images)
    wanted = [score] if isinstance(score, str) else list(dict.fromkeys(score))
    require_known("positive", positive, FPR95_CONVENTIONS, "FPR95 convention")
    for name in wanted:
        require_known("score", name, SCORES)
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
    about, notes = model_facts(model, images)
    if first := next(iter(scoring.scores.values()), None):
        notes += _notes(model, first.outside, kinds, positive)
    if sets and model.scoring_function != model.logit_function:
        notes.append(f"Scores read the {model.scoring_function} logits; change with {spell('logits')}.")
    if scoring.bank_size:
        notes.append(f"kNN uses neighbour {scoring.neighbour} among {scoring.bank_size:,} training images.")
    facts: dict[str, Any] = {"model": about, "dataset": images.name, "n_images": scoring.n_images}
    facts |= {"fpr95_convention": f"{positive}-positive"} | scoring.accuracy_facts()
    counted_images = f"{scoring.n_images:,} images of {images.name}"
    finding = f"The {counted_images} have no labels, so there is no accuracy."
    if scoring.accuracy is not None:
        finding = f"Accuracy {cell_text(scoring.accuracy, '.2%')} on {counted_images}."
    columns = show("score", "set", auroc=("AUROC", ".1%"), aupr_in=("AUPR-In", ".1%"), aupr_out=("AUPR-Out", ".1%"))
    columns["fpr95"] = f"FPR95, {positive.upper()}-positive", ".1%"
    tables = {"metrics": Table("Detection", columns, rows)} | curve_tables(scored)
    arrays = {f"{name} on {label}": values for name, by_set in scored.items() for label, values in by_set.items()}
    return Report("evaluate", [finding], tables, notes, facts, arrays, score_panels(scored))


def _notes(model: Classifier, sets: dict[str, np.ndarray], kinds: dict[str, str], positive: str) -> list[str]:
    sizes = ", ".join(f"{name} ({kinds[name]}, {len(scores):,} images)" for name, scores in sets.items())
    notes = [
        f"OOD sets: {sizes}. Means are of the sets' metrics. AUPR is average precision, and depends on these sizes.",
        fpr95_note(positive),
        "Brackets are 95% intervals over images, for this one checkpoint: Wilson's for accuracy, DeLong's for one "
        "set's AUROC, and otherwise a bootstrap.",
    ]
    if "other" in kinds.values():
        notes.append(f"Sets of the kind 'other' are in neither mean: give them with {spell('near')} or {spell('far')}.")
    if outliers := (model.trained_as or {}).get("outliers"):
        seen = " That set is evaluated here, so its figures are not those of unseen data." if outliers in sets else ""
        notes.append(f"This model saw outliers in training ({outliers}).{seen}")
    return notes


def metric_rows(
    inside: np.ndarray, sets: dict[str, np.ndarray], kinds: dict[str, str], positive: str
) -> list[dict[str, Any]]:
    """A row for each set, and one for the mean of the near sets and of the far ones."""
    draws = {
        name: resampled_metrics(inside, scores, positive, stream) for stream, (name, scores) in enumerate(sets.items())
    }
    groups = [(name, kinds[name], [name]) for name in sets]
    groups += [(f"{kind} mean", kind, [name for name in sets if kinds[name] == kind]) for kind in ("near", "far")]
    rows = []
    for label, kind, names in groups:
        if names:
            fewer = min(len(inside), *(len(sets[name]) for name in names))
            row: dict[str, Any] = {"set": label, "kind": kind, "images": sum(len(sets[name]) for name in names)}
            row |= {
                key: percentile_interval(np.mean([draws[name][key] for name in names], axis=0), fewer)
                for key in draws[names[0]]
            }
            row |= {"auroc": auroc(inside, sets[names[0]])} if len(names) == 1 else {}
            rows.append(row | {"fpr95_convention": f"{positive}-positive"})
    return rows
