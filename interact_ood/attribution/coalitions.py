"""Players and coalitions, drawn on the image."""

from collections.abc import Sequence

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Patch
from scipy.ndimage import distance_transform_edt

from ..reports.style import NEGATIVE, POSITIVE
from .explanation import Explanation
from .sampled import NeedsDividendsError, SampledExplanation


def outline(ax: Axes, regions: np.ndarray, colour: str, width: float) -> None:
    """Lines along the pixel edges at which the region changes."""
    padded = np.pad(regions, 1, constant_values=-1)
    rows, columns = np.nonzero(padded[1:, 1:-1] != padded[:-1, 1:-1])
    edges = [[(x - 0.5, y - 0.5), (x + 0.5, y - 0.5)] for y, x in zip(rows, columns, strict=True)]
    rows, columns = np.nonzero(padded[1:-1, 1:] != padded[1:-1, :-1])
    edges += [[(x - 0.5, y - 0.5), (x - 0.5, y + 0.5)] for y, x in zip(rows, columns, strict=True)]
    ax.add_collection(LineCollection(edges, colors=colour, linewidths=width, capstyle="projecting"))


def middle_of(players: np.ndarray, player: int) -> tuple[float, float]:
    """The (x, y) deepest inside the region; its centroid may lie outside it."""
    depth = distance_transform_edt(np.pad(players == player, 1))[1:-1, 1:-1]
    deepest = np.argwhere(depth == depth.max())
    y, x = deepest[np.abs(deepest - deepest[len(deepest) // 2]).max(axis=1) <= 1].mean(axis=0)
    return x, y


def number_player(ax: Axes, players: np.ndarray, player: int, size: float = 7) -> None:
    halo = [patheffects.withStroke(linewidth=size / 4, foreground="black")]
    x, y = middle_of(players, player)
    ax.text(
        x, y, str(player), color="white", fontsize=size, ha="center", va="center_baseline", path_effects=halo, zorder=5
    )


def _draw_players(ax: Axes, explanation: Explanation) -> None:
    ax.imshow(explanation.image, interpolation="nearest")
    outline(ax, explanation.players, "white", 0.8)
    for player in range(explanation.n_players):
        number_player(ax, explanation.players, player, 5)
    ax.set_title("players", fontsize="small", pad=3)


def _draw_coalition(ax: Axes, explanation: Explanation, players: tuple[int, ...], dividend: float) -> None:
    inside = np.isin(explanation.players, players)
    faded = explanation.image.mean(axis=2, keepdims=True) * 0.35 + 20
    ax.imshow(np.where(inside[..., None], explanation.image, faded).astype(np.uint8), interpolation="nearest")
    outline(ax, np.where(inside, explanation.players, -1), POSITIVE if dividend > 0 else NEGATIVE, 1.2)
    noise = "\n(noise)" if abs(dividend) < 3 * explanation.noise_floor()[len(players)] else ""
    ax.set_title(f"I = {dividend:+.3g}{noise}", fontsize="small", pad=3)


def sign_key(positive: str, negative: str) -> dict[str, Patch]:
    return {positive: Patch(color=POSITIVE), negative: Patch(color=NEGATIVE)}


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
