"""The command that says what a detector reacts to."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import interact_ood
from interact_ood.attribution.cues import BUILT_IN
from interact_ood.support.shards import gathered_at_first

from . import options as shared
from .command import Command
from .figures import figure_stem
from .inputs import Options, dataset_from, detector_from, models_from, ood_sets_from, pick, scores_from, take_share
from .options import option_with_default, score_option
from .output import echo_json
from .report_commands import check_outputs, finish_report
from .value_types import PATH, ChoiceOrOwn

if TYPE_CHECKING:
    from interact_ood.reports.report import Report


@click.command(cls=Command)
@shared.detector_option
@shared.models_options
@shared.cue_set_options
@click.option(
    "--shifted",
    metavar="NAME|PATH ...",
    multiple=True,
    help="Sets of ID images from a new source, such as another camera. Their false alarms are explained.",
)
@score_option("--score", "own", "The OOD score, where own is that of the model's training method:")
@click.option(
    "--cue",
    type=ChoiceOrOwn(list(BUILT_IN)),
    multiple=True,
    help=f"Add a cue of your own, or take only some of {', '.join(BUILT_IN)}.",
)
@shared.fitting_options
@option_with_default("--seed", 0, "Fixes the groups of images that are edited to be alike.", type=click.IntRange(0))
@shared.engine_option
@shared.shard_option
@click.option(
    "--out",
    "outputs",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="The run (.h5, or a folder), a figure (.png, .pdf, .svg), tables (.csv, .json, .tex) or a page (.html); may "
    "be repeated.  [default: a run and a .png in ./runs]",
)
@shared.json_option
@shared.verbose_option
def cues(outputs: tuple[Path, ...], as_json: bool, verbose: bool, **options: Any) -> None:
    """Find which simple properties of an image, such as noise or brightness, a detector reacts to.

    These properties are the cues: noise, sharpness, brightness, tint, contrast and saturation. A cue is taken away by
    editing the ID and the OOD images until both sets are alike in it. The answer says how much of the detector's AUROC
    each cue accounts for. What is left without any of them is called content. Of several models, the first is the
    baseline, and the others are compared with it.

    With --shifted, it says which cue causes the false alarms on new ID images, such as those of another camera.

    Example:
        interact-ood cues --model zoo:ce --dataset cifar10 --ood cifar100 svhn --score energy
    """
    from interact_ood.store.paths import has_run_suffix

    for_runs = [path for path in outputs if has_run_suffix(path) or path.is_dir() or not path.suffix]
    for_report = tuple(path for path in outputs if path not in for_runs)
    if len(for_runs) > 1:
        raise click.UsageError(f"--out names one run or folder of runs, not both {for_runs[0]} and {for_runs[1]}.")
    check_outputs(for_report, options)
    is_launched = take_share(options)
    with redirect_stdout(sys.stderr):  # the user's code may print
        compute = _computation(options, for_runs[0] if for_runs else None)
        report = compute()
        if is_launched:
            with gathered_at_first(report.facts["computed"]) as counts:
                if counts is None:
                    return
                report = compute()  # this time with the other processes' images
                report.facts["computed"] = sum(counts)

    if not report.facts["pending"]:
        finish_report(report, for_report, figure_stem(report), as_json, verbose, _runs_line(report))
    elif as_json:
        echo_json(report.to_dict())
    else:
        click.echo(str(report))


def _computation(options: Options, out: Path | None) -> Callable[[], "Report"]:
    """Load the sets, models and score, and return a function that computes the report."""
    detector = detector_from(options)
    if detector is not None:
        options["bits"] = options["bits"] or detector.bits
    images = dataset_from(options, options["dataset"], "test")
    arguments = ood_sets_from(options) | pick(options, "cue", "limit", "seed", "engine", "shard")
    arguments["shifted"] = [dataset_from(options, name, "test") for name in options["shifted"]]
    arguments["progress"] = os.environ.get("LOCAL_RANK", "0") == "0"
    if detector is not None:
        return lambda: interact_ood.cues(detector, images, out=out, **arguments)
    models = models_from(options | {"seed": 0}, images)
    (score,), training_images = scores_from(options, [options["score"]], models)
    arguments |= pick(options, "train_limit", "k") | {"score": score, "training_images": training_images}
    return lambda: interact_ood.cues(models, images, out=out, **arguments)


def _runs_line(report: "Report") -> str:
    first, *others = map(Path, report.facts["runs"].values())
    work = f"{report.facts['computed']:,} images computed" if report.facts["computed"] else "cached"
    return f"Runs     in {first.parent} ({work})" if others else f"Run      {first} ({work})"
