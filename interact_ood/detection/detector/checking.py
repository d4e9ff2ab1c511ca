"""A detector's verdicts on new images, a part at a time."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from ...datasets.class_rule import class_names_of
from ...datasets.from_python import as_image_set
from ...datasets.image_set import NO_LABEL, ImageSet
from ...datasets.items import is_single_image
from ...datasets.loading import SET_SUFFIXES, load_dataset
from ...datasets.streams import PART, FileStream
from ...reports.intervals import LEVEL
from ...reports.table import Row, Table, table_columns
from ...support.errors import InputError, input_error
from ...support.progress import progress_bar
from ...support.text import counted
from ..binding import Binder
from ..cropping import crop_cautions
from ..inference import Unreadable
from ..scoring import ScoredSet, Scorer
from .detector import Detector, require_readable_by

_EMPTY_ROW = dict.fromkeys(("name", "score", "p_value", "flagged", "predicted", "predicted_name", "error"))


def _source(images: Any, patterns: Sequence[str], bits: int | None) -> FileStream | ImageSet:
    if isinstance(images, Iterator):  # as `Path.glob` gives
        images = list(images)
    if isinstance(images, str | PathLike) or is_single_image(images):
        images = [images]
    if isinstance(images, list | tuple) and not images:
        raise InputError("There are no images.")
    if isinstance(images, list | tuple) and all(isinstance(path, str | PathLike) for path in images):
        return _of_paths([Path(path).expanduser() for path in images], patterns, bits)
    if patterns:
        raise input_error(
            "Patterns choose among the files of a folder, and these images are not one.", "Leave out {files}."
        )
    return as_image_set(images, "this batch")


def _of_paths(paths: list[Path], patterns: Sequence[str], bits: int | None) -> FileStream | ImageSet:
    whole_sets = [path for path in paths if path.suffix.lower() in SET_SUFFIXES and path.is_file()]
    if not whole_sets:
        return FileStream(paths, patterns, bits)
    if len(paths) > 1:
        raise InputError(f"{whole_sets[0]} is a whole set, not one image. Check it without any other path.")
    return load_dataset(paths[0], files=patterns)


class Check:
    """The verdicts on some images. Iterating gives their rows in parts, in order, and keeps count of them.

    The arguments are those of `Detector.check`. `bits` is by default that of the images that set the threshold.
    """

    def __init__(
        self,
        detector: Detector,
        images: Any,
        files: str | Sequence[str] = (),
        *,
        bits: int | None = None,
        engine: str = "auto",
        progress: bool = True,
    ) -> None:
        self.detector = detector
        self.n_scored = 0
        self.n_below = 0
        self.n_unreadable = 0
        self.cautions: list[str] = []
        self._source = _source(images, [files] if isinstance(files, str) else files, bits or detector.bits)
        self._scorer = Scorer(Binder(detector.model, engine=engine), [detector.score])
        self._progress = progress

    def __iter__(self) -> Iterator[list[Row]]:
        with progress_bar("Checking", len(self._source), self._progress) as bar:
            for number, (images, chosen) in enumerate(self._parts()):
                if number == 0:
                    require_readable_by(self.detector, images)
                    self.cautions = crop_cautions(self.detector.model, [images], with_advice=False)
                unreadable: Unreadable = {}
                rows = self._scored_rows(self._scorer.of_some(images, chosen, self._progress, unreadable))
                for index, reason in unreadable.items():
                    rows[index] = _EMPTY_ROW | {"name": images.names[index], "flagged": True, "error": reason}
                self.n_unreadable += len(unreadable)
                bar.clear()  # so that the caller may print
                yield [rows[index] for index in chosen]
                bar.update(len(chosen))

    def _parts(self) -> Iterator[tuple[ImageSet, range]]:
        source = self._source
        if isinstance(source, FileStream):
            return ((images, range(len(images))) for images in source)
        return ((source, range(start, min(start + PART, len(source)))) for start in range(0, len(source), PART))

    def _scored_rows(self, scored: ScoredSet) -> dict[int, Row]:
        detector = self.detector
        scores = scored.scores[detector.score.name]
        p_values = detector.calibration.p_values(scores)
        classes = class_names_of(detector.model.classes, self._scorer.n_logits) or ()
        rows = {}
        columns = (scored.index, scores, p_values, scored.predicted)
        for index, score, p_value, predicted in zip(*(column.tolist() for column in columns), strict=True):
            flagged = score < detector.threshold
            row = _EMPTY_ROW | {"name": scored.images.names[index], "score": score, "p_value": p_value}
            row["flagged"] = flagged
            if predicted != NO_LABEL:
                row["predicted"] = predicted
                row["predicted_name"] = classes[predicted] if predicted < len(classes) else str(predicted)
            rows[index] = row
            self.n_below += flagged
        self.n_scored += len(scores)
        return rows

    def facts(self) -> dict[str, Any]:
        """Return the counts so far. The batch's p-value is the chance that as many ID images would be flagged."""
        p_value = self.detector.calibration.chance_of(self.n_below, self.n_scored)
        return {
            "threshold": self.detector.threshold,
            "false_alarms": self.detector.false_alarms,
            "n_images": self.n_scored + self.n_unreadable,
            "n_flagged": self.n_below + self.n_unreadable,
            "n_unreadable": self.n_unreadable,
            "batch_p_value": p_value,
            "exceeds_guarantee": p_value < 1 - LEVEL,
        }

    def answer(self) -> list[str]:
        facts = self.facts()
        sentences = []
        if self.n_scored:
            sentences.append(
                f"Flagged: {self.n_below:,} of {counted(self.n_scored, 'image')}, "
                f"with a score below {self.detector.threshold:.4g}."
            )
        if self.n_scored > 1:
            rate = f"{100 * self.detector.false_alarms:g}%"
            p_value = facts["batch_p_value"]
            chance = f"p = {p_value:.2g}" if p_value >= 1e-4 else "p < 0.0001"
            if facts["exceeds_guarantee"]:
                sentences.append(
                    f"That is too many to be false alarms at a rate of {rate} ({chance}), so these images are not all "
                    f"like those of {self.detector.dataset}."
                )
            else:
                sentences.append(f"False alarms at a rate of {rate} could explain that many ({chance}).")
        if self.n_unreadable:
            sentences.append(f"{counted(self.n_unreadable, 'image')} cannot be read, and so cannot be accepted.")
        return sentences

    def table(self) -> Table:
        rows = [row for part in self for row in part]
        columns = table_columns("name", score=".4g", p_value=("p-value", ".3g"), flagged="")
        if not self.detector.model.is_backbone:
            columns["predicted_name"] = ("predicted", "")
        return Table(" ".join([*self.answer(), *self.cautions]), columns, rows)
