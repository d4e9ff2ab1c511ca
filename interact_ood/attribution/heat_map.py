"""Each player's effect as a colour on the image, and the strongest clear pairs as links."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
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
_LINK_LABELS = {1: "pair adds more together", -1: "adds less"}  # by sign
_LINK_COLOURS = {1: "#FFD700", -1: "#00E5B0"}
_NEGLIGIBLE = 1e-4  # of the largest effect: a pair below that is rounding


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
    return [patheffects.withStroke(linewidth=width + 1.4, foreground="black")]


def link_key(signs: Collection[int] = (1, -1)) -> dict[str, Line2D]:
    """Return the entries of a legend for the links of these signs."""
    return {
        label: Line2D([], [], color=_LINK_COLOURS[sign], linewidth=2, path_effects=_black_edge(2))
        for sign, label in _LINK_LABELS.items()
        if sign in signs
    }


def sampled_links(result: Fitted, top: int) -> list[Link]:
    return [Link(pair, estimate.value, estimate.sign) for pair, estimate in result.clear_pairs(top)]


def draw_heat_map(
    ax: Axes, result: Explanation | Fitted, effects: np.ndarray, links: Sequence[Link], key: str, keyed: bool = True
) -> None:
    """Draw effects and links on a result's image. `key` says what the effects are, and `keyed` explains the links."""
    limit = float(np.abs(effects).max()) or 1
    scale = Normalize(-limit, limit)
    _draw_tinted(ax, result.image, result.players, _COLOURS(scale(effects)))
    links = [link for link in links if abs(link.size) > _NEGLIGIBLE * limit]
    _draw_links(ax, result.players, links)
    signs = {link.sign for link in links} if keyed else set()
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
    colour_bar = ax.figure.colorbar(ScalarMappable(scale, _COLOURS), cax=ax.inset_axes((1.03, 0, 0.045, 1)))
    colour_bar.set_ticks(MaxNLocator(5, symmetric=True))
    colour_bar.set_label(key, fontsize="small")
    colour_bar.ax.tick_params(labelsize="small")


def _draw_tinted(ax: Axes, picture: np.ndarray, players: np.ndarray, colours: np.ndarray) -> None:
    # The picture only shades the colours, so that they stay those of the key.
    brightness = picture.mean(axis=2, keepdims=True) / 255
    tinted = (0.45 + 0.55 * brightness) * colours[players, :3]
    background = 0.1 + 0.7 * brightness
    ax.imshow(np.where(players[..., None] >= 0, tinted, background), interpolation="nearest")
    if players.min() < 0:
        outline(ax, players, "white", 0.5)
    ax.set_axis_off()


def _draw_links(ax: Axes, players: np.ndarray, links: Sequence[Link]) -> None:
    largest = max((abs(link.size) for link in links), default=1)
    for link in reversed(links):
        colour = _LINK_COLOURS[link.sign]
        width = 0.8 + 2.2 * abs(link.size) / largest
        ends = [middle_of(players, player) for player in link.pair]
        arc = FancyArrowPatch(
            *ends,
            arrowstyle="-",
            connectionstyle="arc3,rad=0.25",
            shrinkA=0,
            shrinkB=0,
            color=colour,
            linewidth=width,
            path_effects=_black_edge(width),
            zorder=3,
        )
        ax.add_patch(arc)
        ax.plot(*np.transpose(ends), "o", color=colour, markersize=3.5, markeredgecolor="black", markeredgewidth=0.6)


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
    ax.set_title(f"{fit_quality(result.faithfulness)} fit, R² {result.faithfulness:.2f}", fontsize="medium")


def draw_image(result: Fitted, ax: Axes, top: int) -> None:
    """Draw the image, with the numbers of the players that the other panels name."""
    ax.imshow(result.image, interpolation="nearest")
    named = {player for player, _ in result.strongest_effects(top)}
    for pair, _ in result.clear_pairs(top):
        named.update(pair)
    outline(ax, np.where(np.isin(result.players, list(named)), result.players, -1), "white", 0.6)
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
        rows.append((f"{first} with {second}", estimate, _LINK_COLOURS[estimate.sign]))

    for place, (_, estimate, colour) in enumerate(rows):
        ax.hlines(place, estimate.low or 0, estimate.high or 0, color="0.3", linewidth=1.2)
        ax.plot(estimate.value, place, "o", color=colour, markeredgecolor="black", markeredgewidth=0.6)
    ax.axvline(0, color="0.2", linewidth=0.8)
    ax.set_yticks(range(len(rows)), [label for label, _, _ in rows], fontsize="small")
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=figure_literal(f"change in {result.reward}"))
    title = "Strongest effects and clear pairs" if pairs else "Strongest effects; no pair is clear"
    ax.set_title(title, fontsize="medium")
