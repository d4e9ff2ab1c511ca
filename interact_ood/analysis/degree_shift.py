"""The tables and verdicts of `compare` for sampled runs, in which the mean degree stands for the profile."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..attribution.degrees import READINGS, unlogged
from ..attribution.run import Run
from ..reports.intervals import corrected_level
from ..reports.marks import forest
from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import COLOURS
from ..reports.table import Table, cell_text, show
from ..support.text import literal
from .joint import TOGETHER, TOGETHER_COLUMNS, joint_finding, together
from .outlook import outlook
from .shift import interval_notes, seed_caveat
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
    logs = {key: {name: log_degree(one, seed) for name, one in found.items()} for key, found in degrees.items()}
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
    verdicts = Table(f"Mean degree against {base}", columns, [judged(name, key) for name in methods for key in logs])
    rows = [
        {"method": name} | {key: unlogged(logs[key][name].interval()).clipped(1, np.inf) for key in logs}
        for name in groups
    ]
    means = Table("Mean degree", show("method", **{key: (f"of {READINGS[key]}", ".3f") for key in logs}), rows)
    findings = [_finding(verdicts.where(method=name).rows, base, seeds) for name in methods]
    joint = [
        {"reading": key, "of": READINGS[key]} | together(found, Statistic.average, higher_degree)
        for key, found in logs.items()
        if len(methods) > 1
    ]
    tables = {"verdicts": verdicts, "degrees": means, "together": Table(TOGETHER, show("of") | TOGETHER_COLUMNS, joint)}
    findings += [joint_finding(row, len(methods)) for row in joint[:1]]
    findings += ["One image gives no interval over images."] * (len(first) == 1)
    notes = [
        DEGREE_NOTE,
        "The claim holds if the mean degree rises, and fails if it falls, by an interval without zero.",
    ]
    notes += interval_notes(seeds, level)
    if controls and not has_logits:
        notes.append(f"The degree of all logits needs those, {next(iter(groups.values()))[0].header.without_logits()}.")
    facts = {"baseline": base, "n_images": len(first), "n_players": first.header.about["n_players"], "level": level}
    facts |= {"seeds": seeds, "budget": first.budget, "keep": first.header.settings["sampling"]["keep"]}
    panels: list[Panel] = [partial(_panel, changes=changes) for changes in (True, False)]
    return Report("compare", findings, tables, notes, facts, panels=panels)


def _finding(rows: list[dict[str, Any]], base: str, seeds: dict[str, int]) -> str:
    plain, name = rows[0], rows[0]["method"]
    text = f"{name} against {base}: the claimed shift to high orders {verdict_text(plain['verdict'])} "
    text += f"(mean degree of the reward {cell_text(plain['change'], '+.1%')})."
    text += f" It {plain['outlook']}." if plain["outlook"] else ""
    for free in rows[1:]:
        text += (
            f" Without the effect of scale, it {verdict_text(free['verdict'])} ({cell_text(free['change'], '+.1%')})."
        )
    return text + seed_caveat(name, base, seeds, plain["verdict"], plain["over_images"])


def _panel(report: Report, ax: Axes, changes: bool) -> None:
    verdicts, means = report["verdicts"], report["degrees"]
    series = {
        f"of {READINGS[key]}": verdicts.where(reading=key)["change"] if changes else means[key]
        for key in dict.fromkeys(verdicts["reading"])
    }
    styles = {label: {"color": COLOURS[index], "marker": "os"[index]} for index, label in enumerate(series)}
    forest(ax, means["method"][changes:], series, styles)
    ax.xaxis.set_major_locator(MaxNLocator(6))
    if changes:
        ax.axvline(0, color="0.2", linewidth=0.8)
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        title = literal(f"Change from {report.facts['baseline']} (claim: up)")
        ax.set(xlabel=f"change in mean degree, {100 * report.facts['level']:.3g}% interval", title=title)
    else:
        ax.set(xlabel="mean degree, 95% interval", title="Mean degree")
