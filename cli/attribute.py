import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

import interact_ood
from interact_ood.detection import SCORES
from interact_ood.games.rewards import REWARDS
from interact_ood.support.shards import gathered_at_first

from .inputs import images_from, model_from, pick, players_from, scores_from, selection_from, take_share
from .options import (
    PATH,
    data_options,
    fitting_options,
    game_options,
    json_option,
    model_options,
    score_option,
    shard_option,
    train_dataset_option,
)
from .output import Command, drawn_if_possible, echo_json


@click.command(cls=Command)
@model_options
@data_options
@game_options
@score_option("--reward", "log-odds", "The value of a coalition:", [*REWARDS, *SCORES])
@train_dataset_option
@fitting_options
@click.option("--compact", is_flag=True, help="Store the rewards but not the logits.")
@click.option("--out", type=PATH, metavar="RUN.h5", help="The run.  [default: in ./runs, named after the work]")
@shard_option
@json_option
def attribute(out: Path | None, as_json: bool, **options: Any) -> None:
    """Compute the interactions of images, store them, and draw them.

    With --players all, the whole image is explained by sampling: effects, pairs and the mean degree.

    Images that the run already holds are not computed again. The figure is written beside the run.
    """
    from interact_ood.attribution.summary import summarise, summary_text

    if out is not None and out.suffix.lower() not in (".h5", ".hdf5"):
        raise click.UsageError(f"--out names the run, an HDF5 file, so it must end in .h5: {out}.")
    players, launched = players_from(options), take_share(options)
    with redirect_stdout(sys.stderr):  # downloads and users' models print
        images = images_from(options)
        model = model_from(options, images)
        game = pick(options, "baseline", "background", "reward", "target", "engine", "memory", "compact", "shard")
        (game["reward"],), training = scores_from(options, [options["reward"]], [model], list(REWARDS))
        game |= pick(options, "budget", "keep", "seed", "train_limit", "k") | {"training_images": training}
        game |= selection_from(options) | {"players": players, "progress": os.environ.get("LOCAL_RANK", "0") == "0"}
        run = interact_ood.attribute(model, images, out, **game)
        if launched:
            with gathered_at_first(run.computed) as computed:
                if computed is None:
                    return
                run = interact_ood.attribute(model, images, out, **game)  # now with the others' images
                run.computed = sum(computed)
    if run.pending:
        facts = {"run": str(run.path), "computed": run.computed, "pending": run.pending}
        advice = "The last shard merges the run. If shards wrote to different disks, use merge."
        text = f"This shard is done. {run.pending:,} more images of {run.path} are left to others. {advice}"
        return echo_json(facts) if as_json else click.echo(text)
    figure = drawn_if_possible(run, run.path.with_suffix(""))
    summary = summarise(run)
    if as_json:
        echo_json(summary | {"figure": figure})
    else:
        click.echo(f"{summary_text(run, summary)}\n\nRun      {run.path}" + f"\nFigure   {figure}" * bool(figure))


@click.command(cls=Command)
@click.argument("sources", metavar="RUN.h5|FOLDER...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, help="The merged run or folder.  [default: the first one]")
@json_option
def merge(sources: tuple[Path, ...], out: Path | None, as_json: bool) -> None:
    """Merge the runs, or the study folders, that shards wrote."""
    merged = interact_ood.merge(sources, out)
    if merged.is_dir():
        count, what = len(list(merged.glob("*.json"))), "results"
    else:
        count, what = len(interact_ood.open_run(merged)), "images"
    if as_json:
        echo_json({"merged": str(merged), what: count})
    else:
        click.echo(f"{merged} holds {count:,} {what}." + " Run study --report-only on it." * merged.is_dir())
