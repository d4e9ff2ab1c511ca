"""Runs of one training at several epochs, drawn against the epoch."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from ..attribution.blank_players import blank_notes
from ..attribution.degrees import READINGS, typical_degree
from ..attribution.run import Run
from ..attribution.summary import model_text, reward_text, training_folder, training_of
from ..interactions import high_orders, order_span
from ..reports.intervals import Estimate
from ..reports.marks import curve, log_axis, order_axis, percent_axis
from ..reports.panels import Panel
from ..reports.report import Report
from ..reports.style import legend
from ..support.text import distinct_names, literal, shortened
from ..training.traits import method_styles
from .controls import CONTROLS, SCALE_FREE, control_measures, holds_logits
from .sources import game_of, images_text, on_common_budget, on_common_images, reading_bar, require_alike
from .verdicts import Shares

Series = dict[str, dict[int, Run]]  # by training, then by epoch


def by_training(runs: Sequence[Run]) -> Series:
    """Empty unless all runs are of checkpoints of `train`, and some training has several epochs among them."""
    found: dict[str, dict[int, Run]] = {}
    for run in runs:
        about = run.header.about
        if "epoch" not in about:
            return {}
        # The folder tells apart trainings that differ only in their start or their images.
        key = str([about["training"] | {"unfinished_at": None}, about["model"], training_folder(run)])
        found.setdefault(key, {})[about["epoch"]] = run
    if len(found) == len(runs) or sum(map(len, found.values())) < len(runs):
        return {}
    firsts = [next(iter(series.values())) for series in found.values()]
    names = [training_of(run)["method"] for run in firsts]
    names = names if len(set(names)) == len(names) else list(map(training_folder, firsts))
    return {name: dict(sorted(one.items())) for name, one in zip(distinct_names(names), found.values(), strict=True)}


def _heights(runs: list[Run]) -> dict[str, list[Any]]:
    """By reading. Logits grow in training, which alone raises the log-odds' high orders, so one is scale-free."""
    reward, has_logits = runs[0].reward, all(map(holds_logits, runs))
    if runs[0].sampled:
        labels = [reward, READINGS["logit_degree"]][: 1 + has_logits]
        return {name: [typical_degree(run.mean_degrees(bool(at))) for run in runs] for at, name in enumerate(labels)}
    strengths = {reward: [run.column("order_strength") for run in runs]}
    if has_logits and reward != (free := SCALE_FREE[0]):
        with reading_bar(runs) as bar:
            strengths[CONTROLS[free]] = [control_measures(run, np.ones(len(run)), bar.update)[free] for run in runs]
    return {
        name: [Shares(one[None], 0).high.interval().clipped() for one in found] for name, found in strengths.items()
    }


def epochs_report(series: Series) -> Report:
    runs = [run for epochs in series.values() for run in epochs.values()]
    for run in runs[1:]:
        require_alike(runs[0], run, game_of)
    runs = on_common_images(runs)
    first, *_ = runs = on_common_budget(runs)[0] if runs[0].sampled else runs
    narrowed = iter(runs)
    series = {name: {epoch: next(narrowed) for epoch in epochs} for name, epochs in series.items()}
    panels: list[Panel] = [
        partial(_against_epoch, series=series, heights=heights, reading=reading)
        for reading, heights in _heights(runs).items()
    ]
    if not first.sampled:
        profiles = [partial(_profiles, name=name, epochs=epochs) for name, epochs in series.items()]
        panels = [*profiles[: len(profiles) % 2], *panels, *profiles[len(profiles) % 2 :]]  # readings side by side
    notes = [f"The {reward_text(first)}, on {images_text(first)}.", *(f"{model_text(run)}." for run in runs)]
    footnotes = ["Bands: 95% intervals over images."] if len(first) > 1 else []
    return Report("epochs", [], {}, notes, {}, panels=panels, footnote=" ".join(footnotes + blank_notes(first)))


def _against_epoch(_: Report, ax: Axes, series: Series, heights: list[Estimate], reading: str) -> None:
    found, styles = iter(heights), method_styles(list(series))
    legend(ax, {name: curve(ax, list(one), [next(found) for _ in one], **styles[name]) for name, one in series.items()})
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    run = next(run for epochs in series.values() for run in epochs.values())
    high = order_span(high_orders(run.header.about["n_players"]))
    ax.set(xlabel="epoch", ylabel="mean degree" if run.sampled else f"share at {high}", title=literal(reading))
    if not run.sampled:
        percent_axis(ax.yaxis)


def _profiles(_: Report, ax: Axes, name: str, epochs: dict[int, Run]) -> None:
    colours = ScalarMappable(Normalize(min(epochs), max(epochs)), "viridis")
    shares = np.array([run.order_share()[1:] for run in epochs.values()])
    for colour, share in zip(colours.to_rgba(np.array(list(epochs))), shares, strict=True):
        ax.plot(np.arange(1, len(share) + 1), share, color=colour, linewidth=1.2)
    order_axis(ax, shares.shape[1])
    log_axis(ax, shares, percent=True)
    ax.figure.colorbar(colours, ax=ax, label="epoch", ticks=MaxNLocator(5, integer=True))
    ax.set(ylabel="share of strength", title=literal(f"Profiles of {shortened(name, 16)}"))
