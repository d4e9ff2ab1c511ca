"""The confirmed groups of errors, and what describes each."""

from dataclasses import dataclass

import numpy as np

from ...detection.metrics import proportion
from ...models.classifier import Classifier
from ...reports.intervals import Estimate
from .decisions import Common, Decisions, commonest
from .grouping import Candidate, candidate_groups
from .resemblance import Example, KnownImages, example_of

PICTURES = 8  # of a group

_MOST_LABELS = 3
_ENOUGH_LABELS = 0.8  # of a group: once its commonest labels cover that, no more are named
_RARE_LABEL = 0.2  # of the commonest label's share


@dataclass(frozen=True, eq=False)
class Group:
    """Similar images of one set, which the detector gets wrong more often than the rest of it.

    Attributes:
        number: Counted from 1 over all sets.
        members: Their places in the set.
        measured: The places of those that had no part in finding it. The three rates rest on that half of the set.
        error_rate, rest_rate: In the group, and outside it.
        share: Its part of all the set's errors.
        predicted: The class that its errors are most often taken for, if the model has classes.
        labels: The commonest among its members.
        typical: The places of its errors, the most typical first.
        pictures: The first few of those.
        nearest: The known images nearest to the middle of its errors.
    """

    number: int
    set_name: str
    kind: str
    members: np.ndarray
    measured: np.ndarray
    error_rate: Estimate
    rest_rate: Estimate
    share: Estimate
    predicted: Common | None
    labels: list[Common]
    typical: np.ndarray
    pictures: list[Example]
    nearest: list[Example]


def groups_of(model: Classifier, sets: list[Decisions], known: KnownImages, seed: int) -> list[Group]:
    """Return the groups of all sets, numbered in that order."""
    groups: list[Group] = []
    for decisions in sets:
        for candidate in candidate_groups(decisions.vectors, decisions.wrong, seed):
            if candidate.confirmed:
                groups.append(_described(len(groups) + 1, candidate, decisions, model, known))
    return groups


def _described(number: int, candidate: Candidate, decisions: Decisions, model: Classifier, known: KnownImages) -> Group:
    wrong = decisions.wrong
    errors = candidate.members[wrong[candidate.members]]
    middle = decisions.vectors[errors].mean(axis=0)
    predicted = next(iter(commonest(decisions.predicted[errors], 1)), None)
    labels = _leading_labels(decisions.labels[candidate.members])
    typical = _by_typicality(errors, decisions, middle, predicted, labels)
    measured_errors = int(wrong[candidate.measured].sum())
    return Group(
        number=number,
        set_name=decisions.name,
        kind=decisions.kind,
        members=candidate.members,
        measured=candidate.measured,
        error_rate=decisions.error_rate(candidate.measured),
        rest_rate=decisions.error_rate(candidate.rest),
        share=proportion(measured_errors, measured_errors + int(wrong[candidate.rest].sum())),
        predicted=predicted,
        labels=labels,
        typical=typical,
        pictures=[
            example_of(model, decisions.images, int(decisions.index[place]), decisions.labels[place])
            for place in typical[:PICTURES]
        ],
        nearest=known.nearest(middle),
    )


def _leading_labels(labels: np.ndarray) -> list[Common]:
    leading: list[Common] = []
    for label in commonest(labels, _MOST_LABELS):
        is_needed = sum(earlier.share for earlier in leading) < _ENOUGH_LABELS
        if not leading or (is_needed and label.share >= _RARE_LABEL * leading[0].share):
            leading.append(label)
    return leading


def _by_typicality(
    errors: np.ndarray, decisions: Decisions, middle: np.ndarray, predicted: Common | None, labels: list[Common]
) -> np.ndarray:
    """Order a group's errors from its middle outwards. The first, which becomes its case, also fits its description."""
    ordered = errors[np.argsort(-decisions.vectors[errors] @ middle, kind="stable")]
    fits = np.zeros(len(ordered), int)
    if predicted:
        fits += decisions.predicted[ordered] == predicted.name
    if labels:
        fits += decisions.labels[ordered] == labels[0].name
    first = fits.argmax()
    return np.r_[ordered[first], np.delete(ordered, first)]
