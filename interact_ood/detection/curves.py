"""Score histograms and ROC curves, as tables and as panels."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..reports.marks import percent_axis
from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import COLOURS, legend
from ..reports.table import Table
from ..support.text import literal, shortened
from .metrics import Ranking

_BINS, _CURVE_POINTS = 60, 400


def curve_tables(scored: dict[str, dict[str, np.ndarray]]) -> dict[str, Table]:
    """Histograms and ROC curves, from each score's values by set, the ID set first."""
    bars, points = [], []
    for score, sets in scored.items():
        edges = np.histogram_bin_edges(np.concatenate(list(sets.values())), _BINS).tolist()
        inside = next(iter(sets.values()))
        for index, (name, values) in enumerate(sets.items()):
            shares = (np.histogram(values, edges)[0] / len(values)).tolist()
            bars += [
                {"score": score, "set": name, "from": a, "to": b, "share": share}
                for a, b, share in zip(edges, edges[1:], shares, strict=False)
            ]
            if index:
                accepted = np.pad(np.cumsum(Ranking(inside, values).counts(), axis=1), ((0, 0), (1, 0)))
                accepted = accepted / accepted[:, -1:]
                kept = np.unique(np.linspace(0, accepted.shape[1] - 1, _CURVE_POINTS).round().astype(int))
                points += [
                    {"score": score, "set": name, "id_accepted": a, "ood_accepted": b}
                    for a, b in accepted[:, kept].T.tolist()
                ]
    return {"histograms": Table("Score histograms", {}, bars), "roc": Table("ROC curves", {}, points)}


def score_panels(scores: Iterable[str]) -> list[Panel]:
    return [partial(panel, score=score) for score in scores for panel in (_histograms, _roc)]


def _set_colours(report: Report) -> dict[str, str]:
    inside, *others = dict.fromkeys(report["histograms"]["set"])
    return {inside: "0.3"} | {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(others)}


def _histograms(report: Report, ax: Axes, score: str) -> None:
    handles, colours = {}, _set_colours(report)
    values = {name: report.arrays[f"{score} on {name}"] for name in colours}
    # A long tail would squeeze all else, so the outer bins hold what lies beyond them.
    ends = np.array([np.quantile(found, [0.02, 0.98]) for found in values.values()])
    edges = np.histogram_bin_edges(ends, _BINS // 2)
    for index, (name, colour) in enumerate(colours.items()):
        shares = np.histogram(values[name].clip(edges[0], edges[-1]), edges)[0] / len(values[name])
        look: dict[str, Any] = {"linewidth": 1.3} if index else {"fill": True, "alpha": 0.3}
        handles[name if index else f"{name} (ID)"] = ax.stairs(shares, edges.tolist(), color=colour, **look)
    percent_axis(ax.yaxis)
    ax.set(
        xlabel=literal(shortened(score)) + ", as log-odds" * ("msp" in score), ylabel="share of the set", title="Scores"
    )
    legend(ax, handles)


def _roc(report: Report, ax: Axes, score: str) -> None:
    handles, convention = {}, report.facts["fpr95_convention"]
    for name, colour in list(_set_colours(report).items())[1:]:
        rows, metrics = (
            report["roc"].where(score=score, set=name),
            report["metrics"].where(score=score, set=name).rows[0],
        )
        label = f"{shortened(name, 14)}: {metrics['auroc'].value:.1%}, {metrics['fpr95'].value:.1%}"
        (handles[label],) = ax.plot(rows["ood_accepted"], rows["id_accepted"], color=colour)
    ax.axline((0, 0), (1, 1), color="0.8", linewidth=0.8)
    if convention == "id-positive":
        ax.axhline(0.95, color="0.3", linestyle=":")
    else:
        ax.axvline(0.05, color="0.3", linestyle=":")
    ax.set_title(literal(f"ROC of {shortened(score, 20)}"))
    ax.set(xlabel="OOD images accepted", ylabel="ID images accepted", xlim=(-0.01, 1), ylim=(0, 1.01))
    legend(
        ax,
        handles,
        loc="lower right",
        title=f"AUROC, FPR95 ({convention})",
        title_fontsize=7,
        fontsize=7,
        handlelength=1,
    )
