"""J(m) of Deng et al.: how strongly pairs interact beside m other players."""

import numpy as np
from matplotlib.axes import Axes

from ...attribution.explanation import Explanation
from ...interactions.indices import multi_order_interactions
from ...reports.intervals import Estimate, bootstrap_interval, clear_leader, resampled_means
from ...reports.marks import draw_curve, order_axis
from ...reports.report import Report
from ...reports.style import COLOURS, add_legend
from ...reports.table import Table, cell_text, table_columns
from ...reports.wording import Caution
from ...support.errors import input_error
from ...support.text import counted
from ..sources.opening import Source, explanations, noise_floor_of
from ..statistics.averages import NOISE_FLOORS


def multi_order(source: Source, image: int | str) -> Report:
    """Report J(m) over all images, as Deng et al. define it, beside that of one."""
    floor = noise_floor_of(source)
    (chosen,) = explanations(source, image).explanations
    j_of_image = _relative(_pair_strength(chosen, floor))
    contents = explanations(source)
    strengths = np.array([_pair_strength(explanation, floor) for explanation in contents.explanations])
    n_images, n_contexts = strengths.shape

    draws = _relative(resampled_means(strengths, 0))
    rows = []
    for context in range(n_contexts):
        j = bootstrap_interval(draws[0, context], draws[1:, context], n_images)
        rows.append(
            {
                "order": context,
                "strength": float(strengths[:, context].mean()),
                "j_of_image": float(j_of_image[context]),
                "j": j.clipped(0, n_contexts),  # its mean over the contexts is 1
            }
        )
    shown = table_columns(order=("m", "d"), strength=("mean |I_m|", ".4g"), j=("J(m)", ".3f"))
    if n_images > 1:
        shown |= table_columns(j_of_image=(f"of image {image}", ".3f"))
    table = Table("Interaction strength by context", shown, rows)

    notes = [
        *contents.notes,
        "I_m(i, j) is a pair's second difference, averaged over all sets of m other players. J(m) is the mean of its "
        "size over pairs and images, over the mean of that across m (Deng et al., 2022).",
        Caution(
            "Brackets are 95% bootstrap intervals over images." if n_images > 1 else "One image gives no interval."
        ),
    ]
    return Report(
        "indices",
        [_finding(strengths, table["j"])],
        {"values": table},
        notes,
        contents.facts | {"index": "multi-order", "title": "J(m)", "n_players": n_contexts + 1, "n_images": n_images},
        panels=[_draw_curves],
        footnote="Band: 95% interval over images." if n_images > 1 else "",
    )


def _pair_strength(explanation: Explanation, floor: np.ndarray) -> np.ndarray:
    """Return the mean size of a pair's interaction, beside each number of other players."""
    if explanation.n_players < 2:
        raise input_error("J(m) is about pairs, and this game has one player.", "Run attribute with more {players}.")
    strength = np.abs(multi_order_interactions(explanation.values)).mean(axis=0)
    # J(m) is relative, so it would make a profile of an additive game's rounding.
    return np.zeros_like(strength) if strength.max() < NOISE_FLOORS * floor[2] else strength


def _relative(strengths: np.ndarray) -> np.ndarray:
    means = strengths.mean(axis=-1, keepdims=True)
    return strengths / np.where(means > 0, means, 1)


def _finding(strengths: np.ndarray, j: list[Estimate]) -> str:
    if not strengths.any():
        return "No pair interacts: the reward only adds up, or does not depend on the players."
    images = counted(len(strengths), "image")
    peak = clear_leader(strengths)
    if peak is None:
        values = [estimate.value for estimate in j]
        return (
            f"Over {images}, it is unclear beside how many other players pairs interact most: "
            f"their relative strength J(m) runs from {min(values):.2f} to {max(values):.2f}, and is 1 on average."
        )
    return (
        f"Over {images}, pairs of players interact most beside {counted(peak, 'other player')}: "
        f"their relative strength J(m) is {cell_text(j[peak], '.2f')} there, and 1 on average."
    )


def _draw_curves(report: Report, ax: Axes) -> None:
    table = report["values"]
    of_all = draw_curve(ax, table["order"], table["j"], color=COLOURS[0])
    if report.facts["n_images"] > 1:
        (of_image,) = ax.plot(table["order"], table["j_of_image"], ":", color="0.4")
        heading, _ = table.columns["j_of_image"]
        add_legend(ax, {"all images": of_all, heading.removeprefix("of "): of_image})
    order_axis(ax, report.facts["n_players"] - 2, "other players present, m", 0)
    ax.set(ylabel="J(m)", ylim=(0, None), title="Strength of pairs by context")
