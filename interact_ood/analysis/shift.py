"""The tables and verdicts of `compare`, from arrays."""

from dataclasses import astuple, replace
from typing import Any

import numpy as np

from ..interactions import high_orders, low_orders, order_share, order_span
from ..reports.intervals import Estimate, corrected_level
from ..reports.report import Report
from ..reports.table import Table, cell_text, known_columns, show
from ..reports.wording import Caution
from ..support.text import listed
from .controls import CONTROLS, DEGREE, PLAIN, SCALE_FREE, Measures
from .joint import TOGETHER, TOGETHER_COLUMNS, joint_finding, together
from .outlook import outlook, strengths_carried_by_few
from .shift_answer import MIXED, interval_notes, interval_text, seed_cautions, shift_answer
from .shift_figure import shift_panels
from .verdicts import (
    INCONCLUSIVE,
    REVERSED,
    HighAndLow,
    Shares,
    Statistic,
    high_orders_are_rounding,
    higher_ratio,
    log_ratio,
    shift,
    verdict,
    verdict_text,
)

RATIO_NOTE = (
    "The log ratio is ln(strength at high orders / strength at low orders) of each image, averaged over images. It is "
    "steadier than the shares, since every image counts alike. A change of +0.69 is a doubling."
)
_RATIO_READINGS = (PLAIN, *SCALE_FREE)


def compare_measures(measures: dict[str, Measures], floors: dict[str, np.ndarray], seed: int = 0) -> Report:
    """The comparison itself, on each method's (seeds, images, ...) arrays and noise floor, the baseline first."""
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
    rounding = {name: _readings_of_rounding(measure, floors[name]) for name, measure in measures.items()}
    shares = {
        name: {key: Shares(rows, seed, key in rounding[name]) for key, rows in found.items() if key != DEGREE}
        for name, found in measures.items()
    }

    ratios = {
        key: {name: log_ratio(found[key], seed, key in rounding[name]) for name, found in measures.items()}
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
    free = {
        name: {
            row["control"]: row["verdict"] for row in controls if row["method"] == name and row["control"] in SCALE_FREE
        }
        for name in methods
    }
    own = {"method": base, "high_share": shares[base][PLAIN].high.value}
    tables["summary"] = _summary(verdicts, free, own, n_players)
    plain = {row["method"]: row["verdict"] for row in verdicts}
    agreed = {name: MIXED if len(set(one.values())) > 1 else one[SCALE_FREE[0]] for name, one in free.items() if one}
    limits = left_out + ["One image gives no interval over images."] * (n_images == 1)
    limits += (
        [] if low_orders(n_players) else ["With so few players no order counts as low: a verdict needs 5 players."]
    )
    if noisy := [name for name, readings in rounding.items() if PLAIN in readings]:
        limits.append(f"The high orders of {listed(noisy)} are too close to rounding to count as higher than others.")
    findings = [_finding(row, base, free[row["method"]]) for row in verdicts]
    findings += [joint_finding(row, len(methods)) for row in tables["together"].rows[:1]] + limits
    facts = {"baseline": base, "n_images": n_images, "n_players": n_players, "level": level, "seeds": seeds}
    facts |= {"high_orders": high_orders(n_players), "low_orders": low_orders(n_players)}
    notes = seed_cautions(seeds) + interval_notes(seeds, level) + _method_notes(bool(controls))
    strengths = {
        _meaning(key): {name: found[key] for name, found in measures.items()}
        for key in _RATIO_READINGS
        if key in measures[base]
    }
    for key in SCALE_FREE:
        if noisy := [name for name, readings in rounding.items() if key in readings and PLAIN not in readings]:
            notes.append(Caution(f"Under the {CONTROLS[key]}, the high orders of {listed(noisy)} are mostly rounding."))
    notes += [RATIO_NOTE] * bool(ratios) + strengths_carried_by_few(strengths)
    return Report(
        "compare",
        findings,
        tables,
        notes,
        facts,
        panels=shift_panels({name: found[PLAIN] for name, found in shares.items()}),
        main_panels=3 + bool(low_orders(n_players)),
        answer=shift_answer(base, plain, agreed) + limits,
        footnote=f"Shaded: the low and the high orders. Lines and bands: {interval_text(seeds, level)}.",
    )


def _readings_of_rounding(measure: Measures, floor: np.ndarray) -> set[str]:
    """The readings under which a method's high orders are mostly rounding."""
    known = [key for key in _RATIO_READINGS if key in measure]
    readings = {key for key in known if high_orders_are_rounding(measure[key], measure[PLAIN], floor)}
    return readings | {"summed"} if PLAIN in readings else readings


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


def _standardised(baseline: np.ndarray, method: np.ndarray) -> float | None:
    """Cohen's d for pairs: the mean change in an image's own high-order share, over its standard deviation."""
    high = high_orders(baseline.shape[-1] - 1)
    old, new = (order_share(strengths)[..., high].sum(axis=-1).mean(axis=0) for strengths in (baseline, method))
    return float((new - old).mean() / (new - old).std(ddof=1)) if np.ptp(new - old) > 1e-6 else None


def _degrees(measures: dict[str, Measures], seed: int, level: float) -> Table:
    degrees = {
        name: replace(Statistic.mean_of(found[DEGREE][..., 0].T, seed), bounds=(0, found[PLAIN].shape[-1] - 1))
        for name, found in measures.items()
        if DEGREE in found
    }
    base = next(iter(measures))
    changes = {name: degree.change(degrees[base], level) for name, degree in degrees.items() if name != base}
    rows = [{"method": name, "degree": degree.value, "change": changes.get(name)} for name, degree in degrees.items()]
    return Table("Mean Walsh degree", show("method", degree=".3f", change="+.3f"), rows)


def _orders(shares: dict[str, Shares], measures: dict[str, Measures]) -> Table:
    base = next(iter(shares))
    rows = [
        {
            "method": name,
            "order": order,
            "strength": float(measures[name][PLAIN][..., order].mean()),
            "share": share.at([order]).interval().clipped(),
            "share_over": "seeds" if len(measures[name][PLAIN]) > 1 else "images",
            "change_over": " and ".join(share.high.basis(baseline=shares[base].high).counts),
            "change": None if name == base else share.at([order]).change(shares[base].at([order])),
        }
        for name, share in shares.items()
        for order in range(1, measures[base][PLAIN].shape[-1])
    ]
    columns = show(
        "method", order="d", strength=("mean |I|", ".4g"), share=".1%", share_over=("over", ""), change="+.1%"
    )
    return Table("By order (95% intervals, each for its own order)", columns, rows)


def _finding(row: dict[str, Any], base: str, under: dict[str, str]) -> str:
    """`under` has the verdict of each scale-free control."""
    high, low = (cell_text(row[key], "+.1%") for key in ("high_change", "low_change"))
    text = f"{row['method']} against {base}: the claimed shift to high orders {verdict_text(row['verdict'])} "
    text += f"(high share {high}, low share {low})." + f" It {row['outlook']}." * row["outlook"].startswith("rules")
    if row["verdict"] != INCONCLUSIVE and set(under.values()) == {INCONCLUSIVE}:
        text += " Neither scale-free control confirms this: it may come from the scale of the logits."
    elif under and set(under.values()) != {row["verdict"]}:
        found = " and ".join(f"{verdict_text(one)} under the {CONTROLS[key]}" for key, one in under.items())
        text += f" Without the effect of scale, it {found}."
    return text


def _in_points(change: Estimate) -> Estimate:
    return Estimate(*(100 * end for end in astuple(change) if end is not None))


def _summary(
    verdicts: list[dict[str, Any]], free: dict[str, dict[str, str]], base: dict[str, Any], n_players: int
) -> Table:
    ends = {"high": high_orders(n_players), "low": low_orders(n_players)}
    rows = [
        {key: row[key] for key in ("method", "high_share", "verdict")}
        | {f"{side}_points": _in_points(row[f"{side}_change"]) for side, orders in ends.items() if orders}
        | free[row["method"]]
        for row in verdicts
    ]
    columns = show("method") | {f"{side}_points": (order_span(orders), "+.1f") for side, orders in ends.items()}
    columns |= show(verdict=("shift", "")) | {key: (CONTROLS[key], "") for key in SCALE_FREE}
    title = "Change in share of strength, in points. The shift holds if high orders gain and low orders lose"
    return known_columns(title, columns, [base, *rows])


def _method_notes(controls: bool) -> list[str]:
    notes = [
        "The claim holds if the high share rises and the low share falls, both intervals excluding zero; it "
        "fails if both do the opposite. Changes in share are in percentage points. The ratio is of the high shares; "
        "d is the mean change in an image's high share over its standard deviation."
    ]
    if controls:
        notes.append(
            "Only the centred logit and the common scale ignore the scale of the logits. A shift under the additive "
            "fit is what the softmax makes of logits that have no interactions at all. The Walsh degree does not "
            "amplify roughness, but is of the runs' own reward."
        )
    return notes
