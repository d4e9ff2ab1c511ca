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
from interact_ood.support.text import distinct_names

from .inputs import images_from, model_from, pick, players_from, selection_from
from .options import choice_option, data_options, game_options, model_options, option_with_default, score_option
from .report_commands import report_command
from .value_types import IMAGE, PATH

if TYPE_CHECKING:
    from interact_ood.reports.report import Report

Answer = tuple["Report", Path]  # a report, and the default name of its figure without the suffix

run_argument = click.argument("run", metavar="RUN.h5", type=PATH)
runs_option = partial(click.option, type=PATH, metavar="RUN.h5", multiple=True)
image_option = click.option("--image", type=IMAGE, help="Only this image of the run.  [default: the mean over all]")
seed_option = option_with_default("--seed", 0, "Of the bootstrap.", type=click.IntRange(min=0))


def _beside(run: str | Path, topic: str) -> Path:
    """Return the default name of a figure: in a folder of runs, or beside a single one."""
    path = Path(run)
    return path / topic if path.is_dir() else path.with_name(f"{path.stem}-{topic}")


@report_command
@run_argument
@click.option("--m1", type=float, required=True, help="The fraction of the players present before.")
@click.option("--m2", type=float, required=True, help="The fraction present after.")
@image_option
def decompose(run: Path, m1: float, m2: float, image: int | str | None) -> Answer:
    """Split a change in reward into orders (Theorem 2), or estimate it from a sampled run.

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
@click.option("--logit-scale", type=float, help="The RMS of the logits at the common scale.  [default: 3]")
@click.option(
    "--evaluation", type=PATH, metavar="FILE.json", multiple=True, help="From evaluate, to show accuracy and AUROC."
)
@seed_option
def compare(methods: tuple[str, ...], **options: Any) -> Answer:
    """Test whether models rely on higher orders than a baseline does.

    A folder stands for its runs, those of cross-entropy models first. Runs of models that train made alike but for
    the seed form a group. To name or group others, write NAME=A.h5,B.h5 or 'NAME=runs/oe-*.h5'.

    Example:
        interact-ood compare ce.h5 oe.h5 --out shift.pdf --out shift.csv
    """
    if not any(map(_is_named_group, methods)):
        return interact_ood.compare(*methods, **options), _beside(methods[0], "compare")
    groups = _groups(methods)
    baseline = next(iter(groups.values()))
    return interact_ood.compare(groups, **options), _beside(baseline[0], "compare")


@report_command
@runs_option("--id", "inside", required=True, help="The ID run of each model, the baseline first.")
@runs_option("--near", help="A near-OOD run, for each model and set.")
@runs_option("--far", help="A far-OOD run, for each model and set.")
@choice_option("--distribution", DISTRIBUTIONS, "What the similarity compares.")
@score_option("--score", "energy", "To approximate by degree. One of features or images must be the runs' reward:")
@click.option("--ceiling/--no-ceiling", default=True, help="Hold half the ID images back, as a set that is like ID.")
@seed_option
def ood(inside: tuple[Path, ...], **options: Any) -> Answer:
    """Compare the interactions of ID and OOD images.

    Example:
        interact-ood ood --id ce.h5 --near ce-near.h5 --far ce-far.h5
    """
    return interact_ood.compare_ood(inside, **options), _beside(inside[0], "ood")


@report_command
@run_argument
@option_with_default("--threshold", 0.05, "Salient, as a fraction of the largest.")
@image_option
def sparsity(run: Path, **options: Any) -> Answer:
    """Measure how few dividends explain the rewards.

    Example:
        interact-ood sparsity ce.h5
    """
    return interact_ood.sparsity(run, **options), _beside(run, "sparsity")


@report_command
@run_argument
@choice_option("--index", INDICES, "Which index.")
@option_with_default("--image", 0, "Which image of the run.", type=IMAGE)
@option_with_default("--order", 2, "Of the Shapley-Taylor index.")
@option_with_default("--tolerance", 0, "Of the AND-OR split, as a fraction of |v(all) - v(empty)|.", type=float)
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
@option_with_default("--draws", 3, "Of players, for each image.", type=click.IntRange(min=1))
@option_with_default("--cache", "runs/stability", "The folder for its runs.", type=PATH)
def stability(**options: Any) -> Answer:
    """Measure how much profiles depend on players, grid and masking.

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
