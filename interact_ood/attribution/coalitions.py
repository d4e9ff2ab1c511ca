"""The strongest coalitions of an exact game, drawn on the image."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from ..reports.style import NEGATIVE_COLOUR, POSITIVE_COLOUR
from .explanation import Explanation
from .outlines import number_player, outline
from .sampled import NeedsDividendsError, SampledExplanation


def _draw_players(ax: Axes, explanation: Explanation) -> None:
    ax.imshow(explanation.image, interpolation="nearest")
    outline(ax, explanation.players, "white", 0.8)
    for player in range(explanation.n_players):
        number_player(ax, explanation.players, player, 5)
    ax.set_title("the players", fontsize="small", pad=3)


def _draw_coalition(ax: Axes, explanation: Explanation, players: tuple[int, ...], dividend: float) -> None:
    inside = np.isin(explanation.players, players)
    faded = explanation.image.mean(axis=2, keepdims=True) * 0.35 + 20
    ax.imshow(np.where(inside[..., None], explanation.image, faded).astype(np.uint8), interpolation="nearest")
    outline(ax, np.where(inside, explanation.players, -1), POSITIVE_COLOUR if dividend > 0 else NEGATIVE_COLOUR, 1.2)
    title = f"{dividend:+.3g}"
    if abs(dividend) < 3 * explanation.noise_floor()[len(players)]:
        title += "\n(noise)"
    ax.set_title(title, fontsize="small", pad=3)


def sign_key(positive: str, negative: str) -> dict[str, Patch]:
    """Return the entries of a legend for the two colours of outlines, with these labels."""
    return {positive: Patch(color=POSITIVE_COLOUR), negative: Patch(color=NEGATIVE_COLOUR)}


def plot_coalitions(explanation: Explanation, axes: Sequence[Axes] | None = None, *, top: int = 5) -> list[Axes]:
    """Draw the numbered players on the first axes, and one of the strongest coalitions on each of the others.

    Orange outlines raise the reward and blue ones lower it. Without axes, makes room for `top` coalitions.
    """
    if isinstance(explanation, SampledExplanation):
        raise NeedsDividendsError("plot_coalitions", "Draw this result with plot.")
    if axes is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=(1.2 * (top + 1), 1.5), layout="constrained")
        axes = list(figure.subplots(1, top + 1, squeeze=False)[0])
    for ax in axes:
        ax.set_axis_off()
    _draw_players(axes[0], explanation)
    strongest = explanation.strongest(len(axes) - 1)
    for ax, (players, dividend) in zip(axes[1:], strongest, strict=False):
        _draw_coalition(ax, explanation, players, dividend)
    if len(axes) > 1 and not strongest:
        axes[1].text(0.5, 0.5, "Every dividend\nis zero", size="small", ha="center", va="center")
    return list(axes)
