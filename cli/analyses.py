"""The commands that answer a question with a report."""

import glob
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import interact_ood
from interact_ood.analysis import DISTRIBUTIONS, INDICES
from interact_ood.games.rewards import REWARDS
from interact_ood.support.errors import using_spelling
from interact_ood.support.text import distinct_names

from .inputs import images_from, model_from, pick, players_from, selection_from
from .options import choice_option, data_options, game_options, model_options, option_with_default, score_option
from .report_commands import report_command
from .value_types import IMAGE, PATH

if TYPE_CHECKING:
    from interact_ood.reports.report import Report

Answer = tuple["Report", Path]  # a report, and the default name of its figure without the suffix

run_argument = click.argument("run", metavar="RUN.h5", type=PATH)
runs_option = partial(click.option, type=PATH, metavar="RUN.h5|FOLDER", multiple=True)
image_option = click.option("--image", type=IMAGE, help="Only this image of the run.  [default: the mean over all]")
seed_option = option_with_default(
    "--seed", 0, "The seed of the resampling behind the intervals.", type=click.IntRange(min=0)
)


def _beside(run: str | Path, topic: str) -> Path:
    """Return the default name of a figure: in a folder of runs, or beside a single one."""
    path = Path(run)
    return path / topic if path.is_dir() else path.with_name(f"{path.stem}-{topic}")


@report_command
@run_argument
@click.option("--m1", type=float, required=True, help="The fraction of the patches that is shown before.")
@click.option("--m2", type=float, required=True, help="The fraction that is shown after.")
@image_option
def decompose(run: Path, m1: float, m2: float, image: int | str | None) -> Answer:
    """Split the gain from showing more of an image by order.

    The order of an interaction is its number of patches. The split is Theorem 2 of Cheng, Jiang and Li. A sampled run
    gives only an estimate of the whole gain.

    Example:
        interact-ood decompose ce.h5 --m1 0.7 --m2 1
    """
    return interact_ood.decompose(run, m1, m2, image=image), _beside(run, "decompose")


def _is_named_group(argument: str) -> bool:
    return "=" in argument and not Path(argument).exists()


def _files(pattern: str) -> list[str]:
    """Return the files that match a pattern. Without any it is returned itself, to be reported as missing."""
    if Path(pattern).exists():
        return [pattern]
    return sorted(glob.glob(pattern)) or [pattern]  # noqa: PTH207


def _groups(arguments: tuple[str, ...]) -> dict[str, list[str]]:
    """Return the files of each method, from arguments that are either NAME=A.h5,B.h5 or one file."""
    names = []
    groups = []
    for argument in arguments:
        if _is_named_group(argument):
            name, _, patterns = argument.partition("=")
            names.append(name)
            groups.append([file for pattern in patterns.split(",") for file in _files(pattern)])
        else:
            names.append(Path(argument).stem)
            groups.append([argument])
    return dict(zip(distinct_names(names), groups, strict=True))


@report_command
@click.argument("methods", metavar="BASELINE.h5 OTHER.h5|FOLDER...", nargs=-1, required=True)
@click.option("--only-correct", is_flag=True, help="Keep only images that every model classifies correctly.")
@click.option("--controls/--no-controls", default=True, help="Measure the controls, which read all logits.")
@click.option(
    "--logit-scale", type=float, help="The size (RMS) that the control 'common scale' gives all logits.  [default: 3]"
)
@click.option(
    "--evaluation", type=PATH, metavar="FILE.json", multiple=True, help="From evaluate, to show accuracy and AUROC."
)
@seed_option
def compare(methods: tuple[str, ...], **options: Any) -> Answer:
    """Test whether models rely on larger groups of patches.

    Each model is compared with the first, which is the baseline. A folder stands for its runs, those of cross-entropy
    models first. Models that train made with the same settings and different seeds count as one method. To name a
    method, or to give it several runs yourself, write NAME=A.h5,B.h5 or 'NAME=runs/oe-*.h5'.

    Example:
        interact-ood compare ce.h5 oe.h5 --out shift.pdf --out shift.csv
    """
    if not any(map(_is_named_group, methods)):
        return interact_ood.compare(*methods, **options), _beside(methods[0], "compare")
    groups = _groups(methods)
    baseline = next(iter(groups.values()))
    return interact_ood.compare(groups, **options), _beside(baseline[0], "compare")


@report_command
@runs_option(
    "--id", "inside", required=True, help="Each model's run on in-distribution (ID) images, the baseline first."
)
@runs_option("--near", help="Each model's run on an OOD set that is similar to the ID images.")
@runs_option("--far", help="Each model's run on an OOD set that is unlike them.")
@choice_option("--distribution", DISTRIBUTIONS, "What the similarity compares.")
@score_option(
    "--score",
    "energy",
    "The score whose AUROC is given by order. One that reads features or images must be the runs' reward:",
)
@click.option("--ceiling/--no-ceiling", default=True, help="Hold half the ID images back, as a set that is like ID.")
@seed_option
def ood(inside: tuple[Path, ...], **options: Any) -> Answer:
    """Compare the interactions of ID and OOD images.

    Each option takes a run or a folder of runs, and may be repeated. Runs are paired by their model. Every other model
    is compared with the first of --id, which in a folder is a cross-entropy model if there is one.

    Example:
        interact-ood ood --id ce.h5 --near ce-near.h5 --far ce-far.h5
    """
    with using_spelling(lambda name, _: "--id" if name == "inside" else None):
        report = interact_ood.compare_ood(inside, **options)
    return report, _beside(inside[0], "ood")


@report_command
@run_argument
@option_with_default("--threshold", 0.05, "An interaction counts as strong from this fraction of the strongest.")
@image_option
def sparsity(run: Path, **options: Any) -> Answer:
    """Test whether a few interactions explain a model's output.

    Example:
        interact-ood sparsity ce.h5
    """
    return interact_ood.sparsity(run, **options), _beside(run, "sparsity")


@report_command
@run_argument
@choice_option("--index", INDICES, "Which index.")
@option_with_default("--image", 0, "Which image of the run.", type=IMAGE)
@option_with_default("--order", 2, "The order of the Shapley-Taylor index.")
@option_with_default(
    "--tolerance", 0, "The error that the AND-OR split may make, as a fraction of |v(all) - v(empty)|.", type=float
)
@option_with_default("--top", 12, "How many to show.", type=click.IntRange(min=1))
def indices(run: Path, index: str, **options: Any) -> Answer:
    """List an image's Shapley values, sampled effects or other indices.

    Example:
        interact-ood indices ce.h5 --index shapley-taylor --image 1 --out taylor.csv
    """
    return interact_ood.indices(run, index, **options), _beside(run, index)


@report_command
@model_options
@data_options
@game_options
@choice_option("--reward", REWARDS, "The value of a coalition.")
@option_with_default("--draws", 3, "How many times patches are drawn for each image.", type=click.IntRange(min=1))
@option_with_default("--cache", "runs/stability", "The folder for its runs.", type=PATH)
def stability(**options: Any) -> Answer:
    """Test whether a profile depends on the patches and the mask.

    Each image takes six games for each draw. Without --limit or --indices, ten images are used.

    Example:
        interact-ood stability --model zoo:ce --dataset cifar10 --limit 20 --draws 2
    """
    players: Any = players_from(options)
    game = pick(options, "baseline", "background", "reward", "target", "budget", "keep")
    work = pick(options, "draws", "engine", "memory", "cache")
    with redirect_stdout(sys.stderr):
        images = images_from(options)
        model = model_from(options, images)
        report = interact_ood.stability(model, images, players=players, **selection_from(options), **game, **work)
    return report, options["cache"] / "stability"
