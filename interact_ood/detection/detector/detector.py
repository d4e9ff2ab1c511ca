"""The detector itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...datasets.image_set import ImageSet
from ...models.classifier import Classifier
from ...reports.intervals import Estimate
from ...reports.table import Table
from ...reports.wording import Caution
from ...support.errors import InputError, spell
from ...support.paths import AnyPath
from ..accuracy import has_the_models_classes
from ..binding import Binder
from ..model_outputs import OutputKind
from ..normalisation import require_the_models_scale
from ..score import BoundScore
from ..scoring import Scoring, score_sets
from .calibration import Calibration
from .splitting import fitted_among

if TYPE_CHECKING:
    from ...reports.report import Report


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Detector:
    """An OOD detector: a model, a score, and a threshold below which an image is flagged.

    `fit_detector` and `load_detector` return it. Printing it states its guarantee on false alarms. `evaluate`, `why`
    and `cues` take it in place of a model.

    Attributes:
        model: The classifier or backbone, with the preprocessing that the detector uses.
        score: The fitted score, which is higher for in-distribution (ID) images. `explain` takes it as a `reward`.
        calibration: Has the `scores` of the images that set the threshold, from the lowest up.
        dataset: The name of the set that those came from.
        notes: What the fit chose or noticed.
        training_keys: A digest of each image that the score was fitted on.
        bits: How many bits of that set's 16-bit files were used, if that was given.
        typical: The model's input for the image with the median score. It is saved only `with_picture`.
        users_score: The score as it was given, if it is not a built-in one.
    """

    model: Classifier
    score: BoundScore
    calibration: Calibration
    dataset: str
    notes: Sequence[str]
    training_keys: np.ndarray
    bits: int | None = None
    typical: np.ndarray | None = None
    users_score: Any = None

    @property
    def threshold(self) -> float:
        """The lowest score that is accepted. An image below it is flagged."""
        return self.calibration.threshold

    @property
    def false_alarms(self) -> float:
        """The share of new ID images that may be flagged, as it was asked for."""
        return self.calibration.false_alarms

    @property
    def false_alarm_rate(self) -> Estimate:
        """The share of new ID images that is flagged on average, with the 95% interval for this one threshold."""
        return self.calibration.rate()

    def check(self, images: Any, *, files: str | Sequence[str] = (), progress: bool = True) -> Table:
        """Return each image's name, score, p_value, whether it is flagged, and its predicted class.

        The table's title says whether more are flagged than the guarantee allows. An image that cannot be read is
        flagged, has no score, and has the reason as its `error`.

        Args:
            images: A file or a folder, a list of those, one picture or array, or any set that `evaluate` takes.
            files: Take only the matching files of a folder, as in `load_dataset`.
        """
        from .checking import Check

        return Check(self, images, files, progress=progress).table()

    def save(self, path: AnyPath, *, with_picture: bool = False) -> Path:
        """Write one file that `load_detector` opens anywhere. `with_picture` adds the `typical` image."""
        from .saving import save_detector

        return save_detector(self, Path(path), with_picture)

    def report(self) -> "Report":
        """Return the guarantee in words, with all that is known of the fit."""
        from .report import detector_report

        return detector_report(self)

    def __repr__(self) -> str:
        return repr(self.report())


def require_no_fitting(score: object, training_images: object, train_limit: int | None, k: int | None) -> None:
    """Refuse the arguments of `evaluate` that a detector has settled."""
    is_usual_score = isinstance(score, str) and score == "own"
    settled = {"training_images": training_images, "train_limit": train_limit, "k": k}
    for name, value in ({"score": None if is_usual_score else score} | settled).items():
        if value is not None:
            raise InputError(f"A detector has its score, and is fitted already: leave out {spell(name)}.", setting=name)


def require_readable_by(detector: Detector, *sets: ImageSet | None) -> None:
    """Refuse sets that would reach the model otherwise than the images that set the threshold did."""
    model = detector.model
    is_guessed = "grey" in model.assumptions or "statistics" in model.assumptions
    for images in sets:
        if images is None:
            continue
        if images.shape is None:
            if model.record.float_shape and (is_guessed or model.input_shape != model.preprocessing.shape):
                problem = f"The detector was fitted on floats, and cannot tell how to make those of {images.name}."
                raise InputError(f"{problem} Give floats that are made in the same way.")
        elif images.shape != model.input_shape:
            problem = f"{images.name} has inputs of shape {images.shape}, but the detector takes {model.input_shape}."
            raise InputError(f"{problem} Give pictures, or floats of that shape.")
        elif "grey" not in model.assumptions:
            require_the_models_scale(model, [images])


def calibration_cautions(detector: Detector, scoring: Scoring) -> list[str]:
    """Caution if the ID images seem to be those that the detector was made from."""
    if scoring.n_left_out or scoring.inside.images.name == detector.dataset:
        return [
            Caution(
                "These ID images seem to include those that set the threshold. Use new ones to test its false alarms."
            )
        ]
    return []


def detector_scoring(
    detector: Detector,
    images: ImageSet,
    sets: Mapping[str, ImageSet],
    *,
    limit: int | None,
    engine: str,
    progress: bool,
    keep: OutputKind | None = None,
) -> Scoring:
    """Score the ID `images` and the OOD `sets`. ID images that the score was fitted on are left out."""
    require_readable_by(detector, images, *sets.values())
    fitted = fitted_among(images, limit, detector.training_keys, progress)
    return score_sets(
        Binder(detector.model, progress=progress, engine=engine),
        images,
        sets,
        [detector.score],
        limit=limit,
        progress=progress,
        own_task=has_the_models_classes(detector.model, images),
        left_out=fitted,
        keep=keep,
    )
