"""Options that several commands share."""

from collections.abc import Callable, Iterable
from typing import Any

import click

from interact_ood.attribution.cues import DEFAULT_LIMIT
from interact_ood.datasets import SPLITS
from interact_ood.detection import FPR95_CONVENTIONS, SCORES
from interact_ood.engine import ENGINES
from interact_ood.games.masking import BACKGROUNDS

from .value_types import (
    INDICES,
    NUMBERS,
    PATCHES,
    PATH,
    PLAYER_COUNT,
    POSITIVE_INT,
    SHARD,
    ChoiceOrOwn,
    Parsed,
    assignment,
)

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _together(*options: Decorator) -> Decorator:
    """Return one decorator that adds all the options, in this order."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def choice_option(flag: str, choices: Iterable[str], text: str) -> Decorator:
    """Return an option whose default is its first choice."""
    names = list(choices)
    return option_with_default(flag, names[0], text, type=click.Choice(names))


def option_with_default(flag: str, default: object, text: str, **options: Any) -> Decorator:
    """Return an option whose help shows its default."""
    return click.option(flag, default=default, show_default=True, help=text, **options)


def score_option(flag: str, default: object, text: str, names: Iterable[str] = SCORES, **options: Any) -> Decorator:
    """Return an option that takes one of the named scores, or the user's own."""
    choices = list(dict.fromkeys(names))
    text = f"{text} {', '.join(choices)}, or your own."
    return option_with_default(flag, default, text, type=ChoiceOrOwn(choices), **options)


def _assignments_option(flag: str, form: str, text: str) -> Decorator:
    """Return an option whose values, each of the form NAME=VALUE, become a dict, or None if there are none."""

    def as_dict(ctx: click.Context, param: click.Parameter, pairs: Iterable[tuple[str, str]]) -> dict[str, str] | None:
        return dict(pairs) or None

    return click.option(flag, type=Parsed(form, assignment), multiple=True, callback=as_dict, help=text)


shard_option = click.option("--shard", type=SHARD, help="Do only share I of N, counted from 0.")
engine_option = choice_option(
    "--engine", ENGINES, "dense runs the unmodified model throughout; fast fails rather than do that."
)
memory_option = click.option(
    "--memory", type=float, metavar="GIB", help="The engine's budget.  [default: 1, or half of a GPU's free memory]"
)
device_option = click.option("--device", metavar="NAME", help="cpu, cuda or cuda:N.  [default: cuda if there is one]")
data_root_options = _together(
    click.option("--data-root", type=PATH, help="Where sets are.  [default: INTERACT_OOD_DATA, or ./data]"),
    click.option("--download/--no-download", default=True, help="Fetch a named set that is absent."),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of text.")
verbose_option = click.option("--verbose", "-v", is_flag=True, help="Give every table, note and panel.")


def _architecture_options(several: bool) -> Decorator:
    return _together(
        click.option(
            "--model",
            metavar="NAME ..." if several else "NAME",
            multiple=several,
            help="resnet18, resnet34, wrn40-2, densenet100, resnet8 ... resnet56, a torchvision classifier, "
            "zoo:METHOD, timm:NAME, hf:NAME or module:function.  [default: what --checkpoint holds, or resnet18]",
        ),
        click.option("--input-size", type=int, help="The side of the model's input, in pixels."),
        click.option("--mean", type=NUMBERS, help="The input mean, for pixels from 0 to 1."),
        click.option("--std", type=NUMBERS, help="The input standard deviation."),
        _assignments_option(
            "--assume",
            "NAME=VALUE",
            "What else a checkpoint cannot tell, as the output names it: stem_pool=true, weights=NAME ...",
        ),
        device_option,
    )


def _model_options(several: bool) -> Decorator:
    return _together(
        _architecture_options(several),
        click.option(
            "--checkpoint",
            type=PATH,
            metavar="PATH ..." if several else "PATH",
            multiple=several,
            help="Weights, or a folder of train.  [default: ImageNet weights]",
        ),
        click.option("--untrained", is_flag=True, help="Use random weights, as a control."),
        click.option("--logits", metavar="NAME", help="Which logit function, if the model has several."),
        click.option(
            "--classes",
            metavar="A,B,C|FILE",
            help="In the order of the outputs; or cifar10, cifar100, imagenet or 1-N. CLIP and SigLIP take any.",
        ),
        click.option(
            "--prompt", metavar="TEXT", help="Of each class, for CLIP and SigLIP.  [default: 'a photo of a {}']"
        ),
    )


architecture_options = _architecture_options(several=False)
model_options = _model_options(several=False)
models_options = _model_options(several=True)

detector_option = click.option(
    "--detector", type=PATH, metavar="FILE", help="A saved detector, in place of a model and a score."
)

bits_option = click.option(
    "--bits", type=click.IntRange(8, 16), metavar="N", help="How many bits of 16-bit image files are used."
)

location_options = _together(
    data_root_options,
    click.option("--image-root", type=PATH, help="Where the paths of an image list or table start."),
    click.option("--labels", metavar="FILE|COLUMN|none", help="Of a --dataset that is an array or a table."),
    click.option(
        "--files",
        metavar="PATTERN ...",
        multiple=True,
        help="Take only these images of each folder, table or list, as in '*.jpg'.",
    ),
    _assignments_option(
        "--columns",
        "ROLE=HEADING",
        "Of a table: image=, label= and split=. test= and train= give the values of the split column.",
    ),
    bits_option,
)

data_options = _together(
    click.option(
        "--image",
        "image_files",
        type=PATH,
        metavar="FILE ...",
        multiple=True,
        help="Image files.  [default: a sample photo]",
    ),
    click.option(
        "--dataset", metavar="NAME|PATH", help="cifar10, cifar100, svhn, a folder, an array, an image list or a CSV."
    ),
    choice_option("--split", SPLITS, "Of a set that has both."),
    click.option("--limit", type=POSITIVE_INT, metavar="K", help="The first K of a class-balanced order."),
    click.option("--indices", type=INDICES, help="These images of the set."),
    click.option("--image-seed", type=int, help="Of the order that --limit follows.  [default: --seed]"),
    location_options,
)

positive_option = choice_option(
    "--positive", FPR95_CONVENTIONS, "FPR95's convention: the class of which 95% is recognised."
)

train_dataset_option = click.option(
    "--train-dataset", metavar="NAME|PATH", help="The ID training images.  [default: --dataset's]"
)


def _ood_options(dataset_required: bool, limit: int | None = None) -> Decorator:
    return _together(
        click.option("--dataset", required=dataset_required, metavar="NAME|PATH", help="The ID set."),
        click.option(
            "--ood", metavar="NAME|PATH ...", multiple=True, help="OOD sets. Known ones count as near or far."
        ),
        click.option("--near", metavar="NAME|PATH ...", multiple=True, help="Near-OOD sets."),
        click.option("--far", metavar="NAME|PATH ...", multiple=True, help="Far-OOD sets."),
        train_dataset_option,
        option_with_default("--limit", limit, "Use only K images of each set.", type=POSITIVE_INT, metavar="K"),
        location_options,
    )


ood_options = _ood_options(dataset_required=True)
cue_set_options = _ood_options(dataset_required=True, limit=DEFAULT_LIMIT)
optional_ood_options = _ood_options(dataset_required=False)

train_limit_option = click.option(
    "--train-limit", type=POSITIVE_INT, metavar="K", help="Fit scores on only K training images."
)

fitting_options = _together(
    train_limit_option,
    click.option("--k", type=int, help="Which neighbour kNN uses.  [default: 50; 25 for the spectral pair]"),
)

region_options = _together(
    click.option("--budget", type=int, metavar="B", help="Sample, with B forward passes an image.  [default: 1024]"),
    click.option("--keep", type=float, metavar="P", help="A sampled player's chance to be shown.  [default: 0.9]"),
    click.option("--grid", type=int, metavar="G", help="Cut the image into G x G patches.  [default: 8]"),
    click.option("--label-map", type=PATH, help="Regions in a .npy or .png file, or a folder with one per image."),
    click.option("--superpixels", type=int, metavar="N", help="Sample over about N superpixels of each image."),
    option_with_default("--background-label", -1, "The id that is no region."),
    option_with_default("--seed", 0, "Of players, samples, images and untrained weights."),
)

game_options = _together(
    click.option(
        "--players",
        "count",
        type=PLAYER_COUNT,
        metavar="N|all",
        help="How many players: at most 20 for an exact game, or all for a sampled one.  [default: 12]",
    ),
    region_options,
    click.option("--patches", type=PATCHES, help="Use these patches, counted from 0."),
    click.option("--shared-players", is_flag=True, help="Draw the same players for every image."),
    option_with_default("--baseline", "128,128,128", "What absent players show.", metavar="COLOUR|blur"),
    choice_option("--background", BACKGROUNDS, "What happens to pixels of no player."),
    option_with_default("--target", "auto", "auto, label, predicted, or an index or name.", metavar="CLASS"),
    engine_option,
    memory_option,
)
