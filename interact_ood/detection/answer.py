"""What `evaluate` says first."""

import numpy as np

from ..reports.table import Table, known_columns, show
from ..support.text import counted
from . import MEAN_ROWS

_MOST_ROWS = 14  # beyond which each detector gets one row, without intervals


def _detectors(metrics: Table) -> dict[tuple[str, ...], Table]:
    keys = [key for key in ("model", "score") if key in metrics.columns]
    found = dict.fromkeys(tuple(row[key] for key in keys) for row in metrics.rows)
    return {names: metrics.where(**dict(zip(keys, names, strict=True))) for names in found}


def detection_answer(metrics: Table) -> list[str]:
    if not metrics.rows:
        return []
    sets = [name for name in dict.fromkeys(metrics["set"]) if name not in MEAN_ROWS]
    means = {
        names: np.mean([row["auroc"].value for row in own.rows if row["set"] in sets])
        for names, own in _detectors(metrics).items()
    }
    *model, score = best = max(means, key=means.__getitem__)
    who = f"{score.removeprefix('own: ')}{''.join(f' of {name}' for name in model)}"
    who = f"The best of the {len(means)} detectors, {who}," if len(means) > 1 else f"The score {who}"
    over = f"averaged over {counted(len(sets), 'OOD set')}" if sets[1:] else f"on {sets[0]}"
    return [f"{who} ranks an in-distribution image above an outlier {means[best]:.1%} of the time (AUROC, {over})."]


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
