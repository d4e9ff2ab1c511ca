"""What `evaluate` says first."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from ..reports.table import Table, table_columns, table_without_blanks
from ..support.text import counted, some_of
from . import MEAN_ROWS
from .metrics import auroc_gain

_MOST_ROWS = 14  # beyond which each detector gets one row, without intervals

_FPR95_MEANINGS = {
    "id-positive": "FPR95 is the share of OOD images missed when 95% of ID images are accepted",
    "ood-positive": "FPR95 is the share of ID images flagged when 95% of OOD images are",
}

Detector = tuple[str, ...]  # the name of its model, if there are several, and that of its score


def _rows_by_detector(metrics: Table) -> dict[Detector, Table]:
    keys = [key for key in ("model", "score") if key in metrics.columns]
    detectors = dict.fromkeys(tuple(row[key] for key in keys) for row in metrics.rows)
    return {detector: metrics.where(**dict(zip(keys, detector, strict=True))) for detector in detectors}


def _detector_name(detector: Detector) -> str:
    *model, score = detector
    return " of ".join([score.removeprefix("own: "), *model])


def _clearly_beats(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    same_images = list(map(len, first)) == list(map(len, second))
    return same_images and auroc_gain(first, second).sign > 0


def detection_answer(metrics: Table, arrays: Mapping[str, np.ndarray], inside: str) -> list[str]:
    """Say how well the best detector does. `arrays` are those of the report, and `inside` names the ID set."""
    if not metrics.rows:
        return []
    sets = [name for name in dict.fromkeys(metrics["set"]) if name not in MEAN_ROWS]
    mean_auroc = {}
    scores = {}
    for detector, table in _rows_by_detector(metrics).items():
        mean_auroc[detector] = np.mean([row["auroc"].value for row in table.rows if row["set"] in sets])
        scores[detector] = [arrays[f"{': '.join(detector)} on {name}"] for name in (inside, *sets)]
    best, *rivals = sorted(mean_auroc, key=mean_auroc.__getitem__, reverse=True)
    unbeaten = [_detector_name(rival) for rival in rivals if not _clearly_beats(scores[best], scores[rival])]

    subject = f"The score {_detector_name(best)}"
    if rivals and not unbeaten:
        subject = f"The best of the {len(mean_auroc)} detectors, {_detector_name(best)},"
    where = f"on {sets[0]}" if len(sets) == 1 else f"averaged over {counted(len(sets), 'OOD set')}"
    how_often = f"{mean_auroc[best]:.1%} of the time (AUROC, {where}; guessing gives 50%)"
    answer = f"{subject} ranks an in-distribution image above an out-of-distribution one {how_often}."
    if unbeaten:
        answer += f" None of the others is higher, but these images do not show that it beats {some_of(unbeaten)}."
    return [answer]


def detection_table(metrics: Table, thresholds: Table, accuracies: Mapping[str, float | None] | None = None) -> Table:
    """Return the table under the answer. With `accuracies`, several models show theirs."""
    sets_of_kind = Counter({row["set"]: row["kind"] for row in metrics.rows if row["set"] not in MEAN_ROWS}.values())
    rows = []
    for row in metrics.rows:
        is_mean_of_one_set = row["set"] in MEAN_ROWS and sets_of_kind[row["kind"]] < 2
        if not is_mean_of_one_set:
            accuracy = accuracies[row["model"]] if accuracies else None
            of_detector = thresholds.where(**{key: row[key] for key in ("model", "score") if key in row})
            rows.append(row | {"accuracy": accuracy, "threshold": of_detector["threshold"][0]})

    columns = table_columns(accuracy=".1%", score="", threshold=".4g")
    if "model" in metrics.columns:
        columns = {"model": metrics.columns["model"]} | columns
    if len(rows) <= _MOST_ROWS:
        columns |= {key: metrics.columns[key] for key in ("set", "auroc", "fpr95")}
        meaning = _FPR95_MEANINGS[str(rows[0]["fpr95_convention"])] if rows else ""
        return table_without_blanks(f"Detection, with 95% intervals. {meaning}", columns, rows)

    columns |= {f"on {row['set']}": (str(row["set"]), ".1%") for row in rows}
    wide_rows = []
    for table in _rows_by_detector(Table("", metrics.columns, rows)).values():
        wide_rows.append(table.rows[0] | {f"on {row['set']}": row["auroc"].value for row in table.rows})
    return table_without_blanks("AUROC", columns, wide_rows)
