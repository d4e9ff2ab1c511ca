"""Whether an order penalty does what it is meant to, and at what price."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..analysis.statistics.statistic import Statistic
from ..attribution.degrees import unlogged
from ..reports.intervals import resampled_means
from . import readings
from .definition import SCORE_CHANGE, Study, degree_section
from .hypothesis import ALL_LOGITS, PLAIN
from .readings import Seeds


def _pair_strengths(seeds: Seeds) -> list[Statistic]:
    """J(m) for each m, if the games are exact."""
    if "pairs" not in seeds[0].sections[SCORE_CHANGE]:
        return []
    rows = np.stack([result.array(SCORE_CHANGE, "pairs") for result in seeds], axis=1)
    draws = resampled_means(rows, 0)
    means = draws.mean(axis=-1, keepdims=True)
    return [Statistic(one, len(rows)) for one in np.moveaxis(draws / np.where(means > 0, means, 1), -1, 0)]


def penalty_rows(study: Study, seeds: Seeds, detection: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """A method that trains on one of the ranges has a row for that range, and any other for each."""
    if not study.score_change:
        return
    pairs, ranges = [one.interval() for one in _pair_strengths(seeds)], study.score_change["ranges"]
    yield from (("pairs", {"context": context, "j": one}) for context, one in enumerate(pairs))
    row = {key: detection[key] for key in ("accuracy", "auroc")}
    row |= {"j_first": pairs[0] if pairs else None, "j_last": pairs[-1] if pairs else None}
    section = degree_section(None if study.sampling else next(iter(study.degrees), None))
    for key, reading in (("degree", PLAIN), ("logit_degree", ALL_LOGITS)):
        measured = study.sampling or study.degrees
        row[key] = unlogged(readings.degree(seeds, reading, section).interval()) if measured else None
    constants = seeds[0].constants
    own = [constants.get("m1"), constants.get("m2")]
    for index, (first, second) in enumerate(ranges):
        if own not in ranges or own == [first, second]:
            changes = [result.sections[SCORE_CHANGE]["changes"][index] for result in seeds]
            found = {key: Statistic.mean_of(np.array([one[key] for one in changes]).T).interval() for key in changes[0]}
            about = {
                "range": f"{first:.0%} to {second:.0%}",
                "weight": constants.get("weight") if own in ranges else None,
            }
            yield "penalties", about | found | row
