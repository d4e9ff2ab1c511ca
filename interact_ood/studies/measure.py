"""Train one cell's model, and measure the sections of its result."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..analysis.controls import control_strengths
from ..analysis.stability.variations import other_grid
from ..attribution.attribute import attribute
from ..attribution.blank_players import blank_counts
from ..attribution.run import Run
from ..detection.binding import Binder
from ..detection.metrics import resampled_metrics
from ..detection.resolving import may_need_training
from ..detection.scoring import Scoring, score_sets
from ..games.players import Grid
from ..interactions.indices import multi_order_interactions
from ..interactions.walsh import mean_degree
from ..models.classifier import Classifier
from ..models.devices import device_name
from ..models.loading import load_model
from ..models.names import is_users
from ..models.trained import FILE_NAME
from ..spectral.features import features_of
from ..spectral.probes import Features, probe_scores
from ..support.locks import sole_writer
from ..support.version import library_versions
from ..training.train import train
from .definition import (
    ID_PROFILE,
    SCORE_CHANGE,
    Cell,
    Sections,
    WholeGame,
    degree_section,
    digest,
    score_section,
    trainings,
)
from .readings import READINGS, RESAMPLES, SAMPLED_READINGS, runs_folder
from .results import DETECTION_SCORES, rounded
from .score_change import measure_changes
from .workspace import Workspace

_NEIGHBOUR = 25  # of Du et al.'s kNN


def _degree_rows(results: Iterable[Any]) -> dict[str, Any]:
    both = np.array([[one.mean_degree.value, one.logit_degree.value] for one in results]).reshape(-1, 2, 1)
    return {reading: rounded(both[:, index]) for index, reading in enumerate(SAMPLED_READINGS)}


def _run_facts(run: Run) -> dict[str, Any]:
    facts: dict[str, Any] = {"images": digest(run.keys), "run": run.path.name}
    if (counts := blank_counts(run)).any():
        facts["blank_players"] = counts.tolist()
    return facts


class Measurer:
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
        self.device, self.memory, self.progress = device, memory, progress
        self.kept = kept
        self.start_weights: str | None = None
        if cell.arm.training is None:
            self.model = self.inputs.given_model(cell, device)
        else:
            recorded = workspace.trained_model(cell, kept["model"]["weights"], device) if kept else None
            self.model = recorded or self._trained()

    def _trained(self) -> Classifier:
        cell, folder = self.cell, None
        own = cell.model if is_users(cell.model) else None
        for training in trainings(cell.arm.training):
            start, folder = folder, self.workspace.folder(cell, training)
            # Another worker may be training the same start.
            with sole_writer(folder.with_name(f"{folder.name}-{FILE_NAME}"), wait=True):
                train(
                    training.method,
                    own if start else cell.model,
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
        self.start_weights = load_model(own, start, device="cpu").fingerprint() if start else None
        return load_model(own, folder, device=self.device, **cell.arm.loading)

    def complete(self, so_far: Callable[[Sections], None]) -> Sections:
        """All sections, of which those `kept` are not measured again unless they are of other weights.

        `so_far` is given what there is, after each new one.
        """
        kept = self.kept if self.kept and self.kept["model"]["weights"] == self.model.fingerprint() else {}
        data = self.workspace.digests.data(self.cell)
        checks = self.workspace.digests.checks(self.cell)
        sections: Sections = {}
        measures = {"model": self._description, "detection": self._detection, "probes": self._probes}
        measures |= {"stability": self._stability, SCORE_CHANGE: self._score_change}
        measures |= {degree_section(name): partial(self._degrees, game) for name, game in self.study.degrees.items()}
        if lacking := [name for name in self.study.scores if score_section(name) not in kept]:
            measures |= {name: found.copy for name, found in self._other_scores(lacking).items()}
        for name, settings in self.study.sections(self.cell).items():
            measure = measures.get(name) or partial(self._profile, settings, name == ID_PROFILE)
            basis = {"settings": settings, "data": data[name], "checks": checks[name]}
            sections[name] = kept.get(name) or basis | measure()
            if name not in kept:
                so_far(sections | kept)
        return sections

    def _description(self) -> dict[str, Any]:
        return {
            "weights": self.model.fingerprint(),
            "start_weights": self.start_weights,
            "variant": self.model.variant,
            "assumptions": self.model.assumptions,
            "logit_function": self.model.logit_function,
            "score": self.model.score,
            "trained_as": self.model.trained_as,
            "provenance": library_versions("torch") | {"device": device_name(self.device)},
        }

    def _metrics(self, pairs: dict[str, tuple[np.ndarray, np.ndarray]]) -> dict[str, Any]:
        """From each OOD set's scores of ID and OOD images. Models share their resamples, so differences are paired."""
        kinds = self.cell.data.kinds
        draws = {
            name: resampled_metrics(*scores, "id", stream, RESAMPLES)
            for stream, (name, scores) in enumerate(pairs.items())
        }
        groups = {kind: [name for name in kinds if kind in ("all", kinds[name])] for kind in ("all", "near", "far")}
        return {
            "images": min(len(scores) for pair in pairs.values() for scores in pair),
            "sets": {
                name: {key: rounded(found[key][0]) for key in ("auroc", "fpr95")} for name, found in draws.items()
            },
            "auroc": {
                kind: rounded(np.mean([draws[name]["auroc"] for name in names], axis=0))
                for kind, names in groups.items()
                if names
            },
            "fpr95": {"all": rounded(np.mean([found["fpr95"] for found in draws.values()], axis=0))},
        }

    def _scoring(self, scores: Sequence[Any], train_limit: int | None) -> tuple[Scoring, list[dict[str, Any]]]:
        data, images = self.cell.data, self.inputs.images
        fitted = any(may_need_training(score, self.model) for score in scores)
        training, inside = images(data.dataset, "train") if fitted else None, images(data.dataset)
        scoring = score_sets(
            Binder(self.model, training, train_limit, None, self.progress, inside),
            inside,
            {name: images(name) for name in data.kinds},
            scores,
            limit=self.study.evaluation_limit,
            progress=self.progress,
        )
        pairs = (
            {name: (scoring.inside.scores[score.name], other) for name, other in scoring.by_set(score).items()}
            for score in scoring.scores
        )
        return scoring, list(map(self._metrics, pairs))

    def _detection(self) -> dict[str, Any]:
        # kNN gets as many training images as are evaluated of any set.
        scoring, metrics = self._scoring(DETECTION_SCORES, self.study.evaluation_limit)
        return (
            scoring.accuracy_facts()
            | {"logits": self.model.scoring_function}
            | dict(zip(DETECTION_SCORES, metrics, strict=True))
        )

    def _other_scores(self, names: list[str]) -> Sections:
        """Together, so that the features are computed once."""
        scoring, metrics = self._scoring(list(map(self.inputs.score, names)), self.study.train_limit)
        found = zip(names, scoring.scores, metrics, strict=True)
        return {score_section(name): {"score": score.record(), "metrics": one} for name, score, one in found}

    def _probes(self) -> dict[str, Any]:
        data, images = self.cell.data, self.inputs.images

        def of(name: str, split: str = "test") -> np.ndarray:
            return features_of(self.model, images(name, split), "backbone", self.study.evaluation_limit, self.progress)

        sets = {name: of(name) for name in data.kinds}
        features = Features(
            "", of(data.dataset, "train"), of(data.dataset), sets, of(data.outliers) if data.outliers else None
        )
        scores = probe_scores(features, _NEIGHBOUR, 0)
        return {detector: self._metrics({name: scores[detector, name] for name in sets}) for detector, _ in scores}

    def _run(self, name: str, limit: int, players: Grid, target: str, whole: WholeGame | None = None) -> Run:
        folder: Path = runs_folder(self.workspace.out, self.cell)
        folder.mkdir(parents=True, exist_ok=True)
        options: dict[str, Any] = {"memory": self.memory, "progress": self.progress}
        options |= {"baseline": self.study.baseline, "background": self.study.background}
        options |= {"limit": limit, "image_seed": self.study.players.seed}
        options |= {"baseline": whole.baseline} if whole else {}
        if sampling := whole.sampling if whole else self.study.sampling:
            options |= {"budget": sampling.budget, "keep": sampling.keep, "seed": players.seed}
        return attribute(self.model, self.inputs.images(name), folder, players=players, target=target, **options)

    def _rows(self, results: Iterable[Any]) -> dict[str, Any]:
        """Under each reading, a row for each image: the mean |I(S)| at orders 1..n, or the mean degree alone."""
        if self.study.sampling:
            return _degree_rows(results)
        rows: list[np.ndarray] = []
        for result in results:
            assert result.logits is not None
            controls = control_strengths([result.logits], [result.target], [self.study.logit_scale])[0]
            rows.append(np.vstack([result.order_strength(), controls])[:, 1:])
        return {reading: [rounded(row[index]) for row in rows] for index, reading in enumerate(READINGS)}

    def _profile(self, settings: dict[str, Any], inside: bool) -> dict[str, Any]:
        run = self._run(settings["set"], settings["images"], self.study.players, "auto" if inside else "predicted")
        found = _run_facts(run)
        found["degrees" if run.sampled else "strengths"] = self._rows(run)
        if not run.sampled:
            floor = run.noise_floor()[1:]
            found["noise_floor"] = rounded(floor) if np.isfinite(floor).all() else None
        if inside:  # OOD images have no true class, so they are held against ID images under the predicted one
            wrong = np.flatnonzero(run.column("target") != run.column("predicted")).tolist()
            predicted = (result.with_reward(result.reward, result.predicted) for result in map(run.__getitem__, wrong))
            found |= {"misclassified": wrong, "if_predicted": self._rows(predicted)}
        if inside and not run.sampled:
            found["walsh_degree"] = rounded([mean_degree(result.values) for result in run])
        return found

    def _degrees(self, game: WholeGame) -> dict[str, Any]:
        run = self._run(self.cell.data.dataset, game.images, game.players, "auto", game)
        return _run_facts(run) | {"degrees": _degree_rows(run)}

    def _score_change(self) -> dict[str, Any]:
        settings = self.study.sections(self.cell)[SCORE_CHANGE]
        found = measure_changes(self.model, self.inputs.images(settings["set"]), settings)
        if "pairs_of" in settings:
            run = self._run(settings["set"], self.study.images.id, self.study.players, "auto")
            found["pairs"] = rounded([np.abs(multi_order_interactions(one.values)).mean(axis=0) for one in run])
        return found

    def _stability(self) -> dict[str, Any]:
        grid, count = self.study.players, self.study.images.stability
        variations = {"players": replace(grid, seed=grid.seed + 1), "grid": other_grid(grid)}
        return {
            name: self._rows(self._run(self.cell.data.dataset, count, players, "auto"))
            for name, players in variations.items()
        }
