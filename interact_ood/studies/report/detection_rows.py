"""The rows that say how well one method classifies and detects."""

from collections.abc import Iterator

import numpy as np

from ...reports.intervals import Estimate, mean_interval
from ...reports.table import Row
from ...spectral.probe_names import SEEN
from ..hypothesis import DETECTION_SCORES
from ..results import Result
from .claims import PROBE_NAMES
from .evidence import Evidence, Quantity, Seeds, auroc_by_set, auroc_of, metric, over_seeds
from .published import published_detection, published_probes

NamedRows = Iterator[tuple[str, Row]]  # each with the name of its table

_PUBLISHED_EPOCHS = 100


def detection_rows(evidence: Evidence, method: str) -> NamedRows:
    seeds = evidence.methods[method]
    summary = detection_summary(evidence, method)
    yield "detection", summary
    for name in DETECTION_SCORES:
        scored = evidence.seeds(method, auroc_of(name))
        if scored:
            yield "by_set", _by_set(name, scored, auroc_of(name))
    yield from _further_scores(seeds)
    yield from _beside_the_paper(seeds[0], summary)
    yield from _probes(seeds)
    for result in seeds:
        yield from _of_each_set(result)


def set_key(name: str) -> str:
    return f"auroc on {name}"


def detection_summary(evidence: Evidence, method: str) -> Row:
    """Return a method's accuracy, and the metrics of its own score."""
    seeds = evidence.methods[method]
    scored = evidence.seeds(method, auroc_of("own"))
    score = seeds[0].sections["model"]["score"]
    if seeds[0].saw_outliers:
        score += ", saw outliers"
    over = over_seeds(scored) if scored else "withdrawn"
    if len(scored) < len(seeds):
        over += f"; accuracy: {over_seeds(seeds)}"
    return {"score": score, "accuracy": _accuracy(seeds), **_metrics(scored, auroc_of("own")), "over": over}


def _accuracy(seeds: Seeds) -> Estimate:
    sections = [result.sections["detection"] for result in seeds]
    if len(sections) > 1:
        return mean_interval(np.array([section["accuracy"] for section in sections])).clipped()
    return Estimate(sections[0]["accuracy"], sections[0]["accuracy_low"], sections[0]["accuracy_high"])


def _auroc(seeds: Seeds, score: Quantity, kind: str) -> Estimate | None:
    if not seeds or kind not in seeds[0].sections[score.section][score.reading]["auroc"]:
        return None
    return metric(seeds, score, kind=kind).interval()


def _metrics(seeds: Seeds, score: Quantity) -> Row:
    return {
        "near": _auroc(seeds, score, "near"),
        "far": _auroc(seeds, score, "far"),
        "auroc": _auroc(seeds, score, "all"),
        "fpr95": metric(seeds, score, "fpr95").interval() if seeds else None,
    }


def _by_set(name: str, seeds: Seeds, score: Quantity) -> Row:
    return {"score": name} | {set_key(of_set): auroc for of_set, auroc in auroc_by_set(seeds, score).items()}


def _further_scores(seeds: Seeds) -> NamedRows:
    for section in seeds[0].score_sections:
        if all(section in result.score_sections for result in seeds):
            score = auroc_of("metrics", section)
            record = seeds[0].sections[section]["score"]
            yield "by_set", _by_set(record["name"], seeds, score)
            row = {"score": record["name"], **_metrics(seeds, score)}
            yield "scores", row | {"fitted_on": record["fitted_on"], "over": over_seeds(seeds)}


def _beside_the_paper(result: Result, summary: Row) -> NamedRows:
    cell = result.cell
    published = published_detection(cell.data.dataset, cell.model, cell.arm.method)
    if published is None or summary["auroc"] is None:
        return
    differences = []
    if published.model != cell.model:
        differences.append(f"model (theirs: {published.model})")
    epochs = result.constants.get("epochs")
    if epochs != _PUBLISHED_EPOCHS:
        stage = " of fine-tuning" if cell.arm.training and cell.arm.training.start else ""
        differences.append(f"epochs ({epochs or 'unknown'}{stage}; theirs: {_PUBLISHED_EPOCHS})")
    sets = "OOD sets and outliers" if result.saw_outliers else "OOD sets"
    differences.append(f"{sets} (theirs are unconfirmed)")
    row = {
        "auroc": summary["auroc"].value,
        "fpr95": summary["fpr95"].value,
        "published_fpr95": published.fpr95,
        "published_auroc": published.auroc,
        "differences": ", ".join(differences),
    }
    yield "published", row


def _probes(seeds: Seeds) -> NamedRows:
    cell = seeds[0].cell
    for probe, name in PROBE_NAMES.items():
        if probe not in seeds[0].sections.get("probes", {}):
            continue
        score = auroc_of(probe, "probes")
        published = published_probes(cell.data.dataset, cell.arm.method) if probe == SEEN else None
        published_near, published_far = published or (None, None)
        row = {"detector": name, "near": _auroc(seeds, score, "near"), "far": _auroc(seeds, score, "far")}
        yield "by_set", _by_set(name, seeds, score)
        yield "probes", row | {"published_near": published_near, "published_far": published_far}


def _of_each_set(result: Result) -> NamedRows:
    cell = result.cell
    for score in filter(result.has_score, DETECTION_SCORES):
        for name, metrics in result.sections["detection"][score]["sets"].items():
            yield "sets", {"seed": cell.seed, "score": score, "set": name, "kind": cell.data.kinds[name], **metrics}
