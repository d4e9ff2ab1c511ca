"""The tables and verdicts of `compare` for sampled runs, in which the mean degree stands for the profile."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..attribution.degrees import READINGS, unlogged
from ..attribution.run import Run
from ..reports.intervals import Estimate, corrected_level
from ..reports.marks import forest, percent_axis
from ..reports.report import Report
from ..reports.style import COLOURS
from ..reports.table import Table, cell_text, known_columns, show
from ..reports.wording import Caution
from ..support.text import literal, shortened
from .joint import TOGETHER, TOGETHER_COLUMNS, joint_finding, together
from .outlook import degrees_carried_by_few, outlook
from .shift_answer import interval_notes, interval_text, seed_cautions, shift_answer
from .verdicts import REVERSED, Statistic, higher_degree, log_degree, verdict, verdict_text

DEGREE_NOTE = (
    "The mean degree is the order at which the variance sits, on average: 1 if players only add up. That of the reward "
    "follows the scale of the logits, and that of all centred logits is free of class and scale. Both are geometric "
    "means over the images, whose intervals include the error of sampling."
)


def compare_degrees(groups: dict[str, list[Run]], controls: bool, seed: int) -> Report:
    """The baseline comes first. All runs have the same images."""
    (base, *methods), first = groups, next(iter(groups.values()))[0]
    has_logits = not any(run.header.settings["compact"] for group in groups.values() for run in group)
    degrees = {
        reading: {name: np.array([run.mean_degrees(logits)[:, 0] for run in group]) for name, group in groups.items()}
        for logits, reading in zip((False, True)[: 1 + (controls and has_logits)], READINGS, strict=False)
    }
    if constant := [name for name, found in degrees["mean_degree"].items() if not found.any(axis=1).all()]:
        findings = [f"The reward of {name} does not depend on the players: it has no degree." for name in constant]
        return Report("compare", findings, {}, [], {"baseline": base})
    n_players = first.header.about["n_players"]
    logs = {
        key: {name: log_degree(one, seed, n_players) for name, one in found.items()} for key, found in degrees.items()
    }
    level, seeds = corrected_level(len(methods)), {name: len(group) for name, group in groups.items()}

    def judged(name: str, reading: str) -> dict[str, Any]:
        old, new = logs[reading][base], logs[reading][name]
        effects, over_images = (
            higher_degree(old, new, level, change) for change in (Statistic.change, Statistic.change_over_images)
        )
        row = {"method": name, "reading": reading, "of": READINGS[reading], "seeds": seeds[name]}
        row |= {"change": effects[0].estimate, "verdict": verdict(effects, REVERSED), "outlook": outlook(effects)}
        return row | {"change_over_images": over_images[0].estimate, "over_images": verdict(over_images, REVERSED)}

    columns = show("method", "of", seeds="d", change="+.1%", verdict="")
    verdicts = Table(
        f"Relative change in the mean degree against {base}",
        columns,
        [judged(name, key) for name in methods for key in logs],
    )
    rows = [
        {"method": name} | {key: unlogged(logs[key][name].interval()).clipped(1, np.inf) for key in logs}
        for name in groups
    ]
    means = Table("Mean degree", show("method", **{key: (f"of {READINGS[key]}", ".3f") for key in logs}), rows)
    findings = [_finding(verdicts.where(method=name).rows, base) for name in methods]
    joint = [
        {"reading": key, "of": READINGS[key]} | together(found, Statistic.average, higher_degree)
        for key, found in logs.items()
        if len(methods) > 1
    ]
    tables = {"verdicts": verdicts, "degrees": means, "together": Table(TOGETHER, show("of") | TOGETHER_COLUMNS, joint)}
    findings += [joint_finding(row, len(methods)) for row in joint[:1]]
    limits = ["One image gives no interval over images."] * (len(first) == 1)
    plain, free = ({row["method"]: row["verdict"] for row in verdicts.where(reading=key).rows} for key in READINGS)
    notes = [
        *seed_cautions(seeds),
        *interval_notes(seeds, level),
        *degrees_carried_by_few({READINGS[key]: found for key, found in degrees.items()}),
        DEGREE_NOTE,
        "The claim holds if the mean degree rises, and fails if it falls, by an interval without zero.",
    ]
    if controls and not has_logits:
        notes.append(Caution(f"The degree of all logits needs those, {first.header.without_logits()}."))
    facts = {"baseline": base, "n_images": len(first), "n_players": first.header.about["n_players"], "level": level}
    facts |= {"seeds": seeds, "budget": first.budget, "keep": first.header.settings["sampling"]["keep"]}
    return Report(
        "compare",
        findings + limits,
        tables | {"summary": _summary(verdicts, means)},
        notes,
        facts,
        panels=[partial(_panel, changes=changes) for changes in (True, False)],
        answer=shift_answer(base, plain, free) + limits,
        footnote=f"Lines: {interval_text(seeds, level)}.",
    )


def _summary(verdicts: Table, means: Table) -> Table:
    rows = [{"method": row["method"], "mean_degree": row["mean_degree"].value} for row in means.rows]
    for row in rows[1:]:
        for found, prefix in zip(verdicts.where(method=row["method"]).rows, ("", "logit_"), strict=False):
            row |= {f"{prefix}{key}": found[key] for key in ("change", "verdict")}
    columns = show("method", mean_degree=("degree", ".2f"), change="+.1%", verdict=("shift", ""))
    columns |= show(logit_change=("of all centred logits", "+.1%"), logit_verdict=("shift", ""))
    return known_columns(
        "Relative change in the mean degree, which is 1 if patches only add up. The shift holds if it rises",
        columns,
        rows,
    )


def _finding(rows: list[dict[str, Any]], base: str) -> str:
    plain = rows[0]
    text = f"{plain['method']} against {base}: the claimed shift to high orders {verdict_text(plain['verdict'])} "
    text += f"(mean degree of the reward {cell_text(plain['change'], '+.1%')})."
    text += f" It {plain['outlook']}." if plain["outlook"] else ""
    for free in rows[1:]:
        text += (
            f" Without the effect of scale, it {verdict_text(free['verdict'])} ({cell_text(free['change'], '+.1%')})."
        )
    return text


def _panel(report: Report, ax: Axes, changes: bool) -> None:
    verdicts, means = report["verdicts"], report["degrees"]
    series = {
        f"of {READINGS[key]}": verdicts.where(reading=key)["change"]
        if changes
        else [Estimate(degree.value) for degree in means[key]]
        for key in dict.fromkeys(verdicts["reading"])
    }
    styles = {label: {"color": COLOURS[index], "marker": "os"[index]} for index, label in enumerate(series)}
    forest(ax, means["method"][changes:], series, styles)
    if changes:
        ax.axvline(0, color="0.2", linewidth=0.8)
        percent_axis(ax.xaxis)
        ax.set(xlabel=literal(f"change from {shortened(report.facts['baseline'], 18)}"), title="Shift (claim: up)")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.set(xlabel="mean degree", title="Interaction of patches")
