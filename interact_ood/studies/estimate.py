"""What a study still has to do, with a rough estimate of its time and disk."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ..attribution.limits import image_bytes, passes_of
from ..games.sampling import Sampling
from ..models.networks import Network
from ..models.splitting import with_heads
from ..models.trained import FILE_NAME, read_description
from ..reports.report import Report
from ..reports.table import Table, show
from ..reports.wording import Caution
from ..support.errors import size_text
from ..support.guard import Evaluation, logits_of
from ..support.text import counted
from ..training.inputs import starting_model
from ..training.traits import trait
from .definition import SCORE_CHANGE, Cell, Training, trainings
from .inputs import Inputs
from .results import Sections

_ENGINE_GAIN = {"cpu": 4}  # a low figure from docs/benchmarks.md; on other devices it is unmeasured


@dataclass(frozen=True)
class _Rates:
    """Of one architecture on this device, for one image."""

    step: float
    forward: float
    weight_bytes: int
    size: int


def _seconds(work: Callable[[], Any], device: torch.device) -> float:
    timings = []
    for _ in range(3):  # the first warms up
        started = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        timings.append(time.perf_counter() - started)
    return min(timings)


class Estimator:
    def __init__(self, inputs: Inputs, device: torch.device) -> None:
        self.inputs, self.device = inputs, device
        self._rates: dict[tuple[str, str], _Rates] = {}
        self._counted: set[object] = set()

    def rates(self, cell: Cell) -> _Rates:
        if (key := (cell.data.label, cell.model)) not in self._rates:
            images = self.inputs.images(cell.data.dataset)
            model = starting_model(cell.model, None, images, None, None, None, 0)
            size, count = model.preprocessing.size, 128 if self.device.type == "cuda" else 16
            network = with_heads(model, Network, 10).requires_grad_().to(self.device)
            count = max(2, count * 32**2 // size**2)
            batch = torch.zeros(count, len(model.preprocessing.mean), size, size, device=self.device)
            with Evaluation(network, self.device):
                forward = _seconds(lambda: network(batch), self.device) / count
            with torch.enable_grad():
                step = _seconds(lambda: logits_of(network.train()(batch), count).sum().backward(), self.device) / count
            self._rates[key] = _Rates(step, forward, 4 * sum(tensor.numel() for tensor in network.parameters()), size)
        return self._rates[key]

    def _training(self, cell: Cell, training: Training) -> tuple[float, float]:
        folder, images = self.inputs.folder(cell, training), self.inputs.images(cell.data.dataset, "train")
        if folder in self._counted:
            return 0, 0
        self._counted.add(folder)
        about, rates = read_description(folder / FILE_NAME), self.rates(cell)
        recipe = self.inputs.recipe(cell, training)
        left = 1 - len(about["log"]) / about["epochs"] if about else 1
        seen = recipe.epochs * min(len(images), training.limit or len(images)) * trait(training.method, "epoch_cost")
        return left * seen * rates.step, 0 if about else 2 * rates.weight_bytes

    def row(self, cell: Cell, kept: Sections) -> dict[str, Any]:
        study, images = self.inputs.study, self.inputs.images
        stale = {name: settings for name, settings in study.sections(cell).items() if name not in kept}
        row = cell.key | {"work": "recorded", "seconds": 0.0, "bytes": 0.0}
        if not stale:
            return row
        trained = kept and cell.arm.training and self.inputs.trained_model(cell, kept["model"]["weights"], "cpu")
        costs = [self._training(cell, training) for training in trainings(None if trained else cell.arm.training)]
        work = ["train"] * any(seconds for seconds, _ in costs)
        rates, n_players = self.rates(cell), study.players.n_players
        tested = sum(
            min(len(images(name)), study.evaluation_limit or 10**9) for name in (cell.data.dataset, *cell.data.kinds)
        )
        for name, settings in stale.items():
            if "ood" in settings:
                work.append("evaluate")
                costs.append((tested * rates.forward * (3 if name == "probes" else 1), 0))
            elif name == SCORE_CHANGE:
                costs.append((2 * len(settings["ranges"]) * settings["images"] * rates.forward, 0))
            elif name != "model":
                work.append("attribute")
                games = min(settings["images"], len(images(settings["set"]))) * (2 if name == "stability" else 1)
                sampling = Sampling(**settings["sampling"]) if "sampling" in settings else None
                gain = _ENGINE_GAIN.get(self.device.type, 1) if n_players >= 10 and not sampling else 1
                each = passes_of(n_players, sampling) * rates.forward / gain
                n_classes = self.inputs.n_classes(cell)
                costs.append((games * each, games * image_bytes(n_players, n_classes, rates.size, sampling)))
        seconds, size = map(sum, zip(*costs, strict=True))
        return row | {"work": ", ".join(dict.fromkeys(work)) or "evaluate", "seconds": seconds, "bytes": size}


def _duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"


def plan_report(inputs: Inputs, kept: list[tuple[Cell, Sections]], device: torch.device) -> Report:
    """`kept` has each cell's sections that need not be measured again."""
    estimator = Estimator(inputs, device)
    rows = [estimator.row(cell, sections) for cell, sections in kept]
    rows = [row | {"time": _duration(row["seconds"]), "disk": size_text(row["bytes"])} for row in rows]
    left = [row for row in rows if row["work"] != "recorded"]
    seconds, size = (sum(row[key] for row in rows) for key in ("seconds", "bytes"))
    finding = f"{inputs.study.title}: {counted(len(rows), 'model')}, of which {len(rows) - len(left)} recorded."
    if left:
        finding += f" The rest takes about {_duration(seconds)} on {device}, and {size_text(size)} in {inputs.out}."
    columns = show("dataset", "model", "method", seed="d", work="", time="", disk="")
    note = (
        "Times are scaled from a few passes of each architecture. They may be off by a factor of two, "
        "and leave out some seconds of set-up for each model."
    )
    facts = {"seconds": seconds, "bytes": size, "models": len(rows), "recorded": len(rows) - len(left)}
    return Report(
        "study-plan", [finding], {"plan": Table("Still to do", columns, left)}, [Caution(note)] * bool(left), facts
    )
