"""The report of a training, and its figure."""

from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import add_legend
from ..reports.table import Table
from ..reports.wording import Caution
from ..support.text import figure_literal
from .loop import EpochLog
from .traits import method_styles

_LINE_STYLES = ("-", "--", ":")  # for the stages in turn


def training_report(description: dict[str, Any], log: list[EpochLog], checkpoint: Path) -> Report:
    """Return the report of a training, from its checkpoint's description and its log."""
    keys = dict.fromkeys(key for row in log for key in row)
    epochs = Table("Epochs", {}, [keys | dict(row) for row in log])
    findings = [_summary(description, log), f"Checkpoint: {checkpoint}"]

    settings = description["settings"]
    constants = settings["constants"]
    main_constants = ", ".join(f"{name}={constants[name]}" for name in ("lr", "batch_size", "schedule"))
    all_constants = ", ".join(f"{name}={value}" for name, value in constants.items())
    notes = [
        Caution(f"Seed {settings['seed']}, preset {description['preset']}, with {main_constants}."),
        f"All constants: {all_constants}.",
        "The checkpoint is that of the last epoch.",
    ]
    facts = description | {"checkpoint": str(checkpoint)}
    return Report("train", findings, {"epochs": epochs}, notes, facts, panels=_panels(log))


def _summary(description: dict[str, Any], log: list[EpochLog]) -> str:
    settings = description["settings"]
    size = settings["preprocessing"]["size"]
    n_images = settings["images"].partition(",")[0]  # a digest follows the count
    seconds = sum(row["seconds"] for row in log)
    text = (
        f"Trained {settings['model']} ({size}x{size} input) by the method {settings['method']}, from "
        f"{description['started_from']}, on {n_images} images of {description['dataset']}. "
        f"{len(log)} of {description['epochs']} epochs took {seconds:,.0f} s, and the last loss is "
        f"{log[-1]['loss']:.4g}."
    )
    accuracy = log[-1].get("validation_accuracy")
    if accuracy is not None:
        text += f" Its accuracy is {accuracy:.2%} on {description['validation_images']:,} held-out images."
    return text


def _panels(log: list[EpochLog]) -> list[Panel]:
    stages = list(dict.fromkeys(row["stage"] for row in log))
    panels: list[Panel] = [partial(_curves, stages=[stage], key="loss", label=f"{stage} loss") for stage in stages]
    if log[-1].get("validation_accuracy") is not None:
        panels.append(partial(_curves, stages=stages[-1:], key="validation_accuracy", label="held-out accuracy"))
    panels.append(partial(_curves, stages=stages, key="lr", label="last learning rate"))
    return panels


def _curves(report: Report, ax: Axes, stages: list[str], key: str, label: str) -> None:
    """Draw one column of the log against the epoch, with a line for each stage."""
    settings = report.facts["settings"]
    method = settings["method"]
    style = method_styles([method])[method]
    lines = {}
    for stage, line_style in zip(stages, _LINE_STYLES, strict=False):
        rows = report["epochs"].where(stage=stage)
        (lines[stage],) = ax.plot(rows["epoch"], rows[key], linestyle=line_style, markersize=3, **style)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    if key == "validation_accuracy":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="epoch", ylabel=label, title=figure_literal(f"{method} on {settings['model']}"))
    add_legend(ax, lines if len(stages) > 1 else {})
