"""Measures: named numbers for each image, and how an exact and a sampled run give theirs.

A measure is taken under one or more *readings*: of the run's own reward, or of another function of the same logits,
which serves as a control.

To add a measure, define a `Measure` here, and have `_of_exact`, `_of_sampled` or both return its rows. `compare` then
gives it a table, with each method's mean and its change from the baseline.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from ..attribution.degrees import unlogged
from ..attribution.explanation import Explanation
from ..attribution.run import Run
from ..games.rewards import check_outputs, reward_for_head, reward_values
from ..interactions import harsanyi_dividends, order_strength, summed_strength
from ..interactions.walsh import approximations_of_full, mean_degree
from ..reports.intervals import Estimate
from ..support.errors import NotLogitsError, input_error
from .controls import DEFAULT_LOGIT_SCALE, control_strengths, holds_logits
from .sources.groups import Groups, all_runs, regrouped
from .sources.opening import Source, is_sampled, reading_bar
from .statistics.averages import Shares, high_orders_are_rounding, log_degree, log_degrees, log_ratio
from .statistics.statistic import Statistic

# The readings.
REWARD = "the reward"
CENTRED_LOGIT = "centred logit"
COMMON_SCALE = "common scale"
ADDITIVE_FIT = "additive fit"
SUMMED_SHARES = "summed shares"
ALL_LOGITS = "all centred logits"
SCALE_FREE = (CENTRED_LOGIT, COMMON_SCALE, ALL_LOGITS)  # the size of the logits does not affect these

_IMAGES_AT_ONCE = 8  # transforming several games at once saves Python's overhead, and this many still fit in cache
_MOST_THREADS = 4


@dataclass(frozen=True)
class Values:
    """What one method has of a measure, under one reading.

    Attributes:
        rows: (seeds, images) numbers, or (seeds, images, n + 1) vectors by order.
        n_players: Of the game.
        high_is_rounding: Whether the high orders are too close to the noise floor to count as higher than others.
    """

    rows: np.ndarray
    n_players: int
    high_is_rounding: bool = False
    _shares: dict[int, Shares] = field(default_factory=dict, init=False, repr=False)

    def shares(self, seed: int) -> Shares:
        """Return the shares of strengths by order. They are resampled once, for all measures that need them."""
        if seed not in self._shares:
            self._shares[seed] = Shares(self.rows, seed, self.high_is_rounding)
        return self._shares[seed]


def _mean(values: Values, seed: int) -> Statistic:
    return Statistic.mean_of(values.rows.T, seed)


@dataclass(frozen=True)
class Measure:
    """A named number for each image, or a vector.

    Attributes:
        name: As it stands in a sentence.
        average: How it is averaged over the images, given the seed of the bootstrap. A vector has no average, but is
            the source of measures that do.
        spec: The format of a change in it.
        is_geometric: Its average is that of logarithms, so that a change in it is a relative one.
        is_vector: It has several entries for each image.
        first_entry: Where a vector's interactions start. Order 0 is none.
        source: The measure whose rows it is computed from, if it has none of its own.
        readings: The only readings of its source under which it is taken; by default all.
    """

    name: str
    average: Callable[[Values, int], Statistic] = _mean
    spec: str = "+.3f"
    is_geometric: bool = False
    is_vector: bool = False
    first_entry: int = 0
    source: "Measure | None" = None
    readings: tuple[str, ...] | None = None

    def entries(self, rows: np.ndarray) -> np.ndarray:
        """Return rows with a last axis for their entries, also if there is only one, and without order 0."""
        return rows[..., self.first_entry :] if self.is_vector else rows[..., None]

    def additive_entries(self, rows: np.ndarray) -> np.ndarray:
        """Return the `entries` as they are averaged: those of a degree as logarithms."""
        return log_degrees(self.entries(rows)) if self.is_geometric else self.entries(rows)

    def shown(self, average: Estimate) -> Estimate:
        """Return an average in the measure's own unit."""
        return unlogged(average) if self.is_geometric else average

    def shown_change(self, change: Estimate) -> Estimate:
        """Return a difference of averages as it is reported."""
        return unlogged(change, 1) if self.is_geometric else change


# Of exact runs.
STRENGTH = Measure("strength", is_vector=True, first_entry=1)
HIGH_SHARE = Measure("high share", lambda values, seed: values.shares(seed).high, "+.1%", source=STRENGTH)
LOW_SHARE = Measure("low share", lambda values, seed: values.shares(seed).low, "+.1%", source=STRENGTH)
LOG_RATIO = Measure(
    "log ratio",
    lambda values, seed: log_ratio(values.rows, seed, values.high_is_rounding),
    "+.2f",
    source=STRENGTH,
    readings=(REWARD, CENTRED_LOGIT, COMMON_SCALE),
)
WALSH_DEGREE = Measure(
    "Walsh degree", lambda values, seed: Statistic.mean_of(values.rows.T, seed, (0, values.n_players))
)
SIGNED_PARTS = Measure("positive and negative parts of the dividends", is_vector=True)
SCORE_BY_DEGREE = Measure("least-squares polynomials of an OOD score", is_vector=True)

# Of sampled runs.
MEAN_DEGREE = Measure(
    "mean degree", lambda values, seed: log_degree(values.rows, seed, values.n_players), "+.1%", is_geometric=True
)

# Of runs of cues, in which a group of images takes the place of an image: a cue's effect, or the content.
CUE_PART = Measure("part of the game", spec="+.1%")

RATIO_NOTE = (
    "The log ratio is ln(strength at high orders / strength at low orders) of each image, averaged over images. It is "
    "steadier than the shares, since every image counts alike. A change of +0.69 is a doubling."
)
DEGREE_NOTE = (
    "The mean degree is how many patches act together, on average: 1 if their effects only add up. The degree of the "
    "reward depends on the size of the logits. The degree of all centred logits (each logit less their mean) depends "
    "neither on that size nor on a class. Both are geometric means over the images, and their intervals include the "
    "error of sampling."
)

Key = tuple[Measure, str]  # a measure and a reading
RunMeasures = dict[Key, np.ndarray]  # each with a row for each image
Progress = Callable[[int], object]  # is told of images that are done


def main_measure(source: Source) -> Measure:
    """Return the measure that stands for the interactions of an image."""
    return MEAN_DEGREE if is_sampled(source) else STRENGTH


def measure_run(
    run: Run, controls: bool = False, logit_scale: float | None = None, progress: Progress = lambda _: None
) -> RunMeasures:
    """Return the measures of a run's images, for the class that it explains.

    Args:
        controls: Also take the controls, which may read every coalition.
        logit_scale: The common scale. Without it, an exact run gives only the controls that need no logits.
    """
    if run.sampled:
        return _of_sampled(run, controls, progress)
    return _of_exact(run, controls, logit_scale, progress)


def _of_exact(run: Run, controls: bool, logit_scale: float | None, progress: Progress) -> RunMeasures:
    strengths = run.column("order_strength")
    measures = {(STRENGTH, REWARD): strengths}
    if not controls:
        return measures

    rows: dict[Key, list[np.ndarray]] = defaultdict(list)
    names = ["values"] if logit_scale is None else ["values", "logits", "target"]
    for batch in _batches(run, names):
        rows[WALSH_DEGREE, REWARD].extend(mean_degree(batch["values"]))
        if logit_scale is not None:
            check_outputs(batch["logits"][0], "log-odds", signed=run.reward != "logit")
            by_reading = control_strengths(batch["logits"], batch["target"], logit_scale)
            for place, reading in enumerate((CENTRED_LOGIT, COMMON_SCALE, ADDITIVE_FIT)):
                rows[STRENGTH, reading].extend(by_reading[:, place])
        progress(len(batch["values"]))
        del batch  # it would keep its block in memory while the next is read
    measures |= {key: np.array(collected) for key, collected in rows.items()}
    measures[STRENGTH, SUMMED_SHARES] = summed_strength(strengths)
    return measures


def _batches(run: Run, names: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
    """Yield the rows of some stored columns, for a few images at a time."""
    for block in run.blocks(names):
        for start in range(0, len(block[names[0]]), _IMAGES_AT_ONCE):
            yield {name: column[start : start + _IMAGES_AT_ONCE] for name, column in block.items()}
        del block  # before the next is read


def _of_sampled(run: Run, controls: bool, progress: Progress) -> RunMeasures:
    measures = {(MEAN_DEGREE, REWARD): run.mean_degrees()[:, 0]}
    if controls and not run.header.work.compact:
        measures[MEAN_DEGREE, ALL_LOGITS] = run.mean_degrees(logits=True)[:, 0]
    progress(len(run))
    return measures


@dataclass(frozen=True)
class OodScore:
    """An OOD score by its name, with its function of stored logits if it is no reward."""

    name: str
    function: Callable[[np.ndarray], np.ndarray] | None = None


def measure_as_predicted(
    run: Run, score: OodScore | None = None, signed_parts: bool = False, progress: Progress = lambda _: None
) -> RunMeasures:
    """Return the measures of a run's images for their predicted classes, since OOD images have no true one.

    A measure that some image lacks is left out.
    """
    if run.sampled:
        return _of_sampled_as_predicted(run, progress)
    return _of_exact_as_predicted(run, score, signed_parts, progress)


def _of_exact_as_predicted(run: Run, score: OodScore | None, signed_parts: bool, progress: Progress) -> RunMeasures:
    has_softmax = not run.header.scored and not run.header.description.multi_label
    rows: dict[Key, list[np.ndarray]] = defaultdict(list)
    for stored in run:
        explanation = stored.with_reward(stored.reward, stored.predicted)
        rows[STRENGTH, REWARD].append(explanation.order_strength())
        if signed_parts:
            dividends = explanation.dividends[1:]
            rows[SIGNED_PARTS, REWARD].append(np.maximum(np.concatenate([dividends, -dividends]), 0))
        if has_softmax and stored.logits is not None and stored.logits.shape[1] > 1:
            centred = reward_values(stored.logits, "centred-logit", stored.predicted)
            rows[STRENGTH, CENTRED_LOGIT].append(order_strength(harsanyi_dividends(centred)))
        scores = None if score is None else _scores_of_coalitions(run, stored, score)
        if scores is not None:
            rows[SCORE_BY_DEGREE, REWARD].append(approximations_of_full(scores))
        progress(1)
    return {key: np.array(collected) for key, collected in rows.items() if len(collected) == len(run)}


def reads_scoring_logits(run: Run) -> bool:
    """Return whether a score of a run's stored logits is the model's detector. T2FNorm classifies by other logits."""
    scoring_logits = run.header.description.scoring_logits
    return run.header.scored or scoring_logits in ("", run.header.work.logit_function)


def _scores_of_coalitions(run: Run, stored: Explanation, score: OodScore) -> np.ndarray | None:
    """Return an OOD score of every coalition of one image, if it can be had from what is stored."""
    if not reads_scoring_logits(run):
        return None
    if score.function is not None and stored.logits is not None:
        return score.function(stored.logits)
    if stored.reward == score.name:
        return stored.with_reward(score.name).values
    if stored.logits is not None:
        reward = reward_for_head(score.name, stored.logits.shape[1], run.header.description.multi_label)
        with suppress(NotLogitsError):
            return stored.with_reward(reward).values
    return None


def _of_sampled_as_predicted(run: Run, progress: Progress) -> RunMeasures:
    degrees = run.mean_degrees()[:, 0]
    for place in np.flatnonzero(run.column("target") != run.column("predicted")).tolist():
        stored = run[place]
        degrees[place] = stored.with_reward(run.reward, stored.predicted).mean_degree.value
    by_reading = {REWARD: degrees, ALL_LOGITS: run.mean_degrees(logits=True)[:, 0]}
    progress(len(run))
    # A constant game counts as an additive one.
    return {
        (MEAN_DEGREE, reading): np.maximum(1, rows) for reading, rows in by_reading.items() if np.isfinite(rows).all()
    }


@dataclass(frozen=True)
class Measurements:
    """The measures of several methods on the same images: by measure and reading, and then by method.

    The main measure comes first, and so does the baseline.
    """

    values: dict[Key, dict[str, Values]]

    @property
    def measures(self) -> list[Measure]:
        """The measures that have rows of their own."""
        return list(dict.fromkeys(measure for measure, _ in self.values))

    @property
    def main(self) -> Measure:
        return self.measures[0]

    def readings(self, measure: Measure) -> list[str]:
        """Return the readings under which a measure can be had, which may be none."""
        taken = [reading for source, reading in self.values if source == (measure.source or measure)]
        return [reading for reading in taken if measure.readings is None or reading in measure.readings]

    def of(self, measure: Measure, reading: str = REWARD) -> dict[str, Values]:
        return self.values[measure.source or measure, reading]

    def only(self, methods: Sequence[str]) -> "Measurements":
        return Measurements({key: {name: values[name] for name in methods} for key, values in self.values.items()})


def measure_methods(groups: Groups, controls: bool, logit_scale: float | None = None) -> Measurements:
    """Return the measures that all runs give. A method has a run for each seed, and all are of the same images."""
    runs = all_runs(groups)
    scale = _common_scale(runs, controls, logit_scale)
    n_threads = min(_MOST_THREADS, os.cpu_count() or 1)
    # NumPy works outside the interpreter lock, so runs are read side by side; BLAS's own threads would compete.
    with reading_bar(runs) as bar, threadpool_limits(1), ThreadPoolExecutor(n_threads) as pool:
        by_run = list(pool.map(partial(measure_run, controls=controls, logit_scale=scale, progress=bar.update), runs))

    keys = [key for key in by_run[0] if all(key in measures for measures in by_run)]
    n_players = runs[0].header.description.n_players
    values: dict[Key, dict[str, Values]] = {key: {} for key in keys}
    for name, by_seed in regrouped(groups, by_run).items():
        floors = [run.noise_floor() for run in groups[name] if not run.sampled]
        of_method = values_of_seeds(by_seed, n_players, floors)
        for key in keys:
            values[key][name] = of_method[key]
    return Measurements(values)


def _common_scale(runs: Sequence[Run], controls: bool, logit_scale: float | None) -> float | None:
    """Return the scale to give each image's logits, or None if the runs have no control that needs one."""
    if runs[0].sampled:
        if logit_scale is not None:
            raise input_error("Sampled runs have no control at a common scale:", "leave out {logit_scale}.")
        return None
    if not controls or not all(map(holds_logits, runs)):
        return None
    return logit_scale or DEFAULT_LOGIT_SCALE


def values_of_seeds(
    by_seed: Sequence[RunMeasures], n_players: int, noise_floors: Sequence[np.ndarray] = ()
) -> dict[Key, Values]:
    """Join the measures that all seeds of a method have. The noise floors are those of its exact runs."""
    keys = [key for key in by_seed[0] if all(key in measures for measures in by_seed)]
    rows = {key: np.array([measures[key] for measures in by_seed]) for key in keys}
    rounded = _keys_of_rounding(rows, np.mean(noise_floors, axis=0)) if noise_floors else set()
    return {key: Values(rows[key], n_players, key in rounded) for key in keys}


def _keys_of_rounding(rows: dict[Key, np.ndarray], floor: np.ndarray) -> set[Key]:
    """Return the strengths of a method whose high orders are mostly rounding. The additive fit smooths that away."""
    candidates = rows.keys() & {(STRENGTH, reading) for reading in (REWARD, CENTRED_LOGIT, COMMON_SCALE)}
    rounded = {key for key in candidates if high_orders_are_rounding(rows[key], rows[STRENGTH, REWARD], floor)}
    if (STRENGTH, REWARD) in rounded:
        rounded.add((STRENGTH, SUMMED_SHARES))
    return rounded
