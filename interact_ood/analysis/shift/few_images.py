"""Cautions for where a few extreme images decide an average."""

from collections.abc import Callable, Mapping

import numpy as np

from ...interactions import high_orders, low_orders
from ...reports.wording import Caution
from ...support.text import listed
from ..statistics.averages import log_degrees, log_ratios

_FEW = 0.05  # of the images
_TOO_MUCH = 0.25  # of their strength, or of a change
_CLEAR = 2  # standard errors; a mean change within them has no size to account for

ByReading = Mapping[str, Mapping[str, np.ndarray]]  # then by method, the baseline first; each is (seeds, images, ...)


def strengths_carried_by_few(strengths: ByReading) -> list[str]:
    """Caution if a few images hold much of the high orders, or of a clear change in the log ratio."""
    cautions = _shares_carried_by_few(strengths)
    if all(low_orders(rows.shape[2] - 1) for methods in strengths.values() for rows in methods.values()):
        cautions += _changes_carried_by_few("log ratio", strengths, log_ratios)
    return cautions


def degrees_carried_by_few(degrees: ByReading) -> list[str]:
    """Caution if a few images give much of a clear change in the mean degree."""
    return _changes_carried_by_few("mean degree", degrees, log_degrees)


def _held_by_strongest(strengths: np.ndarray, n_few: int) -> float:
    """Return the part of the high orders that the strongest images hold, averaged over the seeds."""
    high = np.sort(strengths[..., high_orders(strengths.shape[2] - 1)].sum(axis=-1))
    if not n_few or not high.any(axis=1).all():
        return 0
    return float((high[:, -n_few:].sum(axis=1) / high.sum(axis=1)).mean())


def _shares_carried_by_few(strengths: ByReading) -> list[str]:
    parts = []
    for reading, methods in strengths.items():
        n_images = next(iter(methods.values())).shape[1]
        n_few = int(_FEW * n_images)
        held = {name: _held_by_strongest(rows, n_few) for name, rows in methods.items()}
        heavy = {name: part for name, part in held.items() if part > _TOO_MUCH}
        if heavy:
            ends = dict.fromkeys([f"{min(heavy.values()):.0%}", f"{max(heavy.values()):.0%}"])
            who = "every method" if len(heavy) == len(held) > 2 else listed(list(heavy))
            parts.append(f"{' to '.join(ends)} for {who} ({reading})")
    if not parts:
        return []
    opening = "A few extreme images can decide the average. Of the strength in large groups,"
    return [Caution(f"{opening} the top {n_few:,} of {n_images:,} images hold {'; '.join(parts)}.")]


def _lost_without_extremes(changes: np.ndarray) -> float:
    """Return the part of a clear mean change that goes with its extreme images, or 0 if it is not clear.

    Both ends are cut, since any noisy mean shrinks without its largest values alone.
    """
    n_few = int(_FEW * len(changes))
    if not n_few:
        return 0
    is_clear = abs(changes.mean()) > _CLEAR * changes.std(ddof=1) / np.sqrt(len(changes))
    if not is_clear:
        return 0
    return min(1, 1 - np.sort(changes)[n_few:-n_few].mean() / changes.mean())


def _changes_carried_by_few(measure: str, rows: ByReading, logs_of: Callable[[np.ndarray], np.ndarray]) -> list[str]:
    parts = []
    for reading, methods in rows.items():
        baseline, *others = methods
        before = logs_of(methods[baseline]).mean(axis=0)
        for name in others:
            lost = _lost_without_extremes(logs_of(methods[name]).mean(axis=0) - before)
            if lost > _TOO_MUCH:
                parts.append(f"{lost:.0%} for {name} ({reading})")
    if not parts:
        return []
    opening = (
        f"A few extreme images decide much of the change in the {measure}. Without the highest and the lowest "
        f"{_FEW:.0%} of the images, it shrinks by"
    )
    return [Caution(f"{opening} {'; '.join(parts)}.")]
