"""Statements about stored runs."""

DISTRIBUTIONS = ("strength", "share", "subsets")
INDICES = (
    "shapley",
    "banzhaf",
    "and",
    "or",
    "and-or",
    "shapley-interaction",
    "shapley-taylor",
    "multi-order",
    "effects",
)
