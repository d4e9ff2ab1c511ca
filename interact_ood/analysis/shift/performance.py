"""The accuracy and AUROC of compared models, as far as they are known without running them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import isclose
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...attribution.run import Run
from ...attribution.summary import run_accuracy
from ...detection import MEAN_ROWS
from ...models.migration import evaluated_identity
from ...reports.report import Report
from ...reports.wording import Caution
from ...support.errors import InputError, input_error, spell
from ...support.identity import ModelIdentity
from ...support.text import counted, listed
from ...support.text_files import read_text
from ..sources.groups import Groups, all_runs

Evaluation = Report | str | PathLike[str]

_SAME_FIGURE = 1e-4  # another device may rank a few near ties the other way


@dataclass(frozen=True)
class EvaluatedModel:
    """What one result of `evaluate` says of one model. `aurocs` are by score, in the order given, and then by set."""

    model: dict[str, Any]
    identity: ModelIdentity
    dataset: str
    n_images: int
    accuracy: float | None
    aurocs: dict[str, dict[str, float]]


@dataclass(frozen=True)
class _Figures:
    """What is known of one model: its accuracy on a data set, and the AUROC of a score on each OOD set."""

    accuracy: float | None = None
    dataset: str = ""
    score: str = ""
    aurocs: dict[str, float] = field(default_factory=dict)


class Performance(NamedTuple):
    """A method's means over its seeds, where they are known."""

    accuracy: float | None
    auroc: float | None


def evaluated_models(evaluations: Evaluation | Sequence[Evaluation]) -> list[EvaluatedModel]:
    if isinstance(evaluations, Report | str | PathLike):
        evaluations = [evaluations]
    return [model for evaluation in evaluations for model in _read(evaluation)]


def _read(evaluation: Evaluation) -> list[EvaluatedModel]:
    try:
        result = evaluation.to_dict() if isinstance(evaluation, Report) else json.loads(read_text(Path(evaluation)))
        return list(_models_in(result))
    except (json.JSONDecodeError, AttributeError, KeyError, TypeError) as error:
        subject = f"A report of {evaluation.kind}" if isinstance(evaluation, Report) else str(evaluation)
        problem = f"{subject} is not a result of evaluate."
        raise input_error(problem, "Give its report or .json file as {evaluation}.") from error


def _models_in(result: dict[str, Any]) -> Iterator[EvaluatedModel]:
    for name, facts in result.get("models", {None: result}).items():
        aurocs: dict[str, dict[str, float]] = {}
        for row in result["tables"]["metrics"]:
            if row.get("model") == name and row["set"] not in MEAN_ROWS:
                aurocs.setdefault(row["score"], {})[row["set"]] = row["auroc"]
        n_images = (result | facts)["n_images"]
        model = facts["model"]
        yield EvaluatedModel(model, evaluated_identity(model), result["dataset"], n_images, facts["accuracy"], aurocs)


def performance(groups: Groups, evaluated: list[EvaluatedModel]) -> tuple[dict[str, Performance], list[str]]:
    """Return each method's mean accuracy and AUROC, and notes that give them with their source.

    So that the methods compare, accuracies all have one source, and AUROCs are over the OOD sets that all have.
    """
    if evaluated:
        by_method = _evaluated_figures(groups, evaluated)
    else:
        by_method = {name: list(map(_recorded_figures, runs)) for name, runs in groups.items()}
    models = [figures for seeds in by_method.values() for figures in seeds]
    scored = [figures for figures in models if figures.aurocs]
    all_sets = sorted({name for figures in scored for name in figures.aurocs})
    common_sets = [name for name in all_sets if all(name in figures.aurocs for figures in scored)]
    have_accuracies = all(figures.accuracy is not None for figures in models)

    performances = {}
    for name, seeds in by_method.items():
        if have_accuracies:
            accuracy = _mean([figures.accuracy for figures in seeds])
        else:
            accuracy = _mean([run_accuracy(run) for run in groups[name]])
        aurocs = [_mean([figures.aurocs.get(ood) for ood in common_sets]) for figures in seeds]
        performances[name] = Performance(accuracy, _mean(aurocs))

    accuracies = _by_method({name: method.accuracy for name, method in performances.items()})
    mean_aurocs = _by_method({name: method.auroc for name, method in performances.items()})
    sentences = []
    if have_accuracies:
        sentences.append(f"Accuracy on {_distinct(figures.dataset for figures in models)}: {accuracies}.")
    elif accuracies:
        sentences.append(f"Accuracy on only the {counted(len(all_runs(groups)[0]), 'image')} here: {accuracies}.")
    if mean_aurocs:
        scores = _distinct(figures.score for figures in scored)
        sentences.append(
            f"OOD detection, as AUROC (50% is guessing, 100% perfect): {mean_aurocs}. "
            f"That AUROC is of {scores}, over {listed(common_sets)}."
        )
    left_out = [name for name in all_sets if name not in common_sets]
    if left_out:
        sentences.append(f"There is no AUROC on {listed(left_out)}, which not all models were evaluated on.")
    if not scored and not evaluated:
        sentences.append(
            f"To see how well each detects OOD images, give the result of evaluate as {spell('evaluation')}."
        )
    return performances, list(map(Caution, sentences))


def _by_method(shares: dict[str, float | None]) -> str:
    """Return text such as "ce 83.2%, oe 81.0%", of the methods that have a figure."""
    return ", ".join(f"{name} {share:.1%}" for name, share in shares.items() if share is not None)


def _mean(values: Sequence[float | None]) -> float | None:
    """Return the mean, unless a value is missing or there are none."""
    if not values or None in values:
        return None
    return float(np.mean(np.array(values)))


def _distinct(names: Iterable[str]) -> str:
    return listed(list(dict.fromkeys(names)))


def _recorded_figures(run: Run) -> _Figures:
    """Return the figures that a shipped model brings with it."""
    measured = run.header.description.measured
    return _Figures(
        accuracy=measured.get("accuracy"),
        dataset=measured.get("dataset", ""),
        score=measured.get("score", ""),
        aurocs=measured.get("auroc") or {},
    )


def _evaluated_figures(groups: Groups, evaluated: list[EvaluatedModel]) -> dict[str, list[_Figures]]:
    by_method: dict[str, list[_Figures]] = {name: [] for name in groups}
    id_sets: set[str] = set()
    for name, runs in groups.items():
        for run in runs:
            evaluations = _evaluations_of(run, evaluated)
            id_sets.update(f"{counted(entry.n_images, 'image')} of {entry.dataset}" for entry in evaluations)
            if len(id_sets) > 1:
                problem = f"The evaluations are on different ID images: {listed(sorted(id_sets))}."
                raise input_error(problem, "Give results on the same ones as {evaluation}.")
            by_method[name].append(_merged_figures(run, evaluations))
    return by_method


def _evaluations_of(run: Run, evaluated: list[EvaluatedModel]) -> list[EvaluatedModel]:
    """Return the evaluations of a run's model. Where they have several logit functions, the run's own counts."""
    work = run.header.work
    matches = [
        entry
        for entry in evaluated
        if entry.identity.matches(work.identity) and entry.model["preprocessing"] == work.preprocessing
    ]
    if not matches:
        raise InputError(
            f"No {spell('evaluation')} is of the model of {run.path}. "
            "Evaluate it with the same weights, code and preprocessing.",
            setting="evaluation",
        )
    return [entry for entry in matches if entry.model.get("logit_function") == work.logit_function] or matches


def _merged_figures(run: Run, evaluations: list[EvaluatedModel]) -> _Figures:
    """Return the figures of all evaluations of one model, which do not depend on their order."""
    accuracies = [entry.accuracy for entry in evaluations if entry.accuracy is not None]
    accuracy = _agreed(accuracies, "an accuracy", run) if accuracies else None
    dataset = evaluations[0].dataset
    scored = [entry.aurocs for entry in evaluations if entry.aurocs]
    if not scored:
        return _Figures(accuracy, dataset)

    first_scores = sorted({next(iter(aurocs)) for aurocs in scored})
    shared_scores = [score for score in first_scores if all(score in aurocs for aurocs in scored)]
    if not shared_scores:
        problem = f"The model of {run.path} was evaluated with different scores: {listed(first_scores)}."
        raise input_error(problem, "Give results with the same first score as {evaluation}.")
    score = shared_scores[0]

    by_set: dict[str, list[float]] = {}
    for aurocs in scored:
        for name, auroc in aurocs[score].items():
            by_set.setdefault(name, []).append(auroc)
    merged = {name: _agreed(values, f"an AUROC on {name}", run) for name, values in by_set.items()}
    return _Figures(accuracy, dataset, score, merged)


def _agreed(values: list[float], figure: str, run: Run) -> float:
    """Return a figure that several evaluations give, and refuse it if they differ."""
    if not isclose(min(values), max(values), abs_tol=_SAME_FIGURE):
        problem = f"The model of {run.path} has {figure} of both {min(values):.2%} and {max(values):.2%}."
        raise input_error(problem, "Give only one of those results as {evaluation}.")
    return float(np.mean(values))
