"""The rows that say whether an order penalty does what it is meant to, and at what price."""

import numpy as np

from ...analysis.measures import ALL_LOGITS, MEAN_DEGREE, REWARD
from ...analysis.statistics.statistic import Statistic
from ...reports.intervals import Estimate, resampled_means
from ...reports.table import Row
from ..definition import SCORE_CHANGE, degree_section
from .detection_rows import NamedRows, detection_summary
from .evidence import Evidence, Quantity, Seeds
from .interaction_rows import own_figure


def penalty_rows(evidence: Evidence, method: str) -> NamedRows:
    """Yield a row for the range that a method trains on, or for each range if it trains on none."""
    if not evidence.study.score_change:
        return
    seeds = evidence.methods[method]
    pairs = _pair_strengths(seeds)
    for context, strength in enumerate(pairs):
        yield "pairs", {"context": context, "j": strength}

    detection = detection_summary(evidence, method)
    outcome = {
        "accuracy": detection["accuracy"],
        "auroc": detection["auroc"],
        "j_first": pairs[0] if pairs else None,
        "j_last": pairs[-1] if pairs else None,
        "degree": _degree(evidence, method, REWARD),
        "logit_degree": _degree(evidence, method, ALL_LOGITS),
    }
    ranges = evidence.study.score_change["ranges"]
    constants = seeds[0].constants
    own_range = [constants.get("m1"), constants.get("m2")]
    trains_on_one = own_range in ranges
    for place, (first, second) in enumerate(ranges):
        if trains_on_one and own_range != [first, second]:
            continue
        row = {"range": f"{first:.0%} to {second:.0%}", "weight": constants.get("weight") if trains_on_one else None}
        yield "penalties", row | _changes_in_score(seeds, place) | outcome


def _pair_strengths(seeds: Seeds) -> list[Estimate]:
    """Return J(m) for each m, if the games are exact."""
    if "pairs" not in seeds[0].sections[SCORE_CHANGE]:
        return []
    rows = np.stack([result.array(SCORE_CHANGE, "pairs") for result in seeds], axis=1)
    draws = resampled_means(rows, 0)
    means = draws.mean(axis=-1, keepdims=True)
    relative = draws / np.where(means > 0, means, 1)
    return [Statistic(of_context, len(rows)).interval() for of_context in np.moveaxis(relative, -1, 0)]


def _degree(evidence: Evidence, method: str, reading: str) -> Estimate | None:
    """Return the mean degree in the study's first sampled game, if it has one."""
    study = evidence.study
    if not study.sampling and not study.degrees:
        return None
    game = None if study.sampling else next(iter(study.degrees))
    return own_figure(evidence, method, Quantity(MEAN_DEGREE, reading, degree_section(game)))


def _changes_in_score(seeds: Seeds, place: int) -> Row:
    by_seed = [result.sections[SCORE_CHANGE]["changes"][place] for result in seeds]
    return {key: Statistic.mean_of(np.array([changes[key] for changes in by_seed]).T).interval() for key in by_seed[0]}
