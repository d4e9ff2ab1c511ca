"""Panels for the theory and the evaluation of Du, Sun and Li."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..analysis.report import Report
from .marks import forest
from .style import COLOURS, legend, literal, method_styles

_ARMS = {"unlabeled": "without labels", "labeled": "with labels"}
_MAX_POINTS = 3000


def _embedding(report: Report, case: str, arm: str, ax: Axes) -> None:
    facts, prefix = report.facts["cases"][case] if case else report.facts, f"{case} " if case else ""
    inside, outside = (report.arrays[f"{prefix}{arm} {side}"] for side in ("id", "ood"))
    classes, handles = report.arrays["classes"], {}
    groups = (
        {f"ID class {label + 1}": inside[classes == label] for label in np.unique(classes)}
        if classes.max() < 5
        else {"ID": inside}
    )
    for (name, points), colour in zip(
        (groups | {"OOD": outside}).items(), [*COLOURS[: len(groups)], "black"], strict=True
    ):
        shown = points[:: 1 + len(points) // _MAX_POINTS]
        heights = shown[:, 1] if shown.shape[1] > 1 else np.zeros(len(shown))
        handles[name] = ax.scatter(
            shown[:, 0], heights, 14, colour, marker="x" if name == "OOD" else "o", linewidths=0.7
        )
    ax.plot(0, 0, "+", color="0.5")  # a probe without an intercept passes through here
    title = f"{case + ', ' if case else ''}{_ARMS[arm]}\n"
    title += f"error {facts[f'error_{arm}']:.2f}, bound {facts[f'bound_{arm}']:.2f}"
    ax.set(xlabel="feature 1", ylabel="feature 2", title=title)
    legend(
        ax,
        handles if arm == "unlabeled" else {},
        loc="upper center",
        bbox_to_anchor=(0.5, -0.2),
        ncols=4,
        columnspacing=0.2,
        handletextpad=0,
    )


def _heat_map(ax: Axes, matrix: np.ndarray, title: str, rows: str, highest: float | None = None) -> None:
    ax.figure.colorbar(ax.imshow(matrix, cmap="Blues", vmin=0, vmax=highest, aspect="auto"), ax=ax, label="weight")
    ax.set(xlabel="ID point", ylabel=rows, title=title)
    ax.grid(visible=False)


def _adjacency(report: Report, case: str, arm: str, ax: Axes) -> None:
    highest = max(matrix.max() for name, matrix in report.arrays.items() if name.endswith("adjacency"))
    title = f"{'adjacency' if case == 'near OOD' else case}, {_ARMS[arm]}"
    _heat_map(ax, report.arrays[f"{case} {arm} adjacency"], title, "ID point", highest)


def _ood_block(report: Report, case: str, ax: Axes) -> None:
    blocks = [report.arrays[f"{case} {arm} block"] for arm in _ARMS]
    highest = max(matrix.max() for name, matrix in report.arrays.items() if name.endswith("block"))
    _heat_map(ax, np.concatenate(blocks), f"{case}: links to ID points", "OOD points", highest)
    ax.axhline(len(blocks[0]) - 0.5, color="white")
    ax.set_yticks(np.array([0.5, 1.5]) * len(blocks[0]), list(_ARMS.values()), rotation=90, va="center")


def _sweep(report: Report, ax: Axes) -> None:
    table = report["sweep"]
    lines = {
        "paper's G": ("paper_gain", "0.5", "--"),
        "paper's bound": ("paper_bound", "0.5", ":"),
        "our G": ("gain", COLOURS[0], "-"),
    }
    legend(
        ax,
        {
            name: ax.plot(table["ood_norm"], table[key], "o", color=colour, linestyle=style)[0]
            for name, (key, colour, style) in lines.items()
        },
    )
    ax.set(xlabel="norm of the OOD block", ylabel="gain G", title="Table 9")


def _probe(report: Report, detector: str, ax: Axes) -> None:
    table = report[detector]
    series = {model: table.where(model=model)["auroc"] for model in table["model"]}
    forest(ax, list(dict.fromkeys(table["set"])), series, method_styles(list(series)))
    titles = {"same_set": "Probe that has seen the OOD set", "outliers": "Probe fitted on outliers", "knn": "kNN"}
    ax.set(xlabel="AUROC", title=titles[detector])


def _over_epochs(report: Report, key: str, label: str, ax: Axes) -> None:
    table, handles = report["connectivity"], {}
    names = list(dict.fromkeys(table["set"]))
    for index, name in enumerate(names[:1] if key == "id_cosine" else names):
        rows, colour = table.where(set=name), "0.3" if key == "id_cosine" else COLOURS[index % len(COLOURS)]
        (handles[name],) = ax.plot(range(len(rows.rows)), rows[key], "o-", color=colour)
        ax.set_xticks(range(len(rows.rows)), [literal(str(epoch or "last")) for epoch in rows["epoch"]])
    ax.yaxis.set_major_locator(MaxNLocator(6))
    if key == "gain":
        ax.axhline(0, color="0.2", linewidth=0.8)
    ax.set(xlabel="epoch", ylabel=label)
    legend(ax, {} if key == "id_cosine" else handles)


def spectral_panels(report: Report) -> list[tuple[Any, ...]]:
    if report.kind == "spectral-theory":
        return [(_embedding, "", arm) for arm in _ARMS]
    if report.kind == "spectral-probe":
        return [(_probe, detector) for detector in ("same_set", "outliers", "knn") if report[detector].rows]
    if report.kind == "spectral-connectivity":
        curves = {"gain": "gain G", "ood_cosine": "RMS cosine, OOD to ID", "id_cosine": "RMS cosine, ID to ID"}
        return [(_over_epochs, *curve) for curve in curves.items()]
    panels: list[tuple[Any, ...]] = [(_sweep,), *((_adjacency, "near OOD", arm) for arm in _ARMS)]
    for case in report.facts["cases"]:
        panels.append((_ood_block, case) if case.endswith("OOD") else (_adjacency, case, "unlabeled"))
        panels += [(_embedding, case, arm) for arm in _ARMS]
    return panels
