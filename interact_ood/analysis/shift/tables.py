"""The tables of `compare`."""

from dataclasses import astuple

import numpy as np

from ...interactions import high_orders, low_orders, order_share, order_span
from ...reports.intervals import Estimate
from ...reports.table import Row, Table, table_columns, table_without_blanks
from ..comparison import UP, Claim, Comparison, compare_methods
from ..measures import (
    ALL_LOGITS,
    LOG_RATIO,
    MEAN_DEGREE,
    REWARD,
    STRENGTH,
    WALSH_DEGREE,
    Measure,
)
from ..statistics.outlook import data_needed, has_intervals, outlook
from ..statistics.verdicts import INCONCLUSIVE, Effect, evidence_text, verdict
from .claims import BY_RATIO, BY_SHARES, Shifts
from .wording import group_sizes

# In tables with a column for each reading, the key of that column.
DEGREE_KEYS = {REWARD: "mean_degree", ALL_LOGITS: "logit_degree"}

MAY_STAY_OPEN = "more may not help"  # in place of the data that would settle a verdict

_VERDICT_COLUMNS = table_columns(verdict=("the claim", ""), needed=("to settle it", ""))
_SUMMARY = "The models"
_TOGETHER = "The claim for all methods together"
_TOGETHER_COLUMNS = table_columns(
    evidence=("average effect", ""), verdict=("on average", ""), every=("of every method", "")
)
_SAME_SHARE = 1e-6  # changes in share that differ by less do so by rounding


def share_tables(shifts: Shifts) -> dict[str, Table]:
    """Return the tables of a comparison by the strength at each order."""
    return {
        "verdicts": _share_verdicts(shifts),
        "controls": _controls(shifts),
        "ratios": _ratios(shifts),
        "together": _shares_together(shifts),
        "walsh": mean_table(shifts, WALSH_DEGREE, "degree"),
        "orders": _orders(shifts),
        "summary": _share_summary(shifts),
    }


def degree_tables(shifts: Shifts) -> dict[str, Table]:
    """Return the tables of a comparison by the mean degree."""
    degrees = _degrees(shifts)
    return {
        "verdicts": _degree_verdicts(shifts),
        "degrees": degrees,
        "together": _degrees_together(shifts),
        "summary": _degree_summary(shifts, degrees),
    }


def share_answer_table(shifts: Shifts) -> Table:
    """Return the table under the answer, for a comparison by the strength at each order."""
    rows = _answer_rows(shifts, "large", "small")
    for row in rows:
        row["large"] = _in_points(row["large"])
        row["small"] = _in_points(row["small"])
    changes = {kind: (f"{kind} groups ({sizes})", "+.1f") for kind, sizes in group_sizes(shifts.n_players).items()}
    title = (
        "Change in the share of interaction strength held by large and small groups of patches, in percentage points"
    )
    return table_without_blanks(title, table_columns("measure", "method") | changes | _VERDICT_COLUMNS, rows)


def degree_answer_table(shifts: Shifts) -> Table:
    """Return the table under the answer, for a comparison by the mean degree."""
    rows = _answer_rows(shifts, "change")
    for row in rows:
        averages = shifts.by_reading[row["reading"]].averages
        for key, method in (("old", shifts.main.baseline), ("new", row["method"])):
            (average,) = averages[method]
            row[key] = MEAN_DEGREE.shown(Estimate(average.value)).value
    shown = table_columns("measure", "method", old=("baseline", ".2f"), new=("its own", ".2f"), change=MEAN_DEGREE.spec)
    title = "The mean degree: how many patches act together, on average"
    return table_without_blanks(title, shown | _VERDICT_COLUMNS, rows)


def _answer_rows(shifts: Shifts, *keys: str) -> list[Row]:
    """Return a row for each verdict of the answer, with its effects under the `keys`."""
    rows = []
    for reading in (REWARD, *shifts.scale_free_readings):
        for place, (method, effects) in enumerate(shifts.by_reading[reading].effects.items()):
            measure = shifts.label(reading) if place == 0 else ""
            rows.append({"measure": measure, "reading": reading, "method": method, **_judgement(effects, *keys)})
    return rows


def mean_table(shifts: Shifts, measure: Measure, key: str = "mean") -> Table:
    """Return each method's average of a measure about which nothing is claimed, and its change from the baseline."""
    rows = []
    if REWARD in shifts.measurements.readings(measure):
        comparison = compare_methods(
            Claim(measure.name, (measure,), (UP,)), shifts.measurements.of(measure), shifts.seed
        )
        for name, (average,) in comparison.averages.items():
            change = None if name == comparison.baseline else comparison.effects[name][0].estimate
            rows.append({"method": name, key: measure.shown(Estimate(average.value)).value, "change": change})
    value_spec = ".3f" if measure.is_geometric else measure.spec.removeprefix("+")
    return Table(f"Mean {measure.name}", table_columns("method", **{key: value_spec}, change=measure.spec), rows)


def _judgement(effects: list[Effect], *keys: str) -> Row:
    """Return the cells on a claim: each effect under its key, the verdict, and what would settle an open one."""
    cells: Row = {key: effect.estimate for key, effect in zip(keys, effects, strict=True)}
    return cells | {"verdict": verdict(effects), "outlook": outlook(effects), "needed": _needed(effects)}


def _needed(effects: list[Effect]) -> str:
    if verdict(effects) != INCONCLUSIVE or not has_intervals(effects):
        return ""
    return data_needed(effects, joint=", ") or MAY_STAY_OPEN  # short, so that the cell stays on one line


def _as_one_claim(comparison: Comparison) -> Row:
    effects = comparison.average_effects()
    return {
        "evidence": evidence_text(effects),
        "effect": effects[0].estimate,
        "outlook": outlook(effects),
        "verdict": verdict(effects),
        "every": comparison.verdict_on_every_method(),
    }


def _share_columns(n_players: int) -> dict[str, tuple[str, str]]:
    return table_columns(
        high_change=(f"change at {order_span(high_orders(n_players))}", "+.1%"),
        low_change=(f"change at {order_span(low_orders(n_players))}", "+.1%"),
        verdict=("the claim", ""),
    )


def _share_verdicts(shifts: Shifts) -> Table:
    comparison = shifts.main
    strengths = shifts.measurements.of(STRENGTH)
    old_high, _ = comparison.averages[comparison.baseline]
    rows = []
    for name in comparison.methods:
        high, low = comparison.averages[name]
        rows.append(
            {
                "method": name,
                **_judgement(comparison.effects[name], "high_change", "low_change"),
                "seeds": shifts.seeds[name],
                "high_share": high.value,
                "low_share": low.value,
                "high_ratio": high.value / old_high.value if old_high.value else None,
                "high_d": _cohens_d(strengths[comparison.baseline].rows, strengths[name].rows),
            }
        )
    shown = table_columns("method", seeds="d") | _share_columns(shifts.n_players)
    shown |= table_columns(high_share=".1%", high_ratio=("ratio", ".2f"), high_d=("d", "+.2f"))
    return Table(f"Share of strength against {comparison.baseline}", shown, rows)


def _high_share_by_image(strengths: np.ndarray) -> np.ndarray:
    high = high_orders(strengths.shape[-1] - 1)
    return order_share(strengths)[..., high].sum(axis=-1).mean(axis=0)


def _cohens_d(old: np.ndarray, new: np.ndarray) -> float | None:
    """Return Cohen's d for pairs: the mean change in an image's own high share, over its standard deviation."""
    changes = _high_share_by_image(new) - _high_share_by_image(old)
    return float(changes.mean() / changes.std(ddof=1)) if np.ptp(changes) > _SAME_SHARE else None


def _controls(shifts: Shifts) -> Table:
    rows = []
    for name in shifts.main.methods:
        for reading, comparison in shifts.by_reading.items():
            if reading != REWARD:
                cells = _judgement(comparison.effects[name], "high_change", "low_change")
                rows.append({"method": name, **cells, "control": reading})
    shown = table_columns("method", "control") | _share_columns(shifts.n_players) | _VERDICT_COLUMNS
    return Table("Change in the share of strength under every control", shown, rows)


def _ratios(shifts: Shifts) -> Table:
    rows = []
    for reading, comparison in shifts.comparisons.get(BY_RATIO, {}).items():
        for name, (ratio,) in comparison.averages.items():
            if name == comparison.baseline:
                cells = dict.fromkeys(("change", "verdict", "outlook", "needed"))
            else:
                cells = _judgement(comparison.effects[name], "change")
            rows.append({"method": name, "reading": reading, "log_ratio": ratio.value, **cells})
    shown = table_columns("reading", "method", log_ratio=LOG_RATIO.spec, change=LOG_RATIO.spec) | _VERDICT_COLUMNS
    return Table("Mean log ratio of high to low orders", shown, rows)


def _shares_together(shifts: Shifts) -> Table:
    rows = []
    if len(shifts.main.methods) > 1:
        for reading in shifts.comparisons.get(BY_RATIO, {}):
            for claim in (BY_SHARES, BY_RATIO):
                cells = _as_one_claim(shifts.comparisons[claim][reading])
                rows.append({"reading": reading, "measure": claim.name, **cells})
    return Table(_TOGETHER, table_columns("reading", "measure") | _TOGETHER_COLUMNS, rows)


def _orders(shifts: Shifts) -> Table:
    strengths = shifts.measurements.of(STRENGTH)
    baseline = shifts.main.baseline
    old = strengths[baseline].shares(shifts.seed)
    rows = []
    for name, values in strengths.items():
        new = values.shares(shifts.seed)
        change_over = " and ".join(new.high.basis(baseline=old.high).counts)
        for order in range(1, shifts.n_players + 1):
            rows.append(
                {
                    "method": name,
                    "order": order,
                    "strength": float(values.rows[..., order].mean()),
                    "share": new.at([order]).interval(),
                    "share_over": "seeds" if shifts.seeds[name] > 1 else "images",
                    "change_over": change_over,
                    "change": None if name == baseline else new.at([order]).change(old.at([order])),
                }
            )
    shown = table_columns(
        "method", order="d", strength=("mean |I|", ".4g"), share=".1%", share_over=("over", ""), change="+.1%"
    )
    return Table("By order (95% intervals, each for its own order)", shown, rows)


def _in_points(change: Estimate) -> Estimate:
    return Estimate(*(100 * end for end in astuple(change) if end is not None))


def _share_summary(shifts: Shifts) -> Table:
    comparison = shifts.main
    sides = {"high_points": high_orders(shifts.n_players), "low_points": low_orders(shifts.n_players)}
    rows = []
    for name, (high, _) in comparison.averages.items():
        row: Row = {"method": name, "high_share": high.value}
        if name != comparison.baseline:
            effects = comparison.effects[name]
            row["verdict"] = verdict(effects)
            for (key, orders), effect in zip(sides.items(), effects, strict=True):
                if orders:
                    row[key] = _in_points(effect.estimate)
            for reading, outcome in shifts.scale_free_verdicts(name).items():
                row[reading] = outcome
        rows.append(row)
    shown = table_columns("method", high_share=(f"share at {order_span(sides['high_points'])}", ".1%"))
    return table_without_blanks(_SUMMARY, shown, rows)


def _degree_verdicts(shifts: Shifts) -> Table:
    rows = []
    for name in shifts.main.methods:
        for reading, comparison in shifts.by_reading.items():
            rows.append(
                {
                    "method": name,
                    "reading": reading,
                    "seeds": shifts.seeds[name],
                    **_judgement(comparison.effects[name], "change"),
                }
            )
    shown = table_columns("method", reading=("of", ""), seeds="d", change=MEAN_DEGREE.spec) | _VERDICT_COLUMNS
    return Table(f"Relative change in the mean degree against {shifts.main.baseline}", shown, rows)


def _degrees(shifts: Shifts) -> Table:
    rows = []
    for name in shifts.seeds:
        row: Row = {"method": name}
        for reading, comparison in shifts.by_reading.items():
            (average,) = comparison.averages[name]
            row[DEGREE_KEYS[reading]] = MEAN_DEGREE.shown(average.interval())
        rows.append(row)
    shown = table_columns("method") | {DEGREE_KEYS[reading]: (f"of {reading}", ".3f") for reading in shifts.by_reading}
    return Table("Mean degree", shown, rows)


def _degrees_together(shifts: Shifts) -> Table:
    rows = []
    if len(shifts.main.methods) > 1:
        for reading, comparison in shifts.by_reading.items():
            rows.append({"reading": reading, **_as_one_claim(comparison)})
    return Table(_TOGETHER, table_columns(reading=("of", "")) | _TOGETHER_COLUMNS, rows)


def _degree_summary(shifts: Shifts, degrees: Table) -> Table:
    prefixes = {REWARD: "", ALL_LOGITS: "logit_"}
    rows = []
    for name, degree in zip(degrees["method"], degrees["mean_degree"], strict=True):
        row: Row = {"method": name, "mean_degree": degree.value}
        if name != shifts.main.baseline:
            for reading, comparison in shifts.by_reading.items():
                effects = comparison.effects[name]
                row[f"{prefixes[reading]}change"] = effects[0].estimate
                row[f"{prefixes[reading]}verdict"] = verdict(effects)
        rows.append(row)
    return table_without_blanks(_SUMMARY, table_columns("method", mean_degree=".2f"), rows)
