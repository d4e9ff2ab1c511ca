"""The report of `ood`, from measures alone."""

from dataclasses import replace
from functools import partial

from ...reports.panels import Panel
from ...reports.report import Report
from ...reports.wording import Caution
from ...support.text import counted
from ..measures import DEGREE_NOTE, MEAN_DEGREE, STRENGTH
from .answer import claim_findings, degree_findings, ood_answer
from .claims import judge_claims
from .figure import draw_aurocs, draw_profiles, draw_set_degrees, draw_similarity
from .sets import MeasuredSets
from .similarity import INSIDE
from .tables import SHAPE_HEADINGS, claims_table, degrees_table, orders_table, profiles_table, similarity_table
from .views import SIMILARITY

_HELD_BACK = (
    "'Other ID' is half of the ID images. It shows the similarity of a set that differs from ID only by chance."
)
_TERMS = Caution(
    "ID means in-distribution. A profile is the strength of the interactions at each size of group of patches. Its "
    "shape ignores how strong they are overall, and the logits' shape also corrects for the size of the logits."
)


def ood_report(measured: MeasuredSets, reward: str, score: str) -> Report:
    """Judge the claims by the similarities of the sets, and add what else the main measure can show."""
    views = measured.similarities()
    sizes = measured.sizes()
    claims = judge_claims(views)
    similarity = similarity_table(views, sizes)
    limits = []
    if min(sizes[INSIDE], measured.sample_size()) < 2:
        limits.append("A set of one image, or fewer than four ID images, gives no interval.")
    report = Report(
        "ood",
        claim_findings(claims, similarity) + limits,
        {"similarity": similarity, "claims": claims_table(claims)},
        [_interval_caution(len(measured.models))],
        {"n_players": measured.n_players, "distribution": measured.distribution, "ceiling": measured.ceiling},
        answer=ood_answer(claims, similarity) + limits,
    )
    additions = {STRENGTH: partial(_with_orders, score=score), MEAN_DEGREE: partial(_with_degrees)}
    return additions[measured.main](report, measured, reward)


def _interval_caution(n_models: int) -> str:
    text = "Brackets are 95% intervals over images. They are about these checkpoints, and not about their methods."
    if n_models > 1:
        text += " Those behind verdicts are widened, so that they hold for all models at once."
    return Caution(text)


def _with_orders(report: Report, measured: MeasuredSets, reward: str, score: str) -> Report:
    """Add each set's profile, and which orders tell it from the ID images."""
    orders = orders_table(measured, score)

    views = [view for view in (SIMILARITY, *SHAPE_HEADINGS) if view in report["similarity"].columns]
    main_panels: list[Panel] = [partial(draw_similarity, view=view) for view in views]
    main_panels += [partial(draw_profiles, model=model) for model in measured.models]
    aurocs = ["share_auroc", "score_auroc"] if any(orders["score_auroc"]) else ["share_auroc"]
    auroc_panels = [partial(draw_aurocs, label=label, key=key) for key in aurocs for label in measured.ood_sets]
    footnote = "Lines and bands: 95% intervals over images."

    notes = [
        _TERMS,
        *_sample_notes(measured, reward),
        *report.notes,
        "The shape is compared by each order's share of the strength. The logits' shape is compared by those shares "
        "for the centred logit, which is the class's logit less the mean of all logits.",
        "An AUROC above 0.5 means higher on ID images (95% DeLong intervals, each for its own order). The score of "
        f"degree m is the {score}'s least-squares polynomial of that degree with all players present; "
        "degree n is exact.",
    ]
    return replace(
        report,
        tables=report.tables | {"orders": orders, "profiles": profiles_table(measured)},
        notes=notes,
        facts=report.facts | {"score": score},
        panels=[*main_panels, *auroc_panels],
        main_panels=len(main_panels),
        footnote=f"{footnote} {_HELD_BACK}" if measured.ceiling else footnote,
    )


def _sample_notes(measured: MeasuredSets, reward: str) -> list[str]:
    sample = measured.sample_size()
    method = (
        f"The {reward} is taken for the predicted class on both sides. Each similarity is the Jaccard similarity of "
        f"the mean {measured.distribution} of {counted(measured.sizes()[INSIDE], 'ID image')} and that of {sample:,} "
        "from the set, averaged over disjoint samples of that size."
    )
    at_a_time = Caution(f"The output that is explained is the {reward}. Sets are compared {sample:,} images at a time.")
    if not measured.ceiling:
        return [method, at_a_time]
    return [method, at_a_time, Caution(_HELD_BACK)]


def _with_degrees(report: Report, measured: MeasuredSets, reward: str) -> Report:
    """Add each set's mean degree, and how well it tells the set from the ID images."""
    degrees = degrees_table(measured)
    method = (
        f"The {reward} is taken for the predicted class on both sides. A similarity is the smaller of its two "
        "mean degrees over the larger, on samples of the smallest set's size. An AUROC above 0.5 means higher on ID."
    )
    return replace(
        report,
        findings=degree_findings(degrees) + report.findings,
        tables={"degrees": degrees} | report.tables,
        notes=[DEGREE_NOTE, method, *report.notes],
        facts=report.facts | {"distribution": "degree"},
        panels=[partial(draw_set_degrees, reading=reading) for reading in measured.readings()],
        footnote="Lines: 95% intervals over images.",
    )
