import os
import shlex
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import interact_ood
from interact_ood.detection import SCORES
from interact_ood.games.rewards import REWARDS
from interact_ood.support.shards import gathered_at_first
from interact_ood.support.text import printable

from .inputs import epochs_from, images_from, models_from, pick, players_from, scores_from, selection_from, take_share
from .options import (
    PATH,
    data_options,
    fitting_options,
    game_options,
    json_option,
    models_options,
    score_option,
    shard_option,
    train_dataset_option,
    verbose_option,
)
from .output import Command, drawn_if_possible, echo_json, echo_report

if TYPE_CHECKING:
    from interact_ood.attribution.run import Run


@click.command(cls=Command)
@models_options
@click.option("--kept-epochs", is_flag=True, help="Explain every epoch that the --checkpoint folders have kept.")
@data_options
@game_options
@score_option("--reward", "log-odds", "The number that is explained:", [*REWARDS, *SCORES])
@train_dataset_option
@fitting_options
@click.option(
    "--out",
    type=PATH,
    metavar="RUN.h5|FOLDER",
    help="The run, or for several models a folder.  [default: in ./runs, named after the work]",
)
@click.option("--compact", is_flag=True, help="Store the rewards but not the logits.")
@shard_option
@json_option
@verbose_option
def attribute(out: Path | None, as_json: bool, verbose: bool, **options: Any) -> None:
    """Compute the interactions of images, store them, and draw them.

    With --players all, the whole image is explained by sampling: effects, pairs and the mean degree.

    Images that the run already holds are not computed again. The figure is written beside the run.

    Example:
        interact-ood attribute --model zoo:ce zoo:oe --dataset cifar10 --limit 100 --out zoo
    """
    from interact_ood.store.format import has_run_suffix

    several = options["kept_epochs"] or len(options["model"]) > 1 or len(options["checkpoint"]) > 1
    several |= out is not None and out.is_dir()
    if out is not None and not several and not has_run_suffix(out):
        raise click.UsageError(f"--out names the run, an HDF5 file, so it must end in .h5: {out}.")
    players, launched = players_from(options), take_share(options)
    with redirect_stdout(sys.stderr):  # downloads and users' models print
        images = images_from(options)
        models: Any = (epochs_from if options["kept_epochs"] else models_from)(options, images)
        loaded = [next(iter(models.values()))] if isinstance(models, Mapping) else models
        game = pick(options, "baseline", "background", "reward", "target", "engine", "memory", "compact", "shard")
        (game["reward"],), training = scores_from(options, [options["reward"]], loaded, list(REWARDS))
        game |= pick(options, "budget", "keep", "seed", "train_limit", "k") | {"training_images": training}
        game |= selection_from(options) | {"players": players, "progress": os.environ.get("LOCAL_RANK", "0") == "0"}

        def compute() -> dict[str, "Run"]:
            found = interact_ood.attribute(models if several else models[0], images, out, **game)
            return found if several else {"": found}

        runs = compute()
        if launched:
            with gathered_at_first([run.computed for run in runs.values()]) as computed:
                if computed is None:
                    return
                runs = compute()  # now with the others' images
                for run, *counts in zip(runs.values(), *computed, strict=True):
                    run.computed = sum(counts)
    if any(run.pending for run in runs.values()):
        _echo_pending(list(runs.values()), several, as_json)
    elif several:
        _echo_runs(runs, out, as_json, verbose)
    else:
        _echo_run(runs[""], as_json, verbose)


def _work(runs: list["Run"]) -> str:
    extended, computed = sum(run._extended for run in runs), sum(run.computed for run in runs)
    more = f"{extended:,} given more passes, " * bool(extended)
    return f"{computed - extended:,} computed, {more}{sum(map(len, runs)) - computed:,} cached"


def _echo_pending(runs: list["Run"], several: bool, as_json: bool) -> None:
    facts = [{"run": str(run.path), "computed": run.computed, "pending": run.pending} for run in runs]
    if as_json:
        return echo_json({"runs": facts} if several else facts[0])
    left, place = sum(run.pending for run in runs), runs[0].path.parent if several else runs[0].path
    advice = "The last shard merges the run. If shards wrote to different disks, use merge."
    click.echo(f"This shard is done. {left:,} more images of {place} are left to others. {advice}")


def _echo_run(run: "Run", as_json: bool, verbose: bool) -> None:
    from interact_ood.attribution.run_report import run_report
    from interact_ood.attribution.summary import summarise

    figure, summary = drawn_if_possible(run, run.path.with_suffix("")), summarise(run)
    report = run_report(run, summary)
    if as_json:
        return echo_json(summary | {"answer": report.findings, "figure": figure})
    echo_report(report, verbose, f"Run      {run.path} ({_work([run])})", *[f"Figure   {figure}"] * bool(figure))


def _echo_runs(runs: dict[str, "Run"], out: Path | None, as_json: bool, verbose: bool) -> None:
    from interact_ood.attribution.run_report import runs_report
    from interact_ood.attribution.summary import summarise

    first, *others = (run.path for run in runs.values())
    stem = out / "overview" if out else first.with_name(f"{first.stem}-and-others")
    figure, report = drawn_if_possible(runs, stem), runs_report(runs)
    if as_json:
        summaries = [{"name": name} | summarise(run) for name, run in runs.items()]
        return echo_json({"answer": report.findings, "runs": summaries, "figure": figure})
    alone = out is not None and len(list(out.glob("*.h5"))) == len(runs)
    compared = [first, *([out] if alone else others)] if others else [first.parent]
    command = shlex.join(["interact-ood", "compare", *map(str, compared)])
    lines = [f"Runs     in {first.parent} ({_work(list(runs.values()))})", *[f"Figure   {figure}"] * bool(figure)]
    echo_report(report, verbose, *lines, f"Next     {command}")


@click.command(cls=Command)
@click.argument("sources", metavar="RUN.h5|FOLDER...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, help="The merged run or folder.  [default: the first one]")
@json_option
def merge(sources: tuple[Path, ...], out: Path | None, as_json: bool) -> None:
    """Merge the runs, or the study folders, that shards wrote.

    Example:
        interact-ood merge first/ce.h5 second/ce.h5 --out ce.h5
    """
    merged = interact_ood.merge(sources, out)
    if merged.is_dir():
        count, what = len(list(merged.glob("*.json"))), "results"
    else:
        count, what = len(interact_ood.open_run(merged)), "images"
    if as_json:
        echo_json({"merged": str(merged), what: count})
    else:
        click.echo(printable(f"{merged} holds {count:,} {what}.") + " Run study --report-only on it." * merged.is_dir())
