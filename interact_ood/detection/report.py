"""The report of one model's evaluation."""

from typing import Any

import numpy as np

from ..datasets.image_set import NO_LABEL, ImageSet, listed_labels
from ..models.classifier import Classifier
from ..models.description import assumption_cautions, describe_model
from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.table import Table, cell_text, table_columns
from ..reports.wording import Caution
from ..support.errors import spell
from ..support.text import counted, listed
from .accuracy import accuracy_assumptions
from .answer import detection_answer, detection_table
from .cropping import crop_cautions
from .curves import curve_tables, score_panels
from .image_classes import class_names, label_names
from .metrics import auroc, fpr95_note, percentile_interval, proportion, resampled_metrics, threshold_at_95
from .score import BoundScore
from .scoring import ScoredSet, Scoring
from .several import AUROC_FOOTNOTE, auroc_panel

_MOST_CURVES = 3  # scores whose histograms and ROC curves fit in a figure


def _about(model: Classifier, images: ImageSet | None) -> dict[str, Any]:
    about = model.about()
    if images is None:
        return about
    return about | {"assumptions": accuracy_assumptions(model, images)}


def _settings(model: Classifier) -> dict[str, Any]:
    return {"preprocessing": model.preprocessing.settings(), "logit_function": model.logit_function}


def model_facts(model: Classifier, images: ImageSet | None = None) -> dict[str, Any]:
    """Return what exports record of the model. Its identity takes several passes."""
    about = _about(model, images)
    return {
        "name": model.name,
        "input_size": model.preprocessing.size,
        **{key: about[key] for key in ("variant", "weights", "assumptions", "training")},
        **_settings(model),
        "fingerprint": model.fingerprint(),
        "identity": model.identity().as_json(),
    }


def model_notes(model: Classifier, images: ImageSet | None = None) -> list[str]:
    """Return what every report says of the model."""
    about = _about(model, images)
    settings = _settings(model)
    return [f"{describe_model(about, settings)}.", *assumption_cautions(about, settings)]


def score_note(score: BoundScore) -> str:
    """Describe a score. The text is empty if its name says all."""
    details = []
    if score.method:
        details.append(score.method)
    if score.fitted_on:
        details.append(f"fitted on {score.fitted_on}")
    if score.higher == "ood":
        details.append("negated")
    if not details:
        return ""
    return f"{score.name}, of the {score.of}: {'; '.join(details)}."


def metric_rows(
    inside: np.ndarray, sets: dict[str, np.ndarray], kinds: dict[str, str], positive: str
) -> list[dict[str, Any]]:
    """Return a row of metrics for each OOD set, and one each for the mean of the near sets and of the far ones."""
    draws = {}
    for stream, (name, scores) in enumerate(sets.items()):
        draws[name] = resampled_metrics(inside, scores, positive, stream)

    def mean_row(label: str, kind: str, names: list[str]) -> dict[str, Any]:
        sizes = [len(sets[name]) for name in names]
        row: dict[str, Any] = {"set": label, "kind": kind, "images": sum(sizes)}
        for metric in draws[names[0]]:
            mean_draws = np.mean([draws[name][metric] for name in names], axis=0)
            row[metric] = percentile_interval(mean_draws, min(len(inside), *sizes))
        if len(names) == 1:
            row["auroc"] = auroc(inside, sets[names[0]])
        row["fpr95_convention"] = f"{positive}-positive"
        return row

    rows = [mean_row(name, kinds[name], [name]) for name in sets]
    for kind in ("near", "far"):
        names = [name for name in sets if kinds[name] == kind]
        if names:
            rows.append(mean_row(f"{kind} mean", kind, names))
    return rows


def _metrics_table(scoring: Scoring, scores: list[BoundScore], kinds: dict[str, str], positive: str) -> Table:
    rows = []
    for score in scores:
        for row in metric_rows(scoring.inside.scores[score.name], scoring.by_set(score), kinds, positive):
            rows.append({"score": score.name} | row)
    shown = table_columns(
        "score",
        "set",
        auroc=("AUROC", ".1%"),
        aupr_in=("AUPR-In", ".1%"),
        aupr_out=("AUPR-Out", ".1%"),
        fpr95=(f"FPR95, {positive.upper()}-positive", ".1%"),
    )
    return Table("Detection", shown, rows)


def _threshold_table(scoring: Scoring, fixed: float | None) -> Table:
    """Tell how much of each set each score flags: below a detector's `fixed` threshold, or else that of FPR95."""
    rows = []
    for score in scoring.scores:
        inside = scoring.inside.scores[score.name]
        threshold = threshold_at_95(inside) if fixed is None else fixed
        for name, values in ({scoring.inside.images.name: inside} | scoring.by_set(score)).items():
            flagged = proportion(int((values < threshold).sum()), len(values))
            rows.append({"score": score.name, "threshold": threshold, "set": name, "flagged": flagged})
    title = "Images below the threshold" + (" that accepts 95% of the ID images" if fixed is None else "")
    return Table(title, table_columns(score="", threshold=".4g", set="", flagged=".1%"), rows)


def _verdict_finding(thresholds: Table) -> str:
    inside, *outside = thresholds.rows
    finding = f"At its threshold of {inside['threshold']:.4g}, the detector wrongly flags "
    finding += f"{cell_text(inside['flagged'], '.1%')} of {inside['set']}"
    caught = [f"{row['flagged'].value:.0%} of {row['set']}" for row in outside]
    return f"{finding}. It flags {listed(caught)}." if caught else f"{finding}."


def _known_classes(classes: np.ndarray) -> list[int | None]:
    return [None if number == NO_LABEL else number for number in classes.tolist()]


def _image_rows(model: Classifier, name: str, scored: ScoredSet, labels: np.ndarray) -> list[dict[str, Any]]:
    cells = {
        "index": scored.index.tolist(),
        "name": [scored.images.names[index] for index in scored.index],
        "label": _known_classes(labels),
        "label_name": label_names(model, scored, labels),
        "predicted": _known_classes(scored.predicted),
        "predicted_name": class_names(model, scored.predicted),
        **{score: values.tolist() for score, values in scored.scores.items()},
    }
    return [{"set": name, **dict(zip(cells, row, strict=True))} for row in zip(*cells.values(), strict=True)]


def _score_table(model: Classifier, scoring: Scoring) -> Table:
    rows = _image_rows(model, scoring.inside.images.name, scoring.inside, scoring.labels)
    for name, scored in scoring.outside.items():
        rows += _image_rows(model, name, scored, np.full(len(scored.index), NO_LABEL))
    return Table("Every image's scores", {}, rows)


def _accuracy_finding(model: Classifier, scoring: Scoring) -> str:
    images = f"{len(scoring.inside.index):,} images of {scoring.inside.images.name}"
    if scoring.accuracy is not None:
        return f"The model classifies {cell_text(scoring.accuracy, '.2%')} of {images} correctly."
    if model.is_backbone:
        return f"The model has no classifier, so there is no accuracy on the {images}."
    if listed_labels(scoring.inside.images).max() != NO_LABEL:
        return f"The {images} are not labelled with the model's classes, so there is no accuracy."
    return f"The {images} have no labels, so there is no accuracy."


def _detection_notes(model: Classifier, scoring: Scoring, kinds: dict[str, str], positive: str) -> list[str]:
    sizes = [f"{name} ({kinds[name]}, {len(scored.index):,} images)" for name, scored in scoring.outside.items()]
    notes = [
        f"OOD sets: {', '.join(sizes)}. A mean is the average of its sets' figures. AUPR is average precision, and "
        "depends on "
        "these sizes.",
        fpr95_note(positive),
        "Brackets are 95% intervals over images, for this one checkpoint: Wilson's for accuracy, DeLong's for one "
        "set's AUROC, and otherwise a bootstrap.",
    ]
    if "other" in kinds.values():
        notes.append(
            "A set of the kind 'other' counts in neither the near nor the far mean. To count it, give it with "
            f"{spell('near')} or {spell('far')}."
        )
    outliers = (model.trained_as or {}).get("outliers")
    if outliers:
        note = f"This model saw outliers in training ({outliers})."
        if outliers in scoring.outside:
            note = Caution(f"{note} That set is evaluated here, so its figures are not those of unseen data.")
        notes.append(note)
    if model.scoring_function != model.logit_function:
        notes.append(f"Scores read the {model.scoring_function} logits, by which this model detects.")
    return notes


def left_out_cautions(scoring: Scoring) -> list[str]:
    if not scoring.n_left_out:
        return []
    left_out = counted(scoring.n_left_out, "image")
    return [Caution(f"Left out, since the detector was fitted on them: {left_out} of {scoring.inside.images.name}.")]


def evaluation_report(
    model: Classifier, scoring: Scoring, kinds: dict[str, str], positive: str, threshold: float | None = None
) -> Report:
    """Make the report.

    `kinds` says of each OOD set whether it is near or far, `positive` is as for `evaluate`, and `threshold` is a saved
    detector's.
    """
    images = scoring.inside.images
    scores = scoring.scores if scoring.outside else []
    scored = {score.name: {images.name: scoring.inside.scores[score.name]} | scoring.by_set(score) for score in scores}
    arrays = {f"{score} on {name}": values for score, sets in scored.items() for name, values in sets.items()}
    metrics = _metrics_table(scoring, scores, kinds, positive)
    thresholds = _threshold_table(scoring, threshold)
    score_table = _score_table(model, scoring)
    tables = {"metrics": metrics, **curve_tables(scored), "scores": score_table, "thresholds": thresholds}

    about = model_facts(model, images)
    notes = model_notes(model, images)
    if scores:
        notes += _detection_notes(model, scoring, kinds, positive)
    notes += filter(None, map(score_note, scoring.scores))
    all_sets = [images, *(scored_set.images for scored_set in scoring.outside.values())]
    notes += crop_cautions(model, all_sets, with_advice=threshold is None)
    notes += left_out_cautions(scoring)
    facts = {
        "model": about,
        "dataset": images.name,
        "n_images": len(scoring.inside.index),
        "fpr95_convention": f"{positive}-positive",
        **scoring.accuracy_facts(),
        "scores": [score.record() for score in scoring.scores],
    }

    if len(scored) > _MOST_CURVES:
        panels: list[Panel] = [auroc_panel]
        footnote = AUROC_FOOTNOTE
    else:
        panels = score_panels(scored)
        footnote = "The outer bins also hold the scores beyond them." if scored else ""
    findings = [_accuracy_finding(model, scoring)]
    if threshold is not None:
        findings.append(_verdict_finding(thresholds))
        facts["threshold"] = threshold
    answer = findings if threshold is None or scoring.accuracy else findings[1:]
    return Report(
        "evaluate",
        findings,
        tables,
        notes,
        facts,
        arrays,
        panels,
        answer=[*answer, *detection_answer(metrics, arrays, images.name)],
        main_table=detection_table(metrics, thresholds),
        footnote=footnote,
    )
