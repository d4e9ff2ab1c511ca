"""When do labels help? The commands for Du, Sun and Li (2024)."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import interact_ood
from interact_ood.spectral import FEATURES

from .figures import figure_stem
from .inputs import dataset_from, ood_sets_from, pick
from .options import (
    architecture_options,
    choice_option,
    device_option,
    ood_options,
    option_with_default,
    positive_option,
)
from .report_commands import report_command
from .value_types import PATH

if TYPE_CHECKING:
    from interact_ood.reports.report import Report

intercept_option = click.option("--intercept", is_flag=True, help="Give the linear fit a bias term.")
normalise_option = click.option(
    "--normalise-ood", is_flag=True, help="Divide the OOD block by degrees, like the ID block."
)
features_option = choice_option(
    "--features", FEATURES, "The paper takes the backbone's for CIFAR-10, the projector's for -100."
)


@report_command
@option_with_default("--k", 2, "The dimension of the embedding.")
@intercept_option
@normalise_option
@click.option("--one-class", is_flag=True, help="Tie the OOD points to one class.")
@click.option("--literal-bounds", is_flag=True, help="Cut the OOD entries off at the stated bounds.")
@option_with_default("--seed", 0, "Of the noise in the graph.")
def toy(**options: Any) -> tuple["Report", Path]:
    """Recompute the paper's illustrative example, beside its published values.

    Example:
        interact-ood spectral toy --out toy.pdf
    """
    report = interact_ood.spectral_toy(**options)
    return report, figure_stem(report)


@report_command
@click.option("--adjacency", type=PATH, help="(N, N) weights among ID points. Needs --q.")
@click.option("--q", type=PATH, help="(N, classes): each class's chance of reaching each ID point.")
@click.option(
    "--augmentations", type=PATH, help="(images, N) chances of each view, in place of those two. Needs --labels."
)
@click.option("--labels", type=PATH, help="The class of each image.")
@click.option("--ood", type=PATH, required=True, help="(M, N) weights between OOD and ID points.")
@click.option("--p", required=True, metavar="FILE|NUMBER", help="(M, classes): as q, for the OOD points.")
@click.option("--k", type=int, required=True, help="The dimension of the embedding.")
@option_with_default("--phi-u", 1, "With labels, the weight of the graph without.", type=float)
@option_with_default("--phi-l", 0.5, "The weight of what labels add.")
@intercept_option
@normalise_option
def theory(p: str, **options: Any) -> tuple["Report", Path]:
    """Apply the closed-form theory to your graph. Matrices are .npy files, or SciPy's sparse .npz.

    Example:
        interact-ood spectral theory --adjacency a.npy --q q.npy --ood links.npy --p 0.1 --k 2
    """
    graph = _read_graph(p, options)
    report = interact_ood.spectral_theory(graph, **pick(options, "k", "phi_u", "phi_l", "intercept", "normalise_ood"))
    return report, figure_stem(report)


def _read_graph(p: str, options: dict[str, Any]) -> "interact_ood.SpectralGraph":
    from interact_ood.datasets.numpy_files import read_matrix

    names = {name for name in ("adjacency", "q", "augmentations", "labels") if options[name] is not None}
    if names not in ({"adjacency", "q"}, {"augmentations", "labels"}):
        raise click.UsageError("Give either --adjacency and --q, or --augmentations and --labels.")
    matrices = {name: read_matrix(options[name]) for name in (*names, "ood")}
    try:
        matrices["p"] = float(p)
    except ValueError:
        matrices["p"] = read_matrix(Path(p))
    if "adjacency" in names:
        return interact_ood.SpectralGraph(**matrices)
    return interact_ood.SpectralGraph.from_augmentations(**matrices)


@report_command
@click.option("--checkpoint", "checkpoints", type=PATH, multiple=True, required=True, help="One or more.")
@architecture_options
@ood_options
@click.option("--outliers", metavar="NAME|PATH", help="Auxiliary outliers, for the second probe.")
@features_option
@positive_option
@option_with_default("--k", 25, "Which neighbour kNN uses.")
@option_with_default("--seed", 0, "Of the split and the probes.")
def probe(checkpoints: tuple[Path, ...], **options: Any) -> tuple["Report", Path]:
    """Tell ID from OOD features by linear probes and kNN (Table 1).

    Example:
        interact-ood spectral probe --checkpoint zoo:spectral-unlabeled zoo:spectral-labeled \\
            --dataset cifar10 --ood cifar100
    """
    with redirect_stdout(sys.stderr):
        images = dataset_from(options, options["dataset"], "test")
        sets = ood_sets_from(options)
        training = dataset_from(options, options["train_dataset"] or options["dataset"], "train")
        outliers = None if options["outliers"] is None else dataset_from(options, options["outliers"], "train")
        architecture = pick(options, "model", "input_size", "mean", "std", "assume", "device")
        models = [
            interact_ood.load_model(checkpoint=path, data_size=images.side(), **architecture) for path in checkpoints
        ]
        settings = pick(options, "features", "k", "positive", "limit", "seed")
        report = interact_ood.spectral_probe(models, training, images, outliers=outliers, **sets, **settings)
    return report, figure_stem(report)


@report_command
@click.option("--unlabeled", type=PATH, required=True, help="A checkpoint, or a folder of train with its kept epochs.")
@click.option("--labeled", type=PATH, required=True, help="The same, trained with labels.")
@ood_options
@features_option
@intercept_option
@device_option
def connectivity(unlabeled: Path, labeled: Path, **options: Any) -> tuple["Report", Path]:
    """Measure connectivity and the gain G on real features (Tables 2, 3, 5 and 6).

    Example:
        interact-ood spectral connectivity --unlabeled zoo:spectral-unlabeled --labeled zoo:spectral-labeled \\
            --dataset cifar10 --ood cifar100
    """
    with redirect_stdout(sys.stderr):
        training = dataset_from(options, options["train_dataset"] or options["dataset"], "train")
        settings = pick(options, "features", "intercept", "limit", "device")
        report = interact_ood.spectral_connectivity(unlabeled, labeled, training, **ood_sets_from(options), **settings)
    return report, figure_stem(report)


spectral = click.Group(
    "spectral",
    [toy, theory, probe, connectivity],
    help="When do labels help OOD detection?",
    epilog="Start with: interact-ood spectral toy",
)
