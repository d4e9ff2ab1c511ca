"""From the decisions on a set to all that is said of its errors."""

import numpy as np

from ...detection.metrics import proportion
from ...reports.intervals import Estimate
from .decisions import MISS, Decisions
from .examination import Misclassified, Survey
from .groups import Group, groups_of
from .judging import Judged
from .rates import alternatives, parts_by, standing_out
from .resemblance import NearCopy


def surveys_of(judged: Judged, seed: int, progress: bool = False) -> list[Survey]:
    """Return a survey of each OOD set, and then of the ID set."""
    known = judged.known
    if known is None:
        return []
    sets = [*judged.sets[1:], *judged.sets[:1]]
    groups = groups_of(judged.model, sets, known, seed)
    surveys = []
    for decisions in sets:
        copies = known.near_copies(decisions, progress) if decisions.kind == MISS and known.are_training else []
        surveys.append(_survey(decisions, groups, copies, judged.miss_rates.get(decisions.name)))
    return surveys


def _survey(
    decisions: Decisions, all_groups: list[Group], copies: list[NearCopy], error_rate: Estimate | None
) -> Survey:
    """Describe a set. `error_rate` replaces the plain one, whose interval takes the threshold as fixed."""
    everything = np.arange(len(decisions.index))
    groups = [group for group in all_groups if group.set_name == decisions.name]
    by_label = parts_by(decisions.labels, decisions)
    return Survey(
        name=decisions.name,
        kind=decisions.kind,
        scores=decisions.scores,
        n_errors=int(decisions.wrong.sum()),
        error_rate=error_rate or decisions.error_rate(everything),
        groups=groups,
        by_label=by_label,
        worst_label=standing_out(by_label, decisions),
        by_predicted=parts_by(decisions.predicted, decisions),
        alternatives=alternatives(decisions, everything),
        # The images that found a group were picked for the detector's errors, which would flatter any other score.
        group_alternatives={group.number: alternatives(decisions, group.measured) for group in groups},
        label_alternatives={part.name: alternatives(decisions, part.places) for part in by_label},
        near_copies=copies,
        misclassified=_misclassified(decisions),
    )


def _misclassified(decisions: Decisions) -> Misclassified | None:
    has_label = ~np.isnan(decisions.misclassified)
    flagged = decisions.misclassified[has_label & decisions.flagged]
    accepted = decisions.misclassified[has_label & ~decisions.flagged]
    if not len(flagged):
        return None
    count = int(flagged.sum())
    when_accepted = proportion(int(accepted.sum()), len(accepted)) if len(accepted) else None
    return Misclassified(count, proportion(count, len(flagged)), when_accepted)
