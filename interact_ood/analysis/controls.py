"""Profiles under other readings of the same logits, which show what a shift in the reward's profile is made of."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..attribution.run import Run
from ..games.rewards import check_outputs, reward_values
from ..interactions import harsanyi_dividends, order_strength
from ..interactions.dividends import player_count
from ..interactions.walsh import additive_basis
from ..support.errors import NotLogitsError

# The RMS that the common scale gives each image's centred logits. It is one number, and not the baseline's own, so that
# a model's measure does not depend on what it is compared with.
DEFAULT_LOGIT_SCALE = 3.0
_FLOATS_AT_ONCE = 1 << 20


def holds_logits(run: Run) -> bool:
    """Return whether a run has the logits of a softmax."""
    if run.header.work.compact or run.header.description.multi_label:
        return False
    if run.reward != "logit":
        return True
    try:  # this reward keeps a model's outputs even if they are probabilities
        check_outputs(run.only(0).column("logits")[0], "log-odds", signed=True)
    except NotLogitsError:
        return False
    return True


def control_strengths(logits: Iterable[np.ndarray], targets: Iterable[int], scale: float) -> np.ndarray:
    """Return (images, 3, n + 1) strengths: of the centred logit, at the common scale, and of the additive fit.

    `scale` is the common scale.
    """
    games = [_control_games(of_image, target, scale) for of_image, target in zip(logits, targets, strict=True)]
    return order_strength(harsanyi_dividends(games))


def _pieces(logits: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield some coalitions at a time, as (classes, coalitions) in float64: NumPy sums few classes fastest that way."""
    step = max(1, _FLOATS_AT_ONCE // logits.shape[1])
    for start in range(0, len(logits), step):
        coalitions = slice(start, start + step)
        yield coalitions, np.ascontiguousarray(logits[coalitions].T, dtype=np.float64)


def _centred_squares(piece: np.ndarray) -> float:
    """Return the sum of the squared centred logits. A lone logit is its own distance from the other class."""
    centred = piece - piece.mean(axis=0) if len(piece) > 1 else piece
    return float(np.einsum("ij,ij->", centred, centred))


def _control_games(logits: np.ndarray, target: int, scale: float) -> np.ndarray:
    """Return the (3, coalitions) rewards of one image under the readings of `control_strengths`."""
    n_coalitions, n_classes = logits.shape
    basis = additive_basis(player_count(logits[:, 0]))
    kept_pieces = list(_pieces(logits)) if logits.size <= _FLOATS_AT_ONCE else None  # both loops need them

    squares = 0.0
    effects = np.zeros((n_classes, len(basis)))
    for coalitions, piece in kept_pieces or _pieces(logits):
        squares += _centred_squares(piece)
        effects += piece @ basis[:, coalitions].T
    factor = scale / (np.sqrt(squares / logits.size) or 1)

    games = np.empty((3, n_coalitions))
    for coalitions, piece in kept_pieces or _pieces(logits):
        additive = effects @ basis[:, coalitions] / n_coalitions
        games[0, coalitions] = reward_values(piece.T, "centred-logit", target)
        games[1, coalitions] = reward_values((piece * factor).T, "log-odds", target)
        games[2, coalitions] = reward_values(additive.T, "log-odds", target)
    return games
