"""ID against OOD images for sampled runs, by their mean degrees."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..attribution.blank_players import blank_notes
from ..attribution.degrees import READINGS, unlogged
from ..attribution.run import Run
from ..attribution.summary import assumption_notes, model_text
from ..detection.metrics import auroc
from ..reports.marks import forest
from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.table import Table, cell_text, show
from ..reports.wording import merged_notes
from .degree_shift import DEGREE_NOTE
from .ood_claims import LOGIT_SHAPE, MOST_SAMPLES, Similarities, judge
from .ood_figure import set_styles
from .similarity import INSIDE, similarities
from .sources import images_text, images_used, on_common_budget
from .verdicts import higher_degree, log_degree


def _degrees(run: Run) -> dict[str, np.ndarray]:
    """By reading, each image's mean degree under its predicted class, in an order that is the same in every run."""
    found = {"mean_degree": run.mean_degrees()[:, 0], "logit_degree": run.mean_degrees(logits=True)[:, 0]}
    for row in np.flatnonzero(run.column("target") != run.column("predicted")).tolist():
        found["mean_degree"][row] = run[row].with_reward(run.reward, run[row].predicted).mean_degree.value
    return {key: np.maximum(1, one[np.argsort(run.keys)]) for key, one in found.items() if np.isfinite(one).all()}


def _rows(
    model: str, by_set: dict[str, dict[str, np.ndarray]], reading: str, seed: int, n_players: int
) -> list[dict[str, Any]]:
    inside, rows = by_set[INSIDE][reading], []
    for stream, (label, found) in enumerate(by_set.items()):
        # Each set has its own resamples, since its images pair with no other's.
        logs = log_degree(found[reading][None], seed + stream, n_players)
        row = {"model": model, "set": label, "reading": reading, "of": READINGS[reading], "images": len(found[reading])}
        row |= {"degree": unlogged(logs.interval()).clipped(1, np.inf), "change": None, "auroc": None}
        if label != INSIDE:
            fewest = replace(logs, n_images=min(len(inside), logs.n_images))
            row["change"] = higher_degree(log_degree(inside[None], seed, n_players), fewest)[0].estimate
            row["auroc"] = auroc(inside, found[reading])
        rows.append(row)
    return rows


def compare_ood_degrees(inside: dict[str, Run], sets: dict[str, list[Run]], ceiling: bool, seed: int) -> Report:
    """Each set has a run for each model of `inside`."""
    given = {INSIDE: list(inside.values()), **sets}
    narrowed, sampling = on_common_budget([run for runs in given.values() for run in runs])
    degrees = {
        model: dict(zip(given, map(_degrees, narrowed[index :: len(inside)]), strict=True))
        for index, model in enumerate(inside)
    }
    readings = [key for key in READINGS if all(key in one for by_set in degrees.values() for one in by_set.values())]
    n_players = narrowed[0].header.about["n_players"]
    rows = [
        row
        for model, by_set in degrees.items()
        for key in readings
        for row in _rows(model, by_set, key, seed, n_players)
    ]
    columns = show("model", "of", "set", images="d", degree=".3f", change=("change from ID", "+.1%"))
    table = Table("Mean degree: how many patches act together", columns | show(auroc=("AUROC", ".2f")), rows)

    def similar(reading: str) -> Similarities:
        by_model = {}
        for model, by_set in degrees.items():
            logs = {label: np.log(images[reading])[:, None, None] for label, images in by_set.items()}
            own = logs.pop(INSIDE)
            by_model[model] = similarities(
                own, logs, ceiling=ceiling, most_samples=MOST_SAMPLES, view=np.exp, seed=seed
            )
        return by_model

    used = narrowed[:: len(inside)]
    shapes = {LOGIT_SHAPE: similar("logit_degree")} if "logit_degree" in readings else {}
    judged = judge(similar("mean_degree"), shapes, len(used[0]), sets, ceiling)
    findings = [
        f"{row['model']}: from ID to {row['set']}, the mean degree changes by {cell_text(row['change'], '+.1%')}."
        for row in table.where(reading="mean_degree").rows
        if row["change"]
    ]
    findings += judged.findings
    notes = [
        *(f"{name}: {model_text(run)}." for name, run in inside.items()),
        f"Images: {'; '.join(map(images_text, used))}.",
        sampling,
        DEGREE_NOTE,
        f"The {used[0].reward} is taken for the predicted class on both sides. A similarity is the smaller of its two "
        "mean degrees over the larger, on samples of the smallest set's size. An AUROC above 0.5 means higher on ID.",
        judged.caution,
        *(note for run in used for note in blank_notes(run)),
        *merged_notes({name: assumption_notes(run) for name, run in inside.items()}),
    ]
    facts = {"n_players": used[0].header.about["n_players"], "distribution": "degree", "ceiling": ceiling}
    facts |= {"budget": used[0].budget, "keep": used[0].header.settings["sampling"]["keep"]} | images_used(used)
    panels: list[Panel] = [partial(_panel, reading=reading) for reading in readings]
    tables = {"degrees": table, "similarity": judged.similarity, "claims": judged.claims}
    return Report(
        "ood",
        findings,
        tables,
        notes,
        facts,
        panels=panels,
        answer=judged.answer,
        footnote="Lines: 95% intervals over images.",
    )


def _panel(report: Report, ax: Axes, reading: str) -> None:
    table = report["degrees"].where(reading=reading)
    series = {label: table.where(set=label)["degree"] for label in table["set"]}
    forest(ax, list(dict.fromkeys(table["model"])), series, set_styles(list(series)))
    ax.set(xlabel="mean degree", title=f"Of {READINGS[reading]}")
