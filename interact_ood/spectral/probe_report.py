"""The paper's Table 1: probes and kNN on the features of models trained with and without labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from ..datasets.from_python import Images, as_image_set
from ..datasets.image_set import ImageSet
from ..datasets.members import shared_images
from ..detection import FPR95_CONVENTIONS
from ..detection.evaluate import model_facts
from ..detection.metrics import auroc, fpr95_note, percentile_interval, proportion, resampled_metrics
from ..detection.model_names import named_models
from ..detection.sets import Sets, ood_sets
from ..models.classifier import Classifier
from ..reports.intervals import mean_interval
from ..reports.marks import forest, percent_axis
from ..reports.report import Report
from ..reports.table import Table, cell_text, show
from ..reports.wording import Caution, merged_notes
from ..support.errors import InputError, advised, require_known, spell
from ..support.text import listed
from ..training.traits import method_styles
from .features import features_of
from .probes import AUXILIARY, KNN, SEEN, Features, probe_scores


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
    """Tell ID from OOD features by linear probes and kNN, as in Table 1 of Du, Sun and Li (2024).

    The paper's "LP error" exceeds 1 in places, so it is probably the loss: both are given. Images get the model's own
    preprocessing, not the authors' resize to 36 px.

    Args:
        models: Any classifiers. One trained without labels and one with them also give their difference.
        training_images, images: The ID training and test sets.
        outliers: Auxiliary outliers, for the probe that does not see the OOD test sets.
        limit: Use only this many images of every set.
        seed: Of the 75/25 split and the probes' batches.

    The other arguments are those of `evaluate`.
    """
    training_images, images = as_image_set(training_images, "the training set"), as_image_set(images, "ID")
    outliers = None if outliers is None else as_image_set(outliers, "the outliers")
    require_known("positive", positive, FPR95_CONVENTIONS, "FPR95 convention")
    if shared_images(training_images, images):
        raise advised("The probes need ID training images apart from the test images:", "give {training_images}.")
    sets, kinds = ood_sets(images, ood, near, far, required=True)
    models = named_models(models, images, training_images, outliers, *sets.values())
    if outliers is not None and any(shared_images(outliers, other) for other in sets.values()):
        raise InputError(f"{outliers.name} is an OOD test set, so it cannot be the auxiliary outliers too.")

    def read(model: Classifier) -> Features:
        def of(source: ImageSet) -> np.ndarray:
            return features_of(model, source, features, limit, progress)

        labels = "+" if (model.trained_as or {}).get("uses_labels", True) else "-"
        found = {name: of(other) for name, other in sets.items()}
        return Features(labels, of(training_images), of(images), found, None if outliers is None else of(outliers))

    notes = merged_notes({name: model_facts(model)[1] for name, model in models.items()})
    notes.append(
        f"ID: {images.name}. Features are the {features}'s at unit length, after the model's own preprocessing."
    )
    notes += [] if outliers else [f"Give {spell('outliers')} for the paper's second probe."]
    return probe_report({name: read(model) for name, model in models.items()}, kinds, k, positive, seed % 2**32, notes)


_TITLES = {
    SEEN: "Probe fitted on 75% of the same OOD set (it has seen OOD data)",
    AUXILIARY: "Probe fitted on auxiliary outliers",
    KNN: "kNN (no OOD data)",
}


def probe_report(
    models: dict[str, Features], kinds: dict[str, str], k: int, positive: str, seed: int, notes: list[str]
) -> Report:
    scores = {model: probe_scores(features, k, seed) for model, features in models.items()}
    by_labels = {sign: [model for model, features in models.items() if features.labels == sign] for sign in "-+"}
    rows, gains = [], []
    for detector, name in next(iter(scores.values())):
        common = {"detector": detector, "kind": kinds[name], "set": name, "fpr95_convention": f"{positive}-positive"}
        draws = {}
        for model, features in models.items():
            inside, outside = scores[model][detector, name]
            draws[model], fewer = resampled_metrics(inside, outside, positive, 0), min(len(inside), len(outside))
            row: dict[str, Any] = common | {"model": model, "labels": features.labels, "error": None, "loss": None}
            row |= {"fpr95": percentile_interval(draws[model]["fpr95"], fewer), "auroc": auroc(inside, outside)}
            if detector != KNN:
                margins = np.r_[inside, -outside]
                row["error"] = proportion(int((margins <= 0).sum()), len(margins))
                row["loss"] = mean_interval(np.logaddexp(0, -margins))
            rows.append(row)
        if len(by_labels["-"]) == len(by_labels["+"]) == 1:
            without, labelled = (draws[by_labels[sign][0]] for sign in "-+")
            changes = {key: labelled[key] - without[key] for key in ("fpr95", "auroc")}
            gains.append(common | {key: percentile_interval(one, fewer, bounded=False) for key, one in changes.items()})

    fpr95 = f"FPR95, {positive.upper()}-positive"
    columns = show("kind", set=("OOD set", ""), model="", labels="")
    columns |= show(fpr95=(fpr95, ".1%"), auroc=("AUROC", ".1%"))
    everything, tables = Table("All detectors", {}, rows), {}
    for detector, title in _TITLES.items():
        shown = columns | ({} if detector == KNN else show(error=("error rate", ".1%"), loss=".3f"))
        tables[detector.replace(" ", "_")] = Table(title, shown, everything.where(detector=detector).rows)
    change = show("detector", set=("OOD set", ""), fpr95=(fpr95, "+.1%"), auroc=("AUROC", "+.1%"))
    tables["gains"] = Table("With labels minus without", change, gains)
    seen = "The main probe has seen OOD data: it is fitted on 75% of each OOD set, so it is no post-hoc detector."
    findings = [
        f"On {row['set']} ({row['kind']}), labels change the main probe's AUROC by {cell_text(row['auroc'], '+.1%')}."
        for row in tables["gains"].where(detector=SEEN).rows
    ]
    gained = [f"{cell_text(row['auroc'], '+.1%')} on {row['set']}" for row in tables["gains"].where(detector=SEEN).rows]
    aurocs = [row["auroc"].value for row in everything.where(detector=SEEN).rows]
    answer = f"A linear probe tells ID from OOD features with an AUROC of {min(aurocs):.1%}"
    answer += f" to {max(aurocs):.1%}." if aurocs[1:] else "."
    answer += f" Training with labels changes that by {listed(gained)}." * bool(gained)
    notes = [
        *notes,
        f"kNN uses neighbour {k}. Probes are fitted against the ID training images with the paper's SGD, and tested "
        "against the ID test images. The paper's 'LP error' exceeds 1 in places, so it is probably the loss.",
        fpr95_note(positive),
        Caution(seen),
        Caution("Brackets are 95% intervals over test images, for these checkpoints and probes, not for the methods."),
    ]
    facts = {"k": k, "fpr95_convention": f"{positive}-positive"}
    panels = [partial(_probe, detector=name) for name in ("same_set", "outliers", "knn") if tables[name].rows]
    main = replace(tables["same_set"], columns=columns)
    tables = {"all": everything} | tables
    footnote = "Lines: 95% intervals over images."
    return Report(
        "spectral-probe",
        findings or [answer],
        tables,
        notes,
        facts,
        panels=panels,
        answer=[answer],
        main_table=main,
        footnote=footnote,
    )


def _probe(report: Report, ax: Axes, detector: str) -> None:
    table = report[detector]
    series = {model: table.where(model=model)["auroc"] for model in table["model"]}
    forest(ax, list(dict.fromkeys(table["set"])), series, method_styles(list(series)))
    titles = {"same_set": "Probe on the OOD set", "outliers": "Probe on outliers", "knn": "kNN"}
    percent_axis(ax.xaxis)
    ax.set(xlabel="AUROC", title=titles[detector])
