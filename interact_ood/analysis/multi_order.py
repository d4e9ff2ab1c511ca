"""J(m) of Deng et al.: how strongly pairs interact beside m other players."""

import numpy as np
from matplotlib.axes import Axes

from ..attribution.explanation import Explanation
from ..interactions.indices import multi_order_interactions
from ..reports.intervals import bootstrap_interval, clear_leader, resampled_means
from ..reports.marks import curve, order_axis
from ..reports.report import Report
from ..reports.style import COLOURS, legend
from ..reports.table import Table, cell_text, show
from ..reports.wording import Caution
from ..support.errors import InputError
from ..support.text import counted
from .sources import Source, explanations, noise_floor_of
from .verdicts import NOISE_FLOORS


def _strength(result: Explanation, floor: np.ndarray) -> np.ndarray:
    if result.n_players < 2:
        raise InputError("J(m) is about pairs, and this game has one player.")
    strength = np.abs(multi_order_interactions(result.values)).mean(axis=0)
    # J(m) is relative, so it would make a profile of an additive game's rounding.
    return np.zeros_like(strength) if strength.max() < NOISE_FLOORS * floor[2] else strength


def _relative(strengths: np.ndarray) -> np.ndarray:
    means = strengths.mean(axis=-1, keepdims=True)
    return strengths / np.where(means > 0, means, 1)


def multi_order(source: Source, image: int | str) -> Report:
    """Over all images, as Deng et al. define it, beside that of one."""
    floor = noise_floor_of(source)
    (own,) = (_strength(result, floor) for result in explanations(source, image)[0])
    results, about, used = explanations(source)
    strengths = np.array([_strength(result, floor) for result in results])
    draws, count = _relative(resampled_means(strengths, 0)), len(strengths)
    rows = [
        {"order": m, "strength": float(strengths[:, m].mean()), "j_of_image": float(one)}
        | {"j": bootstrap_interval(draws[0, m], draws[1:, m], count).clipped(0, len(own))}
        for m, one in enumerate(_relative(own))
    ]
    columns = show(order=("m", "d"), strength=("mean |I_m|", ".4g"), j=("J(m)", ".3f"))
    columns |= show(j_of_image=(f"of image {image}", ".3f")) if count > 1 else {}
    peak = clear_leader(strengths)
    finding = f"Over {counted(count, 'image')}, "
    if peak is None:
        finding += (
            "it is unclear beside how many other players pairs interact most: "
            f"J(m) runs from {draws[0].min():.2f} to {draws[0].max():.2f}, and is 1 on average."
        )
    else:
        finding += (
            f"pairs of players interact most beside {counted(peak, 'other player')}: "
            f"J(m) is {cell_text(rows[peak]['j'], '.2f')} there, and 1 on average."
        )
    notes = [
        *about,
        "I_m(i, j) is a pair's second difference, averaged over all sets of m other players. J(m) is the mean of its "
        "size over pairs and images, over the mean of that across m (Deng et al., 2022).",
        Caution("Brackets are 95% bootstrap intervals over images." if count > 1 else "One image gives no interval."),
    ]
    facts = used | {"index": "multi-order", "title": "J(m)", "n_players": len(rows) + 1, "n_images": count}
    tables = {"values": Table("Interaction strength by context", columns, rows)}
    return Report(
        "indices",
        [
            finding
            if strengths.any()
            else "No pair interacts: the reward only adds up, or does not depend on the players."
        ],
        tables,
        notes,
        facts,
        panels=[_curves],
        footnote="Band: 95% interval over images." * (count > 1),
    )


def _curves(report: Report, ax: Axes) -> None:
    table = report["values"]
    mean = curve(ax, table["order"], table["j"], color=COLOURS[0])
    if report.facts["n_images"] > 1:
        (one,) = ax.plot(table["order"], table["j_of_image"], ":", color="0.4")
        legend(ax, {"all images": mean, table.columns["j_of_image"][0].removeprefix("of "): one})
    order_axis(ax, report.facts["n_players"] - 2, "other players present, m", 0)
    ax.set(ylabel="J(m)", ylim=(0, None), title="Strength of pairs by context")
