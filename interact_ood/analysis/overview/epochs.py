"""Runs of one training at several epochs, drawn against the epoch."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from ...attribution.blank_players import blank_notes
from ...attribution.degrees import typical_degree
from ...attribution.run import Run
from ...attribution.summary import model_text, reward_text, training_folder, training_of
from ...interactions import high_orders, order_span
from ...reports.intervals import Estimate
from ...reports.marks import draw_curve, log_axis, order_axis, percent_axis
from ...reports.panels import Panel
from ...reports.report import Report
from ...reports.style import add_legend
from ...support.text import distinct_names, figure_literal, shortened
from ...training.traits import method_styles
from ..controls import DEFAULT_LOGIT_SCALE, holds_logits
from ..measures import (
    ALL_LOGITS,
    CENTRED_LOGIT,
    HIGH_SHARE,
    MEAN_DEGREE,
    REWARD,
    STRENGTH,
    Values,
    main_measure,
    measure_run,
)
from ..sources.matching import on_common_budget, on_common_images, require_alike
from ..sources.notes import images_text
from ..sources.opening import reading_bar
from ..statistics.statistic import within

Series = dict[str, dict[int, Run]]  # by training, then by epoch


def by_training(runs: Sequence[Run]) -> Series:
    """Return the runs as series, if all are of checkpoints of `train` and some training has several epochs."""
    trainings: Series = {}
    for run in runs:
        epoch = run.header.description.epoch
        if epoch is None:
            return {}
        # The folder tells apart trainings that differ only in their start or their images.
        key = str([training_of(run) | {"unfinished_at": None}, run.header.work.model, training_folder(run)])
        trainings.setdefault(key, {})[epoch] = run
    repeats_an_epoch = sum(map(len, trainings.values())) < len(runs)
    if len(trainings) == len(runs) or repeats_an_epoch:
        return {}

    firsts = [next(iter(epochs.values())) for epochs in trainings.values()]
    names = [training_of(run)["method"] for run in firsts]
    if len(set(names)) < len(names):
        names = list(map(training_folder, firsts))
    named = zip(distinct_names(names), trainings.values(), strict=True)
    return {name: dict(sorted(epochs.items())) for name, epochs in named}


def epochs_report(series: Series) -> Report:
    """Draw how high the orders are at each epoch.

    Logits grow in training, which alone raises the high orders of the log-odds, so a second panel is scale-free.
    """
    runs = _runs_of(series)
    require_alike(runs)
    runs, _ = on_common_budget(on_common_images(runs))
    narrowed = iter(runs)
    series = {name: {epoch: next(narrowed) for epoch in epochs} for name, epochs in series.items()}

    first = runs[0]
    panels = {STRENGTH: _share_panels, MEAN_DEGREE: _degree_panels}[main_measure(first)](series)
    notes = [f"The {reward_text(first)}, on {images_text(first)}.", *(f"{model_text(run)}." for run in runs)]
    footnotes = ["Bands: 95% intervals over images."] if len(first) > 1 else []
    return Report("epochs", [], {}, notes, {}, panels=panels, footnote=" ".join(footnotes + blank_notes(first)))


def _runs_of(series: Series) -> list[Run]:
    return [run for epochs in series.values() for run in epochs.values()]


def _share_panels(series: Series) -> list[Panel]:
    runs = _runs_of(series)
    n_players = runs[0].header.description.n_players
    titles = {REWARD: runs[0].reward}
    has_control = runs[0].reward != "centred-logit" and all(map(holds_logits, runs))
    if has_control:
        titles[CENTRED_LOGIT] = CENTRED_LOGIT
    with reading_bar(runs) as bar:
        by_run = [measure_run(run, has_control, DEFAULT_LOGIT_SCALE, bar.update) for run in runs]

    ylabel = f"share at {order_span(high_orders(n_players))}"
    readings: list[Panel] = []
    for reading, title in titles.items():
        values = [Values(measures[STRENGTH, reading][None], n_players) for measures in by_run]
        heights = [HIGH_SHARE.average(of_run, 0).interval() for of_run in values]
        readings.append(
            partial(_draw_heights, series=series, heights=heights, title=title, ylabel=ylabel, percent=True)
        )

    profiles = [partial(_draw_profiles, name=name, epochs=epochs) for name, epochs in series.items()]
    n_before = len(profiles) % 2  # so that the readings are side by side
    return [*profiles[:n_before], *readings, *profiles[n_before:]]


def _degree_panels(series: Series) -> list[Panel]:
    runs = _runs_of(series)
    heights = {runs[0].reward: [_typical_degree(run, of_logits=False) for run in runs]}
    if all(map(holds_logits, runs)):
        heights[ALL_LOGITS] = [_typical_degree(run, of_logits=True) for run in runs]
    return [
        partial(_draw_heights, series=series, heights=estimates, title=title, ylabel=MEAN_DEGREE.name, percent=False)
        for title, estimates in heights.items()
    ]


def _typical_degree(run: Run, of_logits: bool) -> Estimate:
    """Return the degree as the summary of a run gives it, with an interval even for one image."""
    degree = typical_degree(run.mean_degrees(of_logits))
    return Estimate(np.nan) if degree is None else within(degree, (0, run.header.description.n_players))


def _draw_heights(
    _: Report, ax: Axes, series: Series, heights: list[Estimate], title: str, ylabel: str, percent: bool
) -> None:
    """Draw a curve for each training. `heights` has a point for each of their runs in turn."""
    remaining = iter(heights)
    styles = method_styles(list(series))
    handles = {}
    for name, epochs in series.items():
        handles[name] = draw_curve(ax, list(epochs), [next(remaining) for _epoch in epochs], **styles[name])
    add_legend(ax, handles)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set(xlabel="epoch", ylabel=ylabel, title=figure_literal(title))
    if percent:
        percent_axis(ax.yaxis)


def _draw_profiles(_: Report, ax: Axes, name: str, epochs: dict[int, Run]) -> None:
    colours = ScalarMappable(Normalize(min(epochs), max(epochs)), "viridis")
    shares = np.array([run.order_share()[1:] for run in epochs.values()])
    for colour, share in zip(colours.to_rgba(np.array(list(epochs))), shares, strict=True):
        ax.plot(np.arange(1, len(share) + 1), share, color=colour, linewidth=1.2)
    order_axis(ax, shares.shape[1])
    log_axis(ax, shares, percent=True)
    ax.figure.colorbar(colours, ax=ax, label="epoch", ticks=MaxNLocator(5, integer=True))
    ax.set(ylabel="share of strength", title=figure_literal(f"Profiles of {shortened(name, 16)}"))
