"""What a run holds, as plain data and in words."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ..games.masking import MID_GREY
from ..games.rewards import ignores_class
from ..interactions import high_orders
from ..models.description import assumption_cautions, describe_model
from ..store.header import StoredSampling
from ..store.upgrade import score_flaw
from .degrees import typical_degree
from .explanation import Explanation
from .faithfulness import fit_quality
from .records import DEGREES, Result
from .run import Run

CONSTANT = "The reward does not depend on the players: there are no interactions."

Json = dict[str, Any]


def summarise(run: Run, top: int = 5) -> Json:
    """Return the run in JSON's types: its work, each image, the means over the images, and the first one's details."""
    return {**_work(run), "images": _images(run), **_means(run), **_details(run[0], top)}


def _work(run: Run) -> Json:
    description = run.header.description
    work = run.header.work
    labels = run.column("label")
    is_wrong = (labels != run.column("predicted"))[labels >= 0]
    return {
        "run": str(run.path),
        "model": {
            "variant": description.variant,
            "weights": description.weights,
            "assumptions": description.assumptions,
            "name": work.model,
            "input_size": work.preprocessing["size"],
            "epoch": description.epoch,
        },
        "settings": work.settings(),
        "dataset": description.dataset,
        "n_images": len(run),
        "n_players": description.n_players,
        "players": description.players,
        "reward": run.reward,
        "class_rule": run.header.class_rule,
        "misclassified": int(is_wrong.sum()) if len(is_wrong) else None,
        "computed": run.computed,
        "engine": " and ".join(dict.fromkeys(run.column("engine"))),
        "fallback": sorted(set(run.column("fallback")) - {""}),
    }


def _images(run: Run) -> list[Json]:
    fields = [run.column(name).tolist() for name in ("name", "label", "predicted", "target")]
    return [
        {
            "name": name,
            "label": label if label >= 0 else None,
            "predicted": predicted,
            "predicted_name": run.class_name(predicted),
            "target": target,
        }
        for name, label, predicted, target in zip(*fields, strict=True)
    ]


def _means(run: Run) -> Json:
    """Return the strengths averaged over the images, or the geometric means of their degrees."""
    if not run.sampled:
        floor = run.noise_floor()
        return {
            "order_strength": run.order_strength().tolist(),
            "summed_strength": run.summed_strength().tolist(),
            "order_share": run.order_share().tolist(),
            "noise_floor": None if np.isnan(floor).any() else floor.tolist(),
        }
    means: Json = {"budget": int(run.budgets().min()), "keep": sampling_of(run).keep}
    by_image: Json = {}
    for name in DEGREES:
        degrees = run.mean_degrees(logits=name == "logit_degree")
        mean = typical_degree(degrees)
        means[name] = None if mean is None else asdict(mean)
        by_image[f"{name}s"] = None if mean is None else degrees.tolist()
    return means | by_image


def _details(result: Result, top: int) -> Json:
    """Return the strongest coalitions of one image, or its fit."""
    if isinstance(result, Explanation):
        strongest = [{"players": list(players), "dividend": dividend} for players, dividend in result.strongest(top)]
        return {"strongest": strongest}
    return {
        "faithfulness": result.faithfulness,
        "faithfulness_interval": asdict(result.faithfulness_interval),
        "fit": fit_quality(result.faithfulness),
        "effects": result.effects.tolist(),
        "effect_intervals": result.effect_intervals.tolist(),
        "strongest_effects": [{"players": [player], **asdict(size)} for player, size in result.strongest_effects(top)],
        "strongest_pairs": [{"players": list(pair), **asdict(size)} for pair, size in result.strongest_pairs(top)],
        "clear_pairs": [{"players": list(pair), **asdict(size)} for pair, size in result.clear_pairs(top)],
    }


def _model_facts(run: Run) -> Json:
    """Return what `Classifier.about` said of the run's model."""
    description = run.header.description
    return {
        "model": run.header.work.model,
        "variant": description.variant,
        "weights": description.weights,
        "assumptions": description.assumptions,
    }


def model_text(run: Run) -> str:
    return describe_model(_model_facts(run), run.header.work.settings())


def reward_text(run: Run) -> str:
    if ignores_class(run.reward):
        details = _score_details(run.header.work.score or {})
        return f"{run.reward} score ({details})" if details else f"{run.reward} score"
    rule = run.header.class_rule
    if rule == "label":
        return f"{run.reward} of the labelled class"
    if rule == "predicted":
        return f"{run.reward} of the predicted class"
    return f"{run.reward} of {run.class_name(int(rule))}"


def _score_details(record: dict[str, str]) -> str:
    details = []
    if record.get("method"):
        details.append(record["method"])
    if record.get("fitted_on"):
        details.append(f"fitted on {record['fitted_on']}")
    if record.get("higher") == "ood":
        details.append("negated")
    details.append(score_flaw(record))
    return "; ".join(filter(None, details))


def baseline_text(run: Run) -> str:
    baseline = run.header.work.baseline
    if isinstance(baseline, str):
        return baseline
    if isinstance(baseline, dict):
        values = f"{baseline['input']:g}" if "input" in baseline else "an array"
        return f"{values} in the input space"
    colour = f"RGB {','.join(map(str, baseline))}"
    return f"mid-grey {colour}" if tuple(baseline) == MID_GREY else colour


def sampling_of(run: Run) -> StoredSampling:
    """Return how the coalitions of a sampled run were drawn."""
    sampling = run.header.work.sampling
    assert sampling is not None
    return sampling


def sampling_text(run: Run) -> str:
    budgets = run.budgets()
    sampling = sampling_of(run)
    passes = f"{budgets.min():,} to {budgets.max():,}" if np.ptp(budgets) else f"{budgets.min():,}"
    return (
        f"a budget of {passes} passes an image, each player present with chance {sampling.keep:g}, seed {sampling.seed}"
    )


def training_of(run: Run) -> Json:
    """Return how the run's model was trained. It is empty unless that is a checkpoint of `train`."""
    return run.header.description.training or {}


def training_folder(run: Run) -> str:
    return run.header.description.weights.partition("/")[0]


def assumption_notes(run: Run) -> list[str]:
    return assumption_cautions(_model_facts(run), run.header.work.settings())


def near_noise_floor(run: Run) -> bool:
    """Tell whether much of the high orders is rounding."""
    if run.sampled:
        return False
    high = high_orders(run.header.description.n_players)
    return bool(0 < run.order_strength()[high].sum() < 10 * run.noise_floor()[high].sum())


def run_accuracy(run: Run) -> float | None:
    labels = run.column("label")
    if labels.max() < 0:
        return None
    return float((labels == run.column("predicted"))[labels >= 0].mean())
