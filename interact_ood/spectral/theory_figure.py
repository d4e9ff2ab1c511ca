"""The panels that show a graph's embeddings."""

from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import COLOURS, add_legend
from .theory import ARMS

ARM_NAMES = {"unlabeled": "without labels", "labeled": "with labels"}

_MOST_POINTS = 3000  # of one group
_MOST_CLASSES = 5  # that get a colour each


def embedding_panels(case: str = "") -> list[Panel]:
    """Return a panel for each arm. A report with several graphs names one as `case`."""
    return [partial(_embedding, case=case, arm=arm) for arm in ARMS]


def _id_groups(points: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    if classes.max() >= _MOST_CLASSES:
        return {"ID": points}
    return {f"ID class {label + 1}": points[classes == label] for label in np.unique(classes)}


def _scatter(ax: Axes, points: np.ndarray, colour: str, marker: str) -> Artist:
    shown = points[:: 1 + len(points) // _MOST_POINTS]
    heights = shown[:, 1] if shown.shape[1] > 1 else np.zeros(len(shown))
    return ax.scatter(shown[:, 0], heights, s=14, c=colour, marker=marker, linewidths=0.7)


def _embedding(report: Report, ax: Axes, case: str, arm: str) -> None:
    facts = report.facts
    array_name = arm
    heading = ARM_NAMES[arm]
    if case:
        facts = facts["cases"][case]
        array_name = f"{case} {arm}"
        heading = f"{case}, {heading}"

    handles = {}
    groups = _id_groups(report.arrays[f"{array_name} id"], report.arrays["classes"])
    for index, (name, points) in enumerate(groups.items()):
        handles[name] = _scatter(ax, points, COLOURS[index], "o")
    handles["OOD"] = _scatter(ax, report.arrays[f"{array_name} ood"], "black", "x")
    # A probe without an intercept passes through the origin.
    (handles["origin"],) = ax.plot(0, 0, "+", color="0.5")

    title = f"{heading}\nerror {facts[f'error_{arm}']:.2f}, bound {facts[f'bound_{arm}']:.2f}"
    ax.set(xlabel="feature 1", ylabel="feature 2", title=title)
    if arm == "unlabeled":
        add_legend(ax, handles, ncols=2, columnspacing=0.2, handletextpad=0)
