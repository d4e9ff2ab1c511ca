"""Fit a sampled game: tune a prior on each half of its draws, and solve the process of each."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from ..support.shared_changes import shared_change
from .additive import only_adds_up
from .cost import MOST_TO_INVERT, MOST_TO_TUNE
from .direct import DirectSolver
from .distant import outstanding_pairs
from .iterative import IterativeSolver
from .observations import Observations, observations_of
from .process import Prior
from .sampling import Sample
from .surrogate import HalfFit, Surrogate
from .tuning import tuned


def _prior_of_half(usual: Prior, seen: Observations, half: np.ndarray) -> Prior:
    """Tune a prior on some draws and their flips."""
    in_playing_order = np.c_[seen.draw_places[half], seen.twin_places[half]].ravel()
    places = np.array(list(dict.fromkeys(in_playing_order))[:MOST_TO_TUNE])
    return tuned(usual, seen.present[places], seen.values[places])


class _Solution(NamedTuple):
    fit: HalfFit
    outstanding: dict[tuple[int, int], float]  # the pairs that stand out from it
    start: np.ndarray | None  # from which a similar prior is solved sooner


def _solved(seen: Observations, prior: Prior, half: np.ndarray, start: np.ndarray | None = None) -> _Solution:
    """Solve the process by the prior of that half."""
    is_small = len(seen.values) <= MOST_TO_INVERT
    solver = DirectSolver(prior, seen.present) if is_small else IterativeSolver(prior, seen.present, start)
    posterior, errors = solver.solve(seen.values, seen.draw_places[~half], seen.twin_places[~half])
    outstanding = outstanding_pairs(seen.present, prior.keep, posterior.weights, solver)
    next_start = solver.weights if isinstance(solver, IterativeSolver) else None
    return _Solution(HalfFit(posterior, errors), outstanding, next_start)


def fit_surrogate(sample: Sample, values: np.ndarray, distances: np.ndarray, level: float) -> Surrogate:
    """Fit the rewards of a sample's coalitions, given the (n, n) distances between the players."""
    seen = observations_of(sample, values)
    usual = Prior.usual(distances, sample.keep).witnessed_in(seen.present)
    with _side_by_side() as each:
        if not seen.scale or only_adds_up(seen.present, seen.values):
            priors = [usual.additive()] * 2
        else:
            priors = list(each(partial(_prior_of_half, usual, seen), seen.halves))
        apart, more_pairs, starts = zip(*each(partial(_solved, seen), priors, seen.halves), strict=True)
        distant = more_pairs[0] | more_pairs[1] | priors[0].distant | priors[1].distant
        final = apart
        if any(prior.distant.keys() != distant.keys() for prior in priors):
            priors = [replace(prior, distant=distant) for prior in priors]
            final, _, _ = zip(*each(partial(_solved, seen), priors, seen.halves, starts), strict=True)
    return Surrogate(seen, list(apart), list(final), level)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _limit_blas(undo: ExitStack) -> None:
    undo.callback(_blas().limit(limits=1).restore_original_limits)


@contextmanager
def _side_by_side() -> Iterator[Callable[..., Iterator]]:
    """Yield a `map` that gives each half a thread, if there are two to use.

    BLAS gets no threads of its own. NumPy and SciPy each bring a pool, and on matrices this small they only get in
    each other's way.
    """
    n_threads = max((library["num_threads"] for library in _blas().info()), default=1)
    with shared_change("BLAS threads", _limit_blas), ThreadPoolExecutor(2) as pool:
        yield pool.map if n_threads > 1 else map
