"""OOD scores, their metrics, `evaluate` and the `Detector`. Importing this package does not import torch.

Every score is reported as higher for in-distribution (ID) images. docs/reference/scores.md has the formulas.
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
