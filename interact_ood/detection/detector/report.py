"""What a detector says of itself."""

from ...reports.report import Report
from ...reports.table import Table
from ...reports.wording import Caution
from ..report import model_facts, score_note
from .detector import Detector

_LOOSE = 1.5  # times the rate asked: an upper end beyond that is worth more images


def guarantee(detector: Detector) -> list[str]:
    rate = detector.false_alarm_rate
    count = len(detector.calibration.scores)
    return [
        f"The detector flags an image whose {detector.score.name.removeprefix('own: ')} score is below "
        f"{detector.threshold:.4g}.",
        f"Of new images like those of {detector.dataset}, it wrongly flags at most {100 * detector.false_alarms:g}% on "
        f"average. This threshold rests on {count:,} images, so its own rate is from {100 * (rate.low or 0):.2g}% to "
        f"{100 * (rate.high or 1):.2g}% (95% interval).",
    ]


def detector_report(detector: Detector) -> Report:
    about, notes = model_facts(detector.model)
    if detector.model.record.float_shape is None:
        notes.append(f"Pictures are resized: {detector.model.preprocessing.resizing()}.")
    notes += filter(None, [score_note(detector.score), *detector.notes])
    rate = detector.false_alarm_rate
    if rate.high is not None and rate.high > _LOOSE * detector.false_alarms:
        notes.append(Caution("More images would narrow that interval."))
    notes.append(Caution("How many OOD images it catches is not known from ID images. To measure that, use evaluate."))

    row = {
        "score": detector.score.name,
        "threshold": detector.threshold,
        "false_alarms": detector.false_alarms,
        "false_alarm_rate": rate,
        "calibration_images": len(detector.calibration.scores),
        "dataset": detector.dataset,
    }
    table = Table("Threshold", {}, [row])
    (facts,) = table.flat_rows()
    facts |= {"model": about, "scores": [detector.score.record()]}
    arrays = {"calibration": detector.calibration.scores}
    return Report("fit", guarantee(detector), {"threshold": table}, notes, facts, arrays)
