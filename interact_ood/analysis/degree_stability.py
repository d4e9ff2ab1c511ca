"""The report of `stability` for sampled games."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..attribution.degrees import unlogged
from ..attribution.summary import CONSTANT
from ..reports.intervals import mean_interval
from ..reports.marks import forest, percent_axis
from ..reports.report import Report
from ..reports.style import COLOURS
from ..reports.table import Table, cell_text, show
from ..reports.wording import Caution
from ..support.text import listed
from .verdicts import bounds_of_change, log_degrees, within


def degree_stability(
    degrees: dict[str, np.ndarray], meanings: dict[str, str], phrases: dict[str, str], notes: list[str], n_players: int
) -> Report:
    """From the (images, draws) mean degrees of the reference, which comes first, and of each variation on it."""
    n_images, n_draws = (first := next(iter(degrees.values()))).shape
    if not first.any():
        return Report("stability", [CONSTANT], {}, notes, {})
    logs = {name: log_degrees(found) for name, found in degrees.items()}
    units = {name: found.mean(axis=1) if n_images > 1 else found[0] for name, found in logs.items()}
    bounds = 0, np.log(n_players)
    reference, rows = next(iter(logs)), list[dict[str, Any]]()
    for name, found in units.items():
        row = {
            "variation": name,
            "meaning": meanings[name],
            "degree": unlogged(within(mean_interval(found), bounds)),
        }
        row |= {"change": None, "correlation": None}
        if name != reference:
            row["change"] = unlogged(
                within(mean_interval(found - units[reference]), bounds_of_change(bounds, bounds)), 1
            )
            if n_images > 2 and np.ptp(found) and np.ptp(units[reference]):
                row["correlation"] = float(np.corrcoef(found, units[reference])[0, 1])
        rows.append(row)
    finding = f"On average, {cell_text(rows[0]['degree'], '.2f')} patches act together."
    changes = {phrases[row["variation"]]: row["change"] for row in rows if row["variation"] in phrases}
    clear = [f"by {cell_text(change, '+.1%')} with {phrase}" for phrase, change in changes.items() if change.sign]
    unclear = [f"{phrase} ({cell_text(change, '+.1%')})" for phrase, change in changes.items() if not change.sign]
    if clear:
        finding += f" That mean degree changes {listed(clear)}."
    if unclear:
        finding += f" It is unclear whether the mean degree changes with {listed(unclear)}."
    method = (
        f"Images: {n_images}; draws for each: {n_draws}. Degrees are geometric means, with 95% t intervals over "
        f"{'images' if n_images > 1 else 'draws'}. The correlation is of the images' log degrees with the reference's: "
        "that of another draw shows how much of a single image's degree is sampling error."
    )
    columns = show(
        meaning=("game", ""), degree=("mean degree", ".3f"), change=("relative change", "+.1%"), correlation="+.2f"
    )
    tables = {"degrees": Table("Mean degree under each variation", columns, rows)}
    facts = {"n_images": n_images, "draws": n_draws}
    return Report(
        "stability",
        [finding],
        tables,
        [Caution(method), *notes],
        facts,
        panels=[_changes],
        footnote="Lines: 95% intervals.",
    )


def _changes(report: Report, ax: Axes) -> None:
    table = report["degrees"]
    forest(ax, table["meaning"][1:], {"": table["change"][1:]}, {"": {"color": COLOURS[0], "marker": "o"}})
    ax.axvline(0, color="0.2", linewidth=0.8)
    percent_axis(ax.xaxis)
    ax.set(xlabel="change in mean degree", title=f"Against the {table['meaning'][0]}")
