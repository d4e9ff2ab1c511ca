"""Share a study's models among workers, and measure one worker's share."""

import shutil
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

import torch

from ..reports.report import Report
from ..support.errors import InputError, brief, output_exists_error
from ..support.safe_files import write_text
from ..support.text import printable, size_text
from ..training.distributed import alone
from .definition import Cell, Sections, Study
from .measure import Measurer
from .results import Result, failure_path, read_result, write_result
from .workspace import Workspace


def cells_of_shard(study: Study, index: int, count: int) -> list[Cell]:
    """Return one of `count` shares of the models. Each share gets every kind of method in turn.

    The study file alone decides the shares, so that workers agree without talking.
    """
    cells = study.cells
    by_method = sorted(range(len(cells)), key=lambda position: study.arms.index(cells[position].arm))
    return [cells[position] for position in sorted(by_method[index::count])]


@dataclass(frozen=True)
class Worker:
    workspace: Workspace
    results_folder: Path
    device: torch.device
    memory: float | None
    progress: bool

    def carry_out(self, plan: Report, kept: list[Result]) -> None:
        """Measure what the kept results lack. A model that fails leaves its error in a file, and stops no other."""
        self._require_space(plan.facts["bytes"])
        self._say(f"{plan}\n")
        study = self.workspace.study
        unfinished = [result for result in kept if len(result.sections) < len(study.sections(result.cell))]
        for number, result in enumerate(unfinished, start=1):
            self._say(f"Model {number} of {len(unfinished)}: {result.cell}")
            failure_file = failure_path(self.workspace.out, result.cell)
            failure_file.unlink(missing_ok=True)
            error = self._complete(result)
            if error:
                write_text(failure_file, error)
                self._say(f"It failed, and the others go on. {error.splitlines()[0]}")

    def _require_space(self, needed: float) -> None:
        out = self.workspace.out
        out.mkdir(parents=True, exist_ok=True)
        free = shutil.disk_usage(out).free
        if needed > free:
            raise output_exists_error(f"The study needs {size_text(needed)}, and {out} has {size_text(free)} free.")

    def _say(self, text: str) -> None:
        if self.progress:
            for line in text.split("\n"):
                print(printable(line), file=sys.stderr)

    def _complete(self, kept: Result) -> str | None:
        """Measure and store the rest of one model's result. Return what went wrong, if anything did."""
        cell = kept.cell
        recorded = read_result(self.results_folder, cell).sections

        def save_early(sections: Sections) -> None:
            # Only if that replaces nothing: a recorded result stays whole until the new one is.
            if all(sections.get(name) == section for name, section in recorded.items()):
                write_result(self.results_folder, cell, sections)

        try:
            with alone():
                measurer = Measurer(self.workspace, cell, self.device, self.memory, self.progress, kept.sections)
                write_result(self.results_folder, cell, measurer.complete(save_early))
        except (InputError, OSError) as error:
            return str(error)
        except Exception as error:  # hours of other cells should not wait on one surprise
            failure_file = failure_path(self.workspace.out, cell)
            return f"{brief(error)}. The traceback is in {failure_file}.\n\n{traceback.format_exc()}"
        return None
