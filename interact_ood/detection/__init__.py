"""Every score is reported as higher for in-distribution (ID) images. With logits z, and features h that the last layer
reads:

- `own`: the training method's. That is `msp`, for T2FNorm of its scoring logits, or `knn` for the spectral pair and for
  a backbone, or `mcm` for a zero-shot model.
- `msp`: max softmax(z) (Hendrycks and Gimpel 2017). `evaluate` and `why` give its log-odds, which do not tie at 1.
- `energy`: logsumexp(z) (Liu et al. 2020).
- `max-logit`: max(z).
- `gen`: minus the mean over all classes of (p (1 - p))^0.1, where p is softmax(z) (Liu et al. 2023).
- `mcm`, for a zero-shot model: the largest softmax of the cosines between the image and the classes' prompts, at
  temperature 1 (Ming et al. 2022).
- `odin`: the top probability at temperature 1,000, after a step of 0.0014 up its gradient, in pixels from 0 to 1
  (Liang et al. 2018). One evaluation takes two forward passes and a backward one.
- `ash`, `scale`: the energy after pruning and scaling h (ASH-S, Djurisic et al. 2023), or only scaling it (Xu et al.
  2024), at the 65th percentile of h.
- `react`, fitted: the energy after clipping h at its 90th percentile in training (Sun et al. 2021).
- `knn`, fitted: minus the squared distance from h / |h| to its k-th nearest in training (Sun et al. 2022).
- `mahalanobis`, fitted: minus half the squared distance to the nearest class (Lee et al. 2018). Training images without
  any label are one class. It rests on a summed covariance, so it shrinks with the number of training images, which
  changes no ranking. Directions in which the training features do not vary are left out.
- `relative-mahalanobis`, fitted with labels: the squared distance to all classes together, less that to the nearest
  class (Ren et al. 2021).
- `vim`, fitted: the energy less the residual of h outside its main subspace (Wang et al. 2022). That has half of the
  dimensions, 512 from a width of 768, and 1,000 above 1,500. If the training features fill no more than that, the rule
  is applied to the dimensions that they fill.

All are computed in float64 from the model's logits or features, and the output names their constants. A lone logit z
counts as -z/2 and z/2. In a multi-label model, each class's probability is the sigmoid of its own logit.
"""

METHOD_SCORES = ("msp", "energy", "max-logit", "knn")  # which a training method may name as its own
SCORES = (
    "own",
    *METHOD_SCORES,
    *("odin", "mahalanobis", "relative-mahalanobis", "vim", "react", "ash", "scale", "gen", "mcm"),
)
FITTED_SCORES = ("knn", "mahalanobis", "relative-mahalanobis", "vim", "react")  # on the ID training images
FPR95_CONVENTIONS = {
    "id": "ID-positive: the part of OOD images accepted when 95% of ID images are",
    "ood": "OOD-positive: the part of ID images rejected when 95% of OOD images are",
}
MEAN_ROWS = "near mean", "far mean"  # in the column of sets
# In the `method` of the scores that float32 cannot compute. Stored files are told apart by these words.
IN_FLOAT64 = "in float64"


def is_negated(record: dict[str, str]) -> bool:
    """Tell whether a score's numbers are the negatives of the user's own. Built-in ones are higher for ID anyway."""
    return record.get("higher") == "ood" and record["name"] not in SCORES


def score_words(record: dict[str, str], is_probability: bool = False) -> str:
    """Say what the reported numbers are."""
    name = record["name"].removeprefix("own: ")
    name = "score" if name == "your score" else name
    if is_probability:
        return f"{name} (the top probability)"
    if name.startswith("msp"):
        return f"{name} (the top probability, as log-odds)"
    return f"negated {name}" if is_negated(record) else name
