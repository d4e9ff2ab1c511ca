"""Score histograms and ROC curves, as tables and as panels."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import cycle, pairwise

import numpy as np
from matplotlib.axes import Axes

from ..reports.marks import percent_axis
from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import COLOURS, add_legend
from ..reports.table import Table
from ..support.text import figure_literal, shortened
from .metrics import Ranking

_BINS = 60
_CURVE_POINTS = 400

ScoresBySet = dict[str, np.ndarray]  # the ID set comes first


def _histogram_rows(score: str, sets: ScoresBySet) -> Iterator[dict[str, str | float]]:
    edges = np.histogram_bin_edges(np.concatenate(list(sets.values())), _BINS).tolist()
    for name, values in sets.items():
        counts, _ = np.histogram(values, edges)
        for (low, high), share in zip(pairwise(edges), (counts / len(values)).tolist(), strict=True):
            yield {"score": score, "set": name, "from": low, "to": high, "share": share}


def _roc_rows(score: str, sets: ScoresBySet) -> Iterator[dict[str, str | float]]:
    inside, *others = sets
    for name in others:
        accepted = np.cumsum(Ranking(sets[inside], sets[name]).counts(), axis=1)
        accepted = np.pad(accepted, ((0, 0), (1, 0)))  # the curve starts where nothing is accepted
        shares = accepted / accepted[:, -1:]
        kept = np.unique(np.linspace(0, shares.shape[1] - 1, _CURVE_POINTS).round().astype(int))
        for of_id, of_ood in shares[:, kept].T.tolist():
            yield {"score": score, "set": name, "id_accepted": of_id, "ood_accepted": of_ood}


def curve_tables(scored: dict[str, ScoresBySet]) -> dict[str, Table]:
    """Tabulate the histograms and ROC curves of each score."""
    bars = [row for score, sets in scored.items() for row in _histogram_rows(score, sets)]
    points = [row for score, sets in scored.items() for row in _roc_rows(score, sets)]
    return {"histograms": Table("Score histograms", {}, bars), "roc": Table("ROC curves", {}, points)}


def score_panels(scores: Iterable[str]) -> list[Panel]:
    return [partial(panel, score=score) for score in scores for panel in (_histograms, _roc)]


def _set_colours(report: Report) -> dict[str, str]:
    inside, *others = dict.fromkeys(report["histograms"]["set"])
    return {inside: "0.3"} | dict(zip(others, cycle(COLOURS), strict=False))


def _histograms(report: Report, ax: Axes, score: str) -> None:
    colours = _set_colours(report)
    sets = {name: report.arrays[f"{score} on {name}"] for name in colours}
    # A long tail would squeeze all else, so the outer bins hold what lies beyond them.
    ends = np.array([np.quantile(values, [0.02, 0.98]) for values in sets.values()])
    edges = np.histogram_bin_edges(ends, _BINS // 2).tolist()
    handles = {}
    for place, (name, values) in enumerate(sets.items()):
        counts, _ = np.histogram(values.clip(edges[0], edges[-1]), edges)
        shares = counts / len(values)
        if place == 0:
            handles[f"{name} (ID)"] = ax.stairs(shares, edges, color=colours[name], fill=True, alpha=0.3)
        else:
            handles[name] = ax.stairs(shares, edges, color=colours[name], linewidth=1.3)
    label = figure_literal(shortened(score))
    if "msp" in score:
        label += ", as log-odds"
    percent_axis(ax.yaxis)
    ax.set(xlabel=label, ylabel="share of the set", title="Scores")
    add_legend(ax, handles)


def _roc(report: Report, ax: Axes, score: str) -> None:
    convention = report.facts["fpr95_convention"]
    _, *others = _set_colours(report).items()
    handles = {}
    for name, colour in others:
        curve = report["roc"].where(score=score, set=name)
        metrics = report["metrics"].where(score=score, set=name).rows[0]
        label = f"{shortened(name, 14)}: {metrics['auroc'].value:.1%}, {metrics['fpr95'].value:.1%}"
        (handles[label],) = ax.plot(curve["ood_accepted"], curve["id_accepted"], color=colour)
    ax.axline((0, 0), (1, 1), color="0.8", linewidth=0.8)
    if convention == "id-positive":
        ax.axhline(0.95, color="0.3", linestyle=":")
    else:
        ax.axvline(0.05, color="0.3", linestyle=":")
    ax.set_title(figure_literal(f"ROC of {shortened(score, 20)}"))
    ax.set(xlabel="OOD images accepted", ylabel="ID images accepted", xlim=(-0.01, 1), ylim=(0, 1.01))
    title = f"AUROC, FPR95 ({convention})"
    add_legend(ax, handles, loc="lower right", title=title, title_fontsize=7, fontsize=7, handlelength=1)
