"""Measures of how well scores tell in-distribution (ID) images from others (OOD)."""

SCORES = ("own", "msp", "energy", "max-logit", "knn")
FPR95_CONVENTIONS = {
    "id": "ID-positive: the part of OOD images accepted when 95% of ID images are",
    "ood": "OOD-positive: the part of ID images rejected when 95% of OOD images are",
}
