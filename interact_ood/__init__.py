"""Exact Harsanyi interactions of image classifiers.

The names below are the public interface. Each loads on first use, so that reading a stored run does not
import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .analysis.compare import compare
    from .analysis.decompose import decompose
    from .analysis.indices import indices
    from .analysis.ood import compare_ood
    from .analysis.report import Report
    from .analysis.sparsity import sparsity
    from .analysis.spectral_theory import spectral_theory
    from .analysis.spectral_toy import spectral_toy
    from .datasets.loading import load_dataset, load_images
    from .errors import InputError
    from .games.explanation import Explanation
    from .games.players import Grid, LabelMap
    from .integrations.captum import HarsanyiAttribution
    from .models.loading import load_model
    from .plots import plot, plot_coalitions, plot_orders
    from .spectral.graph import SpectralGraph
    from .store import Run, open_run
    from .studies.run import study
    from .training.method import Method
    from .workflows.attribute import attribute
    from .workflows.evaluate import evaluate
    from .workflows.explain import explain
    from .workflows.merge import merge
    from .workflows.spectral import spectral_connectivity, spectral_probe
    from .workflows.stability import stability
    from .workflows.train import train

__version__ = "0.1.0"

__all__ = [
    "Explanation",
    "Grid",
    "HarsanyiAttribution",
    "InputError",
    "LabelMap",
    "Method",
    "Report",
    "Run",
    "SpectralGraph",
    "attribute",
    "compare",
    "compare_ood",
    "decompose",
    "evaluate",
    "explain",
    "indices",
    "load_dataset",
    "load_images",
    "load_model",
    "merge",
    "open_run",
    "plot",
    "plot_coalitions",
    "plot_orders",
    "sparsity",
    "spectral_connectivity",
    "spectral_probe",
    "spectral_theory",
    "spectral_toy",
    "stability",
    "study",
    "train",
]

_HOMES = {
    "studies.run": ("study",),
    "workflows.merge": ("merge",),
    "spectral.graph": ("SpectralGraph",),
    "analysis.spectral_theory": ("spectral_theory",),
    "analysis.spectral_toy": ("spectral_toy",),
    "workflows.spectral": ("spectral_connectivity", "spectral_probe"),
    "training.method": ("Method",),
    "workflows.train": ("train",),
    "workflows.evaluate": ("evaluate",),
    "analysis.compare": ("compare",),
    "analysis.decompose": ("decompose",),
    "analysis.indices": ("indices",),
    "analysis.ood": ("compare_ood",),
    "analysis.report": ("Report",),
    "analysis.sparsity": ("sparsity",),
    "integrations.captum": ("HarsanyiAttribution",),
    "workflows.stability": ("stability",),
    "datasets.loading": ("load_dataset", "load_images"),
    "errors": ("InputError",),
    "games.explanation": ("Explanation",),
    "games.players": ("Grid", "LabelMap"),
    "models.loading": ("load_model",),
    "plots": ("plot", "plot_coalitions", "plot_orders"),
    "store": ("Run", "open_run"),
    "workflows.attribute": ("attribute",),
    "workflows.explain": ("explain",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{home}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
