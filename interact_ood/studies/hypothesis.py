"""A primary hypothesis, as a study file states it before anything is measured."""

from dataclasses import dataclass
from typing import Literal

from ..analysis.comparison import DOWN, UP
from ..analysis.measures import (
    ALL_LOGITS,
    CENTRED_LOGIT,
    COMMON_SCALE,
    HIGH_SHARE,
    LOG_RATIO,
    LOW_SHARE,
    MEAN_DEGREE,
    REWARD,
    Measure,
)
from ..analysis.statistics.statistic import IntervalRule
from ..support.errors import InputError, require_known
from .study_file import HypothesisTable, StudyFile

AUROC = Measure("AUROC", spec="+.1%")  # its readings are the scores

# The readings under which claims are judged. The first gives the verdict, and the others are its controls.
EXACT_READINGS = (REWARD, CENTRED_LOGIT, COMMON_SCALE)
SAMPLED_READINGS = (REWARD, ALL_LOGITS)
DETECTION_SCORES = ("own", "energy")
_READINGS: dict[Measure, tuple[str, ...]] = {
    HIGH_SHARE: EXACT_READINGS,
    LOW_SHARE: EXACT_READINGS,
    LOG_RATIO: EXACT_READINGS,
    MEAN_DEGREE: SAMPLED_READINGS,
    AUROC: DETECTION_SCORES,
}
_LOG_ODDS = "log-odds"


def reading_name(reading: str) -> str:
    """Return what a study's files and reports call a reading. Its reward is always the log-odds."""
    return _LOG_ODDS if reading == REWARD else reading


def reading_named(name: str) -> str:
    return REWARD if name == _LOG_ODDS else name


@dataclass(frozen=True)
class Hypothesis:
    """One entry of [hypotheses], with its defaults filled in."""

    name: str
    says: str
    measure: Measure
    reading: str
    game: str | None  # an entry of [degrees]
    direction: int
    methods: tuple[str, ...]
    against: str
    of: Literal["average", "every", "some"]
    data: tuple[str, ...]
    negligible: float
    interval: IntervalRule


def read_hypothesis(
    name: str, table: HypothesisTable, file: StudyFile, detectors: list[str], sampled: bool
) -> Hypothesis:
    """Check an entry of [hypotheses]. It is about the `detectors` unless it names its methods."""
    measure = _measure(table)
    reading = _reading(table, measure)
    against = table.against or next(iter(file.methods))
    methods = table.methods or tuple(label for label in detectors if label != against)
    _require_methods(against, methods, file)
    for label in table.data:
        require_known("data", label, file.data, "entry of [data]")
    if table.negligible >= 1 and measure is not LOG_RATIO:
        raise InputError(
            f"negligible is a fraction: for {table.negligible:g}%, write {table.negligible / 100:g}.",
            setting="negligible",
        )
    return Hypothesis(
        name=name,
        says=" ".join((table.says or name).split()),
        measure=measure,
        reading=reading,
        game=_game(table, measure, file, sampled),
        direction=UP if table.direction == "up" else DOWN,
        methods=methods,
        against=against,
        of=table.of,
        data=table.data or tuple(file.data),
        negligible=table.negligible,
        interval=table.interval,
    )


def _measure(table: HypothesisTable) -> Measure:
    by_name = {measure.name: measure for measure in _READINGS}
    name = AUROC.name if table.measure.upper() == AUROC.name else table.measure
    require_known("measure", name, by_name)
    return by_name[name]


def _reading(table: HypothesisTable, measure: Measure) -> str:
    names = [reading_name(reading) for reading in _READINGS[measure]]
    name = table.reading or names[0]
    require_known("reading", name, names)
    return reading_named(name)


def _require_methods(against: str, methods: tuple[str, ...], file: StudyFile) -> None:
    require_known("against", against, file.methods, "entry of [methods]")
    for label in methods:
        require_known("methods", label, file.methods, "entry of [methods]")
    if not methods or against in methods:
        raise InputError(
            f"In methods, list the entries to compare with {against}, and not {against} itself.", setting="methods"
        )


def _game(table: HypothesisTable, measure: Measure, file: StudyFile, sampled: bool) -> str | None:
    """Return the entry of [degrees] that is meant, or None for the game of [attribute]."""
    if measure is not MEAN_DEGREE:
        if table.game is not None:
            raise InputError(
                f'A game of [degrees] gives no {measure.name}: remove game, or set measure = "mean degree".',
                setting="game",
            )
        if sampled and measure is not AUROC:
            raise InputError(
                f'The {measure.name} needs exact games, and those of [attribute] are sampled. Set measure = "mean '
                'degree", or remove budget, keep and players = "all" from [attribute].',
                setting="measure",
            )
        return None
    if table.game is None and sampled:
        return None
    if not file.degrees:
        raise InputError("The mean degree needs a sampled game: add a table such as [degrees.grey].", setting="degrees")
    if table.game is None and len(file.degrees) > 1:
        raise InputError(
            f"Set game to the entry of [degrees] that is meant: {', '.join(file.degrees)}.", setting="game"
        )
    game = table.game or next(iter(file.degrees))
    require_known("game", game, file.degrees, "entry of [degrees]")
    return game
