"""Profiles under other readings of the same logits, which show what a shift in the plain profile is made of."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..attribution.run import Run
from ..games.rewards import NotLogitsError, check_outputs, reward_values
from ..interactions import harsanyi_dividends, order_strength, summed_strength
from ..interactions.dividends import player_count
from ..interactions.walsh import additive_basis, mean_degree
from ..store.format import Columns

PLAIN, DEGREE = "plain", "walsh-degree"
CONTROLS = {
    "centred-logit": "centred logit",
    "scale-matched": "common scale",
    "additive-fit": "additive fit",
    "summed": "summed shares",
}
SCALE_FREE = "centred-logit", "scale-matched"
_IMAGES_AT_ONCE, _FLOATS_AT_ONCE = 8, 1 << 20

Measures = dict[str, np.ndarray]  # a row for each image: strengths at orders 0..n, or the mean Walsh degree


def _pieces(logits: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Some coalitions at a time, as (classes, coalitions) in float64: NumPy sums few classes fastest that way."""
    step = max(1, _FLOATS_AT_ONCE // logits.shape[1])
    for start in range(0, len(logits), step):
        yield slice(start, start + step), np.ascontiguousarray(logits[start : start + step].T, dtype=np.float64)


def _squares(by_class: np.ndarray) -> float:
    """Of the centred logits. A lone logit is its own distance from the other class."""
    centred = by_class - by_class.mean(axis=0) if len(by_class) > 1 else by_class
    return float(np.einsum("ij,ij->", centred, centred))


def holds_logits(run: Run) -> bool:
    """Whether it has those of a softmax. The reward "logit" keeps a model's outputs even if they are probabilities."""
    if run.header.settings["compact"] or run.header.multi_label:
        return False
    try:
        if run.reward == "logit":
            check_outputs(run.only(0).column("logits")[0], "log-odds", signed=True)
    except NotLogitsError:
        return False
    return True


def logit_scales(run: Run) -> np.ndarray:
    """For each image, the RMS of the centred logits over all coalitions."""

    def scales(block: Columns) -> list[float]:
        return [np.sqrt(sum(_squares(piece) for _, piece in _pieces(one)) / one.size) for one in block["logits"]]

    return np.concatenate(list(map(scales, run.blocks(["logits"]))))


def _control_games(logits: np.ndarray, target: int, scale: float) -> np.ndarray:
    basis, games = additive_basis(player_count(logits[:, 0])), np.empty((3, len(logits)))
    squares, effects = 0.0, np.zeros((logits.shape[1], len(basis)))
    pieces = list(_pieces(logits)) if logits.size <= _FLOATS_AT_ONCE else None
    for part, piece in pieces or _pieces(logits):
        squares, effects = squares + _squares(piece), effects + piece @ basis[:, part].T
    factor = scale / (np.sqrt(squares / logits.size) or 1)
    for part, piece in pieces or _pieces(logits):
        additive = effects @ basis[:, part] / len(logits)
        readings = (piece, "centred-logit"), (piece * factor, "log-odds"), (additive, "log-odds")
        games[:, part] = [reward_values(game.T, reward, target) for game, reward in readings]
    return games


def control_strengths(logits: Iterable[np.ndarray], targets: Iterable[int], scales: Iterable[float]) -> np.ndarray:
    """(images, 3, n + 1): under the first three controls. Each image's logits are given its common scale."""
    return order_strength(harsanyi_dividends(list(map(_control_games, logits, targets, scales))))


def control_measures(run: Run, scales: np.ndarray | None, progress: Callable[[int], Any]) -> Measures:
    """`scales` is the scale to give each image's logits. Without it, only what needs no logits is measured."""
    degrees: list[float] = []
    strengths: list[np.ndarray] = []
    for block in run.blocks(["values"] if scales is None else ["values", "logits", "target"]):
        # Transforming several games at once saves Python's overhead, and this many still fit in cache.
        for start in range(0, len(block["values"]), _IMAGES_AT_ONCE):
            some = {name: column[start : start + _IMAGES_AT_ONCE] for name, column in block.items()}
            if scales is not None:
                check_outputs(some["logits"][0], "log-odds", signed=run.reward != "logit")
                strengths.extend(control_strengths(some["logits"], some["target"], scales[len(degrees) :]))
            degrees.extend(mean_degree(some["values"]))
        progress(len(block["values"]))
        del block, some  # before the next is read
    measures = dict(zip(CONTROLS, np.swapaxes(strengths, 0, 1), strict=False)) if strengths else {}
    return measures | {"summed": summed_strength(run.column("order_strength")), DEGREE: np.array(degrees)[:, None]}
