"""Outlines and numbers of regions, drawn on an image."""

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.ndimage import distance_transform_edt


def outline(ax: Axes, regions: np.ndarray, colour: str, width: float) -> None:
    """Draw lines along the pixel edges at which the region changes."""
    padded = np.pad(regions, 1, constant_values=-1)
    differs_from_above = padded[1:, 1:-1] != padded[:-1, 1:-1]
    differs_from_left = padded[1:-1, 1:] != padded[1:-1, :-1]
    edges = [[(x - 0.5, y - 0.5), (x + 0.5, y - 0.5)] for y, x in np.argwhere(differs_from_above)]
    edges += [[(x - 0.5, y - 0.5), (x - 0.5, y + 0.5)] for y, x in np.argwhere(differs_from_left)]
    ax.add_collection(LineCollection(edges, colors=colour, linewidths=width, capstyle="projecting"))


def middle_of(players: np.ndarray, player: int) -> tuple[float, float]:
    """Return the (x, y) deepest inside a player's region. Its centroid may lie outside it."""
    depth = distance_transform_edt(np.pad(players == player, 1))[1:-1, 1:-1]
    deepest = np.argwhere(depth == depth.max())
    central = deepest[len(deepest) // 2]
    is_beside_central = np.abs(deepest - central).max(axis=1) <= 1
    y, x = deepest[is_beside_central].mean(axis=0)
    return x, y


def number_player(ax: Axes, players: np.ndarray, player: int, size: float = 7) -> None:
    halo = [patheffects.withStroke(linewidth=size / 4, foreground="black")]
    x, y = middle_of(players, player)
    ax.text(
        x, y, str(player), color="white", fontsize=size, ha="center", va="center_baseline", path_effects=halo, zorder=5
    )
