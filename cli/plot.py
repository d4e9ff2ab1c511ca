"""The command that draws stored runs."""

from pathlib import Path

import click

import interact_ood
from interact_ood.support.text import counted, printable

from .command import Command
from .options import json_option, option_with_default
from .output import echo_json
from .value_types import IMAGE, PATH


@click.command(cls=Command)
@click.argument("paths", metavar="RUN.h5|FOLDER...", type=PATH, nargs=-1, required=True)
@option_with_default("--image", 0, "Which image of each run to draw: its place, from 0, or its name.", type=IMAGE)
@option_with_default(
    "--top", 5, "How many of the strongest sets of patches, effects or pairs to show.", type=click.IntRange(1, 8)
)
@click.option("--out", type=PATH, metavar="FILE", help="A .png, .pdf or .svg file.  [default: beside the first run]")
@json_option
def plot(paths: tuple[Path, ...], out: Path | None, image: int | str, top: int, as_json: bool) -> None:
    """Draw the runs that attribute or cues has stored.

    The figure has a heat map of one image, and the strength of the interactions at each order. Sampled runs show their
    mean degrees in place of the orders.

    Runs of a training's epochs, from attribute --kept-epochs, are drawn against the epoch. Runs of cues give their
    answer and their figure again.

    Example:
        interact-ood plot ce.h5 oe.h5 --image 2 --out profiles.pdf
    """
    from interact_ood.analysis.overview.epochs import by_training
    from interact_ood.analysis.sources.opening import as_runs, holds_only_cues, with_folders_opened
    from interact_ood.attribution.summary import summarise
    from interact_ood.reports.figure_files import default_figure

    if all(map(holds_only_cues, paths)):
        _plot_cues(paths, out or default_figure(_default_name(paths)), as_json)
        return
    runs = as_runs(with_folders_opened(paths))
    figure = out or default_figure(_default_name(paths))
    interact_ood.plot(runs, figure, image=image, top=top)
    if as_json:
        echo_json({"figure": str(figure), "runs": [summarise(run, top) for run in runs]})
        return
    manner = " against the epoch" if by_training(runs) else ""
    click.echo(f"Drew {counted(len(runs), 'run')}{manner}.")
    click.echo(printable(f"Figure   {figure}"))


def _plot_cues(paths: tuple[Path, ...], figure: Path, as_json: bool) -> None:
    report = interact_ood.open_cues(*paths)
    interact_ood.plot(report, figure)
    if as_json:
        echo_json(report.to_dict() | {"figure": str(figure)})
    else:
        click.echo(f"{report}\n\n{printable(f'Figure   {figure}')}")


def _default_name(paths: tuple[Path, ...]) -> Path:
    """Return where the figure goes by default, without its suffix."""
    first = paths[0]
    if first.is_dir():
        return first / "overview"
    return first.with_name(f"{first.stem}-and-others" if len(paths) > 1 else first.stem)
