"""The accuracy and AUROC of compared models, as far as they are known without running them."""

import json
from collections.abc import Iterator, Sequence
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


def _models_in(evaluation: Evaluation) -> Iterator[tuple[dict[str, Any], Figures]]:
    try:
        found = evaluation.to_dict() if isinstance(evaluation, Report) else json.loads(read_text(Path(evaluation)))
        for name, facts in found.get("models", {None: found}).items():
            rows = [row for row in found["tables"]["metrics"] if row.get("model") == name]
            score = rows[0]["score"] if rows else None
            sets = {row["set"]: row["auroc"] for row in rows if row["score"] == score}
            aurocs = {label: auroc for label, auroc in sets.items() if label not in MEAN_ROWS}
            figures = {"accuracy": facts["accuracy"], "dataset": found["dataset"], "auroc": aurocs, "score": score}
            yield facts["model"], figures
    except (json.JSONDecodeError, AttributeError, KeyError, TypeError) as error:
        what = f"A report of {evaluation.kind}" if isinstance(evaluation, Report) else str(evaluation)
        raise advised(
            f"{what} is not a result of evaluate.", "Give its report or .json file as {evaluation}."
        ) from error


def evaluated_models(given: Evaluation | Sequence[Evaluation]) -> list[tuple[dict[str, Any], Figures]]:
    return [
        found for one in ([given] if isinstance(given, Report | str | PathLike) else given) for found in _models_in(one)
    ]


def _figures_of(run: Run, evaluated: list[tuple[dict[str, Any], Figures]]) -> Figures:
    if not evaluated:
        return run.header.about.get("measured", {})
    settings = run.header.settings
    for model, figures in evaluated:
        if (model.get("fingerprint"), model["preprocessing"]) == (settings["weights"], settings["preprocessing"]):
            return figures
    raise InputError(
        f"No {spell('evaluation')} is of the model of {run.path}. Evaluate it with the same weights and preprocessing.",
        setting="evaluation",
    )


def _mean(values: Sequence[float | None]) -> float | None:
    return None if not values or None in values else float(np.mean(np.array(values)))


def performance(
    groups: dict[str, list[Run]], evaluated: list[tuple[dict[str, Any], Figures]]
) -> tuple[dict[str, dict[str, float | None]], list[str]]:
    """Each group's mean accuracy and AUROC, and a note on where they come from. Accuracies all have one source."""
    known = {name: [_figures_of(run, evaluated) for run in runs] for name, runs in groups.items()}
    every = [figures for group in known.values() for figures in group]
    recorded, source = all(one.get("accuracy") is not None for one in every), "evaluated" if evaluated else "recorded"
    rows = {
        name: {
            "accuracy": _mean([one["accuracy"] for one in known[name]] if recorded else list(map(run_accuracy, runs))),
            "auroc": _mean([_mean(list(one.get("auroc", {}).values())) for one in known[name]]),
        }
        for name, runs in groups.items()
    }

    def distinct(values: Any) -> str:
        return listed(list(dict.fromkeys(values)))

    parts, scored = [], [one for one in every if one.get("auroc")]
    if recorded:
        parts.append(f"Accuracy is as {source} on {distinct(one['dataset'] for one in every)}.")
    elif any(row["accuracy"] is not None for row in rows.values()):
        parts.append(f"Accuracy is on {counted(len(next(iter(groups.values()))[0]), 'explained image')} only.")
    if scored:
        sets = distinct(name for one in scored for name in one["auroc"])
        uneven = ", but not all models have each" * (len({frozenset(one["auroc"]) for one in scored}) > 1)
        parts.append(f"AUROC is of {distinct(one['score'] for one in scored)}, over {sets}{uneven}.")
    elif not evaluated:
        parts.append(f"For AUROC, give the result of evaluate as {spell('evaluation')}.")
    return rows, [Caution(" ".join(parts))] * bool(parts)
