"""Accuracy and OOD detection of a classifier."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Literal

import numpy as np
from torch import nn

from ..datasets.from_python import Images, as_image_set
from ..datasets.image_set import NO_LABEL, ImageSet
from ..models.classifier import Classifier
from ..models.description import assumption_cautions, describe_model
from ..reports.report import Report
from ..reports.table import Table, cell_text, show
from ..reports.wording import Caution
from ..support.errors import concerning, require_known, spell
from . import FPR95_CONVENTIONS
from .accuracy import accuracy_assumptions
from .answer import detection_answer, detection_table
from .binding import Binder, ScoreLike, listed
from .curves import curve_tables, score_panels
from .metrics import auroc, fpr95_note, percentile_interval, resampled_metrics
from .model_names import named_models
from .score import BoundScore
from .scoring import Scoring, score_sets
from .sets import Sets, ood_sets
from .several import AUROC_FOOTNOTE, auroc_panel, side_by_side

_MOST_CURVES = 3  # scores whose histograms and ROC curves fit in a figure


def model_facts(model: Classifier, images: ImageSet | None = None) -> tuple[dict[str, Any], list[str]]:
    """What every output says of the model, as data and as notes."""
    about = model.about() | ({"assumptions": accuracy_assumptions(model, images)} if images else {})
    settings = {"preprocessing": model.preprocessing.settings(), "logit_function": model.logit_function}
    facts = {key: about[key] for key in ("variant", "weights", "assumptions", "training")} | settings
    notes = [f"{describe_model(about, settings)}.", *assumption_cautions(about, settings)]
    facts |= {"fingerprint": model.fingerprint()}
    return {"name": model.name, "input_size": model.preprocessing.size} | facts, notes


def score_note(score: BoundScore) -> str:
    """Empty if its name says all."""
    parts = [score.method, score.fitted_on and f"fitted on {score.fitted_on}", "negated" * (score.higher == "ood")]
    return f"{score.name}, of the {score.of}: {'; '.join(filter(None, parts))}." * any(parts)


def evaluate(
    model: Classifier | nn.Module | Sequence[Classifier | nn.Module] | Mapping[str, Classifier | nn.Module],
    images: Images,
    ood: Sets = (),
    *,
    near: Sets = (),
    far: Sets = (),
    score: ScoreLike | Sequence[ScoreLike] = "own",
    positive: Literal["id", "ood"] = "id",
    training_images: Images | None = None,
    train_limit: int | None = None,
    k: int | None = None,
    limit: int | None = None,
    engine: Literal["auto", "fast", "dense"] = "auto",
    progress: bool = True,
) -> Report:
    """Measure accuracy on the ID images, and how well scores tell them from each OOD set.

    AUROC is the chance that an ID image scores above an OOD one, with ties counting half; higher is better. AUPR is
    average precision, and depends on the sizes of the sets. Intervals are at 95% and over images: Wilson's for
    accuracy, DeLong's for one set's AUROC, and otherwise bootstrap percentiles.

    Args:
        model: From `load_model`, or any module if the images are floats. Several, in a list or by name, give one table.
        images: The ID test set: from `load_dataset`, a torch `Dataset` or `DataLoader`, a tensor or an array, or a
            pair of images and labels. Floats are the model's input as they are; pictures get its preprocessing.
            To draw floats, the set's `Normalize` is undone. Images are read as they are needed, without a loader's
            workers and shuffling. A stream without an index goes once to a temporary file, and so does a loader whose
            collate function mixes its batch. In tables, `index` is the place in the set as given, and a `name` such
            as "#50" the place beneath any `Subset` or sampler.
        ood: OOD sets: one, a list, or a mapping from names. Well-known ones count as near or far by their name, as in
            OpenOOD. For a CIFAR, the other CIFAR and Tiny ImageNet are near, and MNIST, SVHN, Textures, Places, LSUN
            and iSUN far. For ImageNet, SSB-hard and NINCO are near, and iNaturalist, Textures and OpenImage-O far.
        near, far: OOD sets of that kind.
        score: One or a list of: "own" (the training method's), "msp", "energy", "max-logit", "knn", "odin",
            "mahalanobis", "relative-mahalanobis", "vim", "react", "ash", "scale" and "gen"; a `Score`; a function of
            images that is higher for ID; a pytorch-ood detector; or "file.py:name" for any of the last three.
        positive: FPR95's convention: the class of which 95% is recognised.
        training_images: The ID training set, for the scores that are fitted. Its features are cached under a
            digest of the torch calls that the model makes, so a changed model is noticed.
        train_limit: Use only this many of those, balanced over classes.
        k: Which neighbour's distance is kNN's score. By default the 50th, as in OpenOOD, or the 25th for a model
            that was trained for kNN, as in Du et al.
        limit: Use only this many images of each test set, balanced over classes.
        engine: As for `explain`. It gives the logits and the features; a score of images calls the model itself.

    Returns:
        A report with the tables "metrics" and "scores", which has a row for each image. Its `arrays` are those
        scores too, by score and then by set.
    """
    require_known("positive", positive, FPR95_CONVENTIONS, "FPR95 convention")
    images, wanted = as_image_set(images, "ID"), listed(score)
    training = None if training_images is None else as_image_set(training_images, "the training set", kept=True)
    sets, kinds = ood_sets(images, ood, near, far)
    models = named_models(model, images, *sets.values(), training)
    # Without an OOD set only the accuracy is wanted, unless a score was asked for.
    wanted = [] if not sets and isinstance(score, str | tuple | list) and wanted == ["own"] else wanted
    found = {}
    for name, one in models.items():
        with concerning(name) if len(models) > 1 else nullcontext():
            binder = Binder(one, training, train_limit, k, progress, images, engine)
            if len(models) > 1:
                binder.require_any_model(wanted)
            found[name] = score_sets(binder, images, sets, wanted, limit=limit, progress=progress)
    reports = {name: evaluation(models[name], scoring, kinds, positive) for name, scoring in found.items()}
    return next(iter(reports.values())) if len(reports) == 1 else side_by_side(reports)


def _score_table(scoring: Scoring) -> Table:
    rows = []
    for name, found in {scoring.inside.images.name: scoring.inside, **scoring.outside}.items():
        labels = scoring.labels if found is scoring.inside else np.full(len(found.index), NO_LABEL)
        columns = {"index": found.index.tolist(), "name": [found.images.names[index] for index in found.index]}
        for key, classes in (("label", labels), ("predicted", found.predicted)):
            columns[key] = [None if one == NO_LABEL else one for one in classes.tolist()]
        columns |= {score: values.tolist() for score, values in found.scores.items()}
        rows += [{"set": name, **dict(zip(columns, row, strict=True))} for row in zip(*columns.values(), strict=True)]
    return Table("Every image's scores", {}, rows)


def evaluation(model: Classifier, scoring: Scoring, kinds: dict[str, str], positive: str) -> Report:
    images, count = scoring.inside.images, len(scoring.inside.index)
    scores = scoring.scores if scoring.outside else []
    rows = [
        {"score": score.name} | row
        for score in scores
        for row in metric_rows(scoring.inside.scores[score.name], scoring.by_set(score), kinds, positive)
    ]
    scored = {score.name: {images.name: scoring.inside.scores[score.name]} | scoring.by_set(score) for score in scores}
    about, notes = model_facts(model, images)
    if scores:
        notes += _notes(model, scoring.by_set(scores[0]), kinds, positive)
    if scores and model.scoring_function != model.logit_function:
        notes.append(f"Scores read the {model.scoring_function} logits, by which this model detects.")
    notes += filter(None, map(score_note, scoring.scores))
    facts: dict[str, Any] = {"model": about, "dataset": images.name, "n_images": count}
    facts |= {"fpr95_convention": f"{positive}-positive"} | scoring.accuracy_facts()
    facts["scores"] = [score.record() for score in scoring.scores]
    counted_images = f"{count:,} images of {images.name}"
    finding = f"The {counted_images} have no labels, so there is no accuracy."
    if scoring.accuracy is not None:
        finding = f"The model classifies {cell_text(scoring.accuracy, '.2%')} of {counted_images} correctly."
    elif model.is_backbone:
        finding = f"The model has no classifier, so there is no accuracy on the {counted_images}."
    columns = show("score", "set", auroc=("AUROC", ".1%"), aupr_in=("AUPR-In", ".1%"), aupr_out=("AUPR-Out", ".1%"))
    columns["fpr95"] = f"FPR95, {positive.upper()}-positive", ".1%"
    tables = {"metrics": Table("Detection", columns, rows)} | curve_tables(scored) | {"scores": _score_table(scoring)}
    arrays = {f"{name} on {label}": values for name, by_set in scored.items() for label, values in by_set.items()}
    answer = [finding, *detection_answer(tables["metrics"], arrays, images.name)]
    few = len(scored) <= _MOST_CURVES
    panels = score_panels(scored) if few else [auroc_panel]
    main, footnote = (
        detection_table(tables["metrics"]),
        "The outer bins also hold the scores beyond them." * bool(scored) if few else AUROC_FOOTNOTE,
    )
    return Report(
        "evaluate", [finding], tables, notes, facts, arrays, panels, answer=answer, main_table=main, footnote=footnote
    )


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
        notes.append((Caution if seen else str)(f"This model saw outliers in training ({outliers}).{seen}"))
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
