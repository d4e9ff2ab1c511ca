"""Connectivity and the gain G on real features."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..datasets.from_python import Images, as_image_set
from ..detection.evaluate import model_facts
from ..detection.scores import unit_rows
from ..detection.sets import Sets, ood_sets
from ..models.classifier import Classifier
from ..models.loading import load_model
from ..reports.report import Report
from ..reports.style import COLOURS, legend
from ..reports.table import Table, show
from ..reports.wording import Caution, merged_notes
from ..support.errors import InputError, spell
from ..support.progress import progress_bar
from ..support.text import listed, literal
from ..training.epochs import kept_checkpoints
from .features import features_of
from .probing import error_bound
from .theory_report import by_arm

Checkpoint = Classifier | str | PathLike[str]


def connectivity_norm(first: np.ndarray, second: np.ndarray) -> float:
    """The Frobenius norm of first second^T, from two small Gram matrices and never that product."""
    grams = [rows.T @ rows for rows in (first.astype(np.float64), second.astype(np.float64))]
    return float(np.sqrt((grams[0] * grams[1]).sum()))


def _by_epoch(source: Checkpoint) -> dict[int | None, Checkpoint]:
    """A training folder's checkpoints by their encoder's epochs; anything else stands alone."""
    if isinstance(source, Classifier) or not Path(source).is_dir():
        return {None: source}
    found: dict[int | None, Checkpoint] = {  # later stages leave the encoder as it is
        sum(row["stage"] == about["stages"][0] for row in about["log"]): file
        for file, about in kept_checkpoints(Path(source))
    }
    return found or {None: source}


def _pairs(unlabeled: Checkpoint, labeled: Checkpoint) -> dict[int | None, tuple[Checkpoint, Checkpoint]]:
    """The epochs that both have kept, and the two final models."""
    first, second = _by_epoch(unlabeled), _by_epoch(labeled)
    pairs: dict[int | None, tuple[Checkpoint, Checkpoint]] = {
        epoch: (first[epoch], second[epoch]) for epoch in first if epoch is not None and epoch in second
    }
    ends = list(first)[-1], list(second)[-1]
    return pairs if ends[0] == ends[1] and ends[0] is not None else pairs | {None: (unlabeled, labeled)}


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
    """Connectivity norms and the gain G on real features, as in Tables 2, 3, 5 and 6 of Du, Sun and Li (2024).

    Neither the paper nor its code defines connectivity on real data. Ours is the cosine similarity of the unlabeled
    model's features. Its Frobenius norm takes memory linear in the number of images, and is also given as an RMS, which
    does not grow with the sets. G is as in `spectral_theory`, and needs twice as many images as features.

    Args:
        unlabeled, labeled: Models or checkpoints. Folders of `train` are followed over the epochs both have kept.
        training_images: The ID images.
        intercept: Give the bound's linear fit a bias term, which the paper's lacks.

    The other arguments are those of `spectral_probe`.
    """
    training_images = as_image_set(training_images, "the training set")
    sets, kinds = ood_sets(training_images, ood, near, far, required=True)
    rows, pairs = [], _pairs(unlabeled, labeled)
    for epoch, sources in progress_bar("Checkpoints", pairs.items(), progress and len(pairs) > 1, main=True):
        found: dict[str, dict[str, Any]] = {name: {"epoch": epoch, "set": name, "kind": kinds[name]} for name in sets}
        about = {}
        for arm, source in zip(("unlabeled", "labeled"), sources, strict=True):
            model = source if isinstance(source, Classifier) else load_model(checkpoint=source, device=device)
            uses_labels = (model.trained_as or {}).get("uses_labels")
            if uses_labels not in (None, arm == "labeled"):
                raise InputError(
                    f"{model.weights} was trained with{'' if uses_labels else 'out'} labels, "
                    f"so it is not the {arm} model."
                )
            about[arm] = model_facts(model)[1]
            inside = unit_rows(features_of(model, training_images, features, limit, progress))
            id_norm = connectivity_norm(inside, inside)
            for name, row in found.items():
                outside = unit_rows(features_of(model, sets[name], features, limit, progress))
                if len(inside) + len(outside) < 2 * inside.shape[1]:
                    raise InputError(
                        f"With {inside.shape[1]} features, a linear fit separates almost any "
                        f"{len(inside) + len(outside)} images, so G would mean nothing. "
                        "Use at least twice as many images as features."
                    )
                if arm == "unlabeled":
                    ood_norm = connectivity_norm(outside, inside)
                    row.update(id_images=len(inside), ood_images=len(outside), id_norm=id_norm, ood_norm=ood_norm)
                    row.update(
                        id_cosine=id_norm / len(inside), ood_cosine=ood_norm / (len(inside) * len(outside)) ** 0.5
                    )
                row[f"bound_{arm}"] = error_bound(inside, outside, intercept)
        rows += [row | {"gain": row["bound_unlabeled"] - row["bound_labeled"]} for row in found.values()]

    columns = show(epoch="d", set=("OOD set", ""), ood_images=("images", "d"))
    for side, heading in (("id", "ID-ID"), ("ood", "OOD-ID")):
        columns |= {f"{side}_norm": (heading, ".0f"), f"{side}_cosine": ("its RMS cosine", ".3f")}
    columns |= by_arm("bound") | show(gain=("G", "+.3f"))
    findings = [f"On {row['set']} ({row['kind']}), G = {row['gain']:+.3f}." for row in rows[-len(sets) :]]
    notes = [
        *merged_notes(about),
        f"The paper does not define connectivity on real data. Ours is the cosine similarity of the unlabeled model's "
        f"{features} features, over {rows[0]['id_images']:,} images of {training_images.name}. Norms are Frobenius "
        "norms of those matrices and grow with the sets; the RMS cosine does not.",
        Caution(
            "G is Eq. 11 on unit features. It is fitted and measured on the same images, has no "
            f"interval, and depends on the ratio of OOD to ID images: use {spell('limit')} to compare sets at one size."
        ),
    ]
    tables = {"connectivity": Table("Connectivity and gain", columns, rows)}
    facts = {"features": features, "intercept": intercept}
    curves = {"gain": "gain G", "ood_cosine": "RMS cosine, OOD to ID", "id_cosine": "RMS cosine, ID to ID"}
    panels = [partial(_over_epochs, key=key, label=label) for key, label in curves.items()]
    gains = listed([f"{row['gain']:+.3f} on {row['set']}" for row in rows[-len(sets) :]])
    answer = f"Labels lower the bound on a linear OOD detector's error by G = {gains}. Above 0 they help."
    return Report("spectral-connectivity", findings, tables, notes, facts, panels=panels, answer=[answer])


def _over_epochs(report: Report, ax: Axes, key: str, label: str) -> None:
    table, handles = report["connectivity"], {}
    names = list(dict.fromkeys(table["set"]))
    for index, name in enumerate(names[:1] if key == "id_cosine" else names):
        rows, colour = table.where(set=name), "0.3" if key == "id_cosine" else COLOURS[index % len(COLOURS)]
        (handles[name],) = ax.plot(range(len(rows.rows)), rows[key], "o-", color=colour)
        ax.set_xticks(range(len(rows.rows)), [literal(str(epoch or "last")) for epoch in rows["epoch"]])
    ax.yaxis.set_major_locator(MaxNLocator(6))
    if key == "gain":
        ax.axhline(0, color="0.2", linewidth=0.8)
    ax.set(xlabel="epoch", ylabel=label, title="What labels gain" if key == "gain" else "Connectivity")
    legend(ax, {} if key == "id_cosine" else handles)
