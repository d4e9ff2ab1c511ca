"""One training loop, and one file for each method. Importing this package does not import torch."""

# name: "module:class" in `methods`. Each also has a line in `traits.TRAITS`.
METHODS = {
    "ce": "ce:CrossEntropy",
    "logitnorm": "logitnorm:LogitNorm",
    "t2fnorm": "t2fnorm:T2FNorm",
    "csi": "csi:CSI",
    "oe": "oe:OutlierExposure",
    "dal": "dal:DAL",
    "low-order": "order:LowOrder",
    "high-order": "order:HighOrder",
    "order": "order:OrderLoss",
    "spectral-labeled": "spectral:SpectralLabeled",
    "spectral-unlabeled": "spectral:SpectralUnlabeled",
}
PRESETS = ("official", "cheng", "openood")
