"""The command that explains a detector's errors."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import interact_ood
from interact_ood.analysis.why import DEFAULT_BASELINE

from . import options as shared
from .figures import figure_stem
from .inputs import dataset_from, detector_from, model_from, ood_sets_from, pick, players_from, scores_from
from .options import option_with_default, score_option
from .report_commands import report_command
from .value_types import PATH

if TYPE_CHECKING:
    from interact_ood.models.classifier import Classifier
    from interact_ood.reports.report import Report

_SCORING = ("positive", "train_limit", "k", "limit", "engine")
_OOD = ("ood", "near", "far")


@report_command
@shared.detector_option
@shared.model_options
@shared.optional_ood_options
@shared.positive_option
@score_option(
    "--score",
    ["own"],
    "The detector's score, then any to compare it with. own is the one that the model was trained for:",
    multiple=True,
)
@shared.fitting_options
@shared.engine_option
@click.option(
    "--image",
    type=PATH,
    metavar="FILE ...",
    multiple=True,
    help="Explain these images, in place of errors from the sets.",
)
@option_with_default(
    "--cases", 3, "Errors to explain in each set. 0 gives only groups.", type=click.IntRange(0), metavar="K"
)
@click.option("--worst", is_flag=True, help="Explain the worst errors, not typical ones.")
@shared.mask_option(
    DEFAULT_BASELINE,
    "blur, a colour, or typical, which is the ID image with the median score.",
    metavar="blur|typical|COLOUR",
)
@shared.region_options
def why(**options: Any) -> tuple["Report", Path]:
    """Name the kinds of image that a detector gets wrong.

    Groups of similar errors come first, and take one pass an image. Then a few cases get a heat map, and the fewest
    patches found whose masking flips the decision. --out page.html writes one page with every error.

    The threshold accepts 95% of the ID images. A saved --detector has its own, and explains an --image without any set.

    Example:
        interact-ood why --model zoo:oe --dataset cifar10 --ood cifar100 --score energy --out why.html
    """
    players = players_from(options | {"count": "all", "patches": None, "shared_players": False})
    arguments = pick(options, *_SCORING, "image", "cases", "worst", "baseline", "seed")
    for name in ("budget", "keep"):
        if options[name] is not None:
            arguments[name] = options[name]
    with redirect_stdout(sys.stderr):  # the user's code may print
        detector = detector_from(options)
        if detector is not None:
            options["bits"] = options["bits"] or detector.bits
        if options["dataset"] is None and (detector is None or not options["image"] or any(map(options.get, _OOD))):
            raise click.UsageError("Give the ID set as --dataset. Only --detector with --image alone needs none.")
        images = None if options["dataset"] is None else dataset_from(options, options["dataset"], "test")
        arguments |= ood_sets_from(options)
        if options["image"] and options["bits"]:
            arguments["image"] = interact_ood.load_images(options["image"], bits=options["bits"])
        if detector is None:
            assert images is not None
            model = model_from(options, images)
            report = interact_ood.why(model, images, players=players, **_scoring(options, model), **arguments)
        else:
            report = interact_ood.why(detector, images, players=players, **arguments)
    return report, figure_stem(report)


def _scoring(options: dict[str, Any], model: "Classifier") -> dict[str, Any]:
    """Return the scores, and the training images if a score needs them or the user has named them."""
    scores, training_images = scores_from(options, options["score"], [model])
    if training_images is None and options["train_dataset"]:
        training_images = dataset_from(options, options["train_dataset"], "train")
    return {"score": scores, "training_images": training_images}
