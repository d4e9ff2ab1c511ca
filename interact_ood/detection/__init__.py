"""Measures of how well scores tell in-distribution (ID) images from others (OOD)."""

METHOD_SCORES = ("msp", "energy", "max-logit", "knn")  # which a training method may name as its own
SCORES = ("own", *METHOD_SCORES, "odin", "mahalanobis", "relative-mahalanobis", "vim", "react", "ash", "scale", "gen")
FITTED_SCORES = ("knn", "mahalanobis", "relative-mahalanobis", "vim", "react")  # on the ID training images
FPR95_CONVENTIONS = {
    "id": "ID-positive: the part of OOD images accepted when 95% of ID images are",
    "ood": "OOD-positive: the part of ID images rejected when 95% of OOD images are",
}
