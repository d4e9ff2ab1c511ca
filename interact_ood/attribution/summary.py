"""What a run holds, as plain data and in words."""

from collections import Counter
from typing import Any

import numpy as np

from ..detection import is_outdated
from ..games.masking import MID_GREY
from ..games.rewards import ignores_class
from ..interactions import high_orders
from ..models.description import assumption_cautions, describe_model
from .run import Run
from .sampled_summary import sampled_summary

CONSTANT = "The reward does not depend on the players: there are no interactions."


def summarise(run: Run, top: int = 5) -> dict[str, Any]:
    """The run in JSON's types. Strengths are averaged over its images."""
    about, settings = run.header.about, run.header.settings
    names, labels, predicted, targets = (run.column(name).tolist() for name in ("name", "label", "predicted", "target"))
    labelled = [(label, guess) for label, guess in zip(labels, predicted, strict=True) if label >= 0]
    return {
        "run": str(run.path),
        "model": {key: about[key] for key in ("variant", "weights", "assumptions")}
        | {"name": about["model"], "input_size": settings["preprocessing"]["size"], "epoch": about.get("epoch")},
        "settings": settings,
        "dataset": about["dataset"],
        "n_images": len(run),
        "n_players": about["n_players"],
        "players": about["players"],
        "reward": run.reward,
        "class_rule": run.header.view["class"],
        "misclassified": sum(label != guess for label, guess in labelled) if labelled else None,
        "computed": run.computed,
        "engine": " and ".join(Counter(run.column("engine"))),
        "fallback": sorted(set(run.column("fallback")) - {""}),
        "images": [
            {
                "name": name,
                "label": label if label >= 0 else None,
                "predicted": guess,
                "predicted_name": run.class_name(guess),
                "target": target,
            }
            for name, label, guess, target in zip(names, labels, predicted, targets, strict=True)
        ],
    } | (sampled_summary(run, top) if run.sampled else _exact_summary(run, top))


def _exact_summary(run: Run, top: int) -> dict[str, Any]:
    return {
        "order_strength": run.order_strength().tolist(),
        "summed_strength": run.summed_strength().tolist(),
        "order_share": run.order_share().tolist(),
        "noise_floor": None if np.isnan(floor := run.noise_floor()).any() else floor.tolist(),
        "strongest": [{"players": list(players), "dividend": value} for players, value in run[0].strongest(top)],
    }


def model_text(run: Run) -> str:
    return describe_model(run.header.about, run.header.settings)


def reward_text(run: Run) -> str:
    rule = run.header.view["class"]
    if ignores_class(run.reward):
        record = run.header.settings.get("score", {})
        fitted = record.get("fitted_on") and f"fitted on {record['fitted_on']}"
        parts = [record.get("method"), fitted, "negated" if record.get("higher") == "ood" else ""]
        if is_outdated(record):
            parts.append("from an earlier version, in which rounding could decide it: compute the run again")
        details = "; ".join(filter(None, parts))
        return f"{run.reward} score" + f" ({details})" * bool(details)
    which = {"label": "the labelled class", "predicted": "the predicted class"}.get(rule) or run.class_name(rule)
    return f"{run.reward} of {which}"


def baseline_text(run: Run) -> str:
    baseline = run.header.settings["baseline"]
    if baseline == "blur":
        return baseline
    return f"{'mid-grey ' if tuple(baseline) == MID_GREY else ''}RGB {','.join(map(str, baseline))}"


def training_of(run: Run) -> dict[str, Any]:
    """Empty unless its model is a checkpoint of `train`."""
    return run.header.about.get("training") or {}


def training_folder(run: Run) -> str:
    return run.header.about["weights"].partition("/")[0]


def assumption_notes(run: Run) -> list[str]:
    return assumption_cautions(run.header.about, run.header.settings)


def near_noise_floor(run: Run) -> bool:
    """Whether much of the high orders is rounding."""
    high = high_orders(run.header.about["n_players"])
    return not run.sampled and bool(0 < run.order_strength()[high].sum() < 10 * run.noise_floor()[high].sum())


def run_accuracy(run: Run) -> float | None:
    labels = run.column("label")
    return float((labels == run.column("predicted"))[labels >= 0].mean()) if labels.max() >= 0 else None
