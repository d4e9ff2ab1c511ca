"""What a training leaves in its folder: checkpoints, and a log with its figure."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..models.trained import FILE_NAME, write_checkpoint
from ..reports.report import Report
from .data import Pixels
from .loop import EpochLog, Trainer
from .report import training_report


@dataclass
class TrainingRecord:
    folder: Path
    description: dict[str, Any]  # the checkpoint's, without its log
    trainer: Trainer
    held_out: Pixels
    held_out_labels: np.ndarray
    keep_every: int

    def report(self) -> Report:
        return training_report(self.description, self.trainer.log, self.folder / FILE_NAME)

    @torch.no_grad()
    def _accuracy(self) -> float:
        batches = self.trainer.data.normalised(self.held_out)
        predicted = torch.cat([self.trainer.network(batch).argmax(dim=1) for batch in batches])
        return float((predicted.cpu().numpy() == self.held_out_labels).mean())

    def add_epoch(self, row: EpochLog) -> None:
        """Add the held-out accuracy to the newest row of the log, and write the checkpoint and log.csv."""
        trainer = self.trainer
        if len(self.held_out):
            has_trained_head = row["stage"] == trainer.stages[-1].name
            row["validation_accuracy"] = self._accuracy() if has_trained_head else None

        description = self.description | {"log": trainer.log}
        tensors = trainer.tensors()
        n_epochs = len(trainer.log)
        # The copy comes first: once the main checkpoint has this epoch, a resumed run would not write it.
        if self.keep_every and n_epochs % self.keep_every == 0:
            write_checkpoint(self.folder / f"epoch-{n_epochs:04d}.safetensors", description, tensors)
        write_checkpoint(self.folder / FILE_NAME, description, tensors)
        self.report().save(self.folder / "log.csv")

    def write_log(self) -> None:
        """Write log.csv and log.png, if there is a checkpoint."""
        # After an interruption in the first epoch's writing, a log alone would make the folder look like another's.
        if self.trainer.log and (self.folder / FILE_NAME).exists():
            report = self.report()
            report.save(self.folder / "log.csv")
            report.save(self.folder / "log.png")
