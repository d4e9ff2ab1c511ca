"""What `attribute` says of its runs."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..interactions import high_orders, low_orders, order_span
from ..reports.intervals import Estimate
from ..reports.report import Report
from ..reports.table import Table, cell_text, table_columns, table_without_blanks
from ..reports.wording import Caution, merged_notes
from ..support.errors import spell
from ..support.text import counted
from .blank_players import blank_notes
from .degrees import typical_degree
from .exact_answer import SINGULARS, exact_game_sentences
from .faithfulness import fit_advice
from .leading_effect import leading_effect_text
from .run import Run
from .summary import (
    CONSTANT,
    Json,
    assumption_notes,
    baseline_text,
    model_text,
    near_noise_floor,
    reward_text,
    run_accuracy,
    sampling_text,
    training_folder,
    training_of,
)

_LISTED_IMAGES = 10
_LONGEST_BAR = 30  # characters


class _Findings(NamedTuple):
    sentences: list[str]  # the main one first
    tables: dict[str, Table]


def run_report(run: Run, summary: Json) -> Report:
    """Return the report of one run. `summary` is that of `summarise`."""
    findings = _sampled_findings(run, summary) if run.sampled else _exact_findings(run, summary)
    main, *others = findings.sentences
    classification = _classification(run, summary)
    answer = [main, *classification, *others] if len(run) > 1 else [*classification, main, *others]
    tables = findings.tables | {"images": _image_table(run, summary["images"])}
    return Report("attribute", answer, tables, [Caution(_model_note(run)), *_notes(run)], {})


def _players_noun(run: Run) -> str:
    return "patches" if "grid" in run.header.work.players else "regions"


def _low_and_high_orders(run: Run) -> tuple[list[int], list[int]]:
    n_players = run.header.description.n_players
    return low_orders(n_players) or [1], high_orders(n_players)


def _sets_text(run: Run, orders: list[int]) -> str:
    noun = _players_noun(run)
    if orders == [1]:
        return f"single {noun}"
    if len(orders) == 1:
        return f"sets of {orders[0]} {noun}"
    joint = "or" if len(orders) == 2 else "to"
    return f"sets of {orders[0]} {joint} {orders[-1]} {noun}"


def _model_note(run: Run) -> str:
    return f"Model: {model_text(run)}."


def _notes(run: Run) -> list[str]:
    players = run.header.description.players
    if run.sampled:
        players += f"; {sampling_text(run)}"
    background = "shown" if run.header.work.background == "keep" else "hidden"
    notes: list[str] = [
        Caution(f"Players: {players}."),
        Caution(f"Explained: the {reward_text(run)}."),
        Caution(f"Mask: {baseline_text(run)}. Pixels outside the players are {background}."),
        *assumption_notes(run),
        *blank_notes(run),
    ]
    has_unmatched_labels = run.column("label").max() < 0 <= run.column("set_label").max()
    if run.header.class_rule == "predicted" and has_unmatched_labels and not run.header.scored:
        advice = f"if they are, use {spell('target', 'label')}"
        notes.append(Caution(f"The set's labels are not known to be the model's; {advice}."))
    if near_noise_floor(run):
        notes.append(Caution("The high orders are under ten times what rounding alone would give, so distrust them."))
    engines = " and ".join(_distinct_texts(run, "engine"))
    notes.append(f"Engine: {'; '.join([engines, *_distinct_texts(run, 'fallback')])}.")
    return notes


def _distinct_texts(run: Run, column: str) -> list[str]:
    return [text for text in dict.fromkeys(run.column(column)) if text]


def _classification(run: Run, summary: Json) -> list[str]:
    if len(run) > 1:
        wrong = "" if summary["misclassified"] is None else f", {summary['misclassified']:,} misclassified"
        return [f"That is over {len(run):,} images of {summary['dataset']}{wrong}."]
    (image,) = summary["images"]
    if image["predicted"] < 0:
        return []
    label = "" if image["label"] is None else f", and its label is {run.class_name(image['label'])}"
    return [f'The model calls {image["name"]} "{image["predicted_name"]}"{label}.']


def _image_table(run: Run, images: list[Json]) -> Table:
    rows = [
        {
            "image": image["name"],
            "predicted": image["predicted_name"],
            "label": None if image["label"] is None else run.class_name(image["label"]),
        }
        for image in images[:_LISTED_IMAGES]
    ]
    title = f"Images (the first {len(rows)} of {len(images):,})" if len(images) > len(rows) else "Images"
    return table_without_blanks(title, table_columns("image", "predicted", "label"), rows)


def _exact_findings(run: Run, summary: Json) -> _Findings:
    noun = _players_noun(run)
    shares = np.array(summary["order_share"])
    tables = _order_tables(summary, noun) | {"strongest": _coalition_table(summary)}
    if not shares.any():
        return _Findings([CONSTANT], tables)
    low, high = _low_and_high_orders(run)
    text = f"{_sets_text(run, low).capitalize()} have {shares[low].sum():.0%} of the model's interaction strength"
    if high != low:
        text += f", and {_sets_text(run, high)} have {shares[high].sum():.0%}"
    definition = (
        f"An interaction is an effect that appears only when a whole set of {noun} is shown. "
        f"The more strength lies in large sets, the more the model relies on many {noun} at once."
    )
    of_one_image = exact_game_sentences(run[0], noun) if len(run) == 1 else []
    return _Findings([*of_one_image, f"{text}. {definition}"], tables)


def _order_tables(summary: Json, noun: str) -> dict[str, Table]:
    shares = summary["order_share"]
    floors = summary["noise_floor"]
    rows = [
        {
            "order": order,
            "strength": summary["order_strength"][order],
            "summed": summary["summed_strength"][order],
            "floor": floors[order] if floors else "unknown",
            "share": share if order and any(shares) else None,
            "bar": "#" * round(_LONGEST_BAR * share / (max(shares) or 1)),
        }
        for order, share in enumerate(shares)
    ]
    in_both = table_columns(order="d", strength=("strength", "#.4g"))
    in_profile = in_both | table_columns(share=".1%", bar=("", ""))
    in_sums = in_both | table_columns(summed=("summed size", ".4g"), floor=("noise floor", ".1e"))
    title = f"The profile. An interaction's order is its number of {noun}, and an order's strength is their mean size"
    return {"profile": Table(title, in_profile, rows[1:]), "sums": Table("Sums and rounding", in_sums, rows)}


def _players_text(entry: Json) -> str:
    return " ".join(map(str, entry["players"]))


def _coalition_table(summary: Json) -> Table:
    rows = [
        {"dividend": entry["dividend"], "order": len(entry["players"]), "players": _players_text(entry)}
        for entry in summary["strongest"]
    ]
    title = f"Strongest coalitions of {summary['images'][0]['name']}"
    return Table(title, table_columns(dividend="+#.4g", order="d", players=""), rows)


def _estimate(entry: Json) -> Estimate:
    return Estimate(entry["value"], entry["low"], entry["high"])


def _estimate_text(entry: Json) -> str:
    return cell_text(_estimate(entry), ".2f")


def _sampled_findings(run: Run, summary: Json) -> _Findings:
    if not summary["mean_degree"]["value"]:
        constant = "The reward is the same for all sampled coalitions: there are no effects and no interactions."
        return _Findings([constant], {})
    noun = _players_noun(run)
    sentences = [_degree_text(summary, noun), _fit_text(summary, noun)]
    if len(run) == 1:
        sentences.insert(0, leading_effect_text(run[0], SINGULARS[noun]))
    return _Findings(sentences, {"strongest": _effect_table(summary, noun)})


def _degree_text(summary: Json, noun: str) -> str:
    text = (
        f"On average, {_estimate_text(summary['mean_degree'])} {noun} act together on the model's {summary['reward']}. "
        f"This mean degree is 1 if {noun} only add up"
    )
    if summary["logit_degree"]:
        text += f". For the logits of all classes, less their mean, it is {_estimate_text(summary['logit_degree'])}"
    return f"{text}."


def _fit_text(summary: Json, noun: str) -> str:
    sentences = [
        f"The heat map of {summary['images'][0]['name']} is a {summary['fit']} fit: its faithfulness (R^2 on sets "
        f"of {noun} that it has not seen) is {_estimate_text(summary['faithfulness_interval'])}.",
        fit_advice(summary["faithfulness"], summary["keep"]),
    ]
    if not summary["clear_pairs"]:
        sentences.append(f"No pair of {noun} stands out from chance.")
    return " ".join(filter(None, sentences))


def _effect_table(summary: Json, noun: str) -> Table:
    rows = []
    for kind, entries in (("effect", summary["strongest_effects"]), ("pair", summary["clear_pairs"])):
        rows += [{"kind": kind, "players": _players_text(entry), "change": _estimate(entry)} for entry in entries]
    contents = "effects and clear pairs" if summary["clear_pairs"] else "effects"
    title = f"Strongest {contents} of {summary['images'][0]['name']}, with 95% intervals"
    return Table(
        title, table_columns(kind=("", ""), players=(noun, ""), change=(f"change in {summary['reward']}", "+.3g")), rows
    )


def runs_report(runs: Mapping[str, Run]) -> Report:
    """Return the report of several models on the same images, with a row for each."""
    first = next(iter(runs.values()))
    rows = [_model_row(name, run) for name, run in runs.items()]
    title = f"On {counted(len(first), 'image')} of {first.header.description.dataset}"
    headings = table_columns("model")
    if any("unfinished_at" in training_of(run) for run in runs.values()):
        headings |= table_columns(epoch="d")
    headings |= table_columns(accuracy=".1%")
    if first.sampled:
        number_format = ".2f"
        title += ", with 95% intervals"
        headings |= table_columns(height=("mean degree", ".2f"), of_logits=("of all centred logits", ".2f"))
        subject = f"The mean number of {_players_noun(first)} that act together on the score"
    else:
        number_format = ".1%"
        low, high = _low_and_high_orders(first)
        headings |= table_columns(low=(f"share at {order_span(low)}", ".1%"), height=(f"at {order_span(high)}", ".1%"))
        subject = f"The share of interaction strength in {_sets_text(first, high)}"
    of_one_training = len({training_folder(run) for run in runs.values()}) == 1
    answer = f"{subject} {_span_text(rows, number_format, of_one_training)}."
    notes = merged_notes({name: [_model_note(run), *_notes(run)] for name, run in runs.items()})
    return Report("attribute", [answer], {"models": table_without_blanks(title, headings, rows)}, notes, {})


def _model_row(name: str, run: Run) -> Json:
    """Return a model's row. Its "height" says how high its orders are: the mean degree, or the high share."""
    row: Json = {"model": name, "epoch": run.header.description.epoch, "accuracy": run_accuracy(run)}
    if run.sampled:
        row["height"] = typical_degree(run.mean_degrees())
        row["of_logits"] = typical_degree(run.mean_degrees(logits=True))
    else:
        low, high = _low_and_high_orders(run)
        shares = run.order_share()
        row["low"] = float(shares[low].sum())
        row["height"] = float(shares[high].sum())
    return row


def _height(row: Json) -> float:
    return row["height"].value if isinstance(row["height"], Estimate) else row["height"]


def _span_text(rows: list[Json], number_format: str, of_one_training: bool) -> str:
    """Say how the height runs: over one training's epochs from first to last, and otherwise from least to most."""

    def height_text(row: Json) -> str:
        return format(_height(row), number_format)

    if of_one_training and len({row["epoch"] for row in rows}) > 1:
        first, *_, last = sorted(rows, key=lambda row: row["epoch"])
        start = f"{height_text(first)} at epoch {first['epoch']}"
        return f"goes from {start} to {height_text(last)} at epoch {last['epoch']}"
    ranked = sorted(rows, key=_height)
    least = ranked[0]
    most = ranked[-1]
    if height_text(least) == height_text(most):
        return f"is {height_text(least)}"
    return f"ranges from {height_text(least)} for {least['model']} to {height_text(most)} for {most['model']}"
