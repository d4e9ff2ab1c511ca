"""What a report calls a study's methods, ID sets and architectures."""

from dataclasses import dataclass

from ...reports.table import Row
from ...support.text import counted
from ...training.traits import DESCRIPTIONS
from ..definition import Arm, Study, nulls
from .judgement import ALL, AVERAGE

_SEVERAL_METHODS = {AVERAGE: "the average of the methods", ALL: "the methods taken together"}


@dataclass(frozen=True)
class Introduction:
    """How the page presents one entry of [methods]."""

    label: str
    full_name: str
    idea: str
    origin: str  # where its models come from


def short_name(study: Study, label: str) -> str:
    """Return a method's name in a sentence. An entry that the file has named itself keeps that name."""
    methods = {arm.label: arm.method for arm in study.arms}
    if label not in methods:
        return _SEVERAL_METHODS.get(label, label)
    if methods[label] == label and label in DESCRIPTIONS:
        return DESCRIPTIONS[label].short_name or label
    return label


def full_name(arm: Arm) -> str:
    if arm.full_name:
        return arm.full_name
    return DESCRIPTIONS[arm.method].full_name if arm.method in DESCRIPTIONS else arm.label


def group_name(study: Study, row: Row) -> str:
    """Return a phrase such as "on cifar10" for a row's ID set and architecture, or nothing if there is only one."""
    parts = []
    if len(study.models) > 1:
        parts.append(f"with {row['model']}")
    if len(study.data) > 1:
        parts.append(f"on {row['dataset']}")
    return " ".join(parts)


def introductions(study: Study) -> list[Introduction]:
    """Return those of all methods, the baseline first."""
    return [Introduction(arm.label, full_name(arm), _idea(study, arm), _origin(study, arm)) for arm in study.arms]


def _idea(study: Study, arm: Arm) -> str:
    if arm.label in nulls(study.arms):
        return "A second model of the baseline's method. It shows how much two models differ without any new method."
    if arm.method in DESCRIPTIONS:
        return DESCRIPTIONS[arm.method].idea
    return f"A method of this study's own, defined by {arm.method}." if arm.training else ""


def _origin(study: Study, arm: Arm) -> str:
    if arm.training is None:
        return f"Loaded from {arm.checkpoint}."
    of_baseline = study.arms[0].training
    shared = of_baseline.constants if of_baseline else {}
    own = [f"{name} = {value}" for name, value in arm.training.constants.items() if shared.get(name) != value]
    times = "once" if len(arm.seeds) == 1 else counted(len(arm.seeds), "time")
    return f"Trained {times}, with {', '.join(own)}." if own else f"Trained {times}."
