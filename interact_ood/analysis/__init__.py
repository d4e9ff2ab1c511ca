"""Statements about stored runs.

`measures.py` turns runs into named numbers for each image, and `comparison.py` turns those into effects and verdicts,
by the rules in `statistics/`. `sources/` opens and matches runs. Each question has a module or a folder of its own.
"""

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
