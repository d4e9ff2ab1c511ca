"""Panels for training logs and OOD scores."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..analysis.report import Report
from .style import COLOURS, legend, literal, method_styles


def log_panels(report: Report) -> list[tuple[Any, ...]]:
    table = report["epochs"]
    stages = list(dict.fromkeys(table["stage"]))
    panels = [(_logged, [stage], "loss", f"{stage} loss") for stage in stages]
    if table.rows[-1].get("validation_accuracy") is not None:
        panels.append((_logged, stages[-1:], "validation_accuracy", "held-out accuracy"))
    return [*panels, (_logged, stages, "lr", "learning rate at the epoch's end")]


def _logged(report: Report, stages: list[str], key: str, label: str, ax: Axes) -> None:
    handles, settings = {}, report.facts["settings"]
    for stage, line_style in zip(stages, ("-", "--", ":"), strict=False):
        rows, style = report["epochs"].where(stage=stage), method_styles([settings["method"]])[settings["method"]]
        (handles[stage],) = ax.plot(rows["epoch"], rows[key], linestyle=line_style, markersize=3, **style)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if key == "validation_accuracy":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="epoch", ylabel=label, title=literal(f"{settings['method']} on {settings['model']}"))
    legend(ax, handles if len(stages) > 1 else {})


def score_panels(report: Report) -> list[tuple[Any, ...]]:
    return [(panel, score) for score in dict.fromkeys(report["metrics"]["score"]) for panel in (_histograms, _roc)]


def _set_colours(report: Report) -> dict[str, str]:
    inside, *others = dict.fromkeys(report["histograms"]["set"])
    return {inside: "0.3"} | {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(others)}


def _histograms(report: Report, score: str, ax: Axes) -> None:
    handles = {}
    for index, (name, colour) in enumerate(_set_colours(report).items()):
        rows = report["histograms"].where(score=score, set=name)
        look: dict[str, Any] = {"linewidth": 1.3} if index else {"fill": True, "alpha": 0.3}
        handles[name if index else f"{name} (ID)"] = ax.stairs(
            rows["share"], [*rows["from"], rows["to"][-1]], color=colour, **look
        )
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel=score + (", as log-odds" if "msp" in score else ""), ylabel="share of the set", title="Scores")
    legend(ax, handles)


def _roc(report: Report, score: str, ax: Axes) -> None:
    handles, convention = {}, report.facts["fpr95_convention"]
    for name, colour in list(_set_colours(report).items())[1:]:
        rows, metrics = (
            report["roc"].where(score=score, set=name),
            report["metrics"].where(score=score, set=name).rows[0],
        )
        label = f"{name}: {metrics['auroc'].value:.1%}, {metrics['fpr95'].value:.1%}"
        (handles[label],) = ax.plot(rows["ood_accepted"], rows["id_accepted"], color=colour)
    ax.axline((0, 0), (1, 1), color="0.8", linewidth=0.8)
    if convention == "id-positive":
        ax.axhline(0.95, color="0.3", linestyle=":")
    else:
        ax.axvline(0.05, color="0.3", linestyle=":")
    ax.set(
        xlabel="OOD images accepted",
        ylabel="ID images accepted",
        xlim=(-0.01, 1),
        ylim=(0, 1.01),
        title=f"ROC of {score}",
    )
    legend(ax, handles, loc="lower right", title=f"AUROC, FPR95 ({convention})", title_fontsize="small")
