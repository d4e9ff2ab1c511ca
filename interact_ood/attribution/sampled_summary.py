"""What a sampled run holds, as plain data and in words."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ..support.errors import spell
from .degrees import typical_degree
from .run import DEGREES, Run
from .sampled import POOR_FIT, fit_quality


def sampling_text(run: Run) -> str:
    budgets, sampling = run._budgets(), run.header.settings["sampling"]
    passes = f"{budgets.min():,}" + f" to {budgets.max():,}" * bool(np.ptp(budgets))
    return f"{passes} passes an image, each player present with chance {sampling['keep']:g}, seed {sampling['seed']}"


def fit_advice(faithfulness: float, keep: float) -> str:
    """Empty unless the fit is poor."""
    closer = f", or {spell('keep', 0.9)}" * (keep < 0.9)
    advice = f"Trust only effects whose intervals are narrow. Try a larger {spell('budget')}{closer}."
    return advice * (faithfulness < POOR_FIT)


def sampled_summary(run: Run, top: int) -> dict[str, Any]:
    """Degrees are geometric means over the images. The fit is that of the first."""
    first, degrees = run[0], {name: run.mean_degrees(name == "logit_degree") for name in DEGREES}
    means = {name: typical_degree(found) for name, found in degrees.items()}
    return {
        "budget": int(run._budgets().min()),
        "keep": first.keep,
        **{name: mean and asdict(mean) for name, mean in means.items()},
        **{f"{name}s": means[name] and found.tolist() for name, found in degrees.items()},
        "faithfulness": first.faithfulness,
        "faithfulness_interval": asdict(first.faithfulness_interval),
        "fit": fit_quality(first.faithfulness),
        "effects": first.effects.tolist(),
        "effect_intervals": first.effect_intervals.tolist(),
        "strongest_effects": [{"players": [one], **asdict(found)} for one, found in first.strongest_effects(top)],
        "strongest_pairs": [{"players": list(pair), **asdict(found)} for pair, found in first.strongest_pairs(top)],
        "clear_pairs": [{"players": list(pair), **asdict(estimate)} for pair, estimate in first.clear_pairs(top)],
    }
