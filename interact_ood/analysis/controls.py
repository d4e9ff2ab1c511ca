"""Profiles under other readings of the same logits, which show what a shift in the plain profile is made of."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..attribution.run import Run
from ..games.rewards import reward_values
from ..interactions import harsanyi_dividends, order_strength, summed_strength
from ..interactions.walsh import additive_fit, mean_degree

PLAIN, DEGREE = "plain", "walsh-degree"
CONTROLS = {
    "centred-logit": "(a) centred logit",
    "scale-matched": "(b) log-odds, scale matched",
    "additive-fit": "(c) log-odds of the additive fit",
    "summed": "(d) shares by sum",
}
_IMAGES_AT_ONCE = 8

Measures = dict[str, np.ndarray]  # a row for each image: strengths at orders 0..n, or the mean Walsh degree


def _by_class(logits: np.ndarray) -> np.ndarray:
    """(classes, coalitions) in float64: NumPy sums over few classes far faster along the first axis."""
    return np.ascontiguousarray(logits.T, dtype=np.float64)


def _scale(by_class: np.ndarray) -> float:
    """The RMS of the centred logits over all coalitions. A lone logit is its own distance from the other class."""
    centred = by_class - by_class.mean(axis=0) if len(by_class) > 1 else by_class
    return float(np.sqrt(np.einsum("ij,ij->", centred, centred) / centred.size))


def logit_scales(run: Run) -> np.ndarray:
    return np.array([_scale(_by_class(logits)) for block in run.blocks(["logits"]) for logits in block["logits"]])


def control_strengths(logits: Iterable[np.ndarray], targets: Iterable[int], scales: Iterable[float]) -> np.ndarray:
    """(images, 3, n + 1): under controls (a), (b) and (c). For (b), each image's logits are given its scale."""
    games = []
    for by_class, target, scale in zip(map(_by_class, logits), targets, scales, strict=False):
        matched = by_class * (scale / (_scale(by_class) or 1))
        readings = (by_class, "centred-logit"), (matched, "log-odds"), (additive_fit(by_class), "log-odds")
        games.append([reward_values(game.T, reward, target) for game, reward in readings])
    return order_strength(harsanyi_dividends(games))


def control_measures(run: Run, scales: np.ndarray | None, progress: Callable[[int], Any]) -> Measures:
    """`scales` is the scale to give each image's logits. Without it, only what needs no logits is measured."""
    degrees: list[float] = []
    strengths: list[np.ndarray] = []
    for block in run.blocks(["values"] if scales is None else ["values", "logits", "target"]):
        # Transforming several games at once saves Python's overhead, and this many still fit in cache.
        for start in range(0, len(block["values"]), _IMAGES_AT_ONCE):
            some = {name: column[start : start + _IMAGES_AT_ONCE] for name, column in block.items()}
            if scales is not None:
                strengths.extend(control_strengths(some["logits"], some["target"], scales[len(degrees) :]))
            degrees.extend(mean_degree(some["values"]))
        progress(len(block["values"]))
    measures = dict(zip(CONTROLS, np.swapaxes(strengths, 0, 1), strict=False)) if strengths else {}
    return measures | {"summed": summed_strength(run.column("order_strength")), DEGREE: np.array(degrees)[:, None]}
