"""Play the games of one model, and return their measures as the sections of its result."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..analysis.measures import (
    REWARD,
    STRENGTH,
    WALSH_DEGREE,
    RunMeasures,
    main_measure,
    measure_as_predicted,
    measure_run,
)
from ..analysis.stability.variations import other_grid
from ..attribution.attribute import attribute
from ..attribution.blank_players import blank_counts
from ..attribution.run import Run
from ..games.masking import Colour
from ..games.players import Grid
from ..games.sampling import Sampling
from ..interactions.indices import multi_order_interactions
from ..models.classifier import Classifier
from .definition import SCORE_CHANGE, Cell, Section, Study, WholeGame, digest
from .inputs import StudyInputs
from .results import rounded
from .score_change import measure_changes
from .stored import STORED_AS, rows_to_store


@dataclass(frozen=True)
class GameSections:
    """The games of one model. Their runs are kept in `folder`."""

    inputs: StudyInputs
    cell: Cell
    model: Classifier
    folder: Path
    memory: float | None
    progress: bool

    @property
    def _study(self) -> Study:
        return self.inputs.study

    def id_profile(self) -> Section:
        run = self._id_run(self._study.images.id, self._study.players)
        measures = self._measures(run)
        section = self._section(run, measures)
        if (WALSH_DEGREE, REWARD) in measures:
            section["walsh_degree"] = rounded(measures[WALSH_DEGREE, REWARD])

        # OOD images have no true class, so they are held against the ID images under the predicted one.
        misclassified = np.flatnonzero(run.column("target") != run.column("predicted")).tolist()
        section["misclassified"] = misclassified
        section["if_predicted"] = {}
        if misclassified:
            as_predicted = measure_as_predicted(run.select([run.keys[place] for place in misclassified]))
            section["if_predicted"] = rows_to_store(as_predicted, main_measure(run))
        return section

    def ood_profile(self, name: str) -> Section:
        study = self._study
        run = self._run(name, study.images.ood, study.players, study.sampling, study.mask, "predicted")
        return self._section(run, self._measures(run))

    def whole_image(self, game: WholeGame) -> Section:
        run = self._run(self.cell.data.dataset, game.images, game.players, game.sampling, game.mask)
        return self._section(run, self._measures(run))

    def stability(self) -> Section:
        grid = self._study.players
        section = {}
        for name, players in (("players", replace(grid, seed=grid.seed + 1)), ("grid", other_grid(grid))):
            run = self._id_run(self._study.images.stability, players)
            section[name] = rows_to_store(self._measures(run), main_measure(run))
        return section

    def score_change(self) -> Section:
        settings = self._study.sections(self.cell)[SCORE_CHANGE]
        section = measure_changes(self.model, self.inputs.images(settings["set"]), settings)
        if "pairs_of" in settings:
            run = self._id_run(self._study.images.id, self._study.players)
            section["pairs"] = rounded([np.abs(multi_order_interactions(game.values)).mean(axis=0) for game in run])
        return section

    def _id_run(self, limit: int, players: Grid) -> Run:
        return self._run(self.cell.data.dataset, limit, players, self._study.sampling, self._study.mask)

    def _run(
        self,
        name: str,
        limit: int,
        players: Grid,
        sampling: Sampling | None,
        mask: str | Colour,
        target: str = "auto",
    ) -> Run:
        self.folder.mkdir(parents=True, exist_ok=True)
        return attribute(
            self.model,
            self.inputs.images(name),
            self.folder,
            limit=limit,
            image_seed=self._study.players.seed,
            players=players,
            budget=sampling.budget if sampling else None,
            keep=sampling.keep if sampling else None,
            seed=players.seed,
            baseline=mask,
            background=self._study.background,
            target=target,
            memory=self.memory,
            fits=0,
            progress=self.progress,
        )

    def _measures(self, run: Run) -> RunMeasures:
        return measure_run(run, controls=True, logit_scale=self._study.logit_scale)

    def _section(self, run: Run, measures: RunMeasures) -> Section:
        main = main_measure(run)
        section: Section = {"images": digest(run.keys), "run": run.path.name}
        counts = blank_counts(run)
        if counts.any():
            section["blank_players"] = counts.tolist()
        section[STORED_AS[main]] = rows_to_store(measures, main)
        if main is STRENGTH:
            floor = run.noise_floor()[1:]
            section["noise_floor"] = rounded(floor) if np.isfinite(floor).all() else None
        return section
