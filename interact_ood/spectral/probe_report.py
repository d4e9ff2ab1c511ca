"""The paper's Table 1: probes and kNN on the features of models trained with and without labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from ..datasets.from_python import Images, as_image_set
from ..datasets.members import shared_images
from ..detection import FPR95_CONVENTIONS
from ..detection.metrics import auroc, fpr95_note, percentile_interval, proportion, resampled_metrics
from ..detection.model_names import named_models
from ..detection.report import model_notes
from ..detection.sets import Sets, ood_sets
from ..models.classifier import Classifier
from ..reports.intervals import Estimate, mean_interval
from ..reports.marks import draw_forest, percent_axis
from ..reports.report import Report
from ..reports.table import Table, cell_text, table_columns
from ..reports.wording import Caution, merged_notes
from ..support.errors import input_error, require_known, spell
from ..support.text import listed
from ..training.traits import method_styles
from .features import features_of
from .probe_names import AUXILIARY, KNN, SEEN
from .probes import Features, probe_scores


@dataclass(frozen=True)
class _Detector:
    """How the report shows one detector."""

    table: str  # the name of its table
    title: str
    panel_title: str


_DETECTORS = {
    SEEN: _Detector(
        "same_set", "Probe fitted on 75% of the same OOD set (it has seen OOD data)", "Probe on the OOD set"
    ),
    AUXILIARY: _Detector("outliers", "Probe fitted on auxiliary outliers", "Probe on outliers"),
    KNN: _Detector("knn", "kNN (no OOD data)", "kNN"),
}


def spectral_probe(
    models: Classifier | Sequence[Classifier] | Mapping[str, Classifier],
    training_images: Images,
    images: Images,
    ood: Sets = (),
    *,
    near: Sets = (),
    far: Sets = (),
    outliers: Images | None = None,
    features: Literal["backbone", "projector"] = "backbone",
    k: int = 25,
    positive: Literal["id", "ood"] = "id",
    limit: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Report:
    """Measure how well a model's features separate ID from OOD images.

    The features are judged by linear classifiers, called probes, and by kNN, as in Table 1 of Du, Sun and Li (2024).

    The paper's "LP error" exceeds 1 in places, so it is probably the loss: both are given. Images get the model's own
    preprocessing, not the authors' resize to 36 px.

    Args:
        models: Any classifiers. One trained without labels and one with them also give their difference.
        training_images, images: The ID training and test sets.
        outliers: Auxiliary outliers, for the probe that does not see the OOD test sets.
        limit: Use only this many images of every set.
        seed: Fixes the probes' batches, and which 75% of each OOD set a probe is fitted on.

    The other arguments are those of `evaluate`.
    """
    training_images = as_image_set(training_images, "the training set")
    images = as_image_set(images, "ID")
    outliers = None if outliers is None else as_image_set(outliers, "the outliers")
    require_known("positive", positive, FPR95_CONVENTIONS, "FPR95 convention")
    if shared_images(training_images, images):
        raise input_error("The probes need ID training images apart from the test images:", "give {training_images}.")
    sets, kinds = ood_sets(images, ood, near, far, required=True)
    models = named_models(models, images, training_images, outliers, *sets.values())
    if outliers is not None and any(shared_images(outliers, ood_set) for ood_set in sets.values()):
        problem = f"{outliers.name} is an OOD test set, so it cannot be the auxiliary outliers too."
        raise input_error(problem, "Give other images as {outliers}.")

    notes = merged_notes({name: model_notes(model) for name, model in models.items()})
    notes.append(
        f"ID: {images.name}. Features are the {features}'s at unit length, after the model's own preprocessing."
    )
    if outliers is None:
        notes.append(f"Give {spell('outliers')} for the paper's second probe.")

    model_features = {}
    for name, model in models.items():
        read = partial(features_of, model, layer=features, limit=limit, progress=progress)
        uses_labels = (model.trained_as or {}).get("uses_labels", True)
        model_features[name] = Features(
            labels="+" if uses_labels else "-",
            ood={set_name: read(ood_set) for set_name, ood_set in sets.items()},
            training=read(training_images),
            test=read(images),
            outliers=None if outliers is None else read(outliers),
        )
    return probe_report(model_features, kinds, k, positive, seed % 2**32, notes)


def probe_report(
    models: dict[str, Features], kinds: dict[str, str], k: int, positive: str, seed: int, notes: list[str]
) -> Report:
    """Fit and test every detector on each model's features. `kinds` says whether each OOD set is near or far."""
    rows, gains = _measure(models, kinds, k, positive, seed)
    fpr95_heading = f"FPR95, {positive.upper()}-positive"
    main_columns = table_columns(
        "kind", set=("OOD set", ""), model="", labels="", fpr95=(fpr95_heading, ".1%"), auroc=("AUROC", ".1%")
    )
    probe_columns = main_columns | table_columns(error=("error rate", ".1%"), loss=".3f")
    gain_columns = table_columns(
        "detector", set=("OOD set", ""), fpr95=(fpr95_heading, "+.1%"), auroc=("AUROC", "+.1%")
    )

    tables = {"all": Table("All detectors", {}, rows)}
    for name, detector in _DETECTORS.items():
        shown = main_columns if name == KNN else probe_columns
        tables[detector.table] = Table(detector.title, shown, tables["all"].where(detector=name).rows)
    tables["gains"] = Table("With labels minus without", gain_columns, gains)

    main_table = tables[_DETECTORS[SEEN].table]
    main_gains = tables["gains"].where(detector=SEEN)
    answer = _answer(main_table, main_gains)
    findings = [
        f"On {row['set']} ({row['kind']}), labels change the main probe's AUROC by {cell_text(row['auroc'], '+.1%')}."
        for row in main_gains.rows
    ]
    return Report(
        "spectral-probe",
        findings or [answer],
        tables,
        [*notes, *_method_notes(k, positive)],
        {"k": k, "fpr95_convention": f"{positive}-positive"},
        panels=[partial(_aurocs, detector=detector) for detector in _DETECTORS.values() if tables[detector.table].rows],
        answer=[answer],
        main_table=replace(main_table, columns=main_columns),
        footnote="Lines: 95% intervals over images.",
    )


def _measure(
    models: dict[str, Features], kinds: dict[str, str], k: int, positive: str, seed: int
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the rows of metrics, and those of what labels change if just one model has them and one has not."""
    scores = {model: probe_scores(features, k, seed) for model, features in models.items()}
    unlabeled = [model for model, features in models.items() if features.labels == "-"]
    labeled = [model for model, features in models.items() if features.labels == "+"]
    rows = []
    gains = []
    for detector, name in next(iter(scores.values())):
        key = {"detector": detector, "kind": kinds[name], "set": name, "fpr95_convention": f"{positive}-positive"}
        resamples = {}
        for model, features in models.items():
            id_scores, ood_scores = scores[model][detector, name]
            resamples[model] = resampled_metrics(id_scores, ood_scores, positive, 0)
            n_images = min(len(id_scores), len(ood_scores))
            row: dict[str, Any] = key | {"model": model, "labels": features.labels}
            row |= {"error": None, "loss": None} if detector == KNN else _error_and_loss(id_scores, ood_scores)
            row["fpr95"] = percentile_interval(resamples[model]["fpr95"], n_images)
            row["auroc"] = auroc(id_scores, ood_scores)
            rows.append(row)
        if len(unlabeled) == len(labeled) == 1:
            gain: dict[str, Any] = dict(key)
            for metric in ("fpr95", "auroc"):
                change = resamples[labeled[0]][metric] - resamples[unlabeled[0]][metric]
                gain[metric] = percentile_interval(change, n_images, bounded=False)
            gains.append(gain)
    return rows, gains


def _error_and_loss(id_logits: np.ndarray, ood_logits: np.ndarray) -> dict[str, Estimate]:
    margins = np.concatenate([id_logits, -ood_logits])
    return {
        "error": proportion(int((margins <= 0).sum()), len(margins)),
        "loss": mean_interval(np.logaddexp(0, -margins)),
    }


def _answer(main_table: Table, gains: Table) -> str:
    aurocs = [estimate.value for estimate in main_table["auroc"]]
    span = f"{min(aurocs):.1%} to {max(aurocs):.1%}" if len(aurocs) > 1 else f"{aurocs[0]:.1%}"
    answer = f"A linear probe tells ID from OOD features with an AUROC of {span}."
    if gains.rows:
        changes = [f"{cell_text(row['auroc'], '+.1%')} on {row['set']}" for row in gains.rows]
        answer += f" Training with labels changes that by {listed(changes)}."
    return answer


def _method_notes(k: int, positive: str) -> list[str]:
    return [
        f"kNN uses neighbour {k}. Probes are fitted against the ID training images with the paper's SGD, and tested "
        "against the ID test images. The paper's 'LP error' exceeds 1 in places, so it is probably the loss.",
        fpr95_note(positive),
        Caution(
            "The main probe has seen OOD data: it is fitted on 75% of each OOD set, so it is no post-hoc detector."
        ),
        Caution("Brackets are 95% intervals over test images, for these checkpoints and probes, not for the methods."),
    ]


def _aurocs(report: Report, ax: Axes, detector: _Detector) -> None:
    table = report[detector.table]
    series = {model: table.where(model=model)["auroc"] for model in table["model"]}
    draw_forest(ax, list(dict.fromkeys(table["set"])), series, method_styles(list(series)))
    percent_axis(ax.xaxis)
    ax.set(xlabel="AUROC", title=detector.panel_title)
