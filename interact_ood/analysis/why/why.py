"""Name the kinds of image that a detector gets wrong, and explain its decisions on some of them."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

from torch import nn

from ...attribution.baselines import BaselineLike
from ...attribution.regions import PlayersLike
from ...datasets.from_python import Images, as_image_set
from ...datasets.image_set import ImageSet
from ...datasets.items import is_single_image
from ...datasets.loading import load_images
from ...detection import FPR95_CONVENTIONS, score_words
from ...detection.adaptation import adapt_to_sets
from ...detection.binding import Binder
from ...detection.detector.detector import Detector, require_no_fitting, require_readable_by
from ...detection.resolving import ScoreLike, resolve_scores
from ...detection.sets import Sets, ood_sets
from ...games.sampling import DEFAULT_BUDGET, DEFAULT_KEEP
from ...models.classifier import Classifier
from ...reports.report import Report
from ...support.errors import InputError, input_error, require_known, spell
from . import DEFAULT_BASELINE
from .choice import Choice, chosen_errors
from .examination import Examination
from .findings import why_report
from .forecast import announce_cases, announce_work
from .gallery import Gallery
from .games import Games
from .judging import Inputs, Judged, judge_by_detector, judge_by_scores
from .surveys import surveys_of


def why(
    model: Classifier | nn.Module | Detector,
    images: Images | None = None,
    ood: Sets = (),
    *,
    near: Sets = (),
    far: Sets = (),
    score: ScoreLike | Sequence[ScoreLike] = "own",
    image: Any = None,
    cases: int = 3,
    worst: bool = False,
    players: PlayersLike = None,
    budget: int = DEFAULT_BUDGET,
    keep: float = DEFAULT_KEEP,
    baseline: BaselineLike = DEFAULT_BASELINE,
    seed: int = 0,
    positive: Literal["id", "ood"] = "id",
    training_images: Images | None = None,
    train_limit: int | None = None,
    k: int | None = None,
    limit: int | None = None,
    engine: Literal["auto", "fast", "dense"] = "auto",
    progress: bool = True,
) -> Report:
    """Find the kinds of image that a detector gets wrong. Unless it brings a threshold, 95% of the ID images pass.

    In each set, a group is images with similar features that have more errors than the rest. Groups are found on one
    half of the set, around centres that start as those of k-means and move towards errors. They are kept if Fisher's
    test confirms them on the other half, and their rates are of that half. If errors are unrelated to the features, a
    set gets a group at most 5% of the time.

    A case is one error that stands for a group. It gets a heat map, and the fewest patches found whose masking flips
    the decision. The search tries masking the most helpful patch again and again, masking in the order of the heat
    map, and the coalitions already played. Then it drops patches until none can be spared. The same search runs on a
    control: the image with the nearest score that rightly gets the same decision.

    `report.save` writes a figure, or with .html a page.

    Args:
        model: As for `evaluate`, or a `Detector`, whose score and threshold are then used.
        images: The ID set. A `Detector` needs none to explain an `image`.
        score: One or a list, of any kind that `evaluate` takes. The first is explained, and the others are compared
            with it on each group. Its numbers are those of `explain` with that `reward`: "msp" is the top
            probability, and "own" its log-odds for a model that detects by it.
        image: Make these the cases: one image or several, as files, pictures or floats.
        cases: How many errors of each set to explain. With 0 there are only groups, which take one pass an image.
        worst: Explain the errors furthest across the threshold, in place of typical ones.
        players: As for `explain`; by default all patches of an 8x8 grid.
        budget, keep: Of each sampled game, as for `explain`. The search for a flip takes more passes.
        baseline: The mask, which is what hidden patches show: any of `explain`, or "typical" for the ID image with
            the median score.
        seed: Fixes the halves, the clusters and the coalitions.
        training_images: As for `evaluate`. The nearest of them are shown with each group and case, and misses that
            are near-copies of them are named. Without them, the nearest accepted ID images are shown.

    The other arguments are those of `evaluate`.

    Returns:
        A report. Its tables are "groups"; the error rates by "labels" and by "predicted" class; the other scores as
        "alternatives"; near-"copies"; "cases" and their "strongest" effects; and "metrics" and "scores" as from
        `evaluate`, the latter with each image's group. Its `facts` have the "threshold", and its `arrays` each case's
        effects and pairs, as in "effects of A".
    """
    require_known("positive", positive, FPR95_CONVENTIONS, "FPR95 convention")
    scores = resolve_scores(score)
    if isinstance(model, list | tuple | dict):
        raise input_error("why explains one detector at a time:", "give one {model}.")
    if not scores:
        raise input_error("Give at least one {score}.")
    if cases < 0:
        raise InputError(f"{spell('cases')} must be at least 0, not {cases}.", setting="cases")
    games = Games.of(players, budget, keep, seed, baseline)

    detector = model if isinstance(model, Detector) else None
    inputs = _inputs(detector, images, ood, near, far, image, limit)
    if inputs.given is not None and not cases:
        raise input_error("Given images are explained as cases, so leave out {cases}.", cases=0)
    if detector is None:
        training = None if training_images is None else as_image_set(training_images, "the training set", kept=True)
        classifier = adapt_to_sets(model, *inputs.sets, training, inputs.given)
        binder = Binder(classifier, training, train_limit, k, progress, inputs.inside, engine)
    else:
        require_no_fitting(score, training_images, train_limit, k)
        require_readable_by(detector, *inputs.sets, inputs.given)
        binder = Binder(detector.model, progress=progress, engine=engine)
    if games.is_typical and detector and not inputs.sets and detector.typical is None:
        raise input_error(
            "This detector holds no typical image.", "Choose another mask with {baseline}, or give an ID set."
        )
    if cases:
        games.require_playable(binder.model)

    if progress:
        n_cases = cases * len(inputs.sets) if inputs.given is None else len(inputs.given)
        announce_work(binder, inputs.sets, limit, games, n_cases)
    if detector is None:
        judged = judge_by_scores(binder, scores, inputs, positive, progress)
        if training_images is not None and binder.training is None:
            warnings.warn("The training images are not used, since some of them are in the ID set.", stacklevel=2)
    else:
        judged = judge_by_detector(binder, detector, inputs, positive, progress)
    examination = _examine(judged, games, cases, worst, progress)
    facts = {**judged.facts, "threshold": judged.threshold, "score": judged.score.name, **games.facts(binder.model)}
    return why_report(examination, judged.tables(examination.groups), judged.notes, facts, games.method_text())


def _inputs(
    detector: Detector | None, images: Images | None, ood: Sets, near: Sets, far: Sets, image: Any, limit: int | None
) -> Inputs:
    inside = None if images is None else as_image_set(images, "ID", kept=True)
    given = _own_images(image, detector.bits if detector else None)
    if inside is not None:
        return Inputs(inside, *ood_sets(inside, ood, near, far, kept=True), given, limit)
    has_sets = any(not isinstance(sets, list | tuple | dict) or sets for sets in (ood, near, far))
    if detector is None or given is None or has_sets:
        problem = "Only a fitted detector can explain single images without any set."
        raise input_error(problem, "Give the ID images as {images}.")
    return Inputs(None, {}, {}, given, limit)


def _examine(judged: Judged, games: Games, n_cases: int, worst: bool, progress: bool) -> Examination:
    """Survey the sets, and then explain the cases, which take far longer."""
    surveys = surveys_of(judged, games.sampling.seed, progress)
    groups = [group for survey in surveys for group in survey.groups]
    copies = [copy for survey in surveys for copy in survey.near_copies]
    examination = Examination(
        surveys=surveys,
        cases=[],
        gallery=Gallery(judged.model, judged.sets, groups, copies, progress),
        inside=judged.inside_scores,
        threshold=judged.threshold,
        n_calibration=None if judged.detector is None else len(judged.detector.calibration.scores),
        score_name=score_words(judged.score.record(), judged.is_probability),
        masked_by=games.mask_words(judged),
        has_training=judged.known is not None and judged.known.are_training,
    )
    if judged.given is None:
        chosen = [choice for decisions in judged.sets for choice in chosen_errors(decisions, groups, n_cases, worst)]
    else:
        chosen = [Choice(judged.given, place) for place in range(len(judged.given.index))]
    if not chosen:
        return examination
    examiner = games.examiner(judged)
    if progress:
        announce_cases(examination, examiner, len(chosen))
    return replace(examination, cases=examiner.cases(chosen, progress))


def _own_images(image: Any, bits: int | None) -> ImageSet | None:
    """Return the set that the `image` argument gives, or None if it gives no image."""
    if isinstance(image, str | PathLike) or is_single_image(image):
        image = [image]
    is_list = isinstance(image, list | tuple)
    if image is None or (is_list and not image):
        return None
    if is_list and all(isinstance(file, str | PathLike) for file in image):
        files = load_images(image, bits=bits)
        for index in range(len(files)):
            files[index]  # an unreadable one is refused before the sets are scored
        return files
    return as_image_set(image, "given", kept=True)
