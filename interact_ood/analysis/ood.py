"""In-distribution (ID) against out-of-distribution (OOD) images: the third claim of Cheng, Jiang and Li."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from ..detection.metrics import auroc
from ..errors import InputError, unknown
from ..games.rewards import OOD_SCORES
from ..interactions import order_share
from ..interactions.similarity import jaccard
from ..interactions.walsh import approximations_of_full
from ..intervals import LEVEL, Estimate, bootstrap_interval, corrected_level, resampled_means
from ..store import Run
from . import DISTRIBUTIONS
from .effects import verdict, verdict_text
from .provenance import settings_note
from .report import Report, Table, estimate_text
from .sources import RunLike, as_runs, distinct_names, game_of, on_common_images, reading_bar, require_alike, run_names
from .summary import model_text
from .tables import counted

CEILING = "other ID"
_MAX_SAMPLES = 20
_MAX_SUBSET_PLAYERS = 14  # every resample holds a vector of 2^(n+1)


@dataclass(frozen=True)
class _Images:
    """One model on one set, a row for each image, always for the predicted class."""

    strength: np.ndarray
    vectors: np.ndarray  # what the similarity compares
    approximations: np.ndarray | None  # of the OOD score, by degree


def _read(run: Run, distribution: str, score: str, progress: Callable[[int], Any]) -> _Images:
    strengths, subsets, approximations = [], [], []
    for stored in run:
        result = stored.with_reward(stored.reward, stored.predicted)
        strengths.append(result.order_strength())
        if distribution == "subsets":
            subsets.append(np.maximum(np.concatenate([result.dividends[1:], -result.dividends[1:]]), 0))
        if stored.logits is not None or stored.reward == score:
            approximations.append(approximations_of_full(stored.with_reward(score).values))
        progress(1)
    order = np.argsort(run.keys)  # by hash: a random order that is the same in every run
    strength = np.array(strengths)[order]
    vectors = np.array(subsets)[order] if subsets else strength
    return _Images(strength, vectors, np.array(approximations)[order] if approximations else None)


def _model_of(run: Run) -> str:
    return str([run.header.settings[key] for key in ("weights", "logit_function", "preprocessing")])


def _by_set(runs: list[Run], inside: list[Run], kind: str) -> dict[str, list[Run]]:
    """Each set's runs, in the order of the models and on their common images."""
    models, sets = list(map(_model_of, inside)), dict[str, list[Run]]()
    for run in runs:
        if _model_of(run) not in models:
            raise InputError(f"{run.path} is of a model that has no ID run: its weights or preprocessing differ.")
        if overlap := len(set(run.keys) & set(inside[models.index(_model_of(run))].keys)):
            raise InputError(f"{run.path} shares {overlap} images with the ID run, so it cannot be {kind}-OOD.")
        sets.setdefault(run.header.about["source"], []).append(run)
    for found in sets.values():
        if sorted(map(_model_of, found)) != sorted(models):
            raise InputError(
                f"The {kind}-OOD set {found[0].header.about['dataset']} needs exactly one run of each model."
            )
    ordered = [on_common_images(sorted(found, key=lambda run: models.index(_model_of(run)))) for found in sets.values()]
    return dict(zip(distinct_names([found[0].header.about["dataset"] for found in ordered]), ordered, strict=True))


def _similarities(inside: _Images, sets: dict[str, _Images], distribution: str, seed: int) -> dict[str, np.ndarray]:
    """Of half the ID images with each set and with the other half: on the images, then on each resample."""

    def profile(rows: np.ndarray, stream: int) -> np.ndarray:
        means = resampled_means(rows, (seed, stream))
        return means if distribution == "subsets" else (order_share(means) if distribution == "share" else means)[:, 1:]

    reference = profile(inside.vectors[0::2], 0)
    groups = {CEILING: inside.vectors[1::2]} | {name: images.vectors for name, images in sets.items()}
    groups = {name: rows for name, rows in groups.items() if len(rows)}
    # Noise in a mean lowers its similarity, so a larger set would look closer. All go in samples of one size.
    size, streams = min(map(len, groups.values())), count(1)

    def similarity(rows: np.ndarray) -> np.ndarray:
        starts = range(0, len(rows) - size + 1, size)[:_MAX_SAMPLES]
        return np.mean([jaccard(reference, profile(rows[at : at + size], next(streams))) for at in starts], axis=0)

    return {name: similarity(rows) for name, rows in groups.items()}


def compare_ood(
    inside: RunLike | Sequence[RunLike],
    *,
    near: RunLike | Sequence[RunLike] = (),
    far: RunLike | Sequence[RunLike] = (),
    distribution: str = "strength",
    score: str = "energy",
    seed: int = 0,
) -> Report:
    """How much the interactions of OOD images resemble those of ID images, and which orders tell them apart.

    Args:
        inside: The ID run of each model, the baseline first.
        near, far: Runs on OOD sets, one for each model and set, in any order.
        distribution: What is compared: mean "strength" or "share" by order, or the positive and negative parts
            of all dividends ("subsets"), which needs the same players on every image.
        score: The OOD score to approximate: "energy", "max-logit" or "msp".
        seed: Of the bootstrap.
    """
    for kind, name, known in (("distribution", distribution, DISTRIBUTIONS), ("score", score, OOD_SCORES)):
        if name not in known:
            raise unknown(kind, name, known)
    id_runs, outside = as_runs(inside), {"near": as_runs(near), "far": as_runs(far)}
    if not id_runs or not any(outside.values()):
        raise InputError("Give an ID run, and at least one near-OOD or far-OOD run.")
    if len(set(map(_model_of, id_runs))) < len(id_runs):
        raise InputError("Two ID runs are of the same model. Give one for each model.")
    first = id_runs[0]
    for run in (*id_runs, *outside["near"], *outside["far"]):
        require_alike(first, run, game_of)
    if distribution == "subsets":
        _require_shared_players(first)
    sets = {f"{kind}: {name}": runs for kind in outside for name, runs in _by_set(outside[kind], id_runs, kind).items()}
    id_runs, names = on_common_images(id_runs), run_names(id_runs)

    with reading_bar([*id_runs, *(run for runs in sets.values() for run in runs)]) as bar:
        models = {
            name: (
                _read(id_runs[index], distribution, score, bar.update),
                {label: _read(runs[index], distribution, score, bar.update) for label, runs in sets.items()},
            )
            for index, name in enumerate(names)
        }
    if constant := [name for name, (images, _) in models.items() if not images.strength[:, 1:].any()]:
        findings = [
            f"The reward of {name} does not depend on the players: it has no profile to compare." for name in constant
        ]
        return Report("ood", findings, {}, [], {})
    draws = {name: _similarities(*images, distribution, seed) for name, images in models.items()}
    half = (len(id_runs[0]) + 1) // 2
    sizes = {CEILING: len(id_runs[0]) - half} | {label: len(runs[0]) for label, runs in sets.items()}
    sample = min(filter(None, sizes.values()))
    similarity, claims = _similarity_table(draws, sizes, min(half, sample)), _claims(draws, min(half, sample))

    findings = [
        f"{row['model']}: the claim that {row['claim']} {verdict_text(row['verdict'])} ({row['evidence']})."
        for row in claims.rows
    ] or [
        f"{row['model']}: the similarity of ID to {row['set']} is {estimate_text(row['similarity'], '.2f')}."
        for row in similarity.rows
    ]
    findings += (
        ["A set of one image, or fewer than four ID images, gives no interval."] if min(half, sample) < 2 else []
    )
    notes = [
        *(f"{name}: {model_text(run)}." for name, run in zip(names, id_runs, strict=True)),
        f"The {first.reward} is taken for the predicted class on both sides. Each similarity is the Jaccard "
        f"similarity of the mean {distribution} of {counted(half, 'ID image')} and that of {sample:,} from the set, "
        "averaged over disjoint samples of that size. The other ID images give the ceiling: what a set scores, up to "
        "chance, if it is like ID.",
        "Intervals are from a bootstrap over images, paired between models, and are about these checkpoints and not "
        "their methods. Those behind claims are Bonferroni-corrected for the number of models.",
        "An AUROC above 0.5 means higher on ID images (95% DeLong intervals, each for its own order). The score of "
        f"degree m is the {score}'s least-squares polynomial of that degree with all players present; "
        "degree n is exact.",
        settings_note(
            first, "the claims and the similarity", "what is compared, the predicted class, and the statistics"
        ),
    ]
    orders = _orders_table(models, score)
    if None in orders["score_auroc"]:
        notes.append(f"The {score} needs logits, which a compact run lacks: compute it again without --compact.")
    facts = {"n_players": first.header.about["n_players"], "distribution": distribution, "score": score}
    return Report("ood", findings, {"similarity": similarity, "claims": claims, "orders": orders}, notes, facts)


def _require_shared_players(run: Run) -> None:
    players = run.header.settings["players"]
    if not players.get("shared", True) or players.get("label_map") == "per image":
        raise InputError("Comparing subsets needs the same players on every image: use attribute --shared-players.")
    if run.header.about["n_players"] > _MAX_SUBSET_PLAYERS:
        raise InputError(f"Comparing subsets takes at most {_MAX_SUBSET_PLAYERS} players. Compare by order instead.")


Draws = dict[str, dict[str, np.ndarray]]  # by model, then by set


def _estimate(draws: np.ndarray, sample: int, level: float = LEVEL) -> Estimate:
    return bootstrap_interval(draws[0], draws[1:], sample, level)


def _similarity_table(draws: Draws, sizes: dict[str, int], sample: int) -> Table:
    base = next(iter(draws))
    rows = [
        {
            "model": model,
            "set": label,
            "images": sizes[label],
            "similarity": _estimate(values, sample).clipped(),
            "change": None if model == base else _estimate(values - draws[base][label], sample),
        }
        for model, by_set in draws.items()
        for label, values in by_set.items()
    ]
    columns = {
        "model": ("model", ""),
        "set": ("set", ""),
        "images": ("images", "d"),
        "similarity": ("similarity", ".2f"),
    }
    return Table(
        "Similarity to ID", columns | ({"change": (f"change from {base}", "+.2f")} if len(draws) > 1 else {}), rows
    )


def _claims(draws: Draws, sample: int) -> Table:
    kinds = {
        kind: found
        for kind in ("near", "far")
        if (found := [label for label in next(iter(draws.values())) if label.startswith(kind)])
    }
    means = {
        model: {kind: np.mean([by_set[label] for label in labels], axis=0) for kind, labels in kinds.items()}
        for model, by_set in draws.items()
    }
    base, rows = next(iter(draws)), []

    def add(model: str, claim: str, estimates: dict[str, Estimate], direction: int) -> None:
        judged = verdict(*(direction * one.sign for one in estimates.values()))
        evidence = "; ".join(f"{what} {estimate_text(one, '+.2f')}" for what, one in estimates.items())
        found = {key: estimates.get(key.replace("_", " ")) for key in ("near_minus_far", "near_change", "far_change")}
        rows.append({"model": model, "claim": claim, "verdict": judged, "evidence": evidence, **found})

    for model, mean in means.items():
        if len(kinds) == 2:
            gap = _estimate(mean["near"] - mean["far"], sample, corrected_level(len(draws)))
            add(model, "near-OOD resembles ID more than far-OOD does", {"near minus far": gap}, 1)
        if model != base:
            level = corrected_level(len(draws) - 1)
            changes = {f"{kind} change": _estimate(mean[kind] - means[base][kind], sample, level) for kind in kinds}
            add(model, f"OOD resembles ID less than under {base}", changes, -1)
    return Table("Claims", {}, rows)


def _orders_table(models: dict[str, tuple[_Images, dict[str, _Images]]], score: str) -> Table:
    rows = []
    for model, (inside, sets) in models.items():
        for label, outside in sets.items():
            shares = order_share(inside.strength), order_share(outside.strength)
            for order in range(inside.strength.shape[1]):
                row = {"model": model, "set": label, "order": order, "share_auroc": None, "score_auroc": None}
                if order:
                    row["share_auroc"] = auroc(shares[0][:, order], shares[1][:, order])
                if inside.approximations is not None and outside.approximations is not None:
                    row["score_auroc"] = auroc(inside.approximations[:, order], outside.approximations[:, order])
                rows.append(row)
    columns = {
        "model": ("model", ""),
        "set": ("set", ""),
        "order": ("m", "d"),
        "share_auroc": ("share at order m", ".2f"),
        "score_auroc": (f"{score} of degree m", ".2f"),
    }
    return Table("AUROC of ID against OOD", columns, rows)
