"""Accuracy and OOD detection of a classifier."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Literal

from torch import nn

from ..datasets.from_python import Images, as_image_set
from ..reports.report import Report
from ..support.errors import concerning, require_known
from . import FPR95_CONVENTIONS
from .binding import Binder
from .detector.detector import Detector, calibration_cautions, detector_scoring, require_no_fitting
from .model_names import named_models
from .report import evaluation_report
from .resolving import ScoreLike, resolve_scores
from .scoring import score_sets
from .sets import Sets, ood_sets
from .several import side_by_side


def evaluate(
    model: nn.Module | Sequence[nn.Module] | Mapping[str, nn.Module] | Detector,
    images: Images,
    ood: Sets = (),
    *,
    near: Sets = (),
    far: Sets = (),
    score: ScoreLike | Sequence[ScoreLike] = "own",
    positive: Literal["id", "ood"] = "id",
    training_images: Images | None = None,
    train_limit: int | None = None,
    k: int | None = None,
    limit: int | None = None,
    engine: Literal["auto", "fast", "dense"] = "auto",
    progress: bool = True,
) -> Report:
    """Measure how well OOD scores tell in-distribution (ID) images from out-of-distribution (OOD) ones.

    AUROC is the chance that an ID image scores above an OOD one, with ties counting half; higher is better. FPR95 is
    the share of OOD images that are accepted when 95% of the ID images are; lower is better. AUPR is average precision,
    and depends on the sizes of the sets. The model's accuracy on the ID images is measured too. Intervals are at 95%
    and over images: Wilson's for accuracy, DeLong's for one set's AUROC, and otherwise bootstrap percentiles.

    Args:
        model: From `load_model`, or any module if the images are floats. Several, in a list or by name, give one table.
            A `Detector` brings its own score and threshold. ID images that it was fitted on are left out.
        images: The ID test set: from `load_dataset`, a torch `Dataset` or `DataLoader`, a tensor or an array, or a pair
            of images and labels. Floats go into the model as they are, and pictures get its preprocessing. To show
            floats in a figure, the set's `Normalize` is undone. Images are read as they are needed, without a loader's
            workers and shuffling. A stream that cannot be indexed is copied once to a temporary file, and so is a
            loader whose collate function mixes its batch. In tables, `index` is an image's place in the set as given. A
            `name` such as "#50" is its place in the dataset beneath any `Subset` or sampler.
        ood: OOD sets: one, a list, or a mapping from names. Well-known ones count as near or far by their name, as in
            OpenOOD. For a CIFAR, the other CIFAR and Tiny ImageNet are near, and MNIST, SVHN, Textures, Places, LSUN
            and iSUN far. For ImageNet, SSB-hard and NINCO are near, and iNaturalist, Textures and OpenImage-O far.
        near, far: OOD sets of that kind.
        score: One or a list of: "own" (the training method's), "msp", "energy", "max-logit", "knn", "odin",
            "mahalanobis", "relative-mahalanobis", "vim", "react", "ash", "scale", "gen" and "mcm"; a `Score`; a
            function of images that is higher for ID; a pytorch-ood detector; or "file.py:name" for any of the last
            three.
        positive: How FPR95 is defined. "id" is as above. With "ood", it is the share of ID images that are flagged when
            95% of the OOD images are.
        training_images: The ID training set, for the scores that are fitted, such as "knn". Its features are cached.
            The cache knows a model by the torch calls that it makes, so a changed model is noticed.
        train_limit: Use only this many of those, balanced over classes.
        k: Which neighbour's distance is kNN's score. By default the 50th, as in OpenOOD, or the 25th for a model
            that was trained for kNN, as in Du et al.
        limit: Use only this many images of each test set, balanced over classes.
        engine: As for `explain`. It gives the logits and the features; a score of images calls the model itself.

    Returns:
        A report with the tables "metrics", "thresholds" and "scores", which has a row for each image. Its `arrays` are
        those scores too, by score and then by set. Without a detector, a threshold accepts 95% of the ID images.
    """
    require_known("positive", positive, FPR95_CONVENTIONS, "FPR95 convention")
    images = as_image_set(images, "ID")
    scores = resolve_scores(score)
    training = None if training_images is None else as_image_set(training_images, "the training set", kept=True)
    sets, kinds = ood_sets(images, ood, near, far)
    if isinstance(model, Detector):
        require_no_fitting(score, training_images, train_limit, k)
        scoring = detector_scoring(model, images, sets, limit=limit, engine=engine, progress=progress)
        report = evaluation_report(model.model, scoring, kinds, positive, model.threshold)
        report.notes.extend(calibration_cautions(model, scoring))
        return report
    models = named_models(model, images, *sets.values(), training)
    if not sets and scores == ["own"]:  # only the accuracy is wanted
        scores = []

    is_comparison = len(models) > 1
    reports = {}
    for name, classifier in models.items():
        with concerning(name) if is_comparison else nullcontext():
            binder = Binder(classifier, training, train_limit, k, progress, images, engine)
            if is_comparison:
                binder.require_any_model(scores)
            scoring = score_sets(binder, images, sets, scores, limit=limit, progress=progress)
        reports[name] = evaluation_report(classifier, scoring, kinds, positive)
    if is_comparison:
        return side_by_side(reports)
    (report,) = reports.values()
    return report
