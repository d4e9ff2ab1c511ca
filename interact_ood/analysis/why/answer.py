"""The sentences of `why`: on each set, on each group and on each case."""

from ...reports.table import cell_text
from ...support.errors import spell
from ...support.text import counted, listed
from .cases import RANDOM_TRIES, Case
from .decisions import GIVEN, MISS
from .examination import Examination, Survey
from .grouping import FEWEST_IMAGES
from .groups import Group
from .rates import Alternative
from .wording import decision, error_verb, letter, patches


def threshold_text(examination: Examination) -> str:
    threshold = examination.score_text(examination.threshold)
    return f"The detector flags an image if its {examination.score_name} is below {threshold}."


def rate_text(survey: Survey) -> str:
    if survey.kind == MISS:
        return f"It misses {cell_text(survey.error_rate, '.1%')} of {survey.name}."
    inside = counted(len(survey.scores), "in-distribution (ID) image")
    return f"It wrongly flags {survey.n_errors:,} of the {inside}."


def labels_text(group: Group) -> str:
    """Name a group's commonest labels. The text is empty if it has none."""
    if not group.labels:
        return ""
    how_often = "mostly" if _is_most(sum(label.share for label in group.labels)) else "most often"
    return f"{how_often} {listed([label.name for label in group.labels])}"


def taken_for_text(group: Group) -> str:
    if group.predicted is None:
        return ""
    how_often = "" if _is_most(group.predicted.share) else "most often "
    return f"{how_often}taken for {group.predicted.name}"


def _is_most(share: float) -> bool:
    return share > 0.5


def group_rate_text(group: Group) -> str:
    rate = cell_text(group.error_rate, ".0%")
    return f"{rate} of such images are {error_verb(group.kind)}, against {group.rest_rate.value:.0%} of the rest"


def _group_text(group: Group) -> str:
    description = [f"{len(group.members):,} similar images", labels_text(group), taken_for_text(group)]
    return f"The clearest group of errors is {', '.join(filter(None, description))}: {group_rate_text(group)}."


def no_group_text(survey: Survey) -> str:
    """Say that no group stands out. The text is empty if there is no error to group."""
    if not survey.n_errors:
        return ""
    if len(survey.scores) < FEWEST_IMAGES:
        return f"With only {counted(len(survey.scores), 'image')}, no group can stand out."
    return "No group of similar images stands out."


def alternatives_text(compared: list[Alternative], kind: str) -> str:
    """Say which other scores clearly do better on some images. The text is empty if none was given."""
    if not compared:
        return ""
    better = [other for other in compared if other.verdict == "better"]
    if not better:
        subject = f"{compared[0].score} is not" if len(compared) == 1 else "None of the other scores is"
        return f"{subject} clearly better on them."
    rates = [f"{other.score} ({cell_text(other.error_rate, '.0%')} {error_verb(kind)})" for other in better]
    return f"On them, {listed(rates)} {'does' if len(better) == 1 else 'do'} better."


def label_text(survey: Survey) -> str:
    """Name the label that stands out, if one does."""
    part = survey.worst_label
    if part is None:
        return ""
    rate = cell_text(part.error_rate, ".0%")
    return f"Of the {len(survey.by_label):,} labels, {part.name} stands out: {rate} is {error_verb(survey.kind)}."


def blame_text(survey: Survey) -> str:
    """Point out the errors that are not the score's fault, if there are any."""
    if survey.near_copies:
        count = len(survey.near_copies)
        what = "is a near-copy of a training image" if count == 1 else "are near-copies of training images"
        return f"{count:,} of the misses {what}, which is a fault of the set."
    misclassified = survey.misclassified
    if misclassified is None or not misclassified.count:
        return ""
    text = f"The model also misclassifies {misclassified.count:,} of the false alarms ({misclassified.rate.value:.0%})"
    if misclassified.rate_when_accepted is None:
        return f"{text}."
    return f"{text}, against {misclassified.rate_when_accepted.value:.0%} of the accepted images."


def survey_text(survey: Survey) -> str:
    sentences = [rate_text(survey)]
    if survey.groups:
        group = survey.groups[0]
        sentences += [_group_text(group), alternatives_text(survey.group_alternatives[group.number], survey.kind)]
    else:
        sentences += [no_group_text(survey), label_text(survey)]
    return " ".join(filter(None, [*sentences, blame_text(survey)]))


def case_subject(case: Case) -> str:
    return case.name if case.kind == GIVEN else f"{case.name} of {case.set}"


def verdict_text(examination: Examination, case: Case) -> str:
    """Say what the image is, what it is taken for and how it is decided, without a full stop."""
    labelled = f", labelled {case.label}," if case.label else ""
    taken_for = f"taken for {case.predicted} and " if case.predicted else ""
    wrongly = "" if case.kind == GIVEN else "wrongly "
    outcome = f"{wrongly}{decision(case.flagged)} with a score of {examination.score_text(case.score)}"
    return f"{case_subject(case)}{labelled} is {taken_for}{outcome}"


def random_flips_text(case: Case) -> str:
    return f"Masking as many patches at random flips it in {case.random_flips} of {RANDOM_TRIES} tries."


def _flip_text(case: Case) -> str:
    if case.flip is None:
        return "No set of patches was found whose masking flips the decision."
    text = f"Masking {patches(len(case.flip))} flips the decision"
    if case.control is None:
        return f"{text}. {random_flips_text(case)}"
    if case.control.flip_size is None:
        return f"{text}, and no such set was found for its control."
    return f"{text}, and its control needs {case.control.flip_size}."


def case_texts(examination: Examination) -> list[str]:
    """Return each case's decision, and what flips it."""
    texts = []
    for place, case in enumerate(examination.cases):
        group = f" (group {case.group})" if case.group else ""
        texts.append(f"{letter(place)}{group}: {verdict_text(examination, case)}. {_flip_text(case)}")
    return texts


def answer_of(examination: Examination) -> list[str]:
    """Return the paragraphs that are printed first. Given images come before the sets."""
    has_given = any(case.kind == GIVEN for case in examination.cases)
    paragraphs = [threshold_text(examination)]
    if has_given:
        paragraphs += case_texts(examination)
    paragraphs += map(survey_text, examination.surveys)
    if len(examination.surveys) == 1 and not has_given:
        paragraphs.append(f"To see what it misses, give an OOD set with {spell('ood')}.")
    return paragraphs
