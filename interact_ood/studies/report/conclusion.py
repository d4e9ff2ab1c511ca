"""A study's conclusion in words. The printed answer and the page both give these sentences."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...analysis.statistics.verdicts import FAILS, HOLDS, INCONCLUSIVE
from ...reports.table import Row, Table
from ...support.text import listed
from ...training.traits import TRAITS, trait
from ..definition import Study, detectors
from ..hypothesis import AUROC, Hypothesis
from . import kinds
from .agreement import AGREES, AGREES_IN_PART, CANNOT_TELL, CONTRADICTS, NO_CLAIM, NO_SUPPORT, OTHER_WAY, SAME_WAY
from .judgement import AVERAGE, EVERY, NEGLIGIBLE, PENDING, VERDICTS
from .names import group_name, short_name
from .published import is_in_the_paper

Tables = Mapping[str, Table]


class Finding(NamedTuple):
    topic: str
    text: str


@dataclass(frozen=True)
class Conclusion:
    headline: str
    findings: list[Finding]


@dataclass(frozen=True)
class _Wording:
    """How the conclusion speaks of one kind of claim. Its sentences have {who} and {points} filled in."""

    topic: str
    subject: str  # in the headline
    question: str
    holds: str
    fails: str
    controls: str


_SECOND_SCORE = "the energy score, which we also try in place of each method's own"
_SIZE_CONTROLS = "our controls for the size of the network's outputs"
_RUINED = "Detection fell by more than {points} points for {who}"
_NOT_RUINED = "Detection did not fall by as much as {points} points for {who}"
_WORDINGS = {
    kinds.DETECTION: _Wording(
        "Detection",
        "detection",
        "Do the methods detect OOD images better than the baseline?",
        "It was better than the baseline's for {who}",
        "It was worse than the baseline's for {who}",
        _SECOND_SCORE,
    ),
    kinds.SHIFT: _Wording(
        "The shift, by the papers' own measure",
        "the shift to high orders",
        "Do they shift the classifier to high orders?",
        "There was a shift to high orders for {who}",
        "There was a shift to low orders for {who}",
        _SIZE_CONTROLS,
    ),
    kinds.SHIFT_BY_DEGREE: _Wording(
        "The shift, by the mean degree",
        "the shift to high orders",
        "Do they shift the classifier to high orders?",
        "There was a shift to high orders for {who}",
        "There was a shift to low orders for {who}",
        _SIZE_CONTROLS,
    ),
    kinds.HIGH_PENALTY: _Wording(
        "The penalty on high orders",
        "penalising high orders",
        "Does a penalty on high orders ruin detection?",
        _RUINED,
        _NOT_RUINED,
        _SECOND_SCORE,
    ),
    kinds.LOW_PENALTY: _Wording(
        "The penalty on low orders",
        "penalising low orders",
        "Does a penalty on low orders leave detection intact?",
        _NOT_RUINED,
        _RUINED,
        _SECOND_SCORE,
    ),
    kinds.LABELS: _Wording(
        "Labels",
        "the use of labels",
        "Do class labels in training help detection?",
        "With labels, {who} allowed better detection than the model without them",
        "With labels, {who} allowed worse detection than the model without them",
        "other detectors",
    ),
}
_CUES_QUESTION = "How much of the detection is due to simple differences between the sets, such as brightness?"

_AGREE = "agree with the papers on {subjects}"
_PARTLY_AGREE = "agree with the papers on {subjects} for some models, and cannot tell for the others"
_PARTLY_CONTRADICT = "partly contradict the papers on {subjects}"
_CONTRADICT = "contradict the papers on {subjects}"
_OPEN = "cannot tell whether the papers are right about {subjects}"
_HEADLINE_PHRASES = (_AGREE, _PARTLY_AGREE, _PARTLY_CONTRADICT, _CONTRADICT, _OPEN)

_CLAUSES = {AGREES: ", as the papers claim", CONTRADICTS: ", which contradicts the papers"}
_RELATIONS = {
    AGREES: "agrees with the papers",
    AGREES_IN_PART: "agrees with the papers in part",
    CONTRADICTS: "contradicts the papers",
    NO_SUPPORT: "gives the papers no support",
    CANNOT_TELL: "leaves the papers' claim open",
}
_VERBS = {  # for one, and for several
    HOLDS: ("holds", "hold"),
    FAILS: ("fails", "fail"),
    NEGLIGIBLE: ("finds a change too small to matter", "find a change too small to matter"),
    INCONCLUSIVE: ("is inconclusive", "are inconclusive"),
    PENDING: ("is not measured yet", "are not measured yet"),
}


def main_claims(claims: Table) -> list[Row]:
    """Return the rows that the conclusion rests on, kind by kind: those of the main claims about single methods."""
    rows = [row for kind in kinds.MAIN_KINDS for row in claims.where(kind=kind.name).rows]
    return [row for row in rows if row["method"] not in (AVERAGE, EVERY)]


def study_questions(study: Study, tables: Tables) -> list[str]:
    """Return the questions that a study's methods allow."""
    asked = dict.fromkeys(kinds.KINDS[row["kind"]] for row in main_claims(tables["claims"]))
    questions = [_WORDINGS[kind].question for kind in asked]
    if study.cues:
        questions.append(_CUES_QUESTION)
    return questions or ["How well does each model detect OOD images, and which orders does it rely on?"]


def study_conclusion(study: Study, tables: Tables) -> Conclusion:
    hypotheses = tables["hypotheses"].rows
    claims = main_claims(tables["claims"])
    findings = [Finding("The hypotheses", " ".join(_of_hypotheses(study, hypotheses)))]
    for kind, wording in _WORDINGS.items():
        rows = [row for row in claims if row["kind"] == kind.name]
        sentences = list(_of_claim(study, wording, rows))
        if kind in (kinds.HIGH_PENALTY, kinds.LOW_PENALTY):
            sentences += _of_accuracy(study, rows, tables["detection"])
        findings.append(Finding(wording.topic, " ".join(sentences)))
    findings.append(Finding("Cues", " ".join(_of_cues(study, tables))))
    findings.append(Finding("Limits", " ".join(_limits(study, claims))))

    headline = _headline(study, hypotheses, claims)
    n_measured = len(tables["models"].rows)
    if n_measured < len(study.cells):
        headline += f" That is provisional, since only {n_measured} of the {len(study.cells)} models are measured."
    return Conclusion(headline, [finding for finding in findings if finding.text])


def _headline(study: Study, hypotheses: Sequence[Row], claims: Sequence[Row]) -> str:
    """Say how the results stand to each of the papers' main claims."""
    tests = [(kinds.KINDS[row["kind"]], row["papers"]) for row in claims]
    tests += [(_kind_of(study, study.hypotheses[row["number"] - 1]), row["papers"]) for row in hypotheses]
    subjects: dict[str, list[str]] = {phrase: [] for phrase in _HEADLINE_PHRASES}
    for kind, wording in _WORDINGS.items():
        stances = {stance for tested, stance in tests if tested == kind} - {NO_CLAIM}
        if stances:
            subjects[_headline_phrase(stances)].append(wording.subject)

    parts = []
    for phrase, named in subjects.items():
        if named:
            parts.append(phrase.format(subjects=listed(named)))
    if not parts:
        return "This study tests none of the papers' main claims."
    return "The results " + ". They ".join(parts) + "."


def _headline_phrase(stances: set[str]) -> str:
    if CONTRADICTS in stances:
        return _CONTRADICT if len(stances) == 1 else _PARTLY_CONTRADICT
    if stances & {AGREES, AGREES_IN_PART}:
        return _AGREE if stances == {AGREES} else _PARTLY_AGREE
    return _OPEN


def _kind_of(study: Study, hypothesis: Hypothesis) -> kinds.Kind:
    """Return the main claim that a hypothesis bears on, if the papers claim anything about it."""
    penalised = trait(study.arm(hypothesis.methods[0]).method, "penalises")
    if penalised:
        return kinds.HIGH_PENALTY if penalised == "high" else kinds.LOW_PENALTY
    return kinds.DETECTION if hypothesis.measure is AUROC else kinds.SHIFT


def verdict_counts(rows: Sequence[Row]) -> dict[str, int]:
    verdicts = [row["verdict"] for row in rows]
    return {name: verdicts.count(name) for name in VERDICTS if name in verdicts}


def _of_hypotheses(study: Study, rows: Sequence[Row]) -> Iterator[str]:
    if len(rows) > 1:
        outcomes = [f"{count} {_VERBS[name][count > 1]}" for name, count in verdict_counts(rows).items()]
        yield f"Of the {len(rows)} tests that the study file states, {listed(outcomes)}."
    for row in rows:
        subject = f"Hypothesis {row['number']} {group_name(study, row)}".strip()
        outcome = f'{subject}, "{row["says"]}", {_VERBS[row["verdict"]][0]}'
        if row["papers"] != NO_CLAIM and row["verdict"] != PENDING:
            is_surprising = (row["verdict"], row["papers"]) in ((HOLDS, CONTRADICTS), (FAILS, AGREES))
            yield f"{outcome}, {'but' if is_surprising else 'and'} {_RELATIONS[row['papers']]}."
            if row["papers_reason"]:
                yield row["papers_reason"]
        elif len(rows) == 1:
            yield f"{outcome}. {row['papers_reason']}".strip()

    unclaimed = [row for row in rows if row["papers"] == NO_CLAIM]
    if unclaimed and len(rows) > 1:
        yield _of_unclaimed(unclaimed, len(rows))


def _of_unclaimed(rows: Sequence[Row], n_tests: int) -> str:
    which = "any of these" if len(rows) == n_tests else f"the other {len(rows)}"
    text = f"The papers claim nothing about {which}."
    parts = []
    for leaning, side in (
        (SAME_WAY, "the direction that the papers expect"),
        (OTHER_WAY, "a direction that goes against the papers"),
    ):
        count = sum(row["leaning"] == leaning for row in rows)
        if count:
            parts.append(f"{count} {'finds' if count == 1 else 'find'} a change in {side}")
    return f"{text} With measures of our own, {listed(parts)}." if parts else text


def named_methods(study: Study, rows: Sequence[Row]) -> str:
    """Name the methods of some rows, each with its ID sets and architectures unless it has all of them."""
    groups_by_method = defaultdict(list)
    for row in rows:
        groups_by_method[row["method"]].append(group_name(study, row))
    names = []
    for method, groups in groups_by_method.items():
        name = short_name(study, method)
        is_everywhere = len(groups) == len(study.data) * len(study.models)
        names.append(name if is_everywhere else f"{name} ({', '.join(groups)})")
    return listed(names)


def _of_claim(study: Study, wording: _Wording, rows: Sequence[Row]) -> Iterator[str]:
    """Speak first of the methods that the papers make the claim of, and then of the others."""
    for reason in sorted({row["papers_reason"] for row in rows}):
        alike = [row for row in rows if row["papers_reason"] == reason]
        if reason:
            yield reason
        yield from _outcomes(study, wording, alike)
        yield from _doubts(study, wording, alike)


def _doubts(study: Study, wording: _Wording, rows: Sequence[Row]) -> Iterator[str]:
    unconfirmed = named_methods(study, [row for row in rows if row["survives"] == "no"])
    half_confirmed = named_methods(study, [row for row in rows if row["survives"] == "partly"])
    uneven = named_methods(study, [row for row in rows if row["sets_disagree"]])
    if unconfirmed:
        rest = f". That for {half_confirmed} is confirmed in part" if half_confirmed else ""
        yield f"The result for {unconfirmed} is not confirmed by {wording.controls}{rest}."
    elif half_confirmed:
        yield f"The result for {half_confirmed} is only partly confirmed by {wording.controls}."
    if uneven:
        yield f"For {uneven}, the result is not the same on every OOD set."


def _outcomes(study: Study, wording: _Wording, rows: Sequence[Row]) -> Iterator[str]:
    """Yield a sentence for each verdict among rows of which the papers claim the same."""
    sentences = {
        HOLDS: wording.holds,
        FAILS: wording.fails,
        INCONCLUSIVE: "For {who}, the data cannot tell",
        PENDING: "There is no result yet for {who}",
    }
    for verdict, sentence in sentences.items():
        alike = [row for row in rows if row["verdict"] == verdict]
        if alike:
            text = sentence.format(who=named_methods(study, alike), points=f"{100 * study.margin:g}")
            yield f"{text}{_CLAUSES.get(alike[0]['papers'], '')}."


def _of_accuracy(study: Study, rows: Sequence[Row], detection: Table) -> Iterator[str]:
    """Warn where a penalty that ruins detection also costs much accuracy."""
    for row in rows:
        if row["effect"] is None or row["verdict"] == INCONCLUSIVE or row["effect"].value > -study.margin:
            continue
        of_group = detection.where(dataset=row["dataset"], model=row["model"])
        before, after = (of_group.where(method=name)["accuracy"][0] for name in (study.arms[0].label, row["method"]))
        if after.value < before.value - study.margin:
            yield (
                f"The accuracy of {named_methods(study, [row])} also fell, from {before.value:.0%} to "
                f"{after.value:.0%}, which may be the cause."
            )


def _of_cues(study: Study, tables: Tables) -> Iterator[str]:
    of_baseline = tables["cue_sets"].where(method=study.arms[0].label).rows
    if not of_baseline:
        return
    opening = "Making the sets alike in brightness, contrast and four other cues"
    lowered = [row for row in of_baseline if row["from_cues"].sign > 0]
    if lowered:
        yield f"{opening} clearly lowered the baseline's detection of {_named_sets(study, lowered)}."
    else:
        yield f"{opening} did not clearly lower the baseline's detection of any set."

    ahead = [row for row in tables["cue_gains"].rows if row["from_content"].sign > 0]
    methods_by_sets = defaultdict(list)
    for method in dict.fromkeys(row["method"] for row in ahead):
        sets = _named_sets(study, [row for row in ahead if row["method"] == method])
        methods_by_sets[sets].append(short_name(study, method))
    if ahead:
        leads = [f"{listed(methods)} on {sets}" for sets, methods in methods_by_sets.items()]
        yield f"After that, these were clearly ahead of the baseline: {'; '.join(leads)}."
    elif tables["cue_gains"].rows:
        yield "After that, no method was clearly ahead of the baseline."
    yield "The papers claim nothing about cues."


def _named_sets(study: Study, rows: Sequence[Row]) -> str:
    """Name the OOD sets of some rows, by ID set and architecture unless all of those have the same."""
    sets_by_group = defaultdict(list)
    for row in rows:
        sets_by_group[group_name(study, row)].append(row["set"])
    names = {group: listed(sets) for group, sets in sets_by_group.items()}
    if len(names) == len(study.data) * len(study.models) and len(set(names.values())) == 1:
        return next(iter(names.values()))
    return listed([f"{sets} (trained {group})" for group, sets in names.items()])


def _limits(study: Study, claims: Sequence[Row]) -> Iterator[str]:
    if claims:
        which = "Everything but the hypotheses" if study.hypotheses else "All this"
        yield f"{which} is exploratory: among so many tests, a few may come out clear by chance."
    single = [short_name(study, arm.label) for arm in study.arms if len(arm.seeds) == 1]
    if len(single) == len(study.arms):
        yield "Each method has one seed, so the results are about these particular models, and not about the methods."
    elif single:
        yield f"There is only one seed of {listed(single)}."

    tested = {row["method"] for row in claims if row["papers"] != NO_CLAIM}
    untried = [
        short_name(study, label)
        for label in detectors(study.arms)
        if label in tested and not is_in_the_paper(study.arm(label).method)
    ]
    if untried:
        yield f"The papers did not try {listed(untried)}, but they offer their explanation for all such methods."
    baseline = study.arms[0]
    if tested and baseline.method not in TRAITS:
        yield f"The baseline {baseline.label} is taken to be ordinary training, with which the papers compare."
