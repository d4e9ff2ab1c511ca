"""What `evaluate` says first."""

from collections.abc import Mapping

import numpy as np

from ..reports.table import Table, known_columns, show
from ..support.text import counted, some_of
from . import MEAN_ROWS
from .metrics import auroc_gain

_MOST_ROWS = 14  # beyond which each detector gets one row, without intervals


def _detectors(metrics: Table) -> dict[tuple[str, ...], Table]:
    keys = [key for key in ("model", "score") if key in metrics.columns]
    found = dict.fromkeys(tuple(row[key] for key in keys) for row in metrics.rows)
    return {names: metrics.where(**dict(zip(keys, names, strict=True))) for names in found}


def _detector_name(names: tuple[str, ...]) -> str:
    *model, score = names
    return " of ".join([score.removeprefix("own: "), *model])


def _clearly_beats(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    same_images = list(map(len, first)) == list(map(len, second))
    return same_images and auroc_gain(first, second).sign > 0


def detection_answer(metrics: Table, arrays: Mapping[str, np.ndarray], inside: str) -> list[str]:
    """`arrays` are those of the report, and `inside` is the name of the ID set."""
    if not metrics.rows:
        return []
    sets = [name for name in dict.fromkeys(metrics["set"]) if name not in MEAN_ROWS]
    means = {
        names: np.mean([row["auroc"].value for row in own.rows if row["set"] in sets])
        for names, own in _detectors(metrics).items()
    }
    best, *rivals = sorted(means, key=means.__getitem__, reverse=True)
    scores = {names: [arrays[f"{': '.join(names)} on {name}"] for name in (inside, *sets)] for names in means}
    level = [_detector_name(rival) for rival in rivals if not _clearly_beats(scores[best], scores[rival])]

    who = f"The score {_detector_name(best)}"
    if rivals and not level:
        who = f"The best of the {len(means)} detectors, {_detector_name(best)},"
    over = f"averaged over {counted(len(sets), 'OOD set')}" if sets[1:] else f"on {sets[0]}"
    answer = f"{who} ranks an in-distribution image above an outlier {means[best]:.1%} of the time (AUROC, {over})."
    if level:
        answer += f" None of the others is higher, but these images do not show that it beats {some_of(level)}."
    return [answer]


def detection_table(metrics: Table, accuracies: dict[str, float | None] | None = None) -> Table:
    """A mean of one set is left out. With `accuracies`, several models show theirs."""
    kinds = [kind for _, kind in set(zip(metrics["set"], metrics["kind"], strict=True))]
    rows = [
        row | {"accuracy": (accuracies or {}).get(row.get("model", ""))}
        for row in metrics.rows
        if row["set"] not in MEAN_ROWS or kinds.count(row["kind"]) > 2
    ]
    names = {key: form for key, form in metrics.columns.items() if key == "model"} | show(accuracy=".1%", score="")
    if len(rows) <= _MOST_ROWS:
        columns = names | {key: metrics.columns[key] for key in ("set", "auroc", "fpr95")}
        return known_columns("Detection, with 95% intervals. FPR95 is better if lower", columns, rows)
    shown = Table("", metrics.columns, rows)
    wide = [
        own.rows[0] | {f"on {row['set']}": row["auroc"].value for row in own.rows} for own in _detectors(shown).values()
    ]
    return known_columns("AUROC", names | {f"on {name}": (name, ".1%") for name in shown["set"]}, wide)
