"""Train one cell's model, and measure those sections of its result that are missing."""

from collections.abc import Callable
from functools import cache, partial

import torch

from ..models.classifier import Classifier
from ..models.devices import device_name
from ..models.loading import load_model
from ..models.names import is_users
from ..models.trained import FILE_NAME
from ..support.locks import sole_writer
from ..support.version import library_versions
from ..training.train import train
from .definition import (
    ID_PROFILE,
    SCORE_CHANGE,
    Cell,
    Section,
    Sections,
    cue_section,
    degree_section,
    profile_section,
    score_section,
    trainings,
)
from .measure_cues import measure_cues
from .measure_detection import DetectionSections
from .measure_games import GameSections
from .stored import runs_folder
from .workspace import Workspace


class Measurer:
    """One cell with its model, which is trained if need be. `kept` are the recorded sections that still hold."""

    def __init__(
        self,
        workspace: Workspace,
        cell: Cell,
        device: torch.device,
        memory: float | None,
        progress: bool,
        kept: Sections,
    ) -> None:
        self.workspace = workspace
        self.inputs = workspace.inputs
        self.study = workspace.study
        self.cell = cell
        self.device = device
        self.memory = memory
        self.progress = progress
        self.kept = kept
        self.start_weights: str | None = None
        if cell.arm.training is None:
            self.model = self.inputs.given_model(cell, device)
        else:
            recorded = workspace.trained_model(cell, kept["model"]["weights"], device) if kept else None
            self.model = recorded or self._trained()

    def _trained(self) -> Classifier:
        cell = self.cell
        own_code = cell.model if is_users(cell.model) else None
        folder = None
        for training in trainings(cell.arm.training):
            start = folder
            folder = self.workspace.folder(cell, training)
            # Another worker may be training the same start.
            with sole_writer(folder.with_name(f"{folder.name}-{FILE_NAME}"), wait=True):
                train(
                    training.method,
                    own_code if start else cell.model,
                    self.inputs.images(cell.data.dataset, "train"),
                    folder,
                    checkpoint=start,
                    outliers=self.inputs.outliers(cell, training),
                    preset=training.preset,
                    limit=training.limit,
                    seed=cell.seed,
                    device=self.device,
                    progress=self.progress,
                    **training.constants,
                )
        self.start_weights = load_model(own_code, start, device="cpu").weights_digest() if start else None
        return load_model(own_code, folder, device=self.device, **cell.arm.loading)

    def complete(self, so_far: Callable[[Sections], None]) -> Sections:
        """Return all sections. Those that are kept are not measured again, unless they are of other weights.

        `so_far` is given what there is, after each new one.
        """
        kept = self.kept if self.kept and self.model.has_weights(self.kept["model"]["weights"]) else {}
        data = self.workspace.digests.data(self.cell)
        checks = self.workspace.digests.checks(self.cell)
        measuring = self._ways_to_measure(kept)

        sections: Sections = {}
        for name, settings in self.study.sections(self.cell).items():
            if name in kept:
                sections[name] = kept[name]
                continue
            sections[name] = {"settings": settings, "data": data[name], "checks": checks[name]} | measuring[name]()
            so_far(sections | kept)
        return sections

    def _ways_to_measure(self, kept: Sections) -> dict[str, Callable[[], Section]]:
        """Return the function that measures each section."""
        detection = DetectionSections(self.inputs, self.cell.data, self.model, self.progress)
        folder = runs_folder(self.workspace.out, self.cell)
        games = GameSections(self.inputs, self.cell, self.model, folder, self.memory, self.progress)
        ways = {
            "model": self._description,
            "detection": detection.detection,
            "probes": detection.probes,
            ID_PROFILE: games.id_profile,
            "stability": games.stability,
            SCORE_CHANGE: games.score_change,
        }
        for name in self.cell.data.explained:
            ways[profile_section(name)] = partial(games.ood_profile, name)
        for name in self.cell.data.kinds:
            arguments = (self.inputs, self.cell.data, name, self.model, folder, self.progress)
            ways[cue_section(name)] = partial(measure_cues, *arguments)
        for name, game in self.study.degrees.items():
            ways[degree_section(name)] = partial(games.whole_image, game)

        lacking = [name for name in self.study.scores if score_section(name) not in kept]
        all_scores = cache(partial(detection.other_scores, lacking))
        for section in map(score_section, lacking):
            ways[section] = partial(lambda name: all_scores()[name], section)
        return ways

    def _description(self) -> Section:
        return {
            "weights": self.model.weights_digest(),
            "start_weights": self.start_weights,
            "variant": self.model.variant,
            "assumptions": self.model.assumptions,
            "logit_function": self.model.logit_function,
            "score": self.model.score,
            "trained_as": self.model.trained_as,
            "provenance": library_versions("torch") | {"device": device_name(self.device)},
        }
