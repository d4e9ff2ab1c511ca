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
    "--normalise-ood",
    is_flag=True,
    help="Normalise the OOD points' weights by the nodes' degrees, as those among ID points are.",
)
features_option = choice_option(
    "--features",
    FEATURES,
    "Which layer's features to read. The paper takes the backbone's for CIFAR-10, and the projector's for CIFAR-100.",
)


@report_command
@option_with_default("--k", 2, "The dimension of the embedding.")
@intercept_option
@normalise_option
@click.option("--one-class", is_flag=True, help="Link the OOD points to one class, rather than to all alike.")
@click.option(
    "--literal-bounds",
    is_flag=True,
    help="Cut the OOD points' random weights off at the bounds as the paper states them, which does not give its "
    "numbers.",
)
@option_with_default("--seed", 0, "Fixes the noise in the graph.")
def toy(**options: Any) -> tuple["Report", Path]:
    """Recompute the small example graph of Du, Sun and Li (2024), beside their published values.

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
@click.option(
    "--p", required=True, metavar="FILE|NUMBER", help="(M, classes): as --q, for the OOD points; or one number for all."
)
@click.option("--k", type=int, required=True, help="The dimension of the embedding.")
@option_with_default("--phi-u", 1, "The weight of the unlabelled graph in the labelled one.", type=float)
@option_with_default("--phi-l", 0.5, "The weight of the links that labels add.")
@intercept_option
@normalise_option
def theory(p: str, **options: Any) -> tuple["Report", Path]:
    """Compute how much labels help OOD detection on a graph of your own.

    This applies the theory of Du, Sun and Li (2024) to N ID points and M OOD points. Matrices are .npy files, or
    SciPy's sparse .npz.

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
@click.option(
    "--checkpoint",
    "checkpoints",
    type=PATH,
    multiple=True,
    required=True,
    help="One or more files of weights, or folders that train wrote.",
)
@architecture_options
@ood_options
@click.option(
    "--outliers", metavar="NAME|PATH", help="Other OOD images, to fit a second probe that never sees the OOD test sets."
)
@features_option
@positive_option
@option_with_default("--k", 25, "The kNN score is the distance to the k-th nearest training image.")
@option_with_default("--seed", 0, "Fixes the split of the OOD sets, and the probes' batches.")
def probe(checkpoints: tuple[Path, ...], **options: Any) -> tuple["Report", Path]:
    """Measure how well a model's features separate ID from OOD images.

    The features are judged by a linear classifier, called a probe, and by the distance to the nearest training images
    (kNN), as in Table 1 of Du, Sun and Li (2024).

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
@click.option(
    "--unlabeled",
    type=PATH,
    required=True,
    help="A model trained without labels: a checkpoint, or a folder that train wrote, with its kept epochs.",
)
@click.option("--labeled", type=PATH, required=True, help="The same, trained with labels.")
@ood_options
@features_option
@intercept_option
@device_option
def connectivity(unlabeled: Path, labeled: Path, **options: Any) -> tuple["Report", Path]:
    """Measure how much labels help OOD detection on the features of real models.

    The gain G is how far labels lower a bound on a linear detector's error. Connectivity is how similar the images'
    features are. Both follow Tables 2, 3, 5 and 6 of Du, Sun and Li (2024).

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
    help="Test when class labels help OOD detection, after Du, Sun and Li (2024).",
    epilog="Start with: interact-ood spectral toy",
)
