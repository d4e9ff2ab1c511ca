"""The evaluation of Du, Sun and Li on real models."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from tqdm.auto import tqdm

from ..analysis.probes import Features, probe_report
from ..analysis.report import Report, Table
from ..analysis.sources import distinct_names
from ..datasets.image_set import ImageSet, require_image_sets
from ..detection import FEATURES, FPR95_CONVENTIONS
from ..detection.scores import unit_rows
from ..errors import InputError, unknown
from ..models.classifier import Classifier
from ..models.loading import load_model
from ..models.trained import checkpoint_file, read_description
from ..spectral.connectivity import connectivity_norm
from ..spectral.probing import error_bound
from .evaluate import Sets, model_facts, ood_sets
from .inference import outputs
from .job import require_classifier

Checkpoint = Classifier | str | PathLike[str]


def features_of(model: Classifier, images: ImageSet, layer: str, limit: int | None, progress: bool) -> np.ndarray:
    if layer not in FEATURES:
        raise unknown("kind of features", layer, FEATURES)
    projector = getattr(model.network, "projector", None) if layer == "projector" else lambda features: features
    if projector is None:
        raise InputError(f"{model.weights} has no projector. Use --features backbone.")
    return outputs(model, images, {layer: lambda batch: projector(model.features(batch))}, limit, progress)[layer]


def _require_sets(sets: dict[str, ImageSet]) -> None:
    if not sets:
        raise InputError("Give at least one OOD set, with --ood, --near or --far.")


def spectral_probe(
    models: Classifier | Sequence[Classifier] | Mapping[str, Classifier],
    training_images: ImageSet,
    images: ImageSet,
    ood: Sets = (),
    *,
    near: Sets = (),
    far: Sets = (),
    outliers: ImageSet | None = None,
    features: Literal["backbone", "projector"] = "backbone",
    k: int = 25,
    positive: Literal["id", "ood"] = "id",
    limit: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Report:
    """Tell ID from OOD features by linear probes and kNN, as in the paper's Table 1.

    Args:
        models: Any classifiers. One trained without labels and one with them also give their difference.
        training_images, images: The ID training and test sets.
        outliers: Auxiliary outliers, for the probe that does not see the OOD test sets.
        limit: Use only this many images of every set.
        seed: Of the 75/25 split and the probes' batches.

    The other arguments are those of `evaluate`.
    """
    require_image_sets(training_images, images, outliers)
    if not isinstance(models, Mapping):
        listed: list[Any] = list(models) if isinstance(models, list | tuple) else [models]
        for model in listed:
            require_classifier(model)
        models = dict(
            zip(
                distinct_names([(model.trained_as or {}).get("method", model.name) for model in listed]),
                listed,
                strict=True,
            )
        )
    if positive not in FPR95_CONVENTIONS:
        raise unknown("FPR95 convention", positive, FPR95_CONVENTIONS)
    if training_images.source == images.source:
        raise InputError("The probes need ID training images apart from the test images: give --train-dataset.")
    sets, kinds = ood_sets(images, ood, near, far)
    _require_sets(sets)
    if outliers is not None and outliers.source in [other.source for other in sets.values()]:
        raise InputError(f"{outliers.name} is an OOD test set, so it cannot be the auxiliary outliers too.")

    def read(model: Classifier) -> Features:
        def of(source: ImageSet) -> np.ndarray:
            return features_of(model, source, features, limit, progress)

        labels = "+" if (model.trained_as or {}).get("uses_labels", True) else "-"
        found = {name: of(other) for name, other in sets.items()}
        return Features(labels, of(training_images), of(images), found, None if outliers is None else of(outliers))

    notes = [f"{name}: {note}" for name, model in models.items() for note in model_facts(model)[1]]
    notes.append(
        f"ID: {images.name}. Features are the {features}'s at unit length, after the model's own preprocessing."
    )
    notes += [] if outliers else ["Give --outliers for the paper's second probe."]
    return probe_report({name: read(model) for name, model in models.items()}, kinds, k, positive, seed % 2**32, notes)


def _by_epoch(source: Checkpoint) -> dict[int | None, Checkpoint]:
    """A training folder's checkpoints by their encoder's epochs; anything else stands alone."""
    if isinstance(source, Classifier) or not Path(source).is_dir():
        return {None: source}
    files = [*sorted(Path(source).glob("epoch-*.safetensors")), checkpoint_file(Path(source))]
    found: dict[int | None, Checkpoint] = {}
    for file in files:
        if about := read_description(file):  # later stages leave the encoder as it is
            found[sum(row["stage"] == about["stages"][0] for row in about["log"])] = file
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
    training_images: ImageSet,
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
    """Connectivity norms and the gain G on real features, as in the paper's Tables 2, 3, 5 and 6.

    Args:
        unlabeled, labeled: Models or checkpoints. Folders of `train` are followed over the epochs both have kept.
        training_images: The ID images.
        intercept: Give the bound's linear fit a bias term, which the paper's lacks.

    The other arguments are those of `spectral_probe`.
    """
    sets, kinds = ood_sets(training_images, ood, near, far)
    _require_sets(sets)
    rows, pairs = [], _pairs(unlabeled, labeled)
    for epoch, sources in tqdm(pairs.items(), "Checkpoints", disable=not progress or len(pairs) == 1):
        found: dict[str, dict[str, Any]] = {name: {"epoch": epoch, "set": name, "kind": kinds[name]} for name in sets}
        notes = []
        for arm, source in zip(("unlabeled", "labeled"), sources, strict=True):
            model = source if isinstance(source, Classifier) else load_model(checkpoint=source, device=device)
            uses_labels = (model.trained_as or {}).get("uses_labels")
            if uses_labels not in (None, arm == "labeled"):
                raise InputError(
                    f"{model.weights} was trained with{'' if uses_labels else 'out'} labels, "
                    f"so it is not the {arm} model."
                )
            notes += [f"{arm}: {note}" for note in model_facts(model)[1]]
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
                    row |= {
                        "id_images": len(inside),
                        "ood_images": len(outside),
                        "id_norm": id_norm,
                        "ood_norm": ood_norm,
                    }
                    row |= {
                        "id_cosine": id_norm / len(inside),
                        "ood_cosine": ood_norm / (len(inside) * len(outside)) ** 0.5,
                    }
                row[f"bound_{arm}"] = error_bound(inside, outside, intercept)
        rows += [row | {"gain": row["bound_unlabeled"] - row["bound_labeled"]} for row in found.values()]

    columns = {
        "epoch": ("epoch", "d"),
        "set": ("OOD set", ""),
        "ood_images": ("images", "d"),
        "id_norm": ("ID-ID", ".0f"),
        "id_cosine": ("RMS", ".3f"),
    }
    columns |= {
        "ood_norm": ("OOD-ID", ".0f"),
        "ood_cosine": ("RMS", ".3f"),
        "bound_unlabeled": ("bound without", ".3f"),
        "bound_labeled": ("with", ".3f"),
        "gain": ("G", "+.3f"),
    }
    findings = [f"On {row['set']} ({row['kind']}), G = {row['gain']:+.3f}." for row in rows[-len(sets) :]]
    notes += [
        f"The paper does not define connectivity on real data. Ours is the cosine similarity of the unlabeled model's "
        f"{features} features, over {rows[0]['id_images']:,} images of {training_images.name}. Norms are Frobenius "
        "norms of those matrices and grow with the sets; the RMS cosine does not.",
        "G is Eq. 11 on unit features; above 0, labels help. It is fitted and measured on the same images, has no "
        "interval, and depends on the ratio of OOD to ID images: use --limit to compare sets at one size.",
    ]
    return Report(
        "spectral-connectivity",
        findings,
        {"connectivity": Table("Connectivity and gain", columns, rows)},
        notes,
        {"features": features, "intercept": intercept},
    )
