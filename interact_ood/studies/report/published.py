"""The papers' own figures, in per cent."""

from typing import NamedTuple

PENALTY_WEIGHT = 0.1  # of the order penalties, in Cheng, Jiang and Li

_MODELS = ("resnet18", "resnet34", "wrn40-2")
# Table 1 of the supplement of Cheng, Jiang and Li: FPR95 and AUROC for each of the three models.
_DETECTION = {
    ("cifar10", "ce"): (62.03, 88.48, 50.09, 89.12, 56.99, 89.02),
    ("cifar10", "logitnorm"): (41.70, 92.63, 37.53, 91.74, 46.55, 90.72),
    ("cifar10", "csi"): (31.78, 94.96, 19.24, 96.56, 24.27, 95.66),
    ("cifar10", "t2fnorm"): (37.54, 93.15, 27.87, 94.57, 23.76, 95.54),
    ("cifar10", "dal"): (12.31, 96.94, 12.50, 96.70, 12.93, 96.05),
    ("cifar100", "ce"): (79.70, 78.15, 78.95, 78.30, 78.01, 76.90),
    ("cifar100", "logitnorm"): (75.61, 81.86, 66.82, 82.30, 79.10, 79.61),
    ("cifar100", "csi"): (59.37, 85.93, 54.36, 86.11, 73.45, 83.44),
    ("cifar100", "t2fnorm"): (77.54, 82.55, 72.71, 81.38, 71.36, 82.49),
    ("cifar100", "dal"): (54.48, 87.82, 55.14, 87.15, 50.54, 87.87),
}
# Tables 7 and 1 of Du, Sun and Li, ResNet-18: the AUROC of the probe on the same set, for the other CIFAR and Textures.
_PROBES = {
    ("cifar10", "spectral-unlabeled"): (89.29, 99.96),
    ("cifar10", "spectral-labeled"): (92.83, 99.80),
    ("cifar100", "spectral-unlabeled"): (85.93, 99.80),
    ("cifar100", "spectral-labeled"): (89.01, 99.86),
}


class PublishedDetection(NamedTuple):
    model: str
    fpr95: float
    auroc: float


def is_in_the_paper(method: str) -> bool:
    """Return whether Cheng, Jiang and Li trained models with a method."""
    return any(method == trained for _, trained in _DETECTION)


def published_detection(dataset: str, model: str, method: str) -> PublishedDetection | None:
    """Return the paper's figures for this model, or for ResNet-18 if it does not have this one."""
    if (dataset, method) not in _DETECTION:
        return None
    place = _MODELS.index(model) if model in _MODELS else 0
    fpr95, auroc = _DETECTION[dataset, method][2 * place : 2 * place + 2]
    return PublishedDetection(_MODELS[place], fpr95 / 100, auroc / 100)


def published_probes(dataset: str, method: str) -> tuple[float, float] | None:
    """Return the paper's AUROC on near-OOD and on far-OOD."""
    if (dataset, method) not in _PROBES:
        return None
    near, far = _PROBES[dataset, method]
    return near / 100, far / 100
