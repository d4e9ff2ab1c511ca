"""The commands that make runs: attribute and merge."""

import os
import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import interact_ood
from interact_ood.detection import SCORES
from interact_ood.games.rewards import REWARDS
from interact_ood.games.sampling import DEFAULT_FITS
from interact_ood.support.shards import gathered_at_first
from interact_ood.support.text import printable

from .command import Command
from .figures import draw_default_figure
from .inputs import epochs_from, images_from, models_from, pick, players_from, scores_from, selection_from, take_share
from .options import (
    data_options,
    fitting_options,
    game_options,
    json_option,
    models_options,
    option_with_default,
    score_option,
    shard_option,
    train_dataset_option,
    verbose_option,
)
from .output import echo_json, echo_report
from .value_types import PATH

if TYPE_CHECKING:
    from interact_ood.attribution.regions import Players
    from interact_ood.attribution.run import Run


@click.command(cls=Command)
@models_options
@click.option(
    "--kept-epochs", is_flag=True, help="Explain each epoch that train --keep-every kept in the --checkpoint folders."
)
@data_options
@game_options
@score_option("--reward", "log-odds", "The model output or OOD score that is explained:", [*REWARDS, *SCORES])
@train_dataset_option
@fitting_options
@click.option(
    "--out",
    type=PATH,
    metavar="RUN.h5|FOLDER",
    help="The file for the run, or for several models a folder.  [default: in ./runs, named after the model and "
    "images]",
)
@click.option(
    "--compact",
    is_flag=True,
    help="Save disk by not storing the logits. Another reward, and the controls of compare, need them.",
)
@option_with_default(
    "--fits",
    DEFAULT_FITS,
    "In a sampled run, store the heat maps of the first N images. Others are computed when they are read.",
    type=click.IntRange(0),
    metavar="N",
)
@shard_option
@json_option
@verbose_option
def attribute(out: Path | None, as_json: bool, verbose: bool, **options: Any) -> None:
    """Measure how a model's output depends on patches of an image, alone and together.

    Some patches are chosen as players. The model is run with every set of them shown and the others hidden by a mask.
    That gives each set's interaction: the effect that appears only when all its patches are shown. The order of an
    interaction is its number of patches, and the answer says how strong each order is.

    With --players all, every patch is a player, and only a sample of the sets is tried. That gives a heat map, the
    pairs that interact, and the mean degree: how many patches act together on average.

    The results are stored in a file called a run, with a figure beside it. Images that the run already holds are not
    computed again.

    Example:
        interact-ood attribute --model zoo:ce zoo:oe --dataset cifar10 --limit 100 --out zoo
    """
    from interact_ood.datasets.columns import is_image_file
    from interact_ood.store.paths import has_run_suffix

    for name in map(str, (*options["model"], *options["checkpoint"])):  # which take every word that follows them
        if is_image_file(name):
            raise click.UsageError(f"{name} is an image, not a model: put --image before it.")
    has_several_models = options["kept_epochs"] or len(options["model"]) > 1 or len(options["checkpoint"]) > 1
    as_folder = has_several_models or (out is not None and out.is_dir())
    if out is not None and not as_folder and not has_run_suffix(out):
        raise click.UsageError(f"--out names the run, an HDF5 file, so it must end in .h5: {out}.")
    players = players_from(options)
    is_launched = take_share(options)
    with redirect_stdout(sys.stderr):  # downloads and users' models print
        compute = _computation(options, players, out, as_folder)
        runs = compute()
        if is_launched:
            with gathered_at_first([run.computed for run in runs.values()]) as counts_by_process:
                if counts_by_process is None:
                    return
                runs = compute()  # this time with the other processes' images
                for run, *counts in zip(runs.values(), *counts_by_process, strict=True):
                    run.computed = sum(counts)
    if any(run.pending for run in runs.values()):
        _echo_pending(list(runs.values()), as_folder, as_json)
    elif as_folder:
        _echo_runs(runs, out, as_json, verbose)
    else:
        _echo_run(runs[""], out, as_json, verbose)


def _computation(
    options: dict[str, Any], players: "Players", out: Path | None, as_folder: bool
) -> Callable[[], dict[str, "Run"]]:
    """Load the images, models and score, and return a function that computes the runs. A lone run's name is ""."""
    images = images_from(options)
    models: Any = epochs_from(options, images) if options["kept_epochs"] else models_from(options, images)
    # The models of a mapping are loaded as they are read, so only its first is looked at.
    ready_models = [next(iter(models.values()))] if isinstance(models, Mapping) else models
    (reward,), training = scores_from(options, [options["reward"]], ready_models, list(REWARDS))
    arguments = {
        **pick(options, "baseline", "background", "target", "engine", "memory", "compact", "fits", "shard"),
        **pick(options, "budget", "keep", "seed", "train_limit", "k"),
        **selection_from(options),
        "players": players,
        "reward": reward,
        "training_images": training,
        "progress": os.environ.get("LOCAL_RANK", "0") == "0",
    }

    def compute() -> dict[str, "Run"]:
        if as_folder:
            return interact_ood.attribute(models, images, out, **arguments)
        return {"": interact_ood.attribute(models[0], images, out, **arguments)}

    return compute


def _work_text(runs: list["Run"]) -> str:
    computed = sum(run.computed for run in runs)
    extended = sum(run.extended for run in runs)
    cached = sum(len(run) for run in runs) - computed
    parts = [f"{computed - extended:,} computed"]
    if extended:
        parts.append(f"{extended:,} given more passes")
    parts.append(f"{cached:,} cached")
    return ", ".join(parts)


def _figure_lines(figure: str | None) -> list[str]:
    return [f"Figure   {figure}"] if figure else []


def _echo_pending(runs: list["Run"], as_folder: bool, as_json: bool) -> None:
    if as_json:
        facts = [{"run": str(run.path), "computed": run.computed, "pending": run.pending} for run in runs]
        echo_json({"runs": facts} if as_folder else facts[0])
        return
    pending = sum(run.pending for run in runs)
    place = runs[0].path.parent if as_folder else runs[0].path
    advice = "The last shard merges the run. If shards wrote to different disks, use merge."
    click.echo(f"This shard is done. {pending:,} more images of {place} are left to others. {advice}")


def _echo_run(run: "Run", out: Path | None, as_json: bool, verbose: bool) -> None:
    from interact_ood.attribution.run_report import run_report
    from interact_ood.attribution.summary import summarise

    figure = draw_default_figure(run, run.path.with_suffix(""))
    summary = summarise(run)
    report = run_report(run, summary)
    if as_json:
        echo_json({**summary, "answer": report.findings, "figure": figure})
        return
    lines = [f"Run      {run.path} ({_work_text([run])})", *_figure_lines(figure)]
    # With an --out, the other game would need another file.
    if len(run) == 1 and not run.sampled and "grid" in run.header.work.players and out is None:
        lines.append("Next     for a heat map of the whole image, run this with --players all")
    echo_report(report, verbose, *lines)


def _echo_runs(runs: dict[str, "Run"], out: Path | None, as_json: bool, verbose: bool) -> None:
    from interact_ood.attribution.run_report import runs_report
    from interact_ood.attribution.summary import summarise

    paths = [run.path for run in runs.values()]
    figure_stem = out / "overview" if out else paths[0].with_name(f"{paths[0].stem}-and-others")
    figure = draw_default_figure(runs, figure_stem)
    report = runs_report(runs)
    if as_json:
        summaries = [{"name": name, **summarise(run)} for name, run in runs.items()]
        echo_json({"answer": report.findings, "runs": summaries, "figure": figure})
        return
    runs_line = f"Runs     in {paths[0].parent} ({_work_text(list(runs.values()))})"
    echo_report(report, verbose, runs_line, *_figure_lines(figure), f"Next     {_compare_command(paths, out)}")


def _compare_command(paths: list[Path], out: Path | None) -> str:
    """Return the command that compares these runs. A folder that holds no other run stands for them."""
    if len(paths) == 1:
        sources = [paths[0].parent]
    elif out is not None and len(list(out.glob("*.h5"))) == len(paths):
        sources = [paths[0], out]  # the first run is named, so that it is the baseline
    else:
        sources = paths
    return shlex.join(["interact-ood", "compare", *map(str, sources)])


@click.command(cls=Command)
@click.argument("sources", metavar="RUN.h5|FOLDER...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, help="The merged run or folder.  [default: the first one]")
@json_option
def merge(sources: tuple[Path, ...], out: Path | None, as_json: bool) -> None:
    """Join the results of work that was split up with --shard.

    Give the runs, or the study folders, that the shards wrote. This is needed only if they wrote to different places.

    Example:
        interact-ood merge first/ce.h5 second/ce.h5 --out ce.h5
    """
    from interact_ood.store.reader import StoredRun

    merged = interact_ood.merge(sources, out)
    if merged.is_dir():
        contents = "results"
        count = len(list(merged.glob("*.json")))
        next_step = " Run study --report-only on it."
    else:
        contents = "images"
        count = len(StoredRun(merged))
        next_step = ""
    if as_json:
        echo_json({"merged": str(merged), contents: count})
    else:
        click.echo(printable(f"{merged} holds {count:,} {contents}.{next_step}"))
