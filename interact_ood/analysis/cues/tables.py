"""The tables of `cues`. A study shows the same rows."""

from collections.abc import Iterator, Mapping, Sequence

from ...reports.intervals import corrected_level, level_text
from ...reports.table import Row, Table, table_columns
from ...support.text import listed
from .results import SetResult
from .split import ALL_CUES, CONTENT, TOTAL, Gains, Split, is_clear

_LARGEST_DIVIDENDS = 3  # of each set, in the table that is shown
_MOST_SETS_SIDE_BY_SIDE = 4

SET_COLUMNS = table_columns(
    auroc=("AUROC", ".1%"), from_cues=("from cues", "+.1%"), matched_auroc=("matched AUROC", ".1%")
)
CUE_COLUMNS = table_columns(
    "cue", effect="+.1%", verdict="", gap_before=("gap before", ".2f"), gap_after=("gap after", ".2f")
)
GAIN_COLUMNS = table_columns(gain="+.1%", from_cues=("from cues", "+.1%"), from_content=("from content", "+.1%"))
CUES_TITLE = "Each cue's effect on the AUROC, and how far the sets differ in it, in standard deviations"


def set_row(split: Split) -> Row:
    return {
        "auroc": split.estimate(TOTAL).clipped(),
        "from_cues": split.estimate(ALL_CUES),
        "matched_auroc": split.estimate(CONTENT).clipped(),
    }


def cue_rows(split: Split) -> Iterator[Row]:
    for cue, gap in split.gaps.items():
        is_named = gap.is_matched and split.is_named(cue)
        verdict = "clear" if is_named else "unclear"
        yield {
            "cue": cue,
            "effect": split.estimate(cue) if gap.is_matched else None,
            "named": is_named,
            "verdict": verdict if gap.is_matched else "not matched",
            "gap_before": gap.before,
            "gap_after": gap.after,
        }


def gain_rows(gains: Gains) -> dict[str, Row]:
    """Return the row of each method but the first."""
    parts = {"gain": gains.of(TOTAL), "from_cues": gains.of(ALL_CUES), "from_content": gains.of(CONTENT)}
    level = gains.comparison(TOTAL).level
    return {
        method: {key: by_method[method] for key, by_method in parts.items()} | {"level": level}
        for method in parts["gain"]
    }


def gain_cue_rows(gains: Gains) -> Iterator[tuple[str, Row]]:
    by_cue = {cue: gains.of(cue) for cue in gains.cues}
    for method in list(gains.splits)[1:]:
        for cue, by_method in by_cue.items():
            yield method, {"cue": cue, "gain": by_method[method]}


def dividend_rows(split: Split) -> list[Row]:
    """Return the dividends, the largest first. Those of several cues are named at a level that allows for them all."""
    dividends = split.dividends()
    corrected = split.dividends(corrected_level(len(dividends) - len(split.cues)))
    rows = [
        {
            "cues": listed(cues),
            "order": len(cues),
            "dividend": dividend,
            "named": len(cues) > 1 and is_clear(corrected[cues]),
        }
        for cues, dividend in dividends.items()
    ]
    return sorted(rows, key=lambda row: -abs(row["dividend"].value))


def _flagged_row(result: SetResult) -> Row:
    of_id, of_second = result.flagged
    return {
        "threshold": result.run.view.threshold,
        "flagged": of_second,
        "flagged_id": of_id,
        "excess": result.of_flagged.estimate(TOTAL).clipped(-1, 1),
        "matched_excess": result.of_flagged.estimate(CONTENT).clipped(-1, 1),
    }


def cue_tables(results: Sequence[SetResult], gains: Mapping[str, Gains]) -> dict[str, Table]:
    rows: dict[str, list[Row]] = {
        name: [] for name in ("cues", "sets", "dividends", "together", "flagged", "flagged_cues")
    }
    for result in results:
        key: Row = {"model": result.model, "set": result.set}
        n_inside, n_outside = map(len, result.scores)
        counts = {"id_images": n_inside, "images": n_outside, "groups": result.of_auroc.rows.shape[1]}
        dividends = [key | row for row in dividend_rows(result.of_auroc)]
        rows["sets"].append(key | set_row(result.of_auroc) | {"auroc": result.auroc} | counts)
        rows["cues"] += [key | row for row in cue_rows(result.of_auroc)]
        rows["dividends"] += dividends
        rows["together"] += [row for row in dividends if row["order"] > 1][:_LARGEST_DIVIDENDS]
        rows["flagged"].append(key | _flagged_row(result))
        rows["flagged_cues"] += [key | row for row in cue_rows(result.of_flagged)]

    has_several = len({result.model for result in results}) > 1
    where = table_columns("model", "set") if has_several else table_columns("set")
    flagged = table_columns(
        flagged=".1%", flagged_id=("of the ID set", ".1%"), matched_excess=("more, if matched", "+.1%")
    )
    has_shifted = any(result.is_shifted for result in results)
    flagged_cues = where | table_columns("cue", effect="+.1%", verdict="") if has_shifted else {}
    return {
        "cues": Table(CUES_TITLE, where | CUE_COLUMNS, rows["cues"]),
        "sets": Table("The AUROC, before and after all cues are matched", where | SET_COLUMNS, rows["sets"]),
        "together": Table(
            "The largest dividends of cues that act together",
            where | table_columns("cues", dividend="+.1%"),
            rows["together"],
        ),
        "dividends": Table("Every dividend of the AUROC", {}, rows["dividends"]),
        "flagged": Table("The share of each set that is flagged", where | flagged, rows["flagged"]),
        "flagged_cues": Table("Each cue's effect on how many more are flagged", flagged_cues, rows["flagged_cues"]),
        **_gain_tables(gains),
    }


def _gain_tables(gains_by_set: Mapping[str, Gains]) -> dict[str, Table]:
    rows: list[Row] = []
    by_cue: list[Row] = []
    for name, gains in gains_by_set.items():
        key: Row = {"set": name, "against": next(iter(gains.splits))}
        rows += [{"model": model} | key | row for model, row in gain_rows(gains).items()]
        by_cue += [{"model": model} | key | row for model, row in gain_cue_rows(gains)]
    if not rows:
        return {}
    against = listed(list(dict.fromkeys(row["against"] for row in rows)))
    levels = listed(list(dict.fromkeys(level_text(row["level"]) for row in rows)))
    where = table_columns("set", "model")
    return {
        "gains": Table(f"Gains in AUROC over {against}, with paired intervals at {levels}", where | GAIN_COLUMNS, rows),
        "gain_cues": Table("Those gains, by cue", where | table_columns("cue", gain="+.1%"), by_cue),
    }


def main_table(results: Sequence[SetResult], tables: Mapping[str, Table]) -> Table:
    """Return the table under the answer. One model gets a column for each set, which adds up from top to bottom."""
    if "gains" in tables:
        return tables["gains"]
    of_ood = [result for result in results if not result.is_shifted]
    shown = of_ood or results
    if len({result.model for result in shown}) > 1 or len(shown) > _MOST_SETS_SIDE_BY_SIDE:
        return tables["sets" if of_ood else "flagged"]

    first, last = ("content: all cues matched", "AUROC") if of_ood else ("content: all cues matched", "in all")
    rows: list[Row] = [{"part": part} for part in (first, *shown[0].gaps, last)]
    columns = table_columns(part=("", ""))
    for number, result in enumerate(shown):
        if of_ood:
            ends = [result.main.estimate(CONTENT).clipped(), result.auroc]
        else:
            ends = [result.main.estimate(part).clipped(-1, 1) for part in (CONTENT, TOTAL)]
        effects = [row["effect"] or row["verdict"] for row in cue_rows(result.main)]
        columns[f"set {number}"] = (result.set, ".1%")
        for row, cell in zip(rows, [ends[0], *effects, ends[1]], strict=True):
            row[f"set {number}"] = cell
    title = "What the AUROC is made of" if of_ood else "How many more are flagged than of the ID set"
    return Table(f"{title}, with 95% intervals", columns, rows)
