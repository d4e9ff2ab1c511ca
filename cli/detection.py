"""The commands that measure detectors and explain their decisions."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

import interact_ood
from interact_ood.analysis.why import DEFAULT_BASELINE

from . import options as shared
from .inputs import dataset_from, model_from, models_from, ood_sets_from, pick, players_from, scores_from
from .options import PATH, defaulted, score_option
from .output import figure_stem, report_command

_SCORING = ("positive", "train_limit", "k", "limit", "engine")


@report_command
@shared.models_options
@shared.ood_options
@shared.positive_option
@score_option("--score", ["own"], "One or more. own is the training method's:", multiple=True)
@shared.fitting_options
@shared.engine_option
def evaluate(**options: Any) -> tuple[Any, Path]:
    """Measure accuracy, AUROC, AUPR and FPR95, with intervals.

    Example:
        interact-ood evaluate --model zoo:ce zoo:oe --dataset cifar10 --ood cifar100 --score msp energy
    """
    with redirect_stdout(sys.stderr):
        images, sets = dataset_from(options, options["dataset"], "test"), ood_sets_from(options)
        models = models_from(options | {"seed": 0}, images)
        scores, training = scores_from(options, options["score"], models)
        report = interact_ood.evaluate(
            models, images, **sets, score=scores, training_images=training, **pick(options, *_SCORING)
        )
    return report, figure_stem(report)


@report_command
@shared.model_options
@shared.ood_options
@shared.positive_option
@score_option("--score", "own", "The detector. own is the training method's:")
@shared.fitting_options
@shared.engine_option
@click.option("--image", type=PATH, metavar="FILE ...", multiple=True, help="Explain these, not the worst errors.")
@defaulted("--cases", 3, "How many false alarms, and how many misses.", type=click.IntRange(min=1), metavar="K")
@defaulted(
    "--baseline",
    DEFAULT_BASELINE,
    "What masked patches show. typical is the ID image with the median score.",
    metavar="blur|typical|COLOUR",
)
@shared.region_options
def why(**options: Any) -> tuple[Any, Path]:
    """Explain a detector's worst false alarms and misses.

    The threshold accepts 95% of the ID images. Each case gets a heat map, and the fewest patches found whose
    masking flips the decision. --out page.html writes one page to browse them.

    Example:
        interact-ood why --model zoo:oe --dataset cifar10 --ood cifar100 --score energy --out why.html
    """
    players = players_from(options | {"count": "all", "patches": None, "shared_players": False})
    chosen = pick(options, *_SCORING, "image", "cases", "baseline", "seed")
    chosen |= {name: options[name] for name in ("budget", "keep") if options[name] is not None}
    with redirect_stdout(sys.stderr):
        images, sets = dataset_from(options, options["dataset"], "test"), ood_sets_from(options)
        model = model_from(options, images)
        (score,), training = scores_from(options, [options["score"]], [model])
        if options["image"] and options["bits"]:
            chosen["image"] = interact_ood.load_images(options["image"], bits=options["bits"])
        report = interact_ood.why(
            model, images, **sets, score=score, training_images=training, players=players, **chosen
        )
    return report, figure_stem(report)
