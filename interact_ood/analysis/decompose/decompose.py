"""`decompose`: the gain in reward between two fractions of the players."""

from typing import TYPE_CHECKING

from ...reports.report import Report
from ...support.errors import input_error
from ..sources.opening import Source, Which, contents_of, is_sampled
from .by_fraction import change_of_game, change_of_samples
from .by_order import change_by_order

if TYPE_CHECKING:
    from ...attribution.game import Game


def decompose(source: "Source | Game", m1: float, m2: float, *, image: Which = None) -> Report:
    """Split the gain in reward from a fraction `m1` of the players to `m2` into one term for each order.

    This is Theorem 2 of Cheng, Jiang and Li (2025): the mean reward of k2 players minus that of k1 is the sum over
    orders m of (C(k2, m) - C(k1, m)) times the mean signed dividend of order m. The two sides are computed
    independently, and the residual is shown. The answer names an order only if its part is clearly the largest over
    the images, and parts of the other sign undo less than half of it.

    Of a sampled run or a `Game`, which can have any number of players, it estimates the gain alone. A run needs
    a budget of 137 or more, and for one image's interval 265. Between whole tenths of the players it interpolates,
    and the interval then spans the neighbouring tenths.

    Args:
        source: A run, its file, one explanation, or a `Game`, which is played 512 times.
        m1, m2: Fractions with 0 <= m1 <= m2 <= 1. They round down to counts of players.
        image: Only the image at this place of the run, or with this name; by default the mean over all.
    """
    if not 0 <= m1 <= m2 <= 1:
        raise input_error(f"The fractions are {m1:g} and {m2:g}.", "Choose {m1} and {m2} so that 0 <= m1 <= m2 <= 1.")
    if callable(source):
        return change_of_game(source, m1, m2)
    estimator = change_of_samples if is_sampled(source) else change_by_order
    return estimator(contents_of(source, image), m1, m2)
