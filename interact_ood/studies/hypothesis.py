"""A primary hypothesis, as a study file states it before anything is measured."""

from dataclasses import dataclass

from ..support.errors import InputError, require_known
from .study_file import HypothesisTable, StudyFile

PLAIN, CENTRED, MATCHED, ALL_LOGITS = "log-odds", "centred logit", "common scale", "all centred logits"
EXACT_READINGS = (PLAIN, CENTRED, MATCHED)  # those that claims on a profile are judged under
DEGREE, AUROC = "mean degree", "AUROC"
MEASURES = {  # with their readings, the default first
    "high share": EXACT_READINGS,
    "low share": EXACT_READINGS,
    "log ratio": EXACT_READINGS,
    DEGREE: (PLAIN, ALL_LOGITS),
    AUROC: ("own", "energy"),
}


@dataclass(frozen=True)
class Hypothesis:
    name: str
    says: str
    measure: str
    reading: str
    game: str | None  # an entry of [degrees]
    direction: int
    methods: tuple[str, ...]
    against: str
    of: str  # average, every or some
    data: tuple[str, ...]
    negligible: float


def _game(table: HypothesisTable, measure: str, file: StudyFile, sampled: bool) -> str | None:
    if measure != DEGREE:
        if table.game is not None:
            raise InputError(f"game names an entry of [degrees], which gives no {measure}.", setting="game")
        if sampled and measure != AUROC:
            raise InputError(f"The {measure} needs exact games, and those of [attribute] are sampled.")
        return None
    if table.game is None and sampled:
        return None
    if not file.degrees:
        raise InputError("The mean degree needs a sampled game: add one, such as [degrees.grey].")
    if table.game is None and len(file.degrees) > 1:
        raise InputError(f"Say which entry of [degrees] is meant, as game: {', '.join(file.degrees)}.", setting="game")
    require_known("game", game := table.game or next(iter(file.degrees)), file.degrees, "entry of [degrees]")
    return game


def read_hypothesis(
    name: str, table: HypothesisTable, file: StudyFile, detectors: list[str], sampled: bool
) -> Hypothesis:
    """It is about the `detectors` unless it names its methods."""
    measure = AUROC if table.measure.upper() == AUROC else table.measure
    require_known("measure", measure, MEASURES)
    require_known("reading", reading := table.reading or MEASURES[measure][0], MEASURES[measure])
    against = table.against or next(iter(file.methods))
    methods = table.methods or tuple(label for label in detectors if label != against)
    for key, labels, known in (("against", [against], file.methods), ("methods", methods, file.methods)):
        for label in labels:
            require_known(key, label, known, "entry of [methods]")
    for label in table.data:
        require_known("data", label, file.data, "entry of [data]")
    if not methods or against in methods:
        raise InputError(f"Name the methods to hold against {against}, and not {against} itself.", setting="methods")
    if table.negligible >= 1 and measure != "log ratio":
        raise InputError(
            f"negligible is a fraction: for {table.negligible:g}%, write {table.negligible / 100:g}.",
            setting="negligible",
        )
    game, direction = _game(table, measure, file, sampled), 1 if table.direction == "up" else -1
    says, data = " ".join((table.says or name).split()), table.data or tuple(file.data)
    return Hypothesis(name, says, measure, reading, game, direction, methods, against, table.of, data, table.negligible)
