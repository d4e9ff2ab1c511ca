"""The command that measures detectors."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import interact_ood

from . import options as shared
from .figures import figure_stem
from .inputs import dataset_from, detector_from, models_from, ood_sets_from, pick, scores_from
from .options import score_option
from .report_commands import report_command

if TYPE_CHECKING:
    from interact_ood.reports.report import Report

_SCORING = ("positive", "train_limit", "k", "limit", "engine")


@report_command
@shared.detector_option
@shared.models_options
@shared.ood_options
@shared.positive_option
@score_option(
    "--score", ["own"], "One or more OOD scores, where own is that of the model's training method:", multiple=True
)
@shared.fitting_options
@shared.engine_option
def evaluate(**options: Any) -> tuple["Report", Path]:
    """Measure how well a detector tells OOD images from ID images.

    AUROC is the chance that an ID image scores higher than an OOD image: 50% is guessing, and 100% is perfect. FPR95 is
    the share of OOD images that are accepted when 95% of the ID images are, so lower is better. Both come with 95%
    intervals, beside the model's accuracy and the threshold. --verbose adds AUPR, the average precision.

    Example:
        interact-ood evaluate --model zoo:ce zoo:oe --dataset cifar10 --ood cifar100 --score msp energy
    """
    with redirect_stdout(sys.stderr):  # the user's code may print
        detector = detector_from(options)
        if detector is not None:
            options["bits"] = options["bits"] or detector.bits
        images = dataset_from(options, options["dataset"], "test")
        ood_sets = ood_sets_from(options)
        if detector is not None:
            report = interact_ood.evaluate(detector, images, **ood_sets, **pick(options, *_SCORING))
            return report, figure_stem(report)
        models = models_from(options | {"seed": 0}, images)
        scores, training_images = scores_from(options, options["score"], models)
        report = interact_ood.evaluate(
            models, images, **ood_sets, score=scores, training_images=training_images, **pick(options, *_SCORING)
        )
    return report, figure_stem(report)
