"""What a training leaves in its folder: checkpoints, and a log with its figure."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..models.trained import FILE_NAME, write_checkpoint
from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import legend
from ..reports.table import Table
from ..reports.wording import Caution
from ..support.text import literal
from .data import Pixels
from .loop import Row, Trainer
from .traits import method_styles


@dataclass
class TrainingRecord:
    folder: Path
    description: dict[str, Any]
    trainer: Trainer
    held_out: Pixels
    held_out_labels: np.ndarray
    keep_every: int

    def report(self) -> Report:
        return training_report(self.description | {"log": self.trainer.log}, self.folder / FILE_NAME)

    @torch.no_grad()
    def _accuracy(self) -> float:
        batches = self.trainer.data.normalised(self.held_out)
        predicted = torch.cat([self.trainer.network(batch).argmax(dim=1) for batch in batches])
        return float((predicted.cpu().numpy() == self.held_out_labels).mean())

    def add_epoch(self, row: Row) -> None:
        trainer = self.trainer
        if len(self.held_out):  # an earlier stage has not trained the head yet
            row["validation_accuracy"] = self._accuracy() if row["stage"] == trainer.stages[-1].name else None
        done, tensors = len(trainer.log), trainer.tensors()
        # The copy comes first: once the main checkpoint has this epoch, a resumed run would not write it.
        copies = [f"epoch-{done:04d}.safetensors"] if self.keep_every and done % self.keep_every == 0 else []
        for name in (*copies, FILE_NAME):
            write_checkpoint(self.folder / name, self.description | {"log": trainer.log}, tensors)
        self.report().save(self.folder / "log.csv")

    def write_log(self) -> None:
        # After an interruption in the first epoch's writing, a log alone would make the folder look like another's.
        for name in ("log.csv", "log.png") if self.trainer.log and (self.folder / FILE_NAME).exists() else ():
            self.report().save(self.folder / name)


def training_report(description: dict[str, Any], checkpoint: Path) -> Report:
    settings, log = description["settings"], description["log"]
    keys = dict.fromkeys(key for row in log for key in row)
    rows = [{key: row.get(key) for key in keys} for row in log]
    size, last = settings["preprocessing"]["size"], rows[-1]
    accuracy = last.get("validation_accuracy")
    held_out = (
        "" if accuracy is None else f", accuracy {accuracy:.2%} on {description['validation_images']:,} held-out images"
    )
    findings = [
        f"Trained {settings['method']} on {settings['model']} ({size}x{size} input), from "
        f"{description['started_from']}, on {settings['images'].partition(',')[0]} images of "
        f"{description['dataset']}: {len(log)} of {description['epochs']} epochs in "
        f"{sum(row['seconds'] for row in log):,.0f} s; last loss {last['loss']:.4g}{held_out}.",
        f"Checkpoint: {checkpoint}",
    ]
    constants = ", ".join(f"{name}={value}" for name, value in settings["constants"].items())
    main = ", ".join(f"{name}={settings['constants'][name]}" for name in ("lr", "batch_size", "schedule"))
    notes = [
        Caution(f"Seed {settings['seed']}, preset {description['preset']}, with {main}."),
        f"All constants: {constants}.",
        "The checkpoint is that of the last epoch.",
    ]
    facts = {key: value for key, value in description.items() if key != "log"} | {"checkpoint": str(checkpoint)}
    epochs = Table("Epochs", {}, rows)
    return Report("train", findings, {"epochs": epochs}, notes, facts, panels=_panels(epochs))


def _panels(log: Table) -> list[Panel]:
    stages = list(dict.fromkeys(log["stage"]))
    curves = [([stage], "loss", f"{stage} loss") for stage in stages]
    if log.rows[-1].get("validation_accuracy") is not None:
        curves.append((stages[-1:], "validation_accuracy", "held-out accuracy"))
    curves.append((stages, "lr", "last learning rate"))
    return [partial(_logged, stages=some, key=key, label=label) for some, key, label in curves]


def _logged(report: Report, ax: Axes, stages: list[str], key: str, label: str) -> None:
    handles, settings = {}, report.facts["settings"]
    for stage, line_style in zip(stages, ("-", "--", ":"), strict=False):
        rows, style = report["epochs"].where(stage=stage), method_styles([settings["method"]])[settings["method"]]
        (handles[stage],) = ax.plot(rows["epoch"], rows[key], linestyle=line_style, markersize=3, **style)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    if key == "validation_accuracy":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="epoch", ylabel=label, title=literal(f"{settings['method']} on {settings['model']}"))
    legend(ax, handles if len(stages) > 1 else {})
