"""What `ood` says of its claims: the answer, and the findings."""

from collections.abc import Sequence

from ...reports.table import Table, cell_text
from ...support.text import listed
from ..measures import MEAN_DEGREE, REWARD
from ..statistics.verdicts import FAILS, HOLDS, INCONCLUSIVE, evidence_text, verdict_text
from .claims import JudgedClaim
from .similarity import CEILING
from .tables import SHAPE_HEADINGS

_REPLIES = {HOLDS: "yes", FAILS: "no", INCONCLUSIVE: "unclear"}


def ood_answer(claims: Sequence[JudgedClaim], similarity: Table) -> list[str]:
    """Put each question once, and reply to it for all models."""
    if not claims:
        return [_similarity_answer(similarity)]
    questions: dict[str, dict[tuple[str, str], list[str]]] = {}
    for claim in claims:
        questions.setdefault(claim.question, {}).setdefault(_reply(claim), []).append(claim.model)
    answer = []
    for question, replies in questions.items():
        sentences = [
            f"{reply.capitalize()} for {listed(models)}{remark}." for (reply, remark), models in replies.items()
        ]
        answer.append(" ".join([question, *sentences]))
    return answer


def _reply(claim: JudgedClaim) -> tuple[str, str]:
    """Return a claim's reply, and what qualifies it. Where size and shape disagree, the shape comes first."""
    remark = ""
    if claim.size_matters:
        remark += f" by the shape of the profile ({_REPLIES[claim.verdict]} if its overall strength counts too)"
    if claim.sets_disagree:
        remark += ", though the sets disagree"
    return _REPLIES[claim.shape_verdict or claim.verdict], remark


def _similarity_answer(similarity: Table) -> str:
    """Answer for one model and one kind of set, about which nothing is claimed."""
    shapes = {view: heading for view, heading in SHAPE_HEADINGS.items() if view in similarity.columns}
    sentences = ["The similarity of the model's interactions to those on ID images is 1 if they are identical."]
    for row in sorted(similarity.rows, key=lambda row: row["set"] == CEILING):
        text = f"On the set '{row['set']}', it is {cell_text(row['similarity'], '.2f')}"
        if shapes:
            without_size = ", ".join(f"{row[view].value:.2f} {heading}" for view, heading in shapes.items())
            text += f" ({without_size})"
        sentences.append(f"{text}.")
    return " ".join(sentences)


def claim_findings(claims: Sequence[JudgedClaim], similarity: Table) -> list[str]:
    """Return a finding for each claim, or without any, for each similarity."""
    if claims:
        return list(map(_claim_finding, claims))
    return [
        f"{row['model']}: the similarity of ID to {row['set']} is {cell_text(row['similarity'], '.2f')}."
        for row in similarity.rows
    ]


def _claim_finding(claim: JudgedClaim) -> str:
    outcome = verdict_text(claim.verdict)
    text = f"{claim.model}: the claim that {claim.claim} {outcome} ({evidence_text(claim.effects)})."
    if claim.shape_verdict and claim.size_matters:
        text += f" By the shape of the profile alone, it {verdict_text(claim.shape_verdict)}."
    return text


def degree_findings(degrees: Table) -> list[str]:
    findings = []
    for row in degrees.where(reading=REWARD).rows:
        if row["change"] is not None:
            change = cell_text(row["change"], MEAN_DEGREE.spec)
            findings.append(f"{row['model']}: from ID to {row['set']}, the mean degree changes by {change}.")
    return findings
