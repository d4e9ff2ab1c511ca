"""The report of `stability` for sampled games."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ..attribution.degrees import unlogged
from ..reports.intervals import mean_interval
from ..reports.marks import forest
from ..reports.report import Report
from ..reports.style import COLOURS
from ..reports.table import Table, cell_text, show
from .sources import CONSTANT


def degree_stability(degrees: dict[str, np.ndarray], meanings: dict[str, str], notes: list[str]) -> Report:
    """From the (images, draws) mean degrees of the reference, which comes first, and of each variation on it."""
    n_images, n_draws = (first := next(iter(degrees.values()))).shape
    if not first.any():
        return Report("stability", [CONSTANT], {}, notes[:1], {})
    logs = {name: np.log(np.maximum(1, found)) for name, found in degrees.items()}
    units = {name: found.mean(axis=1) if n_images > 1 else found[0] for name, found in logs.items()}
    reference, rows = next(iter(logs)), list[dict[str, Any]]()
    for name, found in units.items():
        row = {
            "variation": name,
            "meaning": meanings[name],
            "degree": unlogged(mean_interval(found)).clipped(1, np.inf),
        }
        row |= {"change": None, "correlation": None}
        if name != reference:
            row["change"] = unlogged(mean_interval(found - units[reference]), 1)
            if n_images > 2 and np.ptp(found) and np.ptp(units[reference]):
                row["correlation"] = float(np.corrcoef(found, units[reference])[0, 1])
        rows.append(row)
    changes = {row["variation"]: f"{cell_text(row['change'], '+.1%')} with" for row in rows[1:]}
    finding = (
        f"The mean degree is {cell_text(rows[0]['degree'], '.2f')}. It changes by {changes['players']} "
        f"{meanings['players']}, by {changes['grid']} the {meanings['grid']}, and by {changes['baseline']} the "
        f"{meanings['baseline']}."
    )
    method = (
        f"Images: {n_images}; draws for each: {n_draws}. Degrees are geometric means, with 95% t intervals over "
        f"{'images' if n_images > 1 else 'draws'}. The correlation is of the images' log degrees with the reference's: "
        "that of another draw shows how much of a single image's degree is sampling error."
    )
    columns = show(meaning=("game", ""), degree=("mean degree", ".3f"), change="+.1%", correlation="+.2f")
    tables = {"degrees": Table("Mean degree under each variation", columns, rows)}
    facts = {"n_images": n_images, "draws": n_draws}
    return Report("stability", [finding], tables, [method, *notes], facts, panels=[_changes])


def _changes(report: Report, ax: Axes) -> None:
    table, label = report["degrees"], "with its 95% interval"
    forest(ax, table["meaning"][1:], {label: table["change"][1:]}, {label: {"color": COLOURS[0], "marker": "o"}})
    ax.axvline(0, color="0.2", linewidth=0.8)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="change in mean degree", title=f"Against the {table['meaning'][0]}")
