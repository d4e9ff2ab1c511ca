"""The table of Du, Sun and Li: probes and kNN on the features of models trained with and without labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..detection.metrics import auroc, proportion
from ..detection.probe import fit_probe, probe_logits
from ..detection.scores import knn_scores
from ..errors import InputError
from ..intervals import mean_interval
from .detection import fpr95_note, percentile_interval, resampled_metrics
from .report import Report, Table, estimate_text

SEEN, AUXILIARY, KNN = "same set", "outliers", "knn"
_TITLES = {
    SEEN: "Probe fitted on 75% of the same OOD set (it has seen OOD data)",
    AUXILIARY: "Probe fitted on auxiliary outliers",
    KNN: "kNN (no OOD data)",
}


@dataclass(frozen=True)
class Features:
    """One model's features of every set."""

    labels: str  # "+" if it was trained with labels, "-" if without
    training: np.ndarray
    test: np.ndarray
    ood: dict[str, np.ndarray]
    outliers: np.ndarray | None


def probe_scores(features: Features, k: int, seed: int) -> dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]:
    """The scores of ID and OOD test images, for each detector and OOD set."""
    scores, inside = {}, knn_scores(features.test, features.training, k)
    general = None if features.outliers is None else fit_probe(features.training, features.outliers, seed)
    for name, rows in features.ood.items():
        if len(rows) < 4:
            raise InputError(f"{name} has {len(rows)} images, too few to split 75 to 25.")
        seen, unseen = np.split(np.random.default_rng(seed).permutation(rows), [len(rows) * 3 // 4])
        own = fit_probe(features.training, seen, seed)
        scores[SEEN, name] = probe_logits(own, features.test), probe_logits(own, unseen)
        if general is not None:
            scores[AUXILIARY, name] = probe_logits(general, features.test), probe_logits(general, rows)
        scores[KNN, name] = inside, knn_scores(rows, features.training, k)
    return scores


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
                row |= {
                    "error": proportion(int((margins <= 0).sum()), len(margins)),
                    "loss": mean_interval(np.logaddexp(0, -margins)),
                }
            rows.append(row)
        if len(by_labels["-"]) == len(by_labels["+"]) == 1:
            without, labelled = (draws[by_labels[sign][0]] for sign in "-+")
            gains.append(
                common
                | {
                    key: percentile_interval(labelled[key] - without[key], fewer, bounded=False)
                    for key in ("fpr95", "auroc")
                }
            )

    fpr95 = f"FPR95, {positive.upper()}-positive"
    columns = {"kind": ("kind", ""), "set": ("OOD set", ""), "model": ("model", ""), "labels": ("labels", "")}
    columns |= {"fpr95": (fpr95, ".1%"), "auroc": ("AUROC", ".1%")}
    everything, tables = Table("All detectors", {}, rows), {}
    for detector, title in _TITLES.items():
        shown = columns | ({} if detector == KNN else {"error": ("error rate", ".1%"), "loss": ("loss", ".3f")})
        tables[detector.replace(" ", "_")] = Table(title, shown, everything.where(detector=detector).rows)
    change = {
        "detector": ("detector", ""),
        "set": ("OOD set", ""),
        "fpr95": (fpr95, "+.1%"),
        "auroc": ("AUROC", "+.1%"),
    }
    tables["gains"] = Table("With labels minus without", change, gains)
    findings = [
        "The first probe has seen OOD data: it is fitted on 75% of each OOD set, so it is no post-hoc detector."
    ]
    findings += [
        f"On {row['set']} ({row['kind']}), labels change that probe's AUROC by {estimate_text(row['auroc'], '+.1%')}."
        for row in tables["gains"].where(detector=SEEN).rows
    ]
    notes = [
        *notes,
        f"kNN uses neighbour {k}. Probes are fitted against the ID training images with the paper's SGD, and tested "
        "against the ID test images. The paper's 'LP error' exceeds 1 in places, so it is probably the loss.",
        fpr95_note(positive),
        "Brackets are 95% intervals over test images, for these checkpoints and these fitted probes, "
        "not for the methods.",
    ]
    return Report(
        "spectral-probe",
        findings,
        {"all": everything} | tables,
        notes,
        {"k": k, "fpr95_convention": f"{positive}-positive"},
    )
