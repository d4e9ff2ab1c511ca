"""What a sampled run holds, as plain data and as text."""

import textwrap
from dataclasses import asdict
from typing import Any

import numpy as np

from ..reports.exports import text_table
from ..reports.intervals import Estimate
from ..reports.table import cell_text
from ..support.errors import spell
from ..support.text import printable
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
    advice = f"Trust only effects and pairs whose intervals are narrow. Try a larger {spell('budget')}{closer}."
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
    }


def _shown(estimate: dict[str, Any], spec: str = ".2f") -> str:
    return cell_text(Estimate(*(estimate[key] for key in ("value", "low", "high"))), spec)


def sampled_texts(summary: dict[str, Any]) -> tuple[str, str]:
    """The answer, and the table of the first image's strongest effects."""
    first, count = printable(summary["images"][0]["name"]), summary["n_images"]
    if not summary["mean_degree"]["value"]:
        return "The reward is the same for all sampled coalitions: there are no effects and no interactions.", ""
    over = f"Over {count:,} images, the" if count > 1 else "The"
    logits = f", and {_shown(summary['logit_degree'])} for all centred logits" if summary["logit_degree"] else ""
    answers = [
        f"{over} mean degree is {_shown(summary['mean_degree'])} for the {summary['reward']}{logits}. "
        "It is 1 if players only add up, and higher the more they interact. Brackets are 95% intervals.",
        f"The fit behind the effects of {first} is {summary['fit']}: its faithfulness (R^2 on unseen masks) is "
        f"{_shown(summary['faithfulness_interval'])}. {fit_advice(summary['faithfulness'], summary['keep'])}",
    ]
    rows = [
        [kind, " ".join(map(str, found["players"])), _shown(found, "+.3g")]
        for kind in ("effect", "pair")
        for found in summary[f"strongest_{kind}s"]
    ]
    table = text_table(["", "players", f"change in {summary['reward']}"], rows, "<<>")
    return "\n".join(textwrap.fill(text, 110) for text in answers), f"Strongest effects and pairs of {first}\n{table}"
