"""The panels of the illustrative example: the paper's Figures 2 and 3, and its Table 9."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import COLOURS, add_legend
from .theory import ARMS
from .theory_figure import ARM_NAMES, embedding_panels

MAIN_PANELS = 3  # the gain, and the two embeddings that it compares


def toy_panels() -> list[Panel]:
    return [
        _sweep,
        *embedding_panels("near OOD"),
        partial(_ood_block, case="near OOD"),
        partial(_adjacency, case="near OOD", arm="unlabeled"),
        partial(_adjacency, case="near OOD", arm="labeled"),
        partial(_ood_block, case="far OOD"),
        *embedding_panels("far OOD"),
        partial(_adjacency, case="weaker classes", arm="unlabeled"),
        *embedding_panels("weaker classes"),
        partial(_adjacency, case="larger q", arm="unlabeled"),
        *embedding_panels("larger q"),
    ]


def _highest_weight(report: Report, suffix: str) -> float:
    """Return the largest entry of all matrices of one kind, so that their panels share a scale."""
    return max(matrix.max() for name, matrix in report.arrays.items() if name.endswith(suffix))


def _heat_map(ax: Axes, matrix: np.ndarray, title: str, ylabel: str, highest: float) -> None:
    image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=highest, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="weight")
    ax.set(xlabel="ID point", ylabel=ylabel, title=title)
    ax.grid(visible=False)


def _adjacency(report: Report, ax: Axes, case: str, arm: str) -> None:
    subject = "adjacency" if case == "near OOD" else case
    matrix = report.arrays[f"{case} {arm} adjacency"]
    _heat_map(ax, matrix, f"{subject}, {ARM_NAMES[arm]}", "ID point", _highest_weight(report, "adjacency"))


def _ood_block(report: Report, ax: Axes, case: str) -> None:
    """Draw the OOD block without labels above that with them."""
    blocks = [report.arrays[f"{case} {arm} block"] for arm in ARMS]
    height = len(blocks[0])
    _heat_map(ax, np.concatenate(blocks), f"{case}: links to ID points", "OOD points", _highest_weight(report, "block"))
    ax.axhline(height - 0.5, color="white")
    ax.set_yticks([0.5 * height, 1.5 * height], [ARM_NAMES[arm] for arm in ARMS], rotation=90, va="center")


def _sweep(report: Report, ax: Axes) -> None:
    sweep = report["sweep"]

    def line(key: str, colour: str, style: str) -> Line2D:
        return ax.plot(sweep["ood_norm"], sweep[key], "o", color=colour, linestyle=style)[0]

    lines = {
        "paper's G": line("paper_gain", "0.3", "--"),
        "paper's bound": line("paper_bound", "0.65", ":"),
        "our G": line("gain", COLOURS[3], "-"),
    }
    add_legend(ax, lines)
    ax.set(
        xlabel="strength of the links from OOD to ID points (norm)",
        ylabel="gain G",
        title="What labels gain (the paper's Table 9)",
    )
