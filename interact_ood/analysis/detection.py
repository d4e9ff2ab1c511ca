"""Detection metrics of scored sets, as tables."""

from typing import Any

import numpy as np

from ..detection import FPR95_CONVENTIONS
from ..detection.metrics import Ranking, auroc, certain_bound, detection_metrics
from ..intervals import LEVEL, Estimate
from .report import Table

_RESAMPLES = 500
_BINS, _CURVE_POINTS = 60, 400


def resampled_metrics(
    inside: np.ndarray, outside: np.ndarray, positive: str, stream: int, resamples: int = _RESAMPLES
) -> dict[str, np.ndarray]:
    """Each metric on the images, then on each resample. All sets see the same resamples of the ID images."""
    ranking, generators = Ranking(inside, outside), [np.random.default_rng(seed) for seed in (0, 1 + stream)]
    rows = [detection_metrics(ranking.counts(), positive)]
    for _ in range(resamples):
        sizes = len(inside), len(outside)
        weights = (
            np.bincount(rng.integers(size, size=size), minlength=size)
            for rng, size in zip(generators, sizes, strict=True)
        )
        rows.append(detection_metrics(ranking.counts(*weights), positive))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def percentile_interval(draws: np.ndarray, fewer: int, bounded: bool = True) -> Estimate:
    value = float(draws[0])
    if fewer < 2:
        return Estimate(value)
    low, high = np.quantile(draws[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    if bounded and value in (0, 1):
        return certain_bound(value, fewer)
    return Estimate(value, min(value, float(low)), max(value, float(high)))


def metric_rows(
    inside: np.ndarray, sets: dict[str, np.ndarray], kinds: dict[str, str], positive: str
) -> list[dict[str, Any]]:
    """A row for each set, and one for the mean of the near sets and of the far ones."""
    draws = {
        name: resampled_metrics(inside, scores, positive, stream) for stream, (name, scores) in enumerate(sets.items())
    }
    groups = [(name, kinds[name], [name]) for name in sets]
    groups += [(f"{kind} mean", kind, [name for name in sets if kinds[name] == kind]) for kind in ("near", "far")]
    rows = []
    for label, kind, names in groups:
        if names:
            fewer = min(len(inside), *(len(sets[name]) for name in names))
            row: dict[str, Any] = {"set": label, "kind": kind, "images": sum(len(sets[name]) for name in names)}
            row |= {
                key: percentile_interval(np.mean([draws[name][key] for name in names], axis=0), fewer)
                for key in draws[names[0]]
            }
            row |= {"auroc": auroc(inside, sets[names[0]])} if len(names) == 1 else {}
            rows.append(row | {"fpr95_convention": f"{positive}-positive"})
    return rows


def metric_table(rows: list[dict[str, Any]], positive: str) -> Table:
    columns = {"score": ("score", ""), "set": ("set", ""), "auroc": ("AUROC", ".1%"), "aupr_in": ("AUPR-In", ".1%")}
    columns |= {"aupr_out": ("AUPR-Out", ".1%"), "fpr95": (f"FPR95, {positive.upper()}-positive", ".1%")}
    return Table("Detection", columns, rows)


def fpr95_note(positive: str) -> str:
    return f"FPR95 is {FPR95_CONVENTIONS[positive]}. Papers use both conventions, and their numbers differ."


def curve_tables(scored: dict[str, dict[str, np.ndarray]]) -> dict[str, Table]:
    """Histograms and ROC curves, from each score's values by set, the ID set first."""
    bars, points = [], []
    for score, sets in scored.items():
        edges = np.histogram_bin_edges(np.concatenate(list(sets.values())), _BINS).tolist()
        inside = next(iter(sets.values()))
        for index, (name, values) in enumerate(sets.items()):
            shares = (np.histogram(values, edges)[0] / len(values)).tolist()
            bars += [
                {"score": score, "set": name, "from": a, "to": b, "share": share}
                for a, b, share in zip(edges, edges[1:], shares, strict=False)
            ]
            if index:
                accepted = np.pad(np.cumsum(Ranking(inside, values).counts(), axis=1), ((0, 0), (1, 0))) / [
                    [len(inside)],
                    [len(values)],
                ]
                kept = np.unique(np.linspace(0, accepted.shape[1] - 1, _CURVE_POINTS).round().astype(int))
                points += [
                    {"score": score, "set": name, "id_accepted": a, "ood_accepted": b}
                    for a, b in accepted[:, kept].T.tolist()
                ]
    return {"histograms": Table("Score histograms", {}, bars), "roc": Table("ROC curves", {}, points)}
