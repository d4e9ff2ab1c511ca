"""The accuracy and AUROC of compared models, as far as they are known without running them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isclose
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..attribution.run import Run
from ..attribution.summary import run_accuracy
from ..detection import MEAN_ROWS
from ..reports.report import Report
from ..reports.wording import Caution
from ..support.errors import InputError, advised, spell
from ..support.text import counted, listed
from ..support.text_files import read_text

Evaluation = Report | str | PathLike[str]
Figures = dict[str, Any]  # "accuracy" and its "dataset"; the "auroc" on each OOD set, and its "score"

_SAME_FIGURE = 1e-4  # another device may rank a few near ties the other way


@dataclass(frozen=True)
class EvaluatedModel:
    """What one result of `evaluate` says of one model. `aurocs` are by score, in the order given, and then by set."""

    model: dict[str, Any]
    dataset: str
    n_images: int
    accuracy: float | None
    aurocs: dict[str, dict[str, float]]


def _models_in(evaluation: Evaluation) -> Iterator[EvaluatedModel]:
    try:
        result = evaluation.to_dict() if isinstance(evaluation, Report) else json.loads(read_text(Path(evaluation)))
        for name, facts in result.get("models", {None: result}).items():
            aurocs: dict[str, dict[str, float]] = {}
            for row in result["tables"]["metrics"]:
                if row.get("model") == name and row["set"] not in MEAN_ROWS:
                    aurocs.setdefault(row["score"], {})[row["set"]] = row["auroc"]
            n_images = (result | facts)["n_images"]
            yield EvaluatedModel(facts["model"], result["dataset"], n_images, facts["accuracy"], aurocs)
    except (json.JSONDecodeError, AttributeError, KeyError, TypeError) as error:
        what = f"A report of {evaluation.kind}" if isinstance(evaluation, Report) else str(evaluation)
        raise advised(
            f"{what} is not a result of evaluate.", "Give its report or .json file as {evaluation}."
        ) from error


def evaluated_models(evaluations: Evaluation | Sequence[Evaluation]) -> list[EvaluatedModel]:
    if isinstance(evaluations, Report | str | PathLike):
        evaluations = [evaluations]
    return [model for evaluation in evaluations for model in _models_in(evaluation)]


def _evaluations_of(run: Run, evaluated: list[EvaluatedModel]) -> list[EvaluatedModel]:
    """Where the same weights were evaluated with several logit functions, the run's own counts."""
    settings = run.header.settings
    identity = settings["weights"], settings["preprocessing"]
    matches = [
        entry for entry in evaluated if (entry.model.get("fingerprint"), entry.model["preprocessing"]) == identity
    ]
    if not matches:
        raise InputError(
            f"No {spell('evaluation')} is of the model of {run.path}. "
            "Evaluate it with the same weights and preprocessing.",
            setting="evaluation",
        )
    return [entry for entry in matches if entry.model.get("logit_function") == settings["logit_function"]] or matches


def _agreed(values: list[float], what: str, run: Run) -> float:
    if not isclose(min(values), max(values), abs_tol=_SAME_FIGURE):
        problem = f"The model of {run.path} has {what} of both {min(values):.2%} and {max(values):.2%}."
        raise advised(problem, "Give only one of those results as {evaluation}.")
    return float(np.mean(values))


def _merged_figures(run: Run, evaluations: list[EvaluatedModel]) -> Figures:
    """The figures of all evaluations of one model, which do not depend on their order."""
    accuracies = [entry.accuracy for entry in evaluations if entry.accuracy is not None]
    accuracy = _agreed(accuracies, "an accuracy", run) if accuracies else None
    figures: Figures = {"accuracy": accuracy, "dataset": evaluations[0].dataset}
    scored = [entry.aurocs for entry in evaluations if entry.aurocs]
    if not scored:
        return figures
    first_scores = sorted({next(iter(aurocs)) for aurocs in scored})
    shared = [score for score in first_scores if all(score in aurocs for aurocs in scored)]
    if not shared:
        problem = f"The model of {run.path} was evaluated with different scores: {listed(first_scores)}."
        raise advised(problem, "Give results with the same first score as {evaluation}.")
    by_set: dict[str, list[float]] = {}
    for aurocs in scored:
        for name, auroc in aurocs[shared[0]].items():
            by_set.setdefault(name, []).append(auroc)
    merged = {name: _agreed(values, f"an AUROC on {name}", run) for name, values in by_set.items()}
    return figures | {"score": shared[0], "auroc": merged}


def _evaluated_figures(groups: dict[str, list[Run]], evaluated: list[EvaluatedModel]) -> dict[str, list[Figures]]:
    figures: dict[str, list[Figures]] = {name: [] for name in groups}
    id_sets: set[str] = set()
    for name, runs in groups.items():
        for run in runs:
            evaluations = _evaluations_of(run, evaluated)
            id_sets.update(f"{counted(entry.n_images, 'image')} of {entry.dataset}" for entry in evaluations)
            if len(id_sets) > 1:
                problem = f"The evaluations are on different ID images: {listed(sorted(id_sets))}."
                raise advised(problem, "Give results on the same ones as {evaluation}.")
            figures[name].append(_merged_figures(run, evaluations))
    return figures


def _mean(values: Sequence[float | None]) -> float | None:
    return None if not values or None in values else float(np.mean(np.array(values)))


def _distinct(figures: list[Figures], key: str) -> str:
    return listed(list(dict.fromkeys(entry[key] for entry in figures)))


def performance(
    groups: dict[str, list[Run]], evaluated: list[EvaluatedModel]
) -> tuple[dict[str, dict[str, float | None]], list[str]]:
    """Each group's mean accuracy and AUROC, and a note on where they come from.

    So that the rows compare, accuracies all have one source, and AUROCs are over the OOD sets that all have.
    """
    if evaluated:
        known = _evaluated_figures(groups, evaluated)
    else:
        known = {name: [run.header.about.get("measured", {}) for run in runs] for name, runs in groups.items()}
    every = [figures for group in known.values() for figures in group]
    scored = [figures for figures in every if figures.get("auroc")]
    all_sets = sorted({name for figures in scored for name in figures["auroc"]})
    sets = [name for name in all_sets if all(name in figures["auroc"] for figures in scored)]
    has_accuracies = all(figures.get("accuracy") is not None for figures in every)

    rows = {}
    for name, runs in groups.items():
        accuracies = [figures["accuracy"] for figures in known[name]] if has_accuracies else map(run_accuracy, runs)
        aurocs = [_mean([figures.get("auroc", {}).get(ood) for ood in sets]) for figures in known[name]]
        rows[name] = {"accuracy": _mean(list(accuracies)), "auroc": _mean(aurocs)}

    parts = []
    if has_accuracies:
        parts.append(f"Accuracy is as {'evaluated' if evaluated else 'recorded'} on {_distinct(every, 'dataset')}.")
    elif any(row["accuracy"] is not None for row in rows.values()):
        parts.append(f"Accuracy is on {counted(len(next(iter(groups.values()))[0]), 'explained image')} only.")
    if sets:
        parts.append(f"AUROC is of {_distinct(scored, 'score')}, over {listed(sets)}.")
    if left_out := [name for name in all_sets if name not in sets]:
        parts.append(f"There is no AUROC on {listed(left_out)}, which not all models were evaluated on.")
    if not scored and not evaluated:
        parts.append(f"For AUROC, give the result of evaluate as {spell('evaluation')}.")
    return rows, [Caution(" ".join(parts))] if parts else []
