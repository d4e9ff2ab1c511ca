import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

import interact_ood
from interact_ood.figures import default_figure

from .inputs import images_from, model_from, pick, players_from, selection_from
from .options import PATH, data_options, game_options, json_option, model_options
from .output import Command, echo_json


@click.command(cls=Command)
@model_options
@data_options
@game_options
@click.option("--compact", is_flag=True, help="Store the rewards but not the logits.")
@click.option("--out", type=PATH, metavar="RUN.h5", help="The run.  [default: in ./runs, named after the work]")
@json_option
def attribute(out: Path | None, as_json: bool, **options: Any) -> None:
    """Compute the interactions of images, store them, and draw them.

    Images that the run already holds are not computed again. The figure is written beside the run.
    """
    from interact_ood.analysis.summary import summarise, summary_text

    if out is not None and out.suffix.lower() not in (".h5", ".hdf5"):
        raise click.UsageError(f"--out names the run, an HDF5 file, so it must end in .h5: {out}.")
    players = players_from(options)
    with redirect_stdout(sys.stderr):  # downloads and users' models print
        images = images_from(options)
        model = model_from(options, images)
        game = pick(options, "baseline", "background", "reward", "target", "engine", "memory", "compact")
        run = interact_ood.attribute(model, images, out, players=players, **selection_from(options), **game)
    figure = default_figure(run.path.with_suffix(""))
    interact_ood.plot(run, figure)
    summary = summarise(run)
    if as_json:
        echo_json(summary | {"figure": str(figure)})
    else:
        click.echo(f"{summary_text(run, summary)}\n\nRun      {run.path}\nFigure   {figure}")
