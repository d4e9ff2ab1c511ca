"""How good the fit of a sampled game is, in words."""

from ..support.errors import spell

POOR_FIT = 0.5
GOOD_FIT = 0.8


def fit_quality(faithfulness: float) -> str:
    if faithfulness < POOR_FIT:
        return "poor"
    return "fair" if faithfulness < GOOD_FIT else "good"


def fit_advice(faithfulness: float, keep: float) -> str:
    """Return what to do about a poor fit, and "" for any other."""
    if faithfulness >= POOR_FIT:
        return ""
    remedy = f"a larger {spell('budget')}"
    if keep < 0.9:
        remedy += f", or {spell('keep', 0.9)}"
    return f"Trust only effects whose intervals are narrow. Try {remedy}."
