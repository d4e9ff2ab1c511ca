"""The panels of the analyses. Each draws from a report's tables alone."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..analysis.controls import CONTROLS
from ..analysis.report import Report, Table
from ..intervals import Estimate
from .detection import log_panels, score_panels
from .marks import curve, forest
from .spectral import spectral_panels
from .study import profile_panel
from .style import COLOURS, NEGATIVE, POSITIVE, legend, literal, method_styles

Panel = Callable[[Axes], None]


def _order_axis(ax: Axes, report: Report, label: str = "order |S|", first: int = 1) -> None:
    n_players = report.facts["n_players"]
    ax.set(xlabel=label, xticks=range(first, n_players + 1, 1 + n_players // 15), xlim=(first - 0.5, n_players + 0.5))


def _waterfall(report: Report, ax: Axes) -> None:
    facts = report.facts
    terms = np.array([term.value for term in report["orders"]["term"][1 : facts["k2"] + 1]])
    orders, tops = np.arange(1, len(terms) + 1), terms.cumsum()
    ax.use_sticky_edges = False
    steps = ax.bar(orders, terms, 0.7, tops - terms, color=np.where(terms > 0, POSITIVE, NEGATIVE).tolist())
    ax.hlines(tops, orders + 0.35, orders + 0.65, color="0.4", linewidth=0.8)
    totals = ax.bar([len(terms) + 1, len(terms) + 2], [facts["sum"], facts["measured"]], 0.7, color=["0.35", "0.65"])
    for bars, heights in ((steps, terms), (totals, [facts["sum"], facts["measured"]])):
        ax.bar_label(bars, [f"{height:+.3g}" for height in heights], fontsize=8, padding=2)
    ax.axhline(0, color="0.2", linewidth=0.8)
    ax.set_xticks(range(1, len(terms) + 3), [*map(str, orders), "sum", "direct"])
    ax.margins(y=0.12)
    title = f"From {facts['k1']} to {facts['k2']} of {facts['n_players']} players"
    ax.set(
        xlabel="order m",
        ylabel="running sum of w(m) mean I(S)",
        title=title + ("" if terms.any() else ": every term is zero"),
    )


def _profiles(report: Report, key: str, ax: Axes) -> None:
    styles, handles = method_styles(list(report.facts["seeds"])), {}
    for orders in (report.facts["low_orders"], report.facts["high_orders"]):
        if orders:
            ax.axvspan(orders[0] - 0.5, orders[-1] + 0.5, color="0.95", zorder=0)
    for name, style in styles.items():
        rows = report["orders"].where(method=name)
        if rows[key][0] is not None:
            over = rows[f"{key}_over"][0]
            handles[f"{name} (95% over {over})"] = curve(ax, rows["order"], rows[key], **style)
    _order_axis(ax, report)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if key == "share":
        ax.set(ylabel="share of strength", ylim=(0, None), title="Profiles (grey: the verdict's orders)")
    else:
        ax.axhline(0, color="0.2", linewidth=0.8)
        ax.set(ylabel="change in share", title=literal(f"Change from {report.facts['baseline']}"))
    legend(ax, handles)


def _controls(report: Report, side: str, ax: Axes) -> None:
    key, verdicts, controls = f"{side}_change", report["verdicts"], report["controls"]
    labels = [report.facts.get("reward", "plain"), *(CONTROLS[name] for name in dict.fromkeys(controls["control"]))]
    series = {name: verdicts.where(method=name)[key] + controls.where(method=name)[key] for name in verdicts["method"]}
    forest(
        ax,
        [label.replace("log-odds of the ", "").replace("log-odds, ", "") for label in labels],
        series,
        method_styles(list(report.facts["seeds"])),
    )
    ax.axvline(0, color="0.2", linewidth=0.8)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.xaxis.set_major_locator(MaxNLocator(5))
    title = f"{side.capitalize()} orders (claim: {'up' if side == 'high' else 'down'})"
    ax.set(xlabel=f"{verdicts.columns[key][0]}, {100 * report.facts['level']:.3g}% interval", title=title)


def _stability(report: Report, ax: Axes) -> None:
    table = report["similarity"]
    styles = {"strengths": {"color": COLOURS[0], "marker": "o"}, "shares": {"color": COLOURS[1], "marker": "s"}}
    forest(ax, table["meaning"], {"strengths": table["strength"], "shares": table["share"]}, styles)
    ax.set(xlabel="Jaccard similarity", xlim=(-0.02, 1.02), title="Similarity to the reference")


def _overlay(report: Report, variations: Sequence[str], title: str, ax: Axes) -> None:
    handles = {}
    for name, colour in zip(("reference", *variations), ("0.25", *COLOURS[2:]), strict=False):
        rows = report["profiles"].where(variation=name)
        handles[rows["meaning"][0]] = curve(ax, rows["order"], rows["strength"], color=colour)
    _order_axis(ax, report)
    ax.set(ylabel="mean |I(S)|", ylim=(0, None), title=title)
    legend(ax, handles)


def _ood_similarity(report: Report, ax: Axes) -> None:
    table = report["similarity"]
    series = {model: table.where(model=model)["similarity"] for model in table["model"]}
    forest(ax, list(dict.fromkeys(table["set"])), series, method_styles(list(series)))
    ax.set(
        xlabel=f"Jaccard similarity of mean {report.facts['distribution']}",
        xlim=(-0.02, 1.02),
        title="Similarity to ID",
    )


def _ood_orders(report: Report, label: str, key: str, ax: Axes) -> None:
    table, handles, first = report["orders"].where(set=label), {}, int(key == "share_auroc")
    for model, style in method_styles(list(dict.fromkeys(table["model"]))).items():
        rows = table.where(model=model)
        if rows[key][-1] is not None:
            handles[model] = curve(ax, rows["order"][first:], rows[key][first:], **style)
    ax.axhline(0.5, color="0.2", linewidth=0.8)
    _order_axis(ax, report, "order m" if first else "degree m", first)
    what = "the share at order m" if first else f"{report.facts['score']} of degree m"
    ax.set(ylabel=f"AUROC of {what}", ylim=(0, 1.02), title=literal(f"ID against {label}"))
    legend(ax, handles)


def _quartiles(table: Table, x: str, ax: Axes) -> None:
    estimates = [Estimate(row["median"], row["lower_quartile"], row["upper_quartile"]) for row in table.rows]
    line = curve(ax, table[x], estimates, color=COLOURS[0], marker="" if x == "rank" else "o")
    if table["lower_quartile"] != table["upper_quartile"]:
        legend(ax, {"median and quartiles of images": line})


def _sorted_strength(report: Report, ax: Axes) -> None:
    _quartiles(report["curve"], "rank", ax)
    ax.axhline(report.facts["threshold"], color="0.3", linestyle=":")
    ax.annotate("salient above", (1, report.facts["threshold"]), (0, 3), textcoords="offset points", fontsize="small")
    ax.set(xscale="log", xlabel="rank", ylabel="|I(S)| over the largest", ylim=(0, 1.05), title="Sorted strengths")


def _rebuilding(report: Report, ax: Axes) -> None:
    _quartiles(report["top_k"], "k", ax)
    ax.axhline(1, color="0.3", linestyle=":")
    ax.annotate(
        "guessing the mean", (1, 1), (0, 3), ax.get_yaxis_transform(), "offset points", ha="right", fontsize="small"
    )
    ax.set(xscale="log", xlabel="dividends kept", ylabel="RMS error over the s.d. of v", title="Rebuilding the rewards")
    ax.set_ylim(0, max(1.2, ax.get_ylim()[1]))


def _by_size(report: Report, ax: Axes) -> None:
    _quartiles(report["sizes"], "size", ax)
    _order_axis(ax, report, "players present", 0)
    ax.set(ylabel="mean v", title="Reward by coalition size")


def _largest(report: Report, ax: Axes) -> None:
    rows, mixed = report["largest"].rows, report.facts["index"] == "and-or"
    values = np.array([row["value"] for row in rows])
    ax.barh(range(len(rows)), values, color=np.where(values > 0, POSITIVE, NEGATIVE).tolist())
    ax.set_yticks(
        range(len(rows)), [f"{row['index'].upper()}: {row['players']}" if mixed else row["players"] for row in rows]
    )
    ax.axvline(0, color="0.2", linewidth=0.8)
    ax.grid(axis="y", visible=False)
    title = report.facts["title"] + ("" if values.any() else ": all are zero")
    ax.set(
        xlabel="effect on the reward",
        ylabel="players",
        ylim=(len(rows) - 0.4, -0.6),
        title=title[0].upper() + title[1:],
    )


def _study_profiles(report: Report, group: list[str], reading: str, ax: Axes) -> None:
    legend(ax, profile_panel(report, report["profiles"].where(dataset=group[0], model=group[1]), reading, ax))
    ax.set_title(literal(f"{group[1]} on {group[0]}: {reading}"))


def _statement(report: Report, ax: Axes) -> None:
    ax.set_axis_off()
    ax.text(0.5, 0.5, literal(" ".join(report.findings)), ha="center", va="center", wrap=True)


def report_panels(report: Report) -> list[Panel]:
    """The main panel first."""
    panels: list[tuple[Any, ...]]
    if report.kind == "study-plan" or not any(table.rows for table in report.tables.values()):
        panels = [(_statement,)]
    elif report.kind == "study":
        panels = [
            (_study_profiles, group, reading)
            for group in report.facts["groups"]
            for reading in ("log-odds", "centred logit")
        ]
    elif report.kind == "compare":
        panels = [(_profiles, "share"), (_profiles, "change"), (_controls, "high"), (_controls, "low")]
    elif report.kind == "stability":
        overlays = (
            (["players"], "Two draws of players"),
            (["grid"], "Two patch sizes"),
            (["baseline", "background"], "Other masking"),
        )
        panels = [(_stability,), *((_overlay, *overlay) for overlay in overlays)]
    elif report.kind == "ood":
        orders = report["orders"]
        keys = ["share_auroc", *(["score_auroc"] if any(orders["score_auroc"]) else [])]
        panels = [
            (_ood_similarity,),
            *((_ood_orders, label, key) for key in keys for label in dict.fromkeys(orders["set"])),
        ]
    elif report.kind.startswith("spectral"):
        panels = spectral_panels(report)
    elif report.kind == "train":
        panels = log_panels(report)
    elif report.kind == "evaluate":
        panels = score_panels(report)
    elif report.kind == "sparsity":
        panels = [(_sorted_strength,), (_rebuilding,), (_by_size,)]
    else:
        panels = [({"decompose": _waterfall, "indices": _largest}[report.kind],)]
    return [partial(panel, report, *arguments) for panel, *arguments in panels]
