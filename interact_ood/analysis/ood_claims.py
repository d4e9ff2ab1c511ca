"""The claims about ID and OOD images, from the similarities of either exact or sampled runs."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from typing import NamedTuple

from ..reports.intervals import corrected_level
from ..reports.table import Table, cell_text, show
from ..reports.wording import Caution
from ..support.text import listed
from .outlook import outlook
from .similarity import CEILING, by_kind
from .verdicts import (
    HOLDS,
    INCONCLUSIVE,
    REVERSED,
    Effect,
    Statistic,
    less_similar,
    near_is_closer,
    verdict,
    verdict_text,
)

MOST_SAMPLES = 20

Similarities = dict[str, dict[str, Statistic]]  # by model, then by set


def _similarity_table(found: Similarities, sizes: dict[str, int]) -> Table:
    base = next(iter(found))
    rows = [
        {"model": model, "set": label, "images": sizes[label], "similarity": one.interval().clipped()}
        | {"change": None if model == base else one.change(found[base][label])}
        for model, by_set in found.items()
        for label, one in by_set.items()
    ]
    columns = show("model", "set", images="d")
    columns |= show(similarity=".2f") | (show(change=(f"change from {base}", "+.2f")) if len(found) > 1 else {})
    return Table("Similarity of the interactions to those on ID images, where 1 is the same", columns, rows)


def _claims_table(found: Similarities) -> Table:
    base, rows = next(iter(found)), []
    kinds = {label: label.partition(":")[0] for label in found[base]}
    means = {model: by_kind(by_set, kinds) for model, by_set in found.items()}

    def add(model: str, claim: str, effects: list[Effect]) -> None:
        row = {"model": model, "claim": claim, "verdict": verdict(effects, REVERSED)}
        row |= {"evidence": "; ".join(map(str, effects)), "outlook": outlook(effects)}
        estimates = {effect.name.replace(" ", "_"): effect.estimate for effect in effects}
        rows.append(row | {key: estimates.get(key) for key in ("near_minus_far", "near_change", "far_change")})

    for model, mean in means.items():
        if len(mean) == 2:
            add(
                model, "near-OOD resembles ID more than far-OOD does", near_is_closer(mean, corrected_level(len(found)))
            )
        if model != base:
            changes = less_similar(means[base], mean, corrected_level(len(found) - 1))
            changes = [replace(change, name=f"{change.name} change") for change in changes]
            add(model, f"OOD resembles ID less than under {base}", changes)
    return Table("Claims", {}, rows)


def _claim_answer(claims: Table, similarity: Table) -> list[str]:
    """The same claims in plain words, each once."""
    if not claims.rows:
        label = similarity["set"][-1]
        value = cell_text(similarity.where(set=label)["similarity"][0], ".2f")
        return [
            f"The model's interactions on {label} have a similarity of {value} to those on ID images, where 1 is the "
            "same."
        ]
    questions = {
        "near": "Does a model treat near-OOD images more like ID images than far-OOD ones?",
        "OOD": f"Does a model treat OOD images less like ID images than {similarity['model'][0]} does?",
    }
    answer = []
    for start, question in questions.items():
        rows = Table("", {}, [row for row in claims.rows if row["claim"].startswith(start)])
        words = {"yes": HOLDS, "no, the opposite": REVERSED, "unclear": INCONCLUSIVE}
        found = {word: rows.where(verdict=judged)["model"] for word, judged in words.items()}
        if text := "; ".join(f"{word} for {listed(models)}" for word, models in found.items() if models):
            answer.append(f"{question} {text[0].upper()}{text[1:]}.")
    return answer


def _claim_findings(claims: Table, similarity: Table) -> list[str]:
    return [
        f"{row['model']}: the claim that {row['claim']} {verdict_text(row['verdict'])} ({row['evidence']})."
        for row in claims.rows
    ] or [
        f"{row['model']}: the similarity of ID to {row['set']} is {cell_text(row['similarity'], '.2f')}."
        for row in similarity.rows
    ]


class Judged(NamedTuple):
    """Each similarity is of `n_inside` ID images against samples of `sample` images of a set."""

    similarity: Table
    claims: Table
    findings: list[str]
    answer: list[str]
    caution: str
    n_inside: int
    sample: int


def judge(found: Similarities, n_id_images: int, sets: Mapping[str, Sequence[Sized]], ceiling: bool) -> Judged:
    """Each set has a run for each model, all on the same images."""
    held_back = n_id_images // 2 * ceiling
    sizes = {CEILING: held_back} | {label: len(runs[0]) for label, runs in sets.items()}
    n_inside, sample = n_id_images - held_back, min(filter(None, sizes.values()))
    similarity, claims = _similarity_table(found, sizes), _claims_table(found)
    limits = ["A set of one image, or fewer than four ID images, gives no interval."] * (min(n_inside, sample) < 2)
    findings, answer = _claim_findings(claims, similarity) + limits, _claim_answer(claims, similarity) + limits
    return Judged(similarity, claims, findings, answer, _interval_caution(len(found)), n_inside, sample)


def _interval_caution(n_models: int) -> str:
    corrected = " Those behind the answers are widened for the number of models (Bonferroni)." * (n_models > 1)
    return Caution(
        "Brackets are 95% bootstrap intervals over images, and are about these checkpoints and not their "
        f"methods.{corrected}"
    )
