"""What a study still has to do, with a rough estimate of its time and disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..attribution.cues import PASSES_AN_IMAGE, THUMBNAIL_SIDE
from ..attribution.forecast import fastest_seconds
from ..attribution.limits import image_bytes, passes_of
from ..games.sampling import Sampling
from ..models.networks import Network
from ..models.splitting import with_heads
from ..models.trained import FILE_NAME, read_description
from ..reports.report import Report
from ..reports.table import Table, table_columns
from ..reports.wording import Caution
from ..support.evaluation_mode import Evaluation
from ..support.model_outputs import logits_of
from ..support.text import counted, size_text
from ..training.inputs import starting_model
from ..training.traits import trait
from .definition import SCORE_CHANGE, Cell, Training, trainings
from .results import Result
from .workspace import Workspace

_ENGINE_GAIN = {"cpu": 4}  # a low figure from docs/benchmarks.md; on other devices it is unmeasured
_FEWEST_PLAYERS_FOR_GAIN = 10
_RECORDED = "recorded"
_TIMING_NOTE = (
    "Times are scaled from a few passes of each architecture. They may be off by a factor of two, "
    "and leave out some seconds of set-up for each model."
)


@dataclass(frozen=True)
class _Rates:
    """What one architecture costs on this device."""

    step_seconds: float  # for one image in training
    forward_seconds: float  # for one image
    weight_bytes: int
    input_size: int


@dataclass(frozen=True)
class _Cost:
    """One piece of a model's work."""

    work: str | None  # what the plan calls it, if the plan names it
    seconds: float = 0
    bytes: float = 0


def _at_most(count: int, limit: int | None) -> int:
    return min(count, limit) if limit else count


class _Estimator:
    def __init__(self, workspace: Workspace, device: torch.device) -> None:
        self._workspace = workspace
        self._study = workspace.study
        self._inputs = workspace.inputs
        self._device = device
        self._measured_rates: dict[tuple[str, str], _Rates] = {}
        self._counted_folders: set[Path] = set()  # cells may share a start

    def row(self, kept: Result) -> dict[str, Any]:
        """Return the plan's row for a model, of whose result these sections are kept."""
        cell = kept.cell
        lacking = {name: settings for name, settings in self._study.sections(cell).items() if name not in kept.sections}
        if not lacking:
            return _row(cell, _RECORDED, seconds=0.0, size=0.0)
        costs = [self._training_cost(cell, training) for training in self._trainings_to_run(kept)]
        costs += [self._section_cost(cell, name, settings) for name, settings in lacking.items() if name != "model"]
        work = ", ".join(dict.fromkeys(cost.work for cost in costs if cost.work))
        seconds = sum(cost.seconds for cost in costs)
        size = sum(cost.bytes for cost in costs)
        return _row(cell, work or "evaluate", seconds, size)

    def _trainings_to_run(self, kept: Result) -> list[Training]:
        cell = kept.cell
        if kept.sections and cell.arm.training:
            weights = kept.sections["model"]["weights"]
            if self._workspace.trained_model(cell, weights, "cpu") is not None:
                return []
        return trainings(cell.arm.training)

    def _rates(self, cell: Cell) -> _Rates:
        key = (cell.data.label, cell.model)
        if key not in self._measured_rates:
            self._measured_rates[key] = self._measure_rates(cell)
        return self._measured_rates[key]

    def _measure_rates(self, cell: Cell) -> _Rates:
        device = self._device
        model = starting_model(cell.model, self._inputs.images(cell.data.dataset))
        network = with_heads(model, Network, 10).requires_grad_().to(device)
        size = model.preprocessing.size
        count_at_32_px = 128 if device.type == "cuda" else 16
        count = max(2, count_at_32_px * 32**2 // size**2)
        batch = torch.zeros(count, len(model.preprocessing.mean), size, size, device=device)

        def training_step() -> None:
            logits_of(network.train()(batch), count).sum().backward()

        with Evaluation(network, device):
            forward_seconds = fastest_seconds(lambda: network(batch), device)
        with torch.enable_grad():
            step_seconds = fastest_seconds(training_step, device)
        weight_bytes = 4 * sum(parameter.numel() for parameter in network.parameters())
        return _Rates(step_seconds / count, forward_seconds / count, weight_bytes, size)

    def _training_cost(self, cell: Cell, training: Training) -> _Cost:
        folder = self._workspace.folder(cell, training)
        if folder in self._counted_folders:
            return _Cost(None)
        self._counted_folders.add(folder)

        rates = self._rates(cell)
        _, recipe = self._inputs.method_and_recipe(cell, training)
        n_images = _at_most(len(self._inputs.images(cell.data.dataset, "train")), training.limit)
        seconds = recipe.epochs * n_images * trait(training.method, "epoch_cost") * rates.step_seconds
        begun = read_description(folder / FILE_NAME)
        if begun is None:
            return _Cost("train", seconds, 2 * rates.weight_bytes)
        share_left = 1 - len(begun["log"]) / begun["epochs"]
        return _Cost("train" if share_left else None, share_left * seconds)

    def _section_cost(self, cell: Cell, name: str, settings: dict[str, Any]) -> _Cost:
        forward_seconds = self._rates(cell).forward_seconds
        if name == SCORE_CHANGE:
            return _Cost(None, 2 * len(settings["ranges"]) * settings["images"] * forward_seconds)
        if "cues_of" in settings:
            sets = [self._inputs.images(settings[key]) for key in ("dataset", "cues_of")]
            n_images = sum(_at_most(len(images), settings["images"]) for images in sets)
            picture_bytes = 2 * 3 * min(self._rates(cell).input_size, THUMBNAIL_SIDE) ** 2
            return _Cost("cues", PASSES_AN_IMAGE * n_images * forward_seconds, n_images * picture_bytes)
        if "ood" in settings:
            sets = [self._inputs.images(set_name) for set_name in (cell.data.dataset, *cell.data.kinds)]
            n_images = sum(_at_most(len(images), self._study.evaluation_limit) for images in sets)
            passes = 3 if name == "probes" else 1
            return _Cost("evaluate", passes * n_images * forward_seconds)
        return self._games_cost(cell, settings, games_per_image=2 if name == "stability" else 1)

    def _games_cost(self, cell: Cell, settings: dict[str, Any], games_per_image: int) -> _Cost:
        rates = self._rates(cell)
        n_players = self._study.players.n_players
        n_games = games_per_image * _at_most(len(self._inputs.images(settings["set"])), settings["images"])
        sampling = Sampling(**settings["sampling"]) if "sampling" in settings else None
        game_seconds = passes_of(n_players, sampling) * rates.forward_seconds
        if n_players >= _FEWEST_PLAYERS_FOR_GAIN and not sampling:
            game_seconds /= _ENGINE_GAIN.get(self._device.type, 1)
        game_bytes = image_bytes(n_players, self._inputs.n_classes(cell), rates.input_size, sampling)
        return _Cost("attribute", n_games * game_seconds, n_games * game_bytes)


def _row(cell: Cell, work: str, seconds: float, size: float) -> dict[str, Any]:
    return cell.key | {
        "work": work,
        "seconds": seconds,
        "bytes": size,
        "time": _duration(seconds),
        "disk": size_text(size),
    }


def _duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:,.1f} h"
    if seconds >= 90:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.0f} s"


def plan_report(workspace: Workspace, kept: list[Result], device: torch.device) -> Report:
    """Return the plan. `kept` has each model's result, with just the sections that need not be measured again."""
    estimator = _Estimator(workspace, device)
    rows = [estimator.row(result) for result in kept]
    rows_to_do = [row for row in rows if row["work"] != _RECORDED]
    n_recorded = len(rows) - len(rows_to_do)
    seconds = sum(row["seconds"] for row in rows)
    size = sum(row["bytes"] for row in rows)

    finding = f"{workspace.study.title}: {counted(len(rows), 'model')}, of which {n_recorded} recorded."
    notes: list[str] = []
    if rows_to_do:
        finding += f" The rest takes about {_duration(seconds)} on {device}, and {size_text(size)} in {workspace.out}."
        notes.append(Caution(_TIMING_NOTE))
    table = Table(
        "Still to do", table_columns("dataset", "model", "method", seed="d", work="", time="", disk=""), rows_to_do
    )
    facts = {"seconds": seconds, "bytes": size, "models": len(rows), "recorded": n_recorded}
    return Report("study-plan", [finding], {"plan": table}, notes, facts)
