"""The tables and verdicts of `compare`, from arrays."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..interactions import high_orders, low_orders, order_share
from ..reports.intervals import corrected_level
from ..reports.marks import curve, forest, order_axis
from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import legend
from ..reports.table import Table, cell_text, show
from ..support.text import literal
from ..training.traits import method_styles
from .controls import CONTROLS, DEGREE, PLAIN, Measures
from .joint import TOGETHER, TOGETHER_COLUMNS, joint_finding, together
from .outlook import carried_by_few, outlook
from .verdicts import (
    INCONCLUSIVE,
    REVERSED,
    Effect,
    HighAndLow,
    Shares,
    Statistic,
    higher_ratio,
    log_ratio,
    shift,
    verdict,
    verdict_text,
)

RATIO_NOTE = (
    "The log ratio is ln(strength at high orders / strength at low orders) of each image, averaged over images. It is "
    "steadier than the shares, and a change of +0.69 is a doubling."
)
_RATIO_READINGS = (PLAIN, "centred-logit", "scale-matched")


def compare_measures(measures: dict[str, Measures], seed: int = 0) -> Report:
    """The comparison itself, on (seeds, images, ...) arrays for each method, the baseline first."""
    constant = [name for name, measure in measures.items() if not measure[PLAIN][..., 1:].any(axis=(1, 2)).all()]
    left_out = [
        f"The reward of {name} does not depend on the players, so it has no shares to compare." for name in constant
    ]
    base = next(iter(measures))
    measures = {name: measure for name, measure in measures.items() if name not in constant}
    if base in constant or len(measures) < 2:
        return Report("compare", left_out, {}, [], {"baseline": base})
    methods, (_, n_images, n_orders) = list(measures)[1:], measures[base][PLAIN].shape
    n_players, level = n_orders - 1, corrected_level(len(methods))
    seeds = {name: len(measure[PLAIN]) for name, measure in measures.items()}
    shares = {
        name: {key: Shares(rows, seed) for key, rows in found.items() if key != DEGREE}
        for name, found in measures.items()
    }

    ratios = {
        key: {name: log_ratio(found[key], seed) for name, found in measures.items()}
        for key in _RATIO_READINGS
        if key in measures[base] and low_orders(n_players)
    }

    def judged(name: str, reading: str) -> dict[str, Any]:
        high, low = effects = shift(shares[base][reading], shares[name][reading], level)
        changes = {"high_change": high.estimate, "low_change": low.estimate}
        return {"method": name, **changes, "verdict": verdict(effects, REVERSED), "outlook": outlook(effects)}

    verdicts, over_images = list[dict[str, Any]](), {}
    for name in methods:
        new, old = shares[name][PLAIN], shares[base][PLAIN]
        over_images[name] = shift(old, new, level, Statistic.change_over_images)
        verdicts.append(
            judged(name, PLAIN)
            | {"seeds": seeds[name], "high_share": new.high.value, "low_share": new.low.value}
            | {"high_ratio": new.high.value / old.high.value if old.high.value else None}
            | {"high_d": _standardised(measures[base][PLAIN], measures[name][PLAIN])}
            | {f"{effect.name.split()[0]}_change_over_images": effect.estimate for effect in over_images[name]}
        )
    readings = [key for key in CONTROLS if key in measures[base]]
    controls = [judged(name, key) | {"control": key, "meaning": CONTROLS[key]} for name in methods for key in readings]

    high, low = (order_span(orders(n_players)) for orders in (high_orders, low_orders))
    changes = show(high_change=(f"change at {high}", "+.1%"), low_change=(f"change at {low}", "+.1%"), verdict="")
    sizes = show(high_share=".1%", high_ratio=("ratio", ".2f"), high_d=("d", "+.2f"))
    method = show("method")
    tables = {
        "verdicts": Table(f"Share of strength against {base}", method | show(seeds="d") | changes | sizes, verdicts),
        "controls": Table("Controls", method | show(meaning=("control", "")) | changes, controls),
        "ratios": _ratios(ratios, level),
        "together": _together(shares, ratios),
        "walsh": _degrees(measures, seed, level),
        "orders": _orders({name: found[PLAIN] for name, found in shares.items()}, measures),
    }
    findings = [_finding(row, base, seeds, tables["controls"], over_images[row["method"]]) for row in verdicts]
    findings += [joint_finding(row, len(methods)) for row in tables["together"].rows[:1]]
    findings += left_out
    findings += ["One image gives no interval over images."] if n_images == 1 else []
    findings += [] if low_orders(n_players) else ["No order is below 0.25n: a verdict needs 5 players."]
    facts = {"baseline": base, "n_images": n_images, "n_players": n_players, "level": level, "seeds": seeds}
    facts |= {"high_orders": high_orders(n_players), "low_orders": low_orders(n_players)}
    panels: list[Panel] = [partial(_profiles, key=key) for key in ("share", "change")]
    panels += [partial(_controls, side=side) for side in ("high", "low")]
    notes = _method_notes(seeds, level, bool(controls)) + [RATIO_NOTE] * bool(ratios)
    notes += carried_by_few({name: found[PLAIN] for name, found in measures.items()})
    return Report("compare", findings, tables, notes, facts, panels=panels)


def _meaning(reading: str) -> str:
    return CONTROLS.get(reading, "the runs' reward")


def _ratios(ratios: dict[str, dict[str, Statistic]], level: float) -> Table:
    rows = []
    for reading, found in ratios.items():
        base = next(iter(found))
        for name, ratio in found.items():
            row = {"method": name, "reading": reading, "meaning": _meaning(reading), "log_ratio": ratio.value}
            effects = higher_ratio(found[base], ratio, level)
            change = {"change": effects[0].estimate, "verdict": verdict(effects, REVERSED), "outlook": outlook(effects)}
            rows.append(row | (dict.fromkeys(change) if name == base else change))
    columns = show(meaning=("reading", ""), method="", log_ratio="+.2f", change="+.2f", verdict="")
    return Table("Mean log ratio of high to low orders", columns, rows)


def _together(shares: dict[str, dict[str, Shares]], ratios: dict[str, dict[str, Statistic]]) -> Table:
    rows = []
    for reading, by_method in ratios.items() if len(shares) > 2 else ():
        about = {"reading": reading, "meaning": _meaning(reading)}
        ends = {name: found[reading].ends for name, found in shares.items()}
        rows.append(about | {"measure": "shares"} | together(ends, HighAndLow.average, shift))
        rows.append(about | {"measure": "log ratio"} | together(by_method, Statistic.average, higher_ratio))
    return Table(TOGETHER, show(meaning=("reading", ""), measure="") | TOGETHER_COLUMNS, rows)


def order_span(orders: list[int]) -> str:
    return (
        "no order" if not orders else f"order {orders[0]}" if len(orders) == 1 else f"orders {orders[0]}-{orders[-1]}"
    )


def _standardised(baseline: np.ndarray, method: np.ndarray) -> float | None:
    """Cohen's d for pairs: the mean change in an image's own high-order share, over its standard deviation."""
    high = high_orders(baseline.shape[-1] - 1)
    old, new = (order_share(strengths)[..., high].sum(axis=-1).mean(axis=0) for strengths in (baseline, method))
    return float((new - old).mean() / (new - old).std(ddof=1)) if np.ptp(new - old) > 1e-6 else None


def _degrees(measures: dict[str, Measures], seed: int, level: float) -> Table:
    degrees = {
        name: Statistic.mean_of(found[DEGREE][..., 0].T, seed) for name, found in measures.items() if DEGREE in found
    }
    base = next(iter(measures))
    changes = {name: degree.change(degrees[base], level) for name, degree in degrees.items() if name != base}
    rows = [{"method": name, "degree": degree.value, "change": changes.get(name)} for name, degree in degrees.items()]
    return Table("Control (e): mean Walsh degree", show("method", degree=".3f", change="+.3f"), rows)


def _orders(shares: dict[str, Shares], measures: dict[str, Measures]) -> Table:
    base = next(iter(shares))
    rows = [
        {
            "method": name,
            "order": order,
            "strength": float(measures[name][PLAIN][..., order].mean()),
            "share": share.at([order]).interval().clipped(),
            "share_over": "seeds" if len(measures[name][PLAIN]) > 1 else "images",
            "change_over": "seeds" if len(measures[name][PLAIN]) + len(measures[base][PLAIN]) > 2 else "images",
            "change": None if name == base else share.at([order]).change(shares[base].at([order])),
        }
        for name, share in shares.items()
        for order in range(1, measures[base][PLAIN].shape[-1])
    ]
    columns = show(
        "method", order="d", strength=("mean |I|", ".4g"), share=".1%", share_over=("over", ""), change="+.1%"
    )
    return Table("By order (95% intervals, each for its own order)", columns, rows)


def _finding(row: dict[str, Any], base: str, seeds: dict[str, int], controls: Table, over_images: list[Effect]) -> str:
    name, judged = row["method"], row["verdict"]
    high, low = (cell_text(row[key], "+.1%") for key in ("high_change", "low_change"))
    claim = verdict_text(judged)
    text = f"{name} against {base}: the claimed shift to high orders {claim} (high share {high}, low share {low})."
    text += f" It {row['outlook']}." if row["outlook"].startswith("rules") else ""
    under = {one["control"]: one["verdict"] for one in controls.where(method=name).rows}
    free = [under[control] for control in ("centred-logit", "scale-matched") if control in under]
    if judged != INCONCLUSIVE and set(free) == {INCONCLUSIVE}:
        text += " Neither scale-free control, (a) or (b), confirms this: it may come from the scale of the logits."
    elif free and set(free) != {judged}:
        text += (
            f" Without the effect of scale, it {verdict_text(free[0])} under (a) and {verdict_text(free[1])} under (b)."
        )
    return text + seed_caveat(name, base, seeds, judged, verdict(over_images, REVERSED))


def seed_caveat(name: str, base: str, seeds: dict[str, int], judged: str, over_images: str) -> str:
    if seeds[name] == seeds[base] == 1:
        return " With one seed each, this is about these two checkpoints, not about the method."
    text = ""
    if judged != INCONCLUSIVE and over_images != judged:
        text += " The seeds agree, but on too few images to be sure of others: the interval over images includes zero."
    if 1 in (seeds[name], seeds[base]):
        text += f" {name if seeds[name] == 1 else base} has one seed, which is assumed to vary like the other side's."
    return text


def interval_notes(seeds: dict[str, int], level: float) -> list[str]:
    (base, *counts), notes = seeds.values(), []
    if base == 1 and 1 in counts:
        notes.append("Between single runs, intervals are from a paired bootstrap over images.")
    if max(base, *counts) > 1:
        notes.append(
            "With several seeds, intervals are t intervals over seeds, for these images: on per-seed effects, "
            "paired in the order given, or unpaired if the groups differ in size."
        )
    notes.append(
        f"With {len(counts)} methods, the intervals behind verdicts are at {level:.2%} (Bonferroni), so that all "
        "verdicts of one kind hold together at 95%."
        if len(counts) > 1
        else "Intervals are at 95%; one method needs no correction."
    )
    return notes


def _method_notes(seeds: dict[str, int], level: float, controls: bool) -> list[str]:
    notes = [
        "The claim holds if the high share rises and the low share falls, both intervals excluding zero; it "
        "fails if both do the opposite. Changes are in percentage points. The ratio is of the high shares; d is "
        "the mean change in an image's high share over its standard deviation.",
        *interval_notes(seeds, level),
    ]
    if controls:
        notes.append(
            "Only (a) and (b) ignore the scale of the logits. A shift under (c) is what the softmax makes of logits "
            "that have no interactions at all. (e) does not amplify roughness, but is of the runs' own reward."
        )
    return notes


def _profiles(report: Report, ax: Axes, key: str) -> None:
    styles, handles = method_styles(list(report.facts["seeds"])), {}
    for orders in (report.facts["low_orders"], report.facts["high_orders"]):
        if orders:
            ax.axvspan(orders[0] - 0.5, orders[-1] + 0.5, color="0.95", zorder=0)
    for name, style in styles.items():
        rows = report["orders"].where(method=name)
        if rows[key][0] is not None:
            over = rows[f"{key}_over"][0]
            handles[f"{name} (95% over {over})"] = curve(ax, rows["order"], rows[key], **style)
    order_axis(ax, report.facts["n_players"])
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if key == "share":
        ax.set(ylabel="share of strength", ylim=(0, None), title="Profiles (grey: the verdict's orders)")
    else:
        ax.axhline(0, color="0.2", linewidth=0.8)
        ax.set(ylabel="change in share", title=literal(f"Change from {report.facts['baseline']}"))
    legend(ax, handles)


def _controls(report: Report, ax: Axes, side: str) -> None:
    key, verdicts, controls = f"{side}_change", report["verdicts"], report["controls"]
    labels = [report.facts.get("reward", "plain"), *(CONTROLS[name] for name in dict.fromkeys(controls["control"]))]
    series = {name: verdicts.where(method=name)[key] + controls.where(method=name)[key] for name in verdicts["method"]}
    labels = [label.replace("log-odds of the ", "").replace("log-odds, ", "") for label in labels]
    forest(ax, labels, series, method_styles(list(report.facts["seeds"])))
    ax.axvline(0, color="0.2", linewidth=0.8)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.xaxis.set_major_locator(MaxNLocator(5))
    title = f"{side.capitalize()} orders (claim: {'up' if side == 'high' else 'down'})"
    ax.set(xlabel=f"{verdicts.columns[key][0]}, {100 * report.facts['level']:.3g}% interval", title=title)
