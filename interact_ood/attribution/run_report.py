"""What `attribute` says of its runs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..interactions import high_orders, low_orders, order_span
from ..reports.intervals import Estimate
from ..reports.report import Report
from ..reports.table import Table, cell_text, known_columns, show
from ..reports.wording import Caution, merged_notes
from ..support.errors import spell
from ..support.text import counted
from .blank_players import blank_notes
from .degrees import typical_degree
from .leading_effect import leading_effect_text
from .run import Run
from .sampled_summary import fit_advice, sampling_text
from .summary import (
    CONSTANT,
    assumption_notes,
    baseline_text,
    model_text,
    near_noise_floor,
    reward_text,
    run_accuracy,
    training_folder,
    training_of,
)

_LISTED_IMAGES = 10
_INTERACTION = "An interaction is the effect on the score that appears only when a whole set of {} is shown."


def _players(run: Run) -> str:
    return "patches" if "grid" in run.header.settings["players"] else "regions"


def _ends(run: Run) -> tuple[list[int], list[int]]:
    n_players = run.header.about["n_players"]
    return low_orders(n_players) or [1], high_orders(n_players)


def _sets(run: Run, orders: list[int]) -> str:
    sizes = {1: "{0}", 2: "{0} or {1}"}.get(len(orders), "{0} to {1}").format(orders[0], orders[-1])
    return f"single {_players(run)}" if orders == [1] else f"sets of {sizes} {_players(run)}"


def _model_note(run: Run) -> str:
    return f"Model: {model_text(run)}."


def _notes(run: Run) -> list[str]:
    about, settings = run.header.about, run.header.settings
    background = "kept" if settings["background"] == "keep" else "masked"
    notes: list[str] = [
        Caution(f"Players: {about['players']}" + (f"; {sampling_text(run)}." if run.sampled else ".")),
        Caution(f"Reward: {reward_text(run)}. Masking: baseline {baseline_text(run)}, background {background}."),
        *assumption_notes(run),
        *blank_notes(run),
    ]
    unmatched = run.column("label").max() < 0 <= run.column("set_label").max()
    if run.header.view["class"] == "predicted" and unmatched and not run.header.scored:
        advice = f"if they are, use {spell('target', 'label')}"
        notes.append(Caution(f"The set's labels are not known to be the model's; {advice}."))
    if near_noise_floor(run):
        notes.append(Caution("The high orders are within ten times their noise floor: much of them is rounding."))
    engines, reasons = (list(dict.fromkeys(filter(None, run.column(name)))) for name in ("engine", "fallback"))
    return [*notes, f"Engine: {'; '.join([' and '.join(engines), *reasons])}."]


def _classification(run: Run, summary: dict[str, Any]) -> list[str]:
    first, count = summary["images"][0], len(run)
    if count == 1:
        label = "" if first["label"] is None else f", and its label is {run.class_name(first['label'])}"
        return [f'The model calls {first["name"]} "{first["predicted_name"]}"{label}.'] * (first["predicted"] >= 0)
    wrong = "" if summary["misclassified"] is None else f", {summary['misclassified']:,} misclassified"
    return [f"That is over {count:,} images of {summary['dataset']}{wrong}."]


def _images(run: Run, images: list[dict[str, Any]]) -> Table:
    rows = [
        {"image": image["name"], "predicted": image["predicted_name"]}
        | {"label": None if image["label"] is None else run.class_name(image["label"])}
        for image in images[:_LISTED_IMAGES]
    ]
    title = "Images" + f" (the first {len(rows)} of {len(images):,})" * (len(images) > len(rows))
    return known_columns(title, show("image", "predicted", "label"), rows)


def _exact(run: Run, summary: dict[str, Any]) -> tuple[list[str], dict[str, Table]]:
    shares, floor, first = np.array(summary["order_share"]), summary["noise_floor"], summary["images"][0]["name"]
    rows = [
        {"order": order, "strength": summary["order_strength"][order], "summed": summary["summed_strength"][order]}
        | {"floor": floor[order] if floor else "unknown", "share": share if order and shares.any() else None}
        | {"bar": "#" * round(30 * share / (shares.max() or 1))}
        for order, share in enumerate(shares.tolist())
    ]
    strength = show(order="d", strength=("mean |I|", "#.4g"))
    strongest = [
        {"dividend": one["dividend"], "order": len(one["players"]), "players": " ".join(map(str, one["players"]))}
        for one in summary["strongest"]
    ]
    tables = {
        "profile": Table(
            f"The profile: strength by order, which is the number of {_players(run)} in a set",
            strength | show(share=".1%", bar=("", "")),
            rows[1:],
        ),
        "sums": Table(
            "Sums and rounding", strength | show(summed=("sum |I|", ".4g"), floor=("noise floor", ".1e")), rows
        ),
        "strongest": Table(
            f"Strongest coalitions of {first}", show(dividend="+#.4g", order="d", players=""), strongest
        ),
    }
    if not shares.any():
        return [CONSTANT], tables
    low, high = _ends(run)
    text = f"{_sets(run, low).capitalize()} have {shares[low].sum():.0%} of the model's interaction strength"
    text += f", and {_sets(run, high)} have {shares[high].sum():.0%}." if high != low else "."
    return [f"{text} {_INTERACTION.format(_players(run))}"], tables


def _estimate(found: dict[str, Any]) -> Estimate:
    return Estimate(*(found[key] for key in ("value", "low", "high")))


def _sampled(run: Run, summary: dict[str, Any]) -> tuple[list[str], dict[str, Table]]:
    if not summary["mean_degree"]["value"]:
        return ["The reward is the same for all sampled coalitions: there are no effects and no interactions."], {}
    degree, of_logits, faithfulness = (
        summary[key] and cell_text(_estimate(summary[key]), ".2f")
        for key in ("mean_degree", "logit_degree", "faithfulness_interval")
    )
    first, players = summary["images"][0]["name"], _players(run)
    answer = [
        f"On average, {degree} {players} act together on the model's {summary['reward']}. This mean degree is 1 if "
        f"{players} only add up" + f"; for all centred logits it is {of_logits}" * bool(of_logits) + ".",
        f"The heat map of {first} is a {summary['fit']} fit: its faithfulness (R^2 on unseen masks) is {faithfulness}. "
        f"{fit_advice(summary['faithfulness'], summary['keep'])}".strip(),
    ]
    if len(run) == 1:
        answer.insert(0, leading_effect_text(run[0]))
    if not summary["clear_pairs"]:
        answer[-1] += f" No pair of {players} stands out from chance."
    rows = [
        {"kind": kind, "players": " ".join(map(str, entry["players"])), "change": _estimate(entry)}
        for kind, key in (("effect", "strongest_effects"), ("pair", "clear_pairs"))
        for entry in summary[key]
    ]
    columns = show(kind=("", ""), players=(players, ""), change=(f"change in {summary['reward']}", "+.3g"))
    listed = "effects and clear pairs" if summary["clear_pairs"] else "effects"
    return answer, {"strongest": Table(f"Strongest {listed} of {first}, with 95% intervals", columns, rows)}


def run_report(run: Run, summary: dict[str, Any]) -> Report:
    """`summary` is that of `summarise`."""
    (first, *rest), tables = (_sampled if run.sampled else _exact)(run, summary)
    classified = _classification(run, summary)
    answer = [first, *classified, *rest] if len(run) > 1 else [*classified, first, *rest]
    tables["images"] = _images(run, summary["images"])
    notes = [Caution(_model_note(run)), *_notes(run)]
    return Report("attribute", answer, tables, notes, {})


def runs_report(runs: Mapping[str, Run]) -> Report:
    """Of several models on the same images, a row for each."""
    first, rows = next(iter(runs.values())), list[dict[str, Any]]()
    for name, run in runs.items():
        rows.append({"model": name, "epoch": run.header.about.get("epoch"), "accuracy": run_accuracy(run)})
        if run.sampled:
            rows[-1] |= {key: typical_degree(run.mean_degrees(key == "of_logits")) for key in ("height", "of_logits")}
        else:
            rows[-1] |= zip(("low", "height"), (float(run.order_share()[one].sum()) for one in _ends(run)), strict=True)
    columns = show("model", **{"epoch": "d"} if any(map(_unfinished, runs.values())) else {}, accuracy=".1%")
    if first.sampled:
        columns |= show(height=("mean degree", ".2f"), of_logits=("of all centred logits", ".2f"))
        what = f"The mean number of {_players(first)} that act together on the score"
    else:
        low, high = _ends(first)
        columns |= show(low=(f"share at {order_span(low)}", ".1%"), height=(f"at {order_span(high)}", ".1%"))
        what = f"The share of interaction strength in {_sets(first, high)}"
    title = f"On {counted(len(first), 'image')} of {first.header.about['dataset']}"
    table = known_columns(title + ", with 95% intervals" * first.sampled, columns, rows)
    notes = merged_notes({name: [_model_note(run), *_notes(run)] for name, run in runs.items()})
    return Report("attribute", [f"{what} {_span(rows, columns['height'][1], runs)}."], {"models": table}, notes, {})


def _span(rows: list[dict[str, Any]], spec: str, runs: Mapping[str, Run]) -> str:
    """Over one training's epochs from first to last, and otherwise from least to most."""
    heights = [(getattr(row["height"], "value", row["height"]), row) for row in rows]
    trainings = {training_folder(run) for run in runs.values()}
    if len(trainings) == 1 and len({row["epoch"] for row in rows}) > 1:
        ends = sorted(heights, key=lambda one: one[1]["epoch"])
        return "goes from {} to {}".format(
            *(f"{one:{spec}} at epoch {row['epoch']}" for one, row in (ends[0], ends[-1]))
        )
    ends = sorted(heights, key=lambda one: one[0])
    if f"{ends[0][0]:{spec}}" == f"{ends[-1][0]:{spec}}":
        return f"is {ends[0][0]:{spec}}"
    return "ranges from {} to {}".format(*(f"{one:{spec}} for {row['model']}" for one, row in (ends[0], ends[-1])))


def _unfinished(run: Run) -> bool:
    return "unfinished_at" in training_of(run)
