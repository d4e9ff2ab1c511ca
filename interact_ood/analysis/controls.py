"""Profiles under other readings of the same logits, which show what a shift in the plain profile is made of."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..games.rewards import reward_values
from ..interactions import harsanyi_dividends, order_strength, summed_strength
from ..interactions.walsh import additive_fit, mean_degree
from ..store import Run

PLAIN, DEGREE = "plain", "walsh-degree"
CONTROLS = {
    "centred-logit": "(a) centred logit",
    "scale-matched": "(b) log-odds, scale matched",
    "additive-fit": "(c) log-odds of the additive fit",
    "summed": "(d) shares by sum",
}

Measures = dict[str, np.ndarray]  # a row for each image: strengths at orders 0..n, or the mean Walsh degree


def _by_class(logits: np.ndarray) -> np.ndarray:
    """(classes, coalitions) in float64: NumPy sums over few classes far faster along the first axis."""
    return np.ascontiguousarray(logits.T, dtype=np.float64)


def _scale(by_class: np.ndarray) -> float:
    """The RMS of the centred logits over all coalitions. A lone logit is its own distance from the other class."""
    centred = (by_class - by_class.mean(axis=0) if len(by_class) > 1 else by_class).ravel()
    return float(np.sqrt(centred @ centred / centred.size))


def logit_scales(run: Run) -> np.ndarray:
    return np.array([_scale(_by_class(logits)) for block in run.blocks(["logits"]) for logits in block["logits"]])


def _strength(by_class: np.ndarray, reward: str, target: int) -> np.ndarray:
    return order_strength(harsanyi_dividends(reward_values(by_class.T, reward, target)))


def control_measures(run: Run, scales: np.ndarray | None, progress: Callable[[int], Any]) -> Measures:
    """`scales` is the scale to give each image's logits. Without it, only what needs no logits is measured."""
    degrees: list[float] = []
    from_logits = []
    for block in run.blocks(["values"] if scales is None else ["values", "logits", "target"]):
        for row, values in enumerate(block["values"]):
            if scales is not None:
                logits, target = _by_class(block["logits"][row]), block["target"][row]
                matched = logits * (scales[len(degrees)] / (_scale(logits) or 1))
                games = (logits, "centred-logit"), (matched, "log-odds"), (additive_fit(logits), "log-odds")
                from_logits.append([_strength(game, reward, target) for game, reward in games])
            degrees.append(mean_degree(values))
        progress(len(block["values"]))
    measures = dict(zip(CONTROLS, np.swapaxes(from_logits, 0, 1), strict=False)) if from_logits else {}
    return measures | {"summed": summed_strength(run.column("order_strength")), DEGREE: np.array(degrees)[:, None]}
