"""Fit a score, and set its threshold on images that the fit never saw."""

from dataclasses import replace
from typing import Literal

import numpy as np
from torch import nn

from ...datasets.from_python import Images, as_image_set
from ...datasets.image_set import ImageSet
from ...datasets.members import same_images
from ...models.classifier import Classifier
from ...reports.wording import Caution
from ...support.errors import InputError, input_error, spell
from ...support.text import counted, some_of
from ...support.validation import validated
from ..accuracy import checked_accuracy, has_the_models_classes, labels_for
from ..adaptation import adapt_to_sets
from ..binding import Binder, usual_k
from ..cropping import crop_cautions
from ..feature_scores import FEATURE_SCORES
from ..inference import warn_of_enlarging
from ..normalisation import require_plausible_statistics
from ..resolving import ScoreLike, is_detector, may_need_training, resolve_scores
from ..scoring import ScoredSet, Scorer
from . import DEFAULT_FALSE_ALARMS
from .calibration import Calibration, require_a_rate
from .detector import Detector
from .splitting import Split, require_enough, split_images

_IMAGES_PER_NEIGHBOUR = 1000  # as with the 50th neighbour among CIFAR's 50,000 images


def fit_detector(
    model: Classifier | nn.Module,
    images: Images,
    score: ScoreLike | None = None,
    training_images: Images | None = None,
    false_alarms: float = DEFAULT_FALSE_ALARMS,
    *,
    k: int | None = None,
    limit: int | None = None,
    train_limit: int | None = None,
    seed: int = 0,
    engine: Literal["auto", "fast", "dense"] = "auto",
    progress: bool = True,
) -> Detector:
    """Make a detector from in-distribution (ID) images alone.

    No OOD images are needed: the threshold is set so that at most the share `false_alarms` of new ID images is flagged,
    on average.

    A classifier usually crops its input, but what makes an image unusual can be anywhere. So if a built-in score of
    features, such as "knn", is used on images that are not of the model's classes, the model sees all of each image,
    squashed to its input size. A resizing that you have chosen with `assume` is kept.

    Args:
        model: As for `evaluate`. The detector shares its network.
        images: ID images that the model was not trained on, in any form that `evaluate` takes. They set the threshold.
            Copies of an image count once.
        score: One score, of any kind that `evaluate` takes. By default the model's own if the images are labelled with
            its classes or if it is zero-shot, and otherwise "knn".
        training_images: What the score is fitted on, if it needs that. By default about half of `images`.
        false_alarms: The share of new ID images that may be flagged, on average.
        k: Which neighbour's distance is kNN's score. By default one for each 1,000 training images, from 1 to 50.
        limit: Use only this many of `images`, drawn at random.
        train_limit: Fit on only this many images, balanced over classes.
        seed: Fixes which images set the threshold, and which `limit` draws.
    """
    require_a_rate(validated(float, false_alarms, "false_alarms"))
    for name, value, least in (("limit", limit, 1), ("train_limit", train_limit, 1), ("seed", seed, 0)):
        if value is not None and value < least:
            raise InputError(f"{spell(name)} must be at least {least}, not {value}.", setting=name)
    images = as_image_set(images, "the ID set", kept=True)
    training = None if training_images is None else as_image_set(training_images, "the training set", kept=True)
    classifier = adapt_to_sets(model, images, training)
    is_own_task = has_the_models_classes(classifier, images)
    chosen = chosen_score(score, classifier, images)
    notes = []
    if score is None and chosen == "knn" and not classifier.is_backbone:
        notes.append(f"The score is knn, since {images.name} is not labelled with the model's classes.")
    if not is_own_task and _reads_features(chosen, classifier):
        classifier = _with_whole_view(classifier, images)
        if images.shape is None and classifier.preprocessing.uncropped() is classifier.preprocessing:
            notes.append("The model sees the whole of each image, without a crop.")
    warn_of_enlarging(classifier, images)
    require_plausible_statistics(classifier, images, in_distribution=is_own_task)

    fits = _needs_fitting(chosen, classifier, engine)
    training = _other_images(training, images, train_limit) if fits else None
    split = split_images(_drawn(images, limit, seed), training, fits, false_alarms, seed, progress)
    if k is None and split.training is not None:
        count = min(len(split.training), train_limit or len(split.training))
        k = min(max(1, count // _IMAGES_PER_NEIGHBOUR), usual_k(classifier))
    binder = Binder(classifier, split.training, train_limit, k, progress, engine=engine)
    (bound,) = binder.build_all([chosen])
    scored = Scorer(binder, [bound])(split.calibration, None, progress)
    require_enough(images.name, len(scored.index), false_alarms)
    if is_own_task:
        notes += _accuracy_notes(classifier, scored)

    scores = scored.scores[bound.name]
    order = np.argsort(scores, kind="stable")
    typical = split.calibration[int(scored.index[order[len(order) // 2]])]
    return Detector(
        model=classifier,
        score=bound,
        calibration=Calibration(scores[order], float(false_alarms)),
        dataset=images.name,
        notes=(*notes, *_notes_on_images(classifier, split, scores, is_own_task)),
        training_keys=split.training_keys,
        bits=images.bits,
        typical=classifier.to_input(typical).astype(np.float32),
        users_score=None if bound.built_in else chosen,
    )


def chosen_score(score: ScoreLike | None, model: Classifier, images: ImageSet) -> ScoreLike:
    """Resolve the score that was asked for, or choose one. Logits say little of images of other classes."""
    if score is None:
        return "own" if model.score == "mcm" or has_the_models_classes(model, images) else "knn"
    scores = resolve_scores(score)
    if len(scores) != 1:
        raise input_error("A detector has one score:", "give one {score}.")
    return scores[0]


def _reads_features(score: ScoreLike, model: Classifier) -> bool:
    return isinstance(score, str) and (model.score if score == "own" else score) in FEATURE_SCORES


def _with_whole_view(model: Classifier, images: ImageSet) -> Classifier:
    """A crop suits a classifier, whose object is in the middle. What makes an image unusual can be anywhere."""
    if images.shape is not None or model.preprocessing.is_chosen:
        return model
    record = replace(model.record, preprocessing=model.preprocessing.uncropped())
    return model.with_record(record.not_assuming("resizing"))


def _needs_fitting(score: ScoreLike, model: Classifier, engine: str) -> bool:
    if not may_need_training(score, model):
        return False
    if not is_detector(score):
        return True
    try:
        Binder(model, engine=engine).build(score)
    except InputError as error:
        if error.setting != "training_images":
            raise
        return True
    return False  # the user has fitted it


def _other_images(training: ImageSet | None, images: ImageSet, train_limit: int | None) -> ImageSet | None:
    """Return the training images that may be used, or None if they are only the `images` again."""
    if training is None or same_images(training, images):
        return None
    strangers = [name for name in images.classes or () if training.classes and name not in training.classes]
    if strangers:  # as the defects in the test folder of an inspection set are
        problem = f"{images.name} has classes that {training.name} lacks: {some_of(strangers)}."
        raise input_error(f"{problem} Only ID images may set a threshold.", "Give only those, or choose with {files}.")
    return training.subset(sorted(training.select(train_limit)))


def _drawn(images: ImageSet, limit: int | None, seed: int) -> ImageSet:
    """Draw at random. A draw that balances the classes would not be like new images."""
    if limit is None:
        return images
    return images.subset(sorted(np.random.default_rng(seed).permutation(len(images))[:limit]))


def _accuracy_notes(model: Classifier, scored: ScoredSet) -> list[str]:
    labels = labels_for(model, scored.images, scored.index)
    accuracy = checked_accuracy(model, scored.images, labels, scored.predicted, max(2, model.n_classes))
    if accuracy is None:
        return []
    return [f"The model classifies {accuracy.value:.1%} of the images that set the threshold correctly."]


def _notes_on_images(model: Classifier, split: Split, scores: np.ndarray, is_own_task: bool) -> list[str]:
    images = split.calibration
    notes = crop_cautions(model, [images])
    if split.n_copies:
        notes.append(Caution(f"Left out, as copies of others: {counted(split.n_copies, 'image')}."))
    if not is_own_task and len(images.classes or ()) > 1:
        notes.append(
            Caution(f"All classes of {images.name} count as normal (ID): {some_of(list(images.classes or ()))}.")
        )
    if (model.trained_as or {}).get("dataset") == images.name:
        risk = "If these very images were used, the detector will flag more new ones than it promises."
        notes.append(Caution(f"The model was trained on {images.name}. {risk}"))
    if scores.min() == scores.max():
        notes.append(Caution("All images have the same score, so it may not tell any images apart."))
    return notes
