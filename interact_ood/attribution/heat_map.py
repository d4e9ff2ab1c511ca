"""Each player's effect as a colour on the image, and the strongest clear pairs as links."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_hex
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

from ..interactions.indices import shapley_pairs
from ..reports.intervals import Estimate
from ..reports.style import add_legend
from ..support.text import figure_literal
from .explanation import Explanation
from .faithfulness import fit_quality
from .outlines import middle_of, number_player, outline
from .pairs import Pair, largest_pairs

_COLOURS = colormaps["RdBu_r"]
LINK_LABELS = {1: "pair adds more together", -1: "adds less"}  # by sign
LINK_COLOURS = {1: "#FFD700", -1: "#00E5B0"}
_NEGLIGIBLE = 1e-4  # of the largest effect: a pair below that is rounding
_ARC_POINTS = 200
_BULGE = 0.5
_CLEARANCE = 0.36  # of a region's side: so much around its middle stays free of its links


class Link(NamedTuple):
    pair: Pair
    size: float
    sign: int


class Fitted(Protocol):
    """What is drawn of a `SampledExplanation`, which itself draws with this module."""

    @property
    def image(self) -> np.ndarray: ...

    @property
    def players(self) -> np.ndarray: ...

    @property
    def n_players(self) -> int: ...

    @property
    def reward(self) -> str: ...

    @property
    def effects(self) -> np.ndarray: ...

    @property
    def faithfulness(self) -> float: ...

    def strongest_effects(self, count: int) -> list[tuple[int, Estimate]]: ...

    def clear_pairs(self, count: int) -> list[tuple[Pair, Estimate]]: ...


def _black_edge(width: float) -> list[patheffects.AbstractPathEffect]:
    return [patheffects.withStroke(linewidth=width + 1, foreground="black")]


def link_key(signs: Collection[int] = (1, -1)) -> dict[str, Line2D]:
    """Return the entries of a legend for the links of these signs."""
    return {
        label: Line2D([], [], color=LINK_COLOURS[sign], linewidth=2, path_effects=_black_edge(2))
        for sign, label in LINK_LABELS.items()
        if sign in signs
    }


def sampled_links(result: Fitted, top: int) -> list[Link]:
    return [Link(pair, estimate.value, estimate.sign) for pair, estimate in result.clear_pairs(top)]


def effect_colours(count: int) -> list[str]:
    """Return so many colours of the scale, from the lowest effect to the highest."""
    return [to_hex(colour) for colour in _COLOURS(np.linspace(0, 1, count))]


def draw_effects(
    ax: Axes, result: Explanation | Fitted, effects: np.ndarray, links: Sequence[Link], limit: float
) -> list[Link]:
    """Draw effects from -`limit` to `limit` on a result's image. Return the links that were large enough to draw."""
    _draw_tinted(ax, result.image, result.players, _COLOURS(Normalize(-limit, limit)(effects)))
    drawn = [link for link in links if abs(link.size) > _NEGLIGIBLE * limit]
    _draw_links(ax, result.players, drawn)
    return drawn


def draw_colour_bar(ax: Axes, limit: float, key: str) -> None:
    scale = ScalarMappable(Normalize(-limit, limit), _COLOURS)
    colour_bar = ax.figure.colorbar(scale, cax=ax.inset_axes((1.03, 0, 0.045, 1)))
    colour_bar.set_ticks(MaxNLocator(5, symmetric=True))
    colour_bar.set_label(key, fontsize="small")
    colour_bar.ax.tick_params(labelsize="small")


def draw_heat_map(ax: Axes, result: Explanation | Fitted, effects: np.ndarray, links: Sequence[Link], key: str) -> None:
    """Draw effects and links with their keys, on a scale of their own. `key` says what the effects are."""
    limit = float(np.abs(effects).max()) or 1
    signs = {link.sign for link in draw_effects(ax, result, effects, links, limit)}
    add_legend(
        ax,
        link_key(signs),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=0.2,
        ncols=2,
        columnspacing=1,
        handlelength=1.2,
    )
    draw_colour_bar(ax, limit, key)


def _draw_tinted(ax: Axes, picture: np.ndarray, players: np.ndarray, colours: np.ndarray) -> None:
    # The picture only shades the colours, so that they stay those of the key.
    brightness = picture.mean(axis=2, keepdims=True) / 255
    tinted = (0.45 + 0.55 * brightness) * colours[players, :3]
    background = 0.1 + 0.7 * brightness
    ax.imshow(np.where(players[..., None] >= 0, tinted, background), interpolation="nearest")
    if players.min() < 0:
        outline(ax, players, "white", 0.5)
    ax.set_axis_off()


def _arc_between(players: np.ndarray, pair: Pair) -> np.ndarray:
    """Return the (x, y) points of an arc from just inside one player's region to just inside the other's."""
    start, end = (np.array(middle_of(players, player)) for player in pair)
    along = end - start
    steps = np.linspace(0, 1, _ARC_POINTS)[:, None]
    points = start + steps * along + _BULGE * steps * (1 - steps) * along[::-1] * (1, -1)
    is_clear = np.ones(_ARC_POINTS, bool)
    for player, middle in zip(pair, (start, end), strict=True):
        side = np.sqrt((players == player).sum())
        is_clear &= np.hypot(*(points - middle).T) >= _CLEARANCE * min(side, np.hypot(*along))
    return points[is_clear]


def _draw_links(ax: Axes, players: np.ndarray, links: Sequence[Link]) -> None:
    largest = max((abs(link.size) for link in links), default=1)
    for link in reversed(links):
        width = 0.8 + 1.0 * abs(link.size) / largest
        arc = PathPatch(
            Path(_arc_between(players, link.pair)),
            fill=False,
            edgecolor=LINK_COLOURS[link.sign],
            linewidth=width,
            capstyle="round",
            path_effects=_black_edge(width),
            zorder=3,
        )
        ax.add_patch(arc)


def named_players(result: Fitted, top: int) -> list[int]:
    """Return the players among the `top` strongest effects and clear pairs."""
    named = {player for player, _ in result.strongest_effects(top)}
    for pair, _ in result.clear_pairs(top):
        named.update(pair)
    return sorted(named)


def draw_shapley_map(result: Explanation, ax: Axes, top: int) -> None:
    pairs = shapley_pairs(result.dividends)
    links = [Link(pair, pairs[pair], int(np.sign(pairs[pair]))) for pair in largest_pairs(pairs, top)]
    draw_heat_map(ax, result, result.shapley_values(), links, figure_literal(f"Shapley value, {result.reward}"))
    for player in range(result.n_players):
        number_player(ax, result.players, player)


def draw_sampled_map(result: Fitted, ax: Axes, top: int) -> None:
    draw_heat_map(
        ax, result, result.effects, sampled_links(result, top), figure_literal(f"effect on the {result.reward}")
    )
    for player in named_players(result, top):
        number_player(ax, result.players, player)
    ax.set_title(f"{fit_quality(result.faithfulness)} fit, R² {result.faithfulness:.2f}", fontsize="medium")


def draw_image(result: Fitted, ax: Axes, top: int) -> None:
    """Draw the image, with the numbers of the players that the other panels name."""
    ax.imshow(result.image, interpolation="nearest")
    named = named_players(result, top)
    outline(ax, np.where(np.isin(result.players, named), result.players, -1), "white", 0.6)
    for player in named:
        number_player(ax, result.players, player)
    ax.set_axis_off()
    ax.set_title(f"{result.n_players} players", fontsize="medium")


def draw_strongest(result: Fitted, ax: Axes, top: int) -> None:
    """Draw a row with an interval for each of the strongest effects and clear pairs."""
    rows: list[tuple[str, Estimate, ColorType]] = []
    for player, effect in result.strongest_effects(top):
        rows.append((f"player {player}", effect, _COLOURS(0.85 if effect.value > 0 else 0.15)))
    pairs = result.clear_pairs(top)
    for (first, second), estimate in pairs:
        rows.append((f"{first} with {second}", estimate, LINK_COLOURS[estimate.sign]))

    for place, (_, estimate, colour) in enumerate(rows):
        ax.hlines(place, estimate.low or 0, estimate.high or 0, color="0.3", linewidth=1.2)
        ax.plot(estimate.value, place, "o", color=colour, markeredgecolor="black", markeredgewidth=0.6)
    ax.axvline(0, color="0.2", linewidth=0.8)
    ax.set_yticks(range(len(rows)), [label for label, _, _ in rows], fontsize="small")
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=figure_literal(f"change in {result.reward}"))
    title = "Strongest effects and clear pairs" if pairs else "Strongest effects; no pair is clear"
    ax.set_title(title, fontsize="medium")
