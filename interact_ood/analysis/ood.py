"""In-distribution (ID) against out-of-distribution (OOD) images: the third claim of Cheng, Jiang and Li."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from ..attribution.blank_players import blank_notes
from ..attribution.run import Run
from ..attribution.sampled import NeedsDividendsError
from ..attribution.summary import assumption_notes, model_text
from ..detection.metrics import auroc
from ..games.rewards import OOD_SCORES, NotLogitsError, reward_for_head, reward_values
from ..interactions import harsanyi_dividends, order_share, order_strength
from ..interactions.walsh import approximations_of_full
from ..reports.intervals import mean_interval
from ..reports.report import Report
from ..reports.table import Table, show
from ..reports.wording import Caution, merged_notes
from ..support.errors import InputError, advised, require_known, spell
from ..support.text import counted, distinct_names
from . import DISTRIBUTIONS
from .ood_claims import LOGIT_SHAPE, MOST_SAMPLES, SHAPE, Similarities, judge
from .ood_degrees import compare_ood_degrees
from .ood_figure import ood_panels
from .similarity import INSIDE, as_shares, similarities
from .sources import (
    RunLike,
    as_runs,
    game_of,
    images_text,
    images_used,
    on_common_images,
    reading_bar,
    require_alike,
    run_names,
    settings_note,
)
from .verdicts import Shares

_MAX_SUBSET_PLAYERS = 14  # every resample holds a vector of 2^(n+1)
_HELD_BACK = "Other ID is half of the ID images, held back."
_NO_LOGITS = "but a run holds log-probabilities, or none: compute it again"


@dataclass(frozen=True)
class _Images:
    """One model on one set, a row for each image, always for the predicted class."""

    strength: np.ndarray
    vectors: np.ndarray  # what the similarity compares, with an axis for the one seed
    logit_strength: np.ndarray | None  # of the centred logit, with that axis too; None without several logits
    approximations: np.ndarray | None  # of the OOD score, by degree


def _chosen_score(given: Any, first: Run) -> tuple[str, Any]:
    """Its name, and its function of stored logits if it needs one. A run of a score has only that."""
    if first.header.scored and given in ("energy", "own", first.reward):
        return first.reward, None
    if isinstance(given, str) and given in OOD_SCORES and not first.header.scored:
        return given, None
    from ..detection.resolving import score_of_stored_logits

    name, function = score_of_stored_logits(given, first.header.multi_label)
    if name == first.reward:
        return name, None
    if function is None or first.header.scored or first.sampled:
        problem = f"These runs hold the {first.reward}, from which the score {name} cannot be had."
        raise advised(problem, "Make them with that score as the {reward}.")
    return name, function


def _read(run: Run, distribution: str, score: str, function: Any, progress: Callable[[int], Any]) -> _Images:
    strengths, subsets, approximations = [], [], []
    logit_strengths = []
    scorable = _reads_scoring_logits(run)
    for stored in run:
        result = stored.with_reward(stored.reward, stored.predicted)
        strengths.append(result.order_strength())
        if distribution == "subsets":
            subsets.append(np.maximum(np.concatenate([result.dividends[1:], -result.dividends[1:]]), 0))
        has_classes = stored.logits is not None and stored.logits.shape[1] > 1
        if has_classes and not run.header.scored and not run.header.multi_label:
            centred = reward_values(stored.logits, "centred-logit", stored.predicted)
            logit_strengths.append(order_strength(harsanyi_dividends(centred)))
        if scorable and function is not None and stored.logits is not None:
            approximations.append(approximations_of_full(function(stored.logits)))
        elif scorable and stored.reward == score:
            approximations.append(approximations_of_full(stored.with_reward(score).values))
        elif scorable and stored.logits is not None:
            reward = reward_for_head(score, stored.logits.shape[1], run.header.multi_label)
            with suppress(NotLogitsError):
                approximations.append(approximations_of_full(stored.with_reward(reward).values))
        progress(1)
    order = np.argsort(run.keys)  # by hash: a random order that is the same in every run
    strength = np.array(strengths)[order]
    vectors = np.array(subsets)[order] if subsets else strength
    return _Images(
        strength,
        vectors[:, None],
        np.array(logit_strengths)[order, None] if logit_strengths else None,
        np.array(approximations)[order] if len(approximations) == len(run) else None,
    )


def _reads_scoring_logits(run: Run) -> bool:
    """Whether a score of its stored logits is the model's detector. T2FNorm classifies by other logits."""
    scoring_logits = run.header.about.get("scoring_logits", "")
    return run.header.scored or scoring_logits in ("", run.header.settings["logit_function"])


def _similarities(
    models: dict[str, tuple[_Images, dict[str, _Images]]], distribution: str, ceiling: bool, seed: int
) -> tuple[Similarities, dict[str, Similarities]]:
    """Under the distribution that was asked for, and under each further reading that leaves size out."""
    entries = slice(0 if distribution == "subsets" else 1, None)  # order 0 is no interaction

    def of(read: Callable[[_Images], Any], view: Callable[[np.ndarray], np.ndarray]) -> Similarities:
        measure = partial(similarities, ceiling=ceiling, most_samples=MOST_SAMPLES, view=view, seed=seed)
        return {
            name: measure(read(inside), {label: read(images) for label, images in sets.items()})
            for name, (inside, sets) in models.items()
        }

    shapes = {SHAPE: of(lambda images: images.vectors[..., entries], as_shares)}
    every = [images for inside, sets in models.values() for images in (inside, *sets.values())]
    if all(images.logit_strength is not None for images in every):
        shapes[LOGIT_SHAPE] = of(lambda images: images.logit_strength, lambda means: as_shares(means[..., 1:]))
    if distribution == "share":
        return shapes.pop(SHAPE), shapes
    return of(lambda images: images.vectors[..., entries], np.asarray), shapes


def _same_model(first: Run, other: Run) -> bool:
    keys = "weights", "logit_function", "preprocessing"
    alike = all(first.header.settings[key] == other.header.settings[key] for key in keys)
    return alike and first.header.same_response(other.header)


def _by_set(runs: list[Run], inside: list[Run], kind: str) -> dict[str, list[Run]]:
    """Each set's runs, in the order of the models and on their common images."""
    sets = dict[str, list[tuple[int, Run]]]()
    for run in runs:
        model = next((index for index, other in enumerate(inside) if _same_model(run, other)), None)
        if model is None:
            raise InputError(
                f"{run.path} is of a model that has no ID run: its weights, code, score or preprocessing differ."
            )
        if overlap := len(set(run.keys) & set(inside[model].keys)):
            raise InputError(f"{run.path} shares {overlap} images with the ID run, so it cannot be {kind}-OOD.")
        sets.setdefault(run.header.about["source"], []).append((model, run))
    for found in sets.values():
        if sorted(model for model, _ in found) != list(range(len(inside))):
            name = found[0][1].header.about["dataset"]
            raise InputError(f"The {kind}-OOD set {name} needs exactly one run of each model.")
    ordered = [on_common_images([run for _, run in sorted(found)]) for found in sets.values()]
    return dict(zip(distinct_names([found[0].header.about["dataset"] for found in ordered]), ordered, strict=True))


def compare_ood(
    inside: RunLike | Sequence[RunLike],
    *,
    near: RunLike | Sequence[RunLike] = (),
    far: RunLike | Sequence[RunLike] = (),
    distribution: str = "strength",
    score: Any = "energy",
    ceiling: bool = True,
    seed: int = 0,
) -> Report:
    """How much the interactions of OOD images resemble those of ID images, and which orders tell them apart.

    Cheng, Jiang and Li (2025) claim that near-OOD resembles ID more than far-OOD does, and that the methods lower both
    similarities. The similarity is Jaccard's, of mean profiles under the predicted class: the sum of minima over the
    sum of maxima, 1 if they are equal. Noise in a mean lowers it, so all sets are taken in up to 20 disjoint samples
    of the smallest one's size. Its intervals err on the wide side. Runs are matched to models by their weights.

    Profiles of one shape but different size have a low similarity. So the claims are also judged of the shares, and of
    the centred logit's shares. The "shape_verdict" is the one that those agree on, and the answer gives it first.

    The table "orders" has two AUROCs, above 0.5 if higher on ID: of each order's share, and of the score's
    least-squares polynomial of that degree. A truncated sum of dividends would mostly measure noise.

    Sampled runs are compared by their mean degrees, and a similarity is the smaller degree over the larger. There
    the degree of all centred logits stands for the shape.

    Args:
        inside: The ID run of each model, the baseline first.
        near, far: Runs on OOD sets, one for each model and set, in any order.
        distribution: What is compared: mean "strength" or "share" by order, or the positive and negative parts
            of all dividends ("subsets"), which needs the same players on every image.
        score: The OOD score to approximate: "energy", "max-logit", "msp", or any other score of logits. For one of
            features or images, make the runs with it as their reward: then it is used. A model with one output has
            no such scores: under the reward "logit", that output is the score, higher for ID.
        ceiling: Hold half the ID images back, to show what a set scores if it is like ID. A study does not.
        seed: Of the bootstrap.
    """
    require_known("distribution", distribution, DISTRIBUTIONS)
    id_runs, outside = as_runs(inside), {"near": as_runs(near), "far": as_runs(far)}
    if not id_runs or not any(outside.values()):
        raise InputError("Give an ID run, and at least one near-OOD or far-OOD run.")
    if any(_same_model(*pair) for pair in combinations(id_runs, 2)):
        raise InputError("Two ID runs are of the same model. Give one for each model.")
    first = id_runs[0]
    for run in (*id_runs, *outside["near"], *outside["far"]):
        require_alike(first, run, game_of)
    score, function = _chosen_score(score, first)
    if first.sampled and distribution != "strength":
        raise NeedsDividendsError(
            f"Comparing by {distribution}", f"Leave out {spell('distribution')} to compare degrees."
        )
    if distribution == "subsets":
        _require_shared_players(first)
    sets = {f"{kind}: {name}": runs for kind in outside for name, runs in _by_set(outside[kind], id_runs, kind).items()}
    id_runs, names = on_common_images(id_runs), run_names(id_runs)
    if first.sampled:
        return compare_ood_degrees(dict(zip(names, id_runs, strict=True)), sets, ceiling, seed)
    lone = not first.header.scored and first.only(0).column("check_logits").shape[-1] == 1
    score = "logit" if lone and first.reward == "logit" else score  # the model is a score itself
    used = [id_runs[0], *(runs[0] for runs in sets.values())]

    with reading_bar([*id_runs, *(run for runs in sets.values() for run in runs)]) as bar:
        read = partial(_read, distribution=distribution, score=score, function=function, progress=bar.update)
        models = {
            name: (read(id_runs[index]), {label: read(runs[index]) for label, runs in sets.items()})
            for index, name in enumerate(names)
        }
    if constant := [name for name, (images, _) in models.items() if not images.strength[:, 1:].any()]:
        findings = [
            f"The reward of {name} does not depend on the players: it has no profile to compare." for name in constant
        ]
        return Report("ood", findings, {}, [], {})

    similar, shapes = _similarities(models, distribution, ceiling, seed)
    judged = judge(similar, shapes, len(id_runs[0]), sets, ceiling)
    notes = [
        *(f"{name}: {model_text(run)}." for name, run in zip(names, id_runs, strict=True)),
        *merged_notes({name: assumption_notes(run) for name, run in zip(names, id_runs, strict=True)}),
        f"Images: {'; '.join(map(images_text, used))}.",
        f"The {first.reward} is taken for the predicted class on both sides. Each similarity is the Jaccard "
        f"similarity of the mean {distribution} of {counted(judged.n_inside, 'ID image')} and that of "
        f"{judged.sample:,} from the set, averaged over disjoint samples of that size."
        + " The other ID images give the ceiling: what a set scores, up to chance, if it is like ID."
        * ceiling,
        Caution(f"The {first.reward}, on {judged.sample:,} images of each set at a time."),
        *[Caution(_HELD_BACK)] * ceiling,
        judged.caution,
        "The shape is the same similarity of shares, which the size of the interactions does not affect. The logits' "
        "shape is that of the centred logit's shares, which the size of the logits does not affect either.",
        *(note for run in used for note in blank_notes(run)),
        "An AUROC above 0.5 means higher on ID images (95% DeLong intervals, each for its own order). The score of "
        f"degree m is the {score}'s least-squares polynomial of that degree with all players present; "
        "degree n is exact.",
        settings_note(
            first, "the claims and the similarity", "what is compared, the predicted class, and the statistics"
        ),
    ]
    orders = _orders_table(models, score)
    if lone and score == "logit":
        notes.append("The model has one output, which is read as its score, higher for ID.")
    elif None in orders["score_auroc"] and all(map(_reads_scoring_logits, id_runs)):
        lost = first.header.without_logits()
        notes.append(f"The {score} needs logits, {lost if first.header.settings['compact'] else _NO_LOGITS}.")
    notes += [
        Caution(
            f"{name} detects by other logits than its runs hold, so its {score} is left out. For that, attribute with "
            f"{spell('logits', run.header.about['scoring_logits'])}."
        )
        for name, run in zip(names, id_runs, strict=True)
        if not _reads_scoring_logits(run)
    ]
    facts = {"n_players": first.header.about["n_players"], "distribution": distribution, "score": score}
    drawn = ["similarity", *shapes]
    keys = ["share_auroc", *(["score_auroc"] if any(orders["score_auroc"]) else [])]
    return Report(
        "ood",
        judged.findings,
        {
            "similarity": judged.similarity,
            "claims": judged.claims,
            "orders": orders,
            "profiles": _profiles_table(models, seed),
        },
        notes,
        facts | {"ceiling": ceiling} | images_used(used),
        panels=ood_panels(drawn, names, list(sets), keys),
        answer=judged.answer,
        main_panels=len(drawn) + len(names),
        footnote="Lines and bands: 95% intervals over images." + f" {_HELD_BACK}" * ceiling,
    )


def _profiles_table(models: dict[str, tuple[_Images, dict[str, _Images]]], seed: int) -> Table:
    rows = []
    for model, (inside, sets) in models.items():
        for label, images in {INSIDE: inside, **sets}.items():
            shares = Shares(images.strength[None], seed)
            rows += [
                {"model": model, "set": label, "order": order, "share": shares.at([order]).interval().clipped()}
                | {"strength": mean_interval(images.strength[:, order]).clipped(0, np.inf)}
                for order in range(1, images.strength.shape[1])
            ]
    return Table("Mean profiles", {}, rows)


def _require_shared_players(run: Run) -> None:
    players = run.header.settings["players"]
    if not players.get("shared", True) or players.get("label_map") == "per image":
        raise advised(
            "Comparing subsets needs the same players on every image:", "draw them with {shared}.", shared=True
        )
    if run.header.about["n_players"] > _MAX_SUBSET_PLAYERS:
        raise InputError(f"Comparing subsets takes at most {_MAX_SUBSET_PLAYERS} players. Compare by order instead.")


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
    columns = show("model", "set", order=("m", "d"))
    columns |= show(share_auroc=("share at order m", ".2f"), score_auroc=(f"{score} of degree m", ".2f"))
    return Table("AUROC of ID against OOD", columns, rows)
