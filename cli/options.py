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


def mask_option(default: str, text: str, metavar: str) -> Decorator:
    """Return the option for the mask. Attribution libraries call it the baseline, and our manual the mask."""
    text = f"The mask, which hidden patches show: {text}"
    return click.option("--baseline", "--mask", default=default, show_default=True, help=text, metavar=metavar)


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


shard_option = click.option(
    "--shard", type=SHARD, help="Split the work among N processes or machines, and do part I here, counted from 0."
)
engine_option = choice_option(
    "--engine",
    ENGINES,
    "How the model is run. fast reuses the work that masked images share, and stops if it cannot. dense calls the "
    "unmodified model. auto takes fast where that saves time.",
)
memory_option = click.option(
    "--memory",
    type=float,
    metavar="GIB",
    help="How much working memory the engine may use.  [default: 1, or half of a GPU's free memory]",
)
device_option = click.option(
    "--device", metavar="NAME", help="Where to compute: cpu, cuda or cuda:N.  [default: cuda if there is one]"
)
data_root_options = _together(
    click.option(
        "--data-root",
        type=PATH,
        help="The folder in which image sets are looked for.  [default: INTERACT_OOD_DATA, or ./data]",
    ),
    click.option("--download/--no-download", default=True, help="Download cifar10, cifar100 or svhn if it is absent."),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of text.")
verbose_option = click.option("--verbose", "-v", is_flag=True, help="Print every table and note, and draw every panel.")


def _architecture_options(several: bool) -> Decorator:
    return _together(
        click.option(
            "--model",
            metavar="NAME ..." if several else "NAME",
            multiple=several,
            help="The network: resnet18, resnet34, wrn40-2, densenet100, resnet8 ... resnet56, a torchvision "
            "classifier, a model that comes with the package as zoo:METHOD, timm:NAME, a Hugging Face model as "
            "hf:NAME, or your own as module:function.  [default: what --checkpoint holds, or resnet18]",
        ),
        click.option("--input-size", type=int, help="The side of the model's input, in pixels."),
        click.option(
            "--mean",
            type=NUMBERS,
            help="The mean that normalises the model's input, for pixels from 0 to 1. One number makes a one-channel "
            "model.",
        ),
        click.option("--std", type=NUMBERS, help="The standard deviation that goes with --mean."),
        _assignments_option(
            "--assume",
            "NAME=VALUE",
            "Correct something else that had to be assumed of the model, as in stem_pool=true. Each line of the output "
            "that starts with 'Assumed' says what to give.",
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
            help="A file of weights, or a folder that train wrote.  [default: ImageNet weights]",
        ),
        click.option("--untrained", is_flag=True, help="Use random weights, as a control."),
        click.option(
            "--logits",
            metavar="NAME",
            help="Which logits to read, of a model that has several kinds, as T2FNorm and CSI do.",
        ),
        click.option(
            "--classes",
            metavar="A,B,C|FILE",
            help="The class names, in the order of the model's outputs; or cifar10, cifar100 or imagenet; or 1-N for "
            "labels that count from 1. CLIP and SigLIP classify into any names given here.",
        ),
        click.option(
            "--prompt",
            metavar="TEXT",
            help="The text that CLIP or SigLIP reads for a class, with {} for its name.  [default: 'a photo of a {}']",
        ),
    )


architecture_options = _architecture_options(several=False)
model_options = _model_options(several=False)
models_options = _model_options(several=True)

detector_option = click.option(
    "--detector", type=PATH, metavar="FILE", help="A detector that fit saved, in place of a model and a score."
)

bits_option = click.option(
    "--bits",
    type=click.IntRange(8, 16),
    metavar="N",
    help="How many bits of 16-bit image files are used: 12 if white is 4,095.",
)

location_options = _together(
    data_root_options,
    click.option("--image-root", type=PATH, help="The folder from which the paths in an image list or table start."),
    click.option(
        "--labels",
        metavar="FILE|COLUMN|none",
        help="The labels of --dataset: a .npy file for an array, or a column's heading for a table.",
    ),
    click.option(
        "--files",
        metavar="PATTERN ...",
        multiple=True,
        help="Take only these images of each folder, table or list, as in '*.jpg'.",
    ),
    _assignments_option(
        "--columns",
        "ROLE=HEADING",
        "Which column of a table is which: image=HEADING, label=HEADING, split=HEADING. test=VALUE and train=VALUE say "
        "which values of the split column mean which split.",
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
        help="The image files to explain.  [default: a sample photo]",
    ),
    click.option(
        "--dataset",
        metavar="NAME|PATH",
        help="A set to explain: cifar10, cifar100, svhn, a folder, an array, an image list or a CSV table.",
    ),
    choice_option("--split", SPLITS, "Which part to take of a set that has both."),
    click.option("--limit", type=POSITIVE_INT, metavar="K", help="Use only K images, balanced over classes."),
    click.option("--indices", type=INDICES, help="Use only these images of the set, counted from 0."),
    click.option("--image-seed", type=int, help="Fixes which images --limit takes.  [default: --seed]"),
    location_options,
)

positive_option = choice_option(
    "--positive",
    FPR95_CONVENTIONS,
    "How FPR95 is defined. id: the share of OOD images accepted when 95% of ID images are. ood: the share of ID images "
    "flagged when 95% of OOD images are.",
)

train_dataset_option = click.option(
    "--train-dataset",
    metavar="NAME|PATH",
    help="The ID training images, which a score such as knn is fitted on.  [default: --dataset's training split]",
)


def _ood_options(dataset_required: bool, limit: int | None = None) -> Decorator:
    return _together(
        click.option(
            "--dataset",
            required=dataset_required,
            metavar="NAME|PATH",
            help="The in-distribution (ID) images: cifar10, cifar100, svhn, a folder, an array, an image list or a CSV "
            "table.",
        ),
        click.option(
            "--ood",
            metavar="NAME|PATH ...",
            multiple=True,
            help="Sets of out-of-distribution (OOD) images. Well-known ones count as near or far by their name.",
        ),
        click.option(
            "--near", metavar="NAME|PATH ...", multiple=True, help="OOD sets that look much like the ID images."
        ),
        click.option(
            "--far", metavar="NAME|PATH ...", multiple=True, help="OOD sets that look very different from them."
        ),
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
    click.option(
        "--k",
        type=int,
        help="The score knn is the distance to the k-th nearest training image.  [default: 50; 25 for models of the "
        "two spectral methods]",
    ),
)

region_options = _together(
    click.option(
        "--budget",
        type=int,
        metavar="B",
        help="Try only a sample of the sets of players, with B forward passes an image.  [default: 1024]",
    ),
    click.option(
        "--keep", type=float, metavar="P", help="The chance that a player is shown in a sample.  [default: 0.9]"
    ),
    click.option("--grid", type=int, metavar="G", help="Cut the image into G x G patches.  [default: 8]"),
    click.option(
        "--label-map",
        type=PATH,
        help="Use your own regions as players: a .npy or .png file with each pixel's region id, or a folder with one "
        "per image.",
    ),
    click.option(
        "--superpixels",
        type=click.IntRange(min=2),
        metavar="N",
        help="Use about N regions of similar colour as players, and sample.",
    ),
    option_with_default("--background-label", -1, "The id in --label-map of pixels that belong to no region."),
    option_with_default("--seed", 0, "Fixes the draws of players, samples and images, and untrained weights."),
)

game_options = _together(
    click.option(
        "--players",
        "count",
        type=PLAYER_COUNT,
        metavar="N|all",
        help="How many patches are players, which are shown and hidden. Up to 20, every set of them is tried. all "
        "takes the whole image, and tries a sample.  [default: 12]",
    ),
    region_options,
    click.option("--patches", type=PATCHES, help="Use these patches as players, counted from 0."),
    click.option("--shared-players", is_flag=True, help="Draw the same players for every image."),
    mask_option("128,128,128", "R,G,B, #rrggbb, a colour's name, or blur.", metavar="COLOUR|blur"),
    choice_option(
        "--background", BACKGROUNDS, "Whether the pixels outside all players are kept, or hidden by the mask."
    ),
    option_with_default(
        "--target",
        "auto",
        "The class that is explained: label, predicted, or an index or name. auto is the label if the set has the "
        "model's classes, and otherwise the prediction.",
        metavar="CLASS",
    ),
    engine_option,
    memory_option,
)
