"""Each player's effect as a colour on the image, and the strongest clear pairs as links."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import MaxNLocator

from ..interactions.indices import shapley_pairs
from ..reports.style import legend
from ..support.text import literal
from .coalitions import middle_of, number_player, outline
from .explanation import Explanation
from .sampled import SampledExplanation, fit_quality, largest_pairs

_COLOURS = colormaps["RdBu_r"]
_LINKS = {1: ("pair adds more together", "#FFD700"), -1: ("adds less", "#00E5B0")}
_NEGLIGIBLE = 1e-4  # of the largest effect: a pair below that is rounding

Link = tuple[tuple[int, int], float, int]  # a pair, its size, and its sign


def _edged(width: float) -> list[Any]:
    return [patheffects.withStroke(linewidth=width + 1.4, foreground="black")]


def link_key(signs: Collection[int] = tuple(_LINKS)) -> dict[str, Line2D]:
    looks = (look for sign, look in _LINKS.items() if sign in signs)
    return {label: Line2D([], [], color=colour, linewidth=2, path_effects=_edged(2)) for label, colour in looks}


def sampled_links(result: SampledExplanation, top: int) -> list[Link]:
    return [(pair, estimate.value, estimate.sign) for pair, estimate in result.clear_pairs(top)]


def draw_heat_map(
    ax: Axes, result: Any, effects: np.ndarray, links: Sequence[Link], key: str, keyed: bool = True
) -> None:
    """On the `image` and the `players` of a result. `key` says what the effects are, and `keyed` explains the links."""
    limit, players = float(np.abs(effects).max()) or 1, result.players
    scale = Normalize(-limit, limit)
    # The picture only shades the colours, so that they stay those of the key.
    brightness = result.image.mean(axis=2, keepdims=True) / 255
    tinted = (0.45 + 0.55 * brightness) * _COLOURS(scale(effects))[players, :3]
    unplayed = 0.1 + 0.7 * brightness
    ax.imshow(np.where(players[..., None] >= 0, tinted, unplayed), interpolation="nearest")
    if players.min() < 0:
        outline(ax, players, "white", 0.5)
    ax.set_axis_off()

    links = [link for link in links if abs(link[1]) > _NEGLIGIBLE * limit]
    for pair, size, sign in reversed(links):
        colour, width = _LINKS[sign][1], 0.8 + 2.2 * abs(size) / max(abs(link[1]) for link in links)
        ends = [middle_of(players, player) for player in pair]
        style: dict[str, Any] = {"color": colour, "linewidth": width, "path_effects": _edged(width), "zorder": 3}
        ax.add_patch(
            FancyArrowPatch(*ends, arrowstyle="-", connectionstyle="arc3,rad=0.25", shrinkA=0, shrinkB=0, **style)
        )
        ax.plot(*np.transpose(ends), "o", color=colour, markersize=3.5, markeredgecolor="black", markeredgewidth=0.6)
    below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 0.2, "ncols": 2}
    legend(ax, link_key({sign for *_, sign in links if keyed}), columnspacing=1, handlelength=1.2, **below)
    bar = ax.figure.colorbar(ScalarMappable(scale, _COLOURS), cax=ax.inset_axes((1.03, 0, 0.045, 1)))
    bar.set_ticks(MaxNLocator(5, symmetric=True))
    bar.set_label(key, fontsize="small")
    bar.ax.tick_params(labelsize="small")


def draw_shapley_map(result: Explanation, ax: Axes, top: int) -> None:
    pairs = shapley_pairs(result.dividends)
    links = [(pair, pairs[pair], int(np.sign(pairs[pair]))) for pair in largest_pairs(pairs, top)]
    draw_heat_map(ax, result, result.shapley_values(), links, literal(f"Shapley value, {result.reward}"))
    for player in range(result.n_players):
        number_player(ax, result.players, player)


def draw_sampled_map(result: SampledExplanation, ax: Axes, top: int) -> None:
    draw_heat_map(ax, result, result.effects, sampled_links(result, top), literal(f"effect on the {result.reward}"))
    ax.set_title(f"{fit_quality(result.faithfulness)} fit, R² {result.faithfulness:.2f}", fontsize="medium")


def draw_image(result: SampledExplanation, ax: Axes, top: int) -> None:
    """With the numbers of the players that the other panels name."""
    ax.imshow(result.image, interpolation="nearest")
    named = {player for player, _ in result.strongest_effects(top)}
    named |= {player for pair, _ in result.clear_pairs(top) for player in pair}
    outline(ax, np.where(np.isin(result.players, list(named)), result.players, -1), "white", 0.6)
    for player in named:
        number_player(ax, result.players, player)
    ax.set_axis_off()
    ax.set_title(f"{result.n_players} players", fontsize="medium")


def draw_strongest(result: SampledExplanation, ax: Axes, top: int) -> None:
    rows = {f"player {player}": found for player, found in result.strongest_effects(top)}
    pairs = result.clear_pairs(top)
    rows |= {f"{first} with {second}": estimate for (first, second), estimate in pairs}
    for row, (name, found) in enumerate(rows.items()):
        colour = _COLOURS(0.85 if found.value > 0 else 0.15) if name.startswith("player") else _LINKS[found.sign][1]
        ax.hlines(row, found.low or 0, found.high or 0, color="0.3", linewidth=1.2)
        ax.plot(found.value, row, "o", color=colour, markeredgecolor="black", markeredgewidth=0.6)
    ax.axvline(0, color="0.2", linewidth=0.8)
    ax.set_yticks(range(len(rows)), list(rows), fontsize="small")
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=literal(f"change in {result.reward}"))
    ax.set_title(
        "Strongest effects and clear pairs" if pairs else "Strongest effects; no pair is clear", fontsize="medium"
    )
