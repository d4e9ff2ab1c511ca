"""What a training leaves in its folder: checkpoints and a log."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..analysis.report import Report
from ..analysis.training import training_report
from ..models.trained import FILE_NAME, write_checkpoint
from ..training.data import Pixels
from ..training.loop import Row, Trainer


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
