"""Connectivity and the gain G on real features."""

from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..datasets.from_python import Images, as_image_set
from ..datasets.image_set import ImageSet
from ..detection.report import model_notes
from ..detection.scores import unit_rows
from ..detection.sets import Sets, ood_sets
from ..models.classifier import Classifier
from ..models.loading import load_model
from ..reports.report import Report
from ..reports.style import COLOURS, add_legend
from ..reports.table import Table, table_columns
from ..reports.wording import Caution, merged_notes
from ..support.errors import input_error, spell
from ..support.progress import progress_bar
from ..support.text import figure_literal, listed
from ..training.epochs import kept_checkpoints
from .features import features_of
from .separability import error_bound
from .theory import ARMS
from .theory_report import columns_by_arm

Checkpoint = Classifier | str | PathLike[str]

_CURVES = {"gain": "gain G", "ood_cosine": "RMS cosine, OOD to ID", "id_cosine": "RMS cosine, ID to ID"}


def spectral_connectivity(
    unlabeled: Checkpoint,
    labeled: Checkpoint,
    training_images: Images,
    ood: Sets = (),
    *,
    near: Sets = (),
    far: Sets = (),
    features: Literal["backbone", "projector"] = "backbone",
    intercept: bool = False,
    limit: int | None = None,
    device: str | None = None,
    progress: bool = True,
) -> Report:
    """Measure how much labels help OOD detection on the features of real models.

    This gives the connectivity norms and the gain G, as in Tables 2, 3, 5 and 6 of Du, Sun and Li (2024).

    Neither the paper nor its code defines connectivity on real data. Ours is the cosine similarity of the unlabeled
    model's features. Its Frobenius norm takes memory linear in the number of images, and is also given as an RMS, which
    does not grow with the sets. G is as in `spectral_theory`, and needs twice as many images as features.

    Args:
        unlabeled, labeled: The models trained without and with labels, or their checkpoints. For two folders of
            `train`, every epoch that both have kept is measured.
        training_images: The ID images.
        intercept: Give the bound's linear fit a bias term, which the paper's lacks.

    The other arguments are those of `spectral_probe`.
    """
    training_images = as_image_set(training_images, "the training set")
    sets, kinds = ood_sets(training_images, ood, near, far, required=True)
    measurer = _Measurer(training_images, sets, features, intercept, limit, progress)
    pairs = _pairs_by_epoch(unlabeled, labeled)
    rows = []
    notes_by_arm = {}  # of the final models
    for epoch, pair in progress_bar("Checkpoints", pairs.items(), progress and len(pairs) > 1, main=True):
        epoch_rows: dict[str, dict[str, Any]] = {
            name: {"epoch": epoch, "set": name, "kind": kinds[name]} for name in sets
        }
        for arm, source in zip(ARMS, pair, strict=True):
            model = _load_arm(source, arm, device)
            notes_by_arm[arm] = model_notes(model)
            for name, measures in measurer.measure(model, arm).items():
                epoch_rows[name] |= measures
        rows += [row | {"gain": row["bound_unlabeled"] - row["bound_labeled"]} for row in epoch_rows.values()]

    final_rows = rows[-len(sets) :]
    findings = [f"On {row['set']} ({row['kind']}), G = {row['gain']:+.3f}." for row in final_rows]
    gains = listed([f"{row['gain']:+.3f} on {row['set']}" for row in final_rows])
    notes = [
        *merged_notes(notes_by_arm),
        f"The paper does not define connectivity on real data. Ours is the cosine similarity of the unlabeled model's "
        f"{features} features, over {rows[0]['id_images']:,} images of {training_images.name}. Norms are Frobenius "
        "norms of those matrices and grow with the sets; the RMS cosine does not.",
        Caution(
            "G is Eq. 11 on unit features. It is fitted and measured on the same images, has no "
            f"interval, and depends on the ratio of OOD to ID images: use {spell('limit')} to compare sets at one size."
        ),
    ]
    return Report(
        "spectral-connectivity",
        findings,
        {"connectivity": _table(rows)},
        notes,
        {"features": features, "intercept": intercept},
        panels=[partial(_over_epochs, key=key, label=label) for key, label in _CURVES.items()],
        answer=[f"Labels lower the bound on a linear OOD detector's error by G = {gains}. Above 0 they help."],
    )


def connectivity_norm(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Frobenius norm of first second^T, from two small Gram matrices and without that product."""
    first = first.astype(np.float64)
    second = second.astype(np.float64)
    return float(np.sqrt(((first.T @ first) * (second.T @ second)).sum()))


def _by_epoch(source: Checkpoint) -> dict[int, Path]:
    """Return a training folder's checkpoints by the epochs of their encoder. Anything else has none."""
    if isinstance(source, Classifier) or not Path(source).is_dir():
        return {}
    files = {}
    for file, description in kept_checkpoints(Path(source)):
        encoder_stage = description["stages"][0]  # later stages leave the encoder as it is
        files[sum(row["stage"] == encoder_stage for row in description["log"])] = file
    return files


def _pairs_by_epoch(unlabeled: Checkpoint, labeled: Checkpoint) -> dict[int | None, tuple[Checkpoint, Checkpoint]]:
    """Pair the epochs that both have kept. The final models follow under None, unless they are such a pair."""
    unlabeled_files = _by_epoch(unlabeled)
    labeled_files = _by_epoch(labeled)
    pairs: dict[int | None, tuple[Checkpoint, Checkpoint]] = {
        epoch: (file, labeled_files[epoch]) for epoch, file in unlabeled_files.items() if epoch in labeled_files
    }
    end_together = bool(pairs) and max(unlabeled_files) == max(labeled_files)
    if not end_together:
        pairs[None] = (unlabeled, labeled)
    return pairs


def _load_arm(source: Checkpoint, arm: str, device: str | None) -> Classifier:
    """Load one arm's model, and refuse one that is known to be of the other arm."""
    model = source if isinstance(source, Classifier) else load_model(checkpoint=source, device=device)
    uses_labels = (model.trained_as or {}).get("uses_labels")
    if uses_labels is not None and uses_labels != (arm == "labeled"):
        trained = "with" if uses_labels else "without"
        problem = f"{model.weights} was trained {trained} labels, so it is not the {arm} model."
        raise input_error(problem, "Give the one trained with labels as {labeled}, and the other as {unlabeled}.")
    return model


@dataclass(frozen=True)
class _Measurer:
    training_images: ImageSet
    sets: dict[str, ImageSet]
    layer: str
    intercept: bool
    limit: int | None
    progress: bool

    def measure(self, model: Classifier, arm: str) -> dict[str, dict[str, float]]:
        """Return the model's bound on each OOD set, and for the unlabeled one also the connectivity."""
        inside = self._unit_features(model, self.training_images)
        id_norm = connectivity_norm(inside, inside)
        measures: dict[str, dict[str, float]] = {}
        for name, ood_set in self.sets.items():
            outside = self._unit_features(model, ood_set)
            _require_enough_images(len(inside) + len(outside), n_features=inside.shape[1])
            measures[name] = _connectivity(inside, outside, id_norm) if arm == "unlabeled" else {}
            measures[name][f"bound_{arm}"] = error_bound(inside, outside, self.intercept)
        return measures

    def _unit_features(self, model: Classifier, images: ImageSet) -> np.ndarray:
        return unit_rows(features_of(model, images, self.layer, self.limit, self.progress))


def _require_enough_images(n_images: int, n_features: int) -> None:
    if n_images < 2 * n_features:
        raise input_error(
            f"With {n_features} features, a linear fit separates almost any {n_images} images, so the gain G would "
            "mean nothing.",
            "Use at least twice as many images as features: a larger {limit}, or larger sets.",
        )


def _connectivity(inside: np.ndarray, outside: np.ndarray, id_norm: float) -> dict[str, float]:
    ood_norm = connectivity_norm(outside, inside)
    return {
        "id_images": len(inside),
        "ood_images": len(outside),
        "id_norm": id_norm,
        "ood_norm": ood_norm,
        "id_cosine": id_norm / len(inside),
        "ood_cosine": ood_norm / (len(inside) * len(outside)) ** 0.5,
    }


def _table(rows: list[dict[str, Any]]) -> Table:
    shown = table_columns(
        epoch="d",
        set=("OOD set", ""),
        ood_images=("images", "d"),
        id_norm=("ID-ID", ".0f"),
        id_cosine=("its RMS cosine", ".3f"),
        ood_norm=("OOD-ID", ".0f"),
        ood_cosine=("its RMS cosine", ".3f"),
    )
    shown |= columns_by_arm("bound") | table_columns(gain=("G", "+.3f"))
    return Table("Connectivity and gain", shown, rows)


def _over_epochs(report: Report, ax: Axes, key: str, label: str) -> None:
    """Draw one column of the table against the epoch, with a line for each OOD set."""
    table = report["connectivity"]
    names = list(dict.fromkeys(table["set"]))
    epochs = table.where(set=names[0])["epoch"]
    positions = range(len(epochs))
    lines = {}
    if key == "id_cosine":  # the same for every set
        ax.plot(positions, table.where(set=names[0])[key], "o-", color="0.3")
    else:
        for index, name in enumerate(names):
            (lines[name],) = ax.plot(positions, table.where(set=name)[key], "o-", color=COLOURS[index % len(COLOURS)])
    ax.set_xticks(positions, [figure_literal(str(epoch or "last")) for epoch in epochs])
    ax.yaxis.set_major_locator(MaxNLocator(6))
    if key == "gain":
        ax.axhline(0, color="0.2", linewidth=0.8)
    ax.set(xlabel="epoch", ylabel=label, title="What labels gain" if key == "gain" else "Connectivity")
    add_legend(ax, lines)
