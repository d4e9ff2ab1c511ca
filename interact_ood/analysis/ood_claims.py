"""The claims about ID and OOD images, from the similarities of either exact or sampled runs."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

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

# Readings that the size of the interactions does not affect, with their headings. The second also ignores that of the
# logits, which bends the profile of any reward that passes through a softmax.
SHAPE, LOGIT_SHAPE = "shape", "logit_shape"
_HEADINGS = {SHAPE: "of shape alone", LOGIT_SHAPE: "of the logits' shape"}
_WORDS = {HOLDS: "yes", REVERSED: "no, the opposite", INCONCLUSIVE: "unclear"}


def _similarity_table(similar: Similarities, shapes: Mapping[str, Similarities], sizes: dict[str, int]) -> Table:
    base = next(iter(similar))
    rows = []
    for model, by_set in similar.items():
        for label, statistic in by_set.items():
            row: dict[str, Any] = {"model": model, "set": label, "images": sizes[label]}
            row["similarity"] = statistic.interval().clipped()
            row["change"] = None if model == base else statistic.change(similar[base][label])
            rows.append(row | {key: shape[model][label].interval().clipped() for key, shape in shapes.items()})
    columns = show("model", "set", images="d", similarity=".2f")
    if len(similar) > 1:
        columns |= show(change=(f"change from {base}", "+.2f"))
    columns |= {key: (_HEADINGS[key], ".2f") for key in shapes}
    return Table("Similarity of the interactions to those on ID images, where 1 is the same", columns, rows)


def _effects_by_claim(similar: Similarities) -> dict[tuple[str, str], list[Effect]]:
    """The effects behind each model's claims. They are means over sets, and carry what each set gives."""
    base = next(iter(similar))
    kinds = {label: label.partition(":")[0] for label in similar[base]}
    labels = {kind: [label for label in kinds if kinds[label] == kind] for kind in ("near", "far")}
    means = {model: by_kind(by_set, kinds) for model, by_set in similar.items()}
    claims = {}
    for model, by_set in similar.items():
        if len(means[model]) == 2:
            (gap,) = near_is_closer(means[model], corrected_level(len(similar)))
            pairs = product(labels["near"], labels["far"])
            gaps = {f"{near} minus {far}": by_set[near].value - by_set[far].value for near, far in pairs}
            claims[model, "near-OOD resembles ID more than far-OOD does"] = [replace(gap, by_set=gaps)]
        if model != base:
            effects = []
            for effect in less_similar(means[base], means[model], corrected_level(len(similar) - 1)):
                changes = {label: by_set[label].value - similar[base][label].value for label in labels[effect.name]}
                effects.append(replace(effect, name=f"{effect.name} change", by_set=changes))
            claims[model, f"OOD resembles ID less than under {base}"] = effects
    return claims


def _claims_table(similar: Similarities, shapes: Mapping[str, Similarities]) -> Table:
    """`shape_verdict` is the one that all the readings in `shapes` give, and is inconclusive if they differ."""
    of_shapes = [_effects_by_claim(shape) for shape in shapes.values()]
    rows = []
    for (model, claim), effects in _effects_by_claim(similar).items():
        row: dict[str, Any] = {"model": model, "claim": claim, "verdict": verdict(effects, REVERSED)}
        row |= {"evidence": "; ".join(map(str, effects)), "outlook": outlook(effects)}
        estimates = {effect.name.replace(" ", "_"): effect.estimate for effect in effects}
        row |= {key: estimates.get(key) for key in ("near_minus_far", "near_change", "far_change")}
        shape_effects = [effect for claims in of_shapes for effect in claims[model, claim]]
        row["shape_verdict"] = verdict(shape_effects, REVERSED) if shapes else None
        row["sets_disagree"] = any(effect.sets_disagree for effect in effects + shape_effects)
        rows.append(row)
    return Table("Claims", {}, rows)


def _outcome(row: dict[str, Any]) -> tuple[str, str]:
    """A claim's answer in words, and what qualifies it. Where size and shape disagree, the shape comes first."""
    word = _WORDS[row["shape_verdict"] or row["verdict"]]
    remark = ""
    if row["shape_verdict"] not in (None, row["verdict"]):
        remark = f" by the shape of the interactions ({_WORDS[row['verdict']]} if their size counts too)"
    if row["sets_disagree"]:
        remark += ", though the sets disagree"
    return word, remark


def _similarity_answer(similarity: Table) -> list[str]:
    """For one model and one kind of set, about which nothing is claimed."""
    shapes = [key for key in _HEADINGS if key in similarity.columns]
    parts = []
    for row in sorted(similarity.rows, key=lambda row: row["set"] == CEILING):
        text = f"{cell_text(row['similarity'], '.2f')} on {row['set']}"
        if shapes:
            without_size = ", ".join(f"{row[key].value:.2f} {_HEADINGS[key]}" for key in shapes)
            text += f" ({without_size})"
        parts.append(text)
    return [f"The model's interactions resemble those on ID images by {listed(parts)}, where 1 is the same."]


def _claim_answer(claims: Table, similarity: Table) -> list[str]:
    """The same claims in plain words, each once."""
    if not claims.rows:
        return _similarity_answer(similarity)
    questions = {
        "near": "Does a model treat near-OOD images more like ID images than far-OOD ones?",
        "OOD": f"Does a model treat OOD images less like ID images than {similarity['model'][0]} does?",
    }
    answer = []
    for start, question in questions.items():
        models: dict[tuple[str, str], list[str]] = {}
        for row in claims.rows:
            if row["claim"].startswith(start):
                models.setdefault(_outcome(row), []).append(row["model"])
        if text := "; ".join(f"{word} for {listed(names)}{remark}" for (word, remark), names in models.items()):
            answer.append(f"{question} {text[0].upper()}{text[1:]}.")
    return answer


def _claim_finding(row: dict[str, Any]) -> str:
    text = f"{row['model']}: the claim that {row['claim']} {verdict_text(row['verdict'])} ({row['evidence']})."
    if row["shape_verdict"] not in (None, row["verdict"]):
        text += f" With the size of the interactions taken out, it {verdict_text(row['shape_verdict'])}."
    return text


def _claim_findings(claims: Table, similarity: Table) -> list[str]:
    return list(map(_claim_finding, claims.rows)) or [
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


def judge(
    found: Similarities,
    shapes: Mapping[str, Similarities],
    n_id_images: int,
    sets: Mapping[str, Sequence[Sized]],
    ceiling: bool,
) -> Judged:
    """`shapes` has the similarities under SHAPE and LOGIT_SHAPE, where known. A set has a run for each model."""
    held_back = n_id_images // 2 * ceiling
    sizes = {CEILING: held_back} | {label: len(runs[0]) for label, runs in sets.items()}
    n_inside, sample = n_id_images - held_back, min(filter(None, sizes.values()))
    similarity, claims = _similarity_table(found, shapes, sizes), _claims_table(found, shapes)
    limits = ["A set of one image, or fewer than four ID images, gives no interval."] * (min(n_inside, sample) < 2)
    findings, answer = _claim_findings(claims, similarity) + limits, _claim_answer(claims, similarity) + limits
    return Judged(similarity, claims, findings, answer, _interval_caution(len(found)), n_inside, sample)


def _interval_caution(n_models: int) -> str:
    corrected = " Those behind the answers are widened for the number of models (Bonferroni)." * (n_models > 1)
    return Caution(
        "Brackets are 95% bootstrap intervals over images, and are about these checkpoints and not their "
        f"methods.{corrected}"
    )
