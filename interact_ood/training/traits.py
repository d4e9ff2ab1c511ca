"""What the built-in methods declare about themselves, for commands that must not import torch.

`TRAITS` repeats attributes of the methods' classes, which `Method` explains. A test holds it against them.
`DESCRIPTIONS` has the words in which a report introduces each method.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..reports.style import series_styles


@dataclass(frozen=True, kw_only=True)
class Traits:
    look: tuple[str, str] | None = None
    epoch_cost: float = 1
    role: str = "detector"
    penalises: str = ""
    uses_labels: bool = True
    needs_outliers: bool = False


TRAITS = {
    "ce": Traits(look=("#000000", "o")),
    "logitnorm": Traits(look=("#0072B2", "s")),
    "t2fnorm": Traits(look=("#009E73", "^")),
    "csi": Traits(look=("#D55E00", "D"), epoch_cost=9),
    "oe": Traits(look=("#E69F00", "v"), epoch_cost=3, needs_outliers=True),
    "dal": Traits(look=("#CC79A7", "P"), epoch_cost=3, needs_outliers=True),
    "low-order": Traits(look=("#56B4E9", "<"), epoch_cost=3, role="ablation", penalises="high"),
    "high-order": Traits(look=("#999999", ">"), epoch_cost=2, role="ablation", penalises="low"),
    "order": Traits(epoch_cost=3, role="ablation"),
    "spectral-labeled": Traits(look=("#332288", "X"), epoch_cost=5, role="representation"),
    "spectral-unlabeled": Traits(look=("#882255", "*"), epoch_cost=2.5, role="representation", uses_labels=False),
}


@dataclass(frozen=True)
class Description:
    full_name: str
    idea: str  # a sentence for a reader who does not know the method
    short_name: str | None = None  # for sentences, if it reads better than the method's key


DESCRIPTIONS = {
    "ce": Description("Cross-entropy", "Ordinary training, with nothing added for detection."),
    "logitnorm": Description(
        "Logit Normalization (LogitNorm)",
        "Scales the network's outputs to a fixed length in training (Wei et al. 2022).",
        "LogitNorm",
    ),
    "t2fnorm": Description(
        "Train-time Feature Normalization (T2FNorm)",
        "Scales the input of the last layer to a fixed length in training (Regmi et al. 2023).",
        "T2FNorm",
    ),
    "csi": Description(
        "Contrasting Shifted Instances (CSI)",
        "Learns to tell images from rotated copies of them (Tack et al. 2020).",
        "CSI",
    ),
    "oe": Description(
        "Outlier Exposure",
        "Also trains on unrelated images, and learns to be unsure of them (Hendrycks et al. 2019).",
        "Outlier Exposure",
    ),
    "dal": Description(
        "Distributional-Augmented OOD Learning (DAL)",
        "Also trains on unrelated images, which it first makes harder to reject (Wang et al. 2023).",
        "DAL",
    ),
    "low-order": Description(
        "Penalty on high orders", "Keeps the last 30% of an image that is shown from favouring any class."
    ),
    "high-order": Description(
        "Penalty on low orders", "Keeps the first 30% of an image that is shown from favouring any class."
    ),
    "order": Description(
        "Loss on a range of orders", "Acts on how the outputs change as a chosen part of the image is shown."
    ),
    "spectral-labeled": Description(
        "Spectral contrastive learning with labels",
        "Learns to treat altered copies of an image alike, and images of one class too (Du, Sun and Li 2024).",
    ),
    "spectral-unlabeled": Description(
        "Spectral contrastive learning without labels",
        "Learns to treat altered copies of an image alike (Du, Sun and Li 2024).",
    ),
}


def traits_of(method: str) -> Traits:
    """Return the traits of a built-in method. Any other name gets the defaults of `Method`."""
    return TRAITS.get(method, Traits())


def trait(method: str, attribute: str) -> Any:
    """Return one field of a method's traits."""
    return getattr(traits_of(method), attribute)


def method_styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return Matplotlib's options for each series, such that a method looks the same in every figure."""
    looks = {}
    for name in names:
        look = traits_of(name).look
        if look is not None:
            looks[name] = look
    return series_styles(names, looks)
