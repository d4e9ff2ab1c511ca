from pathlib import Path

import click

import interact_ood

from .options import PATH, defaulted, json_option
from .output import Command, echo_json


@click.command(cls=Command)
@click.argument("paths", metavar="RUN.h5...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, metavar="FILE", help="A .png, .pdf or .svg file.  [default: beside the first run]")
@defaulted("--image", 0, "Which image of each run to draw on.")
@defaulted("--top", 5, "How many coalitions, effects or pairs.", type=click.IntRange(1, 8))
@json_option
def plot(paths: tuple[Path, ...], out: Path | None, image: int, top: int, as_json: bool) -> None:
    """Draw stored runs: a heat map of one image, and the strength by order or the mean degrees."""
    from interact_ood.attribution.summary import summarise
    from interact_ood.reports.figure_files import default_figure

    runs = [interact_ood.open_run(path) for path in paths]
    figure = out or default_figure(paths[0].with_name(paths[0].stem + ("-and-others" if len(paths) > 1 else "")))
    interact_ood.plot(runs, figure, image=image, top=top)
    if as_json:
        echo_json({"figure": str(figure), "runs": [summarise(run, top) for run in runs]})
    else:
        click.echo(f"Figure   {figure}")
