"""What a detector says of itself."""

from ...reports.report import Report
from ...reports.table import Table
from ...reports.wording import Caution
from .. import score_words
from ..report import model_facts, model_notes, score_note
from .detector import Detector


def guarantee(detector: Detector) -> list[str]:
    rate = detector.false_alarm_rate
    score = detector.score
    fit = f" That score was fitted on {score.fitted_on}." if score.training else ""
    if score.built_in == "knn":
        fit += " It is lower the further an image's features are from the nearest of those."
    held_out = f"{len(detector.calibration.scores):,} {'other images' if fit else 'images'}"
    return [
        f"The detector flags an image if its {score_words(score.record())} is below {detector.threshold:.4g}.{fit}",
        f"Of new images like those of {detector.dataset}, it wrongly flags at most {100 * detector.false_alarms:g}% on "
        f"average. The threshold was set on {held_out}. Allowing for the luck of that sample, this detector's "
        f"true rate is from {100 * (rate.low or 0):.2g}% to {100 * (rate.high or 1):.2g}% (95% interval).",
    ]


def detector_report(detector: Detector) -> Report:
    notes = model_notes(detector.model)
    notes += filter(None, [score_note(detector.score), *detector.notes])
    unknown = "How many OOD images it catches is not known yet."
    notes.append(Caution(f"{unknown} To measure that, give evaluate this detector and some such images."))

    row = {
        "score": detector.score.name,
        "threshold": detector.threshold,
        "false_alarms": detector.false_alarms,
        "false_alarm_rate": detector.false_alarm_rate,
        "calibration_images": len(detector.calibration.scores),
        "dataset": detector.dataset,
    }
    table = Table("Threshold", {}, [row])
    (facts,) = table.flat_rows()
    facts |= {"model": model_facts(detector.model), "scores": [detector.score.record()]}
    arrays = {"calibration": detector.calibration.scores}
    return Report("fit", guarantee(detector), {"threshold": table}, notes, facts, arrays)
