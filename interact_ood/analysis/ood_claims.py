"""The claims about ID and OOD images, from the similarities of either exact or sampled runs."""

from dataclasses import replace

from matplotlib.axes import Axes

from ..reports.intervals import corrected_level
from ..reports.marks import forest
from ..reports.report import Report
from ..reports.table import Table, cell_text, show
from ..training.traits import method_styles
from .outlook import outlook
from .similarity import by_kind
from .verdicts import REVERSED, Effect, Statistic, less_similar, near_is_closer, verdict, verdict_text

MOST_SAMPLES = 20

Similarities = dict[str, dict[str, Statistic]]  # by model, then by set


def similarity_table(found: Similarities, sizes: dict[str, int]) -> Table:
    base = next(iter(found))
    rows = [
        {"model": model, "set": label, "images": sizes[label], "similarity": one.interval().clipped()}
        | {"change": None if model == base else one.change(found[base][label])}
        for model, by_set in found.items()
        for label, one in by_set.items()
    ]
    columns = show("model", "set", images="d")
    columns |= show(similarity=".2f") | (show(change=(f"change from {base}", "+.2f")) if len(found) > 1 else {})
    return Table("Similarity to ID", columns, rows)


def claims_table(found: Similarities) -> Table:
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


def similarity_panel(report: Report, ax: Axes) -> None:
    table = report["similarity"]
    series = {model: table.where(model=model)["similarity"] for model in table["model"]}
    forest(ax, list(dict.fromkeys(table["set"])), series, method_styles(list(series)))
    ax.set_title("Similarity to ID")
    ax.set(xlabel=f"Jaccard similarity of mean {report.facts['distribution']}", xlim=(-0.02, 1.02))


def claim_findings(claims: Table, similarity: Table, fewest_images: int) -> list[str]:
    findings = [
        f"{row['model']}: the claim that {row['claim']} {verdict_text(row['verdict'])} ({row['evidence']})."
        for row in claims.rows
    ] or [
        f"{row['model']}: the similarity of ID to {row['set']} is {cell_text(row['similarity'], '.2f')}."
        for row in similarity.rows
    ]
    findings += ["A set of one image, or fewer than four ID images, gives no interval."] if fewest_images < 2 else []
    return findings
