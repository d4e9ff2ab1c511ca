"""The tables of `ood`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...detection.metrics import auroc
from ...interactions import order_share
from ...reports.intervals import corrected_level, mean_interval
from ...reports.table import Row, Table, table_columns
from ..measures import MEAN_DEGREE, SCORE_BY_DEGREE, STRENGTH, Values
from ..statistics.averages import Shares
from ..statistics.outlook import outlook
from ..statistics.verdicts import evidence_text
from .claims import JudgedClaim
from .sets import MeasuredSets
from .similarity import INSIDE
from .views import LOGIT_SHAPE, SHAPE, SIMILARITY, Similarities

SHAPE_HEADINGS = {SHAPE: "of shape alone", LOGIT_SHAPE: "of the logits' shape"}


def similarity_table(views: Mapping[str, Similarities], sizes: Mapping[str, int]) -> Table:
    asked = views[SIMILARITY]
    shapes = [view for view in views if view != SIMILARITY]
    baseline = next(iter(asked))
    level = corrected_level(len(asked) - 1)  # as for the claim that the similarity falls
    rows = []
    for model, by_set in asked.items():
        for label, similarity in by_set.items():
            row: Row = {"model": model, "set": label, "images": sizes[label], SIMILARITY: similarity.interval()}
            row["change"] = None if model == baseline else similarity.change(asked[baseline][label], level)
            rows.append(row | {view: views[view][model][label].interval() for view in shapes})
    shown = table_columns("model", "set", similarity=".2f")
    if len(asked) > 1:
        shown |= table_columns(change=(f"change from {baseline}", "+.2f"))
    shown |= {view: (SHAPE_HEADINGS[view], ".2f") for view in shapes}
    return Table("Similarity of the interactions to those on ID images, where 1 means identical", shown, rows)


def claims_table(claims: Sequence[JudgedClaim]) -> Table:
    rows = []
    for claim in claims:
        estimates = {effect.name: effect.estimate for effect in claim.effects}
        rows.append(
            {
                "model": claim.model,
                "claim": claim.claim,
                "verdict": claim.verdict,
                "evidence": evidence_text(claim.effects),
                "outlook": outlook(claim.effects),
                "near_minus_far": estimates.get("near minus far"),
                "near_change": estimates.get("near change"),
                "far_change": estimates.get("far change"),
                "shape_verdict": claim.shape_verdict,
                "sets_disagree": claim.sets_disagree,
            }
        )
    return Table("Claims", {}, rows)


def orders_table(measured: MeasuredSets, score: str) -> Table:
    """Return how well each order's share, and the score's polynomial of each degree, tell ID from OOD images."""
    rows = []
    for model in measured.models:
        shares = {label: order_share(strengths) for label, strengths in measured.rows(model, STRENGTH).items()}
        scores = measured.rows(model, SCORE_BY_DEGREE)
        for label in measured.ood_sets:
            for order in range(measured.n_players + 1):
                row: Row = {"model": model, "set": label, "order": order, "share_auroc": None, "score_auroc": None}
                if order:
                    row["share_auroc"] = auroc(shares[INSIDE][:, order], shares[label][:, order])
                if INSIDE in scores and label in scores:
                    row["score_auroc"] = auroc(scores[INSIDE][:, order], scores[label][:, order])
                rows.append(row)
    shown = table_columns("model", "set", order=("m", "d"))
    shown |= table_columns(share_auroc=("share at order m", ".2f"), score_auroc=(f"{score} of degree m", ".2f"))
    return Table("AUROC of ID against OOD", shown, rows)


def profiles_table(measured: MeasuredSets) -> Table:
    rows = []
    for model in measured.models:
        for label, strengths in measured.rows(model, STRENGTH).items():
            shares = Shares(strengths[None], measured.seed)
            for order in range(1, measured.n_players + 1):
                share = shares.at([order]).interval()
                strength = mean_interval(strengths[:, order]).clipped(0, np.inf)
                rows.append({"model": model, "set": label, "order": order, "share": share, "strength": strength})
    return Table("Mean profiles", {}, rows)


def degrees_table(measured: MeasuredSets) -> Table:
    rows = []
    for model in measured.models:
        for reading in measured.readings():
            rows.extend(_degree_rows(measured, model, reading))
    shown = table_columns("model", reading=("of", ""), set="", images="d", degree=".3f")
    shown |= table_columns(change=("change from ID", MEAN_DEGREE.spec), auroc=("AUROC", ".2f"))
    return Table("Mean degree: how many patches act together", shown, rows)


def _degree_rows(measured: MeasuredSets, model: str, reading: str) -> list[Row]:
    by_set = measured.rows(model, MEAN_DEGREE, reading)
    # Each set has its own resamples, since its images pair with no other's.
    averages = {
        label: MEAN_DEGREE.average(Values(degrees[None], measured.n_players), measured.seed + stream)
        for stream, (label, degrees) in enumerate(by_set.items())
    }
    rows = []
    for label, average in averages.items():
        row: Row = {"model": model, "set": label, "reading": reading, "images": average.n_images}
        row |= {"degree": MEAN_DEGREE.shown(average.interval()), "change": None, "auroc": None}
        if label != INSIDE:
            fewest = min(average.n_images, averages[INSIDE].n_images)
            row["change"] = MEAN_DEGREE.shown_change(replace(average, n_images=fewest).change(averages[INSIDE]))
            row["auroc"] = auroc(by_set[INSIDE], by_set[label])
        rows.append(row)
    return rows
