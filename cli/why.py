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
from .inputs import dataset_from, model_from, ood_sets_from, pick, players_from, scores_from
from .options import option_with_default, score_option
from .report_commands import report_command
from .value_types import PATH, POSITIVE_INT

if TYPE_CHECKING:
    from interact_ood.reports.report import Report

_SCORING = ("positive", "train_limit", "k", "limit", "engine")


@report_command
@shared.model_options
@shared.ood_options
@shared.positive_option
@score_option("--score", "own", "The detector. own is the training method's:")
@shared.fitting_options
@shared.engine_option
@click.option("--image", type=PATH, metavar="FILE ...", multiple=True, help="Explain these, not the worst errors.")
@option_with_default("--cases", 3, "How many false alarms, and how many misses.", type=POSITIVE_INT, metavar="K")
@option_with_default(
    "--baseline",
    DEFAULT_BASELINE,
    "What masked patches show. typical is the ID image with the median score.",
    metavar="blur|typical|COLOUR",
)
@shared.region_options
def why(**options: Any) -> tuple["Report", Path]:
    """Explain a detector's worst false alarms and misses.

    The threshold accepts 95% of the ID images. Each case gets a heat map, and the fewest patches found whose
    masking flips the decision. --out page.html writes one page to browse them.

    Example:
        interact-ood why --model zoo:oe --dataset cifar10 --ood cifar100 --score energy --out why.html
    """
    players = players_from(options | {"count": "all", "patches": None, "shared_players": False})
    arguments = pick(options, *_SCORING, "image", "cases", "baseline", "seed")
    for name in ("budget", "keep"):
        if options[name] is not None:
            arguments[name] = options[name]
    with redirect_stdout(sys.stderr):  # the user's code may print
        images = dataset_from(options, options["dataset"], "test")
        ood_sets = ood_sets_from(options)
        model = model_from(options, images)
        (score,), training_images = scores_from(options, [options["score"]], [model])
        if options["image"] and options["bits"]:
            arguments["image"] = interact_ood.load_images(options["image"], bits=options["bits"])
        report = interact_ood.why(
            model, images, **ood_sets, score=score, training_images=training_images, players=players, **arguments
        )
    return report, figure_stem(report)
