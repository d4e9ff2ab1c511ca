"""`cues`: run the models, and report what they react to."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Literal

from torch import nn

from ...attribution.cues import DEFAULT_LIMIT
from ...attribution.cues.built_in import CueLike, resolve_cues
from ...attribution.cues.filling import filled_cue_run
from ...attribution.cues.job import CueJob
from ...attribution.cues.pairs import Side, require_enough
from ...attribution.cues.pixels import pixel_space
from ...attribution.cues.run import CueRun, CueView
from ...datasets.from_python import Images, as_image_set
from ...datasets.image_set import ImageSet
from ...detection.binding import Binder
from ...detection.cropping import crop_cautions
from ...detection.detector.detector import Detector, calibration_cautions, detector_scoring, require_no_fitting
from ...detection.metrics import threshold_at_95
from ...detection.model_names import named_models
from ...detection.report import left_out_cautions, model_notes, score_note
from ...detection.resolving import ScoreLike, resolve_score
from ...detection.scoring import Scoring, score_sets
from ...detection.sets import Sets, ood_sets
from ...models.classifier import Classifier
from ...reports.report import Report
from ...reports.wording import Caution
from ...store.paths import has_run_suffix
from ...support.errors import InputError, concerning, input_error, spell
from ...support.shards import Shard, check_shard
from .report import cues_report

Models = nn.Module | Sequence[nn.Module] | Mapping[str, nn.Module] | Detector


def cues(
    model: Models,
    images: Images,
    ood: Sets = (),
    *,
    near: Sets = (),
    far: Sets = (),
    shifted: Sets = (),
    score: ScoreLike = "own",
    cue: CueLike | Sequence[CueLike] = (),
    training_images: Images | None = None,
    train_limit: int | None = None,
    k: int | None = None,
    limit: int | None = DEFAULT_LIMIT,
    seed: int = 0,
    engine: Literal["auto", "fast", "dense"] = "auto",
    out: str | PathLike[str] | None = None,
    shard: Shard | None = None,
    progress: bool = True,
) -> Report:
    """Split a detector's AUROC exactly among noise, sharpness, brightness, tint, contrast, saturation and content.

    A cue is *matched* by editing the images until both sets have the same distribution of it. The AUROC is taken with
    every combination of cues matched, and each cue's effect is its Shapley value in that game. What is left with all
    cues matched is called content. That takes about 26 passes an image. All scores are stored, and a later call
    computes only what is missing.

    Args:
        model: As for `evaluate`: one model, a `Detector`, or several models, of which each is compared with the first.
        images, ood, near, far: As for `evaluate`. Each set needs at least 30 different images. Floats must tell how
            they were normalised, by a `Normalize` or by the model's `mean` and `std`.
        shifted: Sets of new ID images, such as those of another camera. For these the answer is which cues cause
            their false alarms. The threshold is the detector's, or else the one that accepts 95% of `images`.
        score, training_images, train_limit, k, engine: As for `evaluate`, but one score.
        cue: Your own cues, each a `Cue` or "file.py:name", which are added to the built-in ones. If you name some of
            the built-in ones here, the others are left out. Each cue about doubles the passes, and there can be nine.
        limit: How many images of each set, which are those that `evaluate` takes. None takes all.
        seed: Of the groups in which the images are matched.
        out: The run's HDF5 file, or a folder, which is ./runs by default. With several models, a folder.
        shard: (i, n): compute only every n-th group, as for `attribute`. The last shard to finish gets the report.
        progress: Show progress bars.

    Returns:
        A report. "sets" has each model's `auroc` and `matched_auroc` on each set, and "cues" each cue's `effect`, from
        0 to 1 like an AUROC, and whether it is clear enough to be `named`. The effect is None for a cue that could not
        be matched. "dividends" has every set of cues, and "together" the largest. "flagged" and "flagged_cues" are the
        same for the share flagged. With several models, "gains" and "gain_cues" split each gain over the first.
        Its `arrays`, as in "resnet18 on svhn", have each group's AUROC in every coalition, whose mean is the AUROC.
    """
    if isinstance(score, list | tuple):
        raise input_error("cues takes one score at a time:", "give one {score}.")
    if seed < 0:
        raise InputError(f"{spell('seed')} must be at least 0, not {seed}.", setting="seed")
    players = resolve_cues(cue)
    share = check_shard(shard)
    inside = as_image_set(images, "ID", kept=True)
    training = None if training_images is None else as_image_set(training_images, "the training set", kept=True)
    sets, shifted_names = _second_sets(inside, ood, near, far, shifted)
    for name, of_set in ({inside.name: inside} | sets).items():
        require_enough(name, min(len(of_set), limit or len(of_set)), limit)
    detector = model if isinstance(model, Detector) else None
    if detector is not None:
        require_no_fitting(score, training_images, train_limit, k)
    wanted = resolve_score(score)
    all_sets = [inside, *sets.values()]
    models = {detector.model.name: detector.model} if detector else named_models(model, *all_sets, training)
    spaces = {name: pixel_space(classifier, all_sets) for name, classifier in models.items()}
    destination = _destination(out, len(models))

    def scoring_of(classifier: Classifier) -> Scoring:
        if detector is not None:
            return detector_scoring(detector, inside, sets, limit=limit, engine=engine, progress=progress)
        binder = Binder(classifier, training, train_limit, k, progress, inside, engine)
        if len(models) > 1:
            binder.require_any_model([wanted])
        return score_sets(binder, inside, sets, [wanted], limit=limit, progress=progress)

    def run_of(name: str) -> CueRun:
        classifier = models[name]
        scoring = scoring_of(classifier)
        id_side = Side(inside.name, scoring.inside)
        others = [Side(set_name, scored) for set_name, scored in scoring.outside.items()]
        for side in (id_side, *others):
            require_enough(side.name, len(side.distinct), limit)
        view = _view(name, classifier, detector, scoring, shifted_names)
        job = CueJob(classifier, scoring.scores[0], spaces[name], players, id_side, others, seed, engine, view)
        return filled_cue_run(job, destination, share, progress)

    runs = {}
    for name in models:
        with concerning(name) if len(models) > 1 else nullcontext():
            runs[name] = run_of(name)
    return cues_report(runs)


def _second_sets(
    inside: ImageSet, ood: Sets, near: Sets, far: Sets, shifted: Sets
) -> tuple[dict[str, ImageSet], list[str]]:
    """Return all second sets by name, and the names of the shifted ones."""
    sets, kinds = ood_sets(inside, ood, near, far, kept=True, shifted=shifted)
    if not sets:
        raise input_error("Give a second set:", "OOD images as {ood}, or new ID images as {shifted}.")
    return sets, [name for name, kind in kinds.items() if kind == "shifted"]


def _destination(out: str | PathLike[str] | None, n_models: int) -> Path | None:
    """Return the file of a lone run, or the folder in which each run is named after its work."""
    if out is None:
        return None
    path = Path(out)
    if not has_run_suffix(path):
        if path.is_file():
            raise InputError(f"{spell('out')} names a folder, or a run that ends in .h5, and not {out}.", setting="out")
        path.mkdir(parents=True, exist_ok=True)
    elif n_models > 1:
        problem = f"Each model gets a run of its own, so {spell('out')} names a folder, and not a file like {out}."
        raise InputError(problem, setting="out")
    return path


def _view(label: str, model: Classifier, detector: Detector | None, scoring: Scoring, shifted: list[str]) -> CueView:
    (score,) = scoring.scores
    inside = scoring.inside.images
    sets = [inside, *(scored.images for scored in scoring.outside.values())]
    notes = [f"The score is {score.name}.", score_note(score), *model_notes(model, inside), *crop_cautions(model, sets)]
    notes += left_out_cautions(scoring)
    if detector is not None and shifted:
        notes += calibration_cautions(detector, scoring)
    return CueView(
        label=label,
        threshold=threshold_at_95(scoring.inside.scores[score.name]) if detector is None else detector.threshold,
        has_own_threshold=detector is not None,
        shifted=shifted,
        notes=[note for note in notes if note and not isinstance(note, Caution)],
        cautions=[note for note in notes if isinstance(note, Caution)],
    )
