"""The command that trains models."""

import os
import sys
from contextlib import redirect_stdout
from inspect import signature
from pathlib import Path
from typing import Any

import click

import interact_ood
from interact_ood.training import METHODS, PRESETS

from .command import Command
from .inputs import dataset_from, pick
from .options import (
    architecture_options,
    choice_option,
    json_option,
    location_options,
    option_with_default,
    verbose_option,
)
from .output import echo_json, echo_report
from .value_types import PATH, Parsed, assignment


@click.command(cls=Command)
@click.option(
    "--method",
    required=True,
    metavar="NAME",
    help=f"The training method: {', '.join(METHODS)}, or your own as module:Class. ce is plain cross-entropy.",
)
@architecture_options
@click.option("--checkpoint", type=PATH, help="Weights to start from.  [default: from scratch]")
@click.option("--new-head", is_flag=True, help="Replace the last layer of those weights, to learn other classes.")
@click.option(
    "--dataset",
    required=True,
    metavar="NAME|PATH",
    help="The labelled images. Of a set with splits, the training split is used.",
)
@click.option(
    "--outliers",
    metavar="NAME|PATH",
    help="A folder or array of OOD images, for the methods that train on some, such as oe.",
)
@click.option("--limit", type=click.IntRange(min=1), metavar="K", help="Use only K images, balanced over classes.")
@click.option(
    "--validation",
    type=float,
    default=0,
    metavar="FRACTION",
    help="Hold out this share of the images, and report the accuracy on them.",
)
@location_options
@choice_option(
    "--preset",
    PRESETS,
    "Where the constants come from: the method's published recipe, or the one that Cheng, Jiang and Li, or OpenOOD, "
    "use for all methods.",
)
@click.option("--epochs", type=int, help="How many passes over the images.  [default: the preset's]")
@click.option("--lr", type=float, help="The learning rate.  [default: the preset's]")
@click.option("--batch-size", type=int, help="The images in one step, over all processes.  [default: the preset's]")
@click.option(
    "--set",
    "constants",
    type=Parsed("NAME=VALUE", assignment),
    multiple=True,
    help="Set any other constant of the method or the optimiser, as in weight_decay=0.",
)
@option_with_default(
    "--seed", 0, "Fixes the first weights, the batches and the augmentation.", type=click.IntRange(min=0)
)
@click.option(
    "--mixed-precision/--full-precision",
    default=True,
    help="Whether a GPU computes partly in half precision.  [default: mixed]",
)
@click.option("--compile", is_flag=True, help="Use torch.compile.")
@click.option(
    "--keep-every", type=click.IntRange(min=0), default=0, metavar="E", help="Also keep every E-th epoch's checkpoint."
)
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The folder for the checkpoint and the log.")
@json_option
@verbose_option
def train(method: str, model: str | None, out: Path, as_json: bool, verbose: bool, **options: Any) -> None:
    """Train a classifier, plainly or by a method that is meant to help OOD detection.

    After an interruption, the same command carries on. Give the folder to other commands as --checkpoint.

    Example:
        interact-ood train --method ce --model resnet8 --dataset cifar10 --epochs 4 --keep-every 1 --out ce
    """
    arguments = signature(interact_ood.train).parameters.keys() - {"constants"}
    constants = _constants(options, arguments)
    with redirect_stdout(sys.stderr):
        images = dataset_from(options, options["dataset"], "train")
        passed_on = pick(options, *(name for name in options if name in arguments))
        if options["outliers"] is not None:
            passed_on["outliers"] = dataset_from(options, options["outliers"], "train")
        report = interact_ood.train(method, model, images, out, **passed_on, **constants)
    if os.environ.get("RANK", "0") != "0":  # under torchrun, one process speaks
        return
    if as_json:
        echo_json(report.to_dict())
    else:
        echo_report(report, verbose, f"Wrote    {out / 'log.csv'}, {out / 'log.png'}")


def _constants(options: dict[str, Any], arguments: set[str]) -> dict[str, Any]:
    """Return the constants from their own options and from --set. None may be named like an argument of `train`."""
    constants = {name: options[name] for name in ("epochs", "lr", "batch_size") if options[name] is not None}
    constants.update(options["constants"])
    clashes = sorted(constants.keys() & arguments)
    if clashes:
        raise click.UsageError(f"{clashes[0]} is not a constant for --set. See the options in train --help.")
    return constants
