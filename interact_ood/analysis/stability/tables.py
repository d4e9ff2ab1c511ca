"""The tables of `stability`, from each variation's (images, draws, ...) rows of a measure."""

from collections.abc import Callable, Mapping

import numpy as np

from ...interactions import jaccard, order_share
from ...reports.intervals import Estimate, mean_interval
from ...reports.table import Row, Table, table_columns, table_without_blanks
from ..measures import MEAN_DEGREE
from ..statistics.averages import log_degrees
from ..statistics.statistic import FRACTION, bounds_of_change, within
from .variations import OTHER_IMAGE, REFERENCE

ByVariation = Mapping[str, np.ndarray]

_VIEWS: dict[str, Callable[[np.ndarray], np.ndarray]] = {"strength": np.asarray, "share": order_share}


def _independent_rows(rows: np.ndarray) -> np.ndarray:
    """Return the mean over the draws of each image, or the draws of a single one."""
    return rows.mean(axis=1) if len(rows) > 1 else rows[0]


def similarity_table(strengths: ByVariation, meanings: Mapping[str, str]) -> Table:
    """Return how much each image's profile resembles its reference, by its strengths and by its shares."""
    reference = strengths[REFERENCE]
    pairs = {name: (reference, varied) for name, varied in strengths.items() if name != REFERENCE}
    if len(reference) > 1:
        pairs[OTHER_IMAGE] = reference[:-1:2], reference[1::2]  # disjoint pairs, so that they are independent
    meanings = {**meanings, OTHER_IMAGE: "unrelated: another image"}

    rows: dict[str, Row] = {name: {"variation": name, "meaning": meanings[name]} for name in pairs}
    for key, view in _VIEWS.items():
        alike = {name: jaccard(view(first)[..., 1:], view(second)[..., 1:]) for name, (first, second) in pairs.items()}
        for name, (first, second) in pairs.items():
            units = alike[name].mean(axis=1) if len(reference) > 1 else alike[name][0]
            of_means = jaccard(view(first.mean(axis=(0, 1)))[1:], view(second.mean(axis=(0, 1)))[1:])
            margin = None
            if OTHER_IMAGE in pairs and name != OTHER_IMAGE:
                margin = _margin_over_other_image(units, alike[OTHER_IMAGE].mean(axis=1))
            rows[name][key] = within(mean_interval(units), FRACTION)
            rows[name][f"mean_{key}"] = float(of_means)
            rows[name][f"{key}_margin"] = margin

    shown = table_columns(
        meaning=("change", ""),
        share=("shape", ".2f"),
        share_margin=("lead over another image", "+.2f"),
        strength=("shape and strength", ".2f"),
    )
    return table_without_blanks(
        "Similarity of an image's profile to the original, where 1 means identical", shown, list(rows.values())
    )


def with_mean_profiles(similarity: Table) -> Table:
    """Return the same rows, showing also the similarities of profiles that are averaged over all images."""
    of_means = table_columns(mean_share=("mean shares", ".2f"), mean_strength=("mean strengths", ".2f"))
    return Table("Jaccard similarity to the original", similarity.columns | of_means, similarity.rows)


def _margin_over_other_image(own: np.ndarray, other_image: np.ndarray) -> Estimate:
    """Return how much more an image's profile resembles its own variation than another image's profile.

    `own` has a similarity for each image, and `other_image` one for each disjoint pair. The pairs are the units.
    """
    by_pair = own[: 2 * len(other_image)].reshape(-1, 2).mean(axis=1)
    return within(mean_interval(by_pair - other_image), bounds_of_change(FRACTION, FRACTION))


def profiles_table(strengths: ByVariation, meanings: Mapping[str, str]) -> Table:
    rows = []
    for name, varied in strengths.items():
        units = _independent_rows(varied)
        for order in range(1, units.shape[1]):
            strength = mean_interval(units[:, order]).clipped(0, np.inf)
            rows.append({"variation": name, "meaning": meanings[name], "order": order, "strength": strength})
    return Table("Mean profiles", {}, rows)


def degrees_table(degrees: ByVariation, meanings: Mapping[str, str], n_players: int) -> Table:
    logs = {name: _independent_rows(log_degrees(varied)) for name, varied in degrees.items()}
    reference = logs[REFERENCE]
    can_correlate = len(degrees[REFERENCE]) > 2 and np.ptp(reference) > 0
    bounds = 0, np.log(n_players)

    rows = []
    for name, varied in logs.items():
        degree = MEAN_DEGREE.shown(within(mean_interval(varied), bounds))
        row: Row = {"variation": name, "meaning": meanings[name], "degree": degree, "change": None, "correlation": None}
        if name != REFERENCE:
            change = within(mean_interval(varied - reference), bounds_of_change(bounds, bounds))
            row["change"] = MEAN_DEGREE.shown_change(change)
            if can_correlate and np.ptp(varied):
                row["correlation"] = float(np.corrcoef(varied, reference)[0, 1])
        rows.append(row)
    shown = table_columns(meaning=("game", ""), degree=("mean degree", ".3f"))
    shown |= table_columns(change=("relative change", MEAN_DEGREE.spec), correlation="+.2f")
    return Table("Mean degree under each variation", shown, rows)
