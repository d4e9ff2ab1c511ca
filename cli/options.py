"""Options that several commands share, and their value types."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from interact_ood.datasets import SPLITS
from interact_ood.detection import FPR95_CONVENTIONS, SCORES
from interact_ood.engine import ENGINES
from interact_ood.games.masking import BACKGROUNDS

PATH = click.Path(path_type=Path)

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class Parsed(click.ParamType):
    """A value that a function parses; `name` shows its form."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError:
            self.fail(f"{value!r} does not have the form {self.name}.", param, ctx)


def _items(text: str) -> list[str]:
    if not (items := text.replace(",", " ").split()):
        raise ValueError
    return items


def _indices(text: str) -> list[int]:
    indices: list[int] = []
    for item in _items(text):
        first, dash, last = item.partition("-")
        span = range(int(first), int(last if dash else first) + 1)
        if not 0 < len(span) <= 10_000_000:
            raise ValueError
        indices += span
    return indices


def _patches(text: str) -> list[tuple[int, int]]:
    return [(int(row), int(column)) for row, column in (item.split(":") for item in _items(text))]


def assignment(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name.strip().replace("-", "_"), value.strip()


IMAGE = Parsed("PLACE|NAME", lambda text: int(text) if re.fullmatch(r"-?\d+", str(text)) else text)
NUMBERS = Parsed("R,G,B", lambda text: [float(item) for item in _items(text)])


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def choice(flag: str, choices: Any, text: str) -> Decorator:
    """An option whose default is its first choice."""
    names = list(choices)
    return click.option(flag, type=click.Choice(names), default=names[0], show_default=True, help=text)


def defaulted(flag: str, default: Any, text: str, **options: Any) -> Decorator:
    return click.option(flag, default=default, show_default=True, help=text, **options)


def _shard(text: str) -> tuple[int, int]:
    index, count = text.split("/")
    return int(index), int(count)


shard_option = click.option("--shard", type=Parsed("I/N", _shard), help="Do only share I of N, counted from 0.")
engine_option = choice(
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
            metavar="NAME" + " ..." * several,
            multiple=several,
            help="resnet18, resnet34, wrn40-2, densenet100, resnet8 ... resnet56, a torchvision classifier, "
            "zoo:METHOD, timm:NAME, hf:NAME or module:function.  [default: what --checkpoint holds, or resnet18]",
        ),
        click.option("--input-size", type=int, help="The side of the model's input, in pixels."),
        click.option("--mean", type=NUMBERS, help="The input mean, for pixels from 0 to 1."),
        click.option("--std", type=NUMBERS, help="The input standard deviation."),
        click.option(
            "--assume",
            type=Parsed("NAME=VALUE", assignment),
            multiple=True,
            callback=lambda _, __, given: dict(given) or None,
            help="What else a checkpoint cannot tell, as the output names it: stem_pool=true, weights=NAME ...",
        ),
        device_option,
    )


def _model_options(several: bool) -> Decorator:
    text = "Weights, or a folder of train.  [default: ImageNet weights]"
    return _together(
        _architecture_options(several),
        click.option("--checkpoint", type=PATH, metavar="PATH" + " ..." * several, multiple=several, help=text),
        click.option("--untrained", is_flag=True, help="Use random weights, as a control."),
        click.option("--logits", metavar="NAME", help="Which logit function, if the model has several."),
        click.option(
            "--classes",
            metavar="A,B,C|FILE",
            help="In the order of the outputs; or cifar10, cifar100, imagenet or 1-N.",
        ),
    )


architecture_options, model_options, models_options = (
    _architecture_options(False),
    _model_options(False),
    _model_options(True),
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
    click.option(
        "--columns",
        type=Parsed("ROLE=HEADING", assignment),
        multiple=True,
        callback=lambda _, __, given: dict(given) or None,
        help="Of a table: image=, label= and split=. test= and train= give the values of the split column.",
    ),
    click.option(
        "--bits", type=click.IntRange(8, 16), metavar="N", help="How many bits of 16-bit image files are used."
    ),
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
    choice("--split", SPLITS, "Of a set that has both."),
    click.option("--limit", type=click.IntRange(min=1), metavar="K", help="The first K of a class-balanced order."),
    click.option("--indices", type=Parsed("0,5,10-19", _indices), help="These images of the set."),
    click.option("--image-seed", type=int, help="Of the order that --limit follows.  [default: --seed]"),
    location_options,
)

positive_option = choice("--positive", FPR95_CONVENTIONS, "FPR95's convention: the class of which 95% is recognised.")

train_dataset_option = click.option(
    "--train-dataset", metavar="NAME|PATH", help="The ID training images.  [default: --dataset's]"
)

ood_options = _together(
    click.option("--dataset", required=True, metavar="NAME|PATH", help="The ID set."),
    click.option("--ood", metavar="NAME|PATH ...", multiple=True, help="OOD sets. Known ones count as near or far."),
    click.option("--near", metavar="NAME|PATH ...", multiple=True, help="Near-OOD sets."),
    click.option("--far", metavar="NAME|PATH ...", multiple=True, help="Far-OOD sets."),
    train_dataset_option,
    click.option("--limit", type=click.IntRange(min=1), metavar="K", help="Use only K images of each set."),
    location_options,
)


class Named(click.Choice):
    """One of the choices, or the user's own as file.py:name."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if ":" in value else super().convert(value, param, ctx)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return "NAME|FILE.py:NAME"


def score_option(flag: str, default: Any, text: str, names: Any = SCORES, **options: Any) -> Decorator:
    names = list(dict.fromkeys(names))
    return defaulted(flag, default, f"{text} {', '.join(names)}, or your own.", type=Named(names), **options)


fitting_options = _together(
    click.option(
        "--train-limit", type=click.IntRange(min=1), metavar="K", help="Fit scores on only K training images."
    ),
    click.option("--k", type=int, help="Which neighbour kNN uses.  [default: 50; 25 for the spectral pair]"),
)

region_options = _together(
    click.option("--budget", type=int, metavar="B", help="Sample, with B forward passes an image.  [default: 1024]"),
    click.option("--keep", type=float, metavar="P", help="A sampled player's chance to be shown.  [default: 0.9]"),
    click.option("--grid", type=int, metavar="G", help="Cut the image into G x G patches.  [default: 8]"),
    click.option("--label-map", type=PATH, help="Regions in a .npy or .png file, or a folder with one per image."),
    click.option("--superpixels", type=int, metavar="N", help="Sample over about N superpixels of each image."),
    defaulted("--background-label", -1, "The id that is no region."),
    defaulted("--seed", 0, "Of players, samples, images and untrained weights."),
)

game_options = _together(
    click.option(
        "--players",
        "count",
        type=Parsed("N|all", lambda text: "all" if text == "all" else int(text)),
        metavar="N|all",
        help="How many players: at most 20 for an exact game, or all for a sampled one.  [default: 12]",
    ),
    region_options,
    click.option("--patches", type=Parsed("ROW:COL,...", _patches), help="Use these patches, counted from 0."),
    click.option("--shared-players", is_flag=True, help="Draw the same players for every image."),
    defaulted("--baseline", "128,128,128", "What absent players show.", metavar="COLOUR|blur"),
    choice("--background", BACKGROUNDS, "What happens to pixels of no player."),
    defaulted("--target", "auto", "auto, label, predicted, or an index or name.", metavar="CLASS"),
    engine_option,
    memory_option,
)
