"""How far a result can be trusted, and what would settle an open one."""

from collections.abc import Callable, Mapping, Sequence
from math import ceil

import numpy as np
from scipy.special import stdtrit

from ..interactions import high_orders, low_orders
from ..reports.wording import Caution
from ..support.text import listed
from .verdicts import INCONCLUSIVE, Effect, log_degrees, log_ratios, verdict

POWER = 0.8
_FARTHEST = 100  # times the data at hand; an effect that needs more is too small to plan for
_FEW, _TOO_MUCH = 0.05, 0.25  # of the images, and of their strength or change
_CLEAR = 2  # standard errors; a mean change within them has no size to account for

ByReading = Mapping[str, Mapping[str, np.ndarray]]  # then by method, the baseline first; each is (seeds, images, ...)


def growth_needed(effect: Effect) -> float:
    """The factor on the data at which a true effect as large as the measured one is decided with chance POWER."""
    assert effect.basis
    (counts, freedom, level, cut), estimate = effect.basis, effect.estimate
    count, quantile = next(iter(counts.values())), (1 + level) / 2
    error = cut * np.ptp([estimate.low or 0, estimate.high or 0]) / 2 / stdtrit(freedom, quantile)
    factors = np.arange(count + 1, _FARTHEST * count + 1) / count
    freedoms = (freedom + 1) * factors - 1
    reach = (stdtrit(freedoms, quantile) + stdtrit(freedoms, POWER)) * error / np.sqrt(factors)
    return float(factors[reach < abs(estimate.value - effect.threshold)].min(initial=np.inf))


def _about(count: float) -> str:
    """Rounded up to two digits."""
    step = 10 ** max(0, len(str(whole := ceil(count - 1e-9))) - 2)
    return f"{ceil(whole / step) * step:,}"


def outlook(effects: Sequence[Effect]) -> str:
    """For an inconclusive claim, what it rules out and how much data would decide it. For any other, nothing."""
    unclear = [effect for effect in effects if not effect.support]
    if verdict(effects) != INCONCLUSIVE or any(effect.estimate.low is None for effect in effects):
        return ""
    bounds = [
        f"{effect.name} above {effect.estimate.high:{effect.spec}}"
        if effect.direction > 0
        else f"{effect.name} below {effect.estimate.low:{effect.spec}}"
        for effect in unclear
    ]
    parts = [f"rules out {' and '.join(bounds)}"] if bounds else []
    if len({np.sign(effect.direction * (effect.estimate.value - effect.threshold)) for effect in effects}) > 1:
        parts.append("its parts point opposite ways, which more data may not change")
    elif basis := unclear[0].basis:
        factor = max(map(growth_needed, unclear))
        amount = " and ".join(
            f"{_about(min(factor, _FARTHEST) * count)} {unit}" for unit, count in basis.counts.items()
        )
        how = "about" if np.isfinite(factor) else "more than"
        parts.append(f"an effect as large as the measured one would take {how} {amount} to decide")
    return "; ".join(parts)


def _held_by_few(strengths: np.ndarray, count: int) -> float:
    high = np.sort(strengths[..., high_orders(strengths.shape[2] - 1)].sum(axis=-1))
    return float((high[:, -count:].sum(axis=1) / high.sum(axis=1)).mean()) if count and high.any(axis=1).all() else 0


def _shares_carried_by_few(strengths: ByReading) -> list[str]:
    parts = []
    for reading, methods in strengths.items():
        n_images = next(iter(methods.values())).shape[1]
        count = int(_FEW * n_images)
        held = {name: _held_by_few(found, count) for name, found in methods.items()}
        if heavy := {name: share for name, share in held.items() if share > _TOO_MUCH}:
            span = " to ".join(dict.fromkeys(f"{end(heavy.values()):.0%}" for end in (min, max)))
            parts.append(
                f"{span} for {'every method' if len(heavy) == len(held) > 2 else listed(list(heavy))} ({reading})"
            )
    if not parts:
        return []
    return [Caution(f"A few images carry the high share: {count:,} of {n_images:,} hold {'; '.join(parts)}.")]


def _changes_carried_by_few(measure: str, values: ByReading, logs: Callable[[np.ndarray], np.ndarray]) -> list[str]:
    """Both ends are cut, since any noisy mean shrinks without its largest values alone."""
    parts = []
    for reading, methods in values.items():
        (_, old), *others = methods.items()
        if not (count := int(_FEW * old.shape[1])):
            continue
        before = logs(old).mean(axis=0)
        for name, new in others:
            changes = np.sort(logs(new).mean(axis=0) - before)
            is_clear = abs(changes.mean()) > _CLEAR * changes.std(ddof=1) / np.sqrt(len(changes))
            if is_clear and (lost := 1 - changes[count:-count].mean() / changes.mean()) > _TOO_MUCH:
                parts.append(f"{min(lost, 1):.0%} for {name} ({reading})")
    text = f"A few images carry the change in the {measure}: without the {_FEW:.0%} at each end, it shrinks by"
    return [Caution(f"{text} {'; '.join(parts)}.")] if parts else []


def strengths_carried_by_few(strengths: ByReading) -> list[str]:
    """Cautions, if a few images hold much of the high orders, or of a clear change in the log ratio."""
    has_ratio = all(low_orders(one.shape[2] - 1) for methods in strengths.values() for one in methods.values())
    ratios = _changes_carried_by_few("log ratio", strengths, log_ratios) if has_ratio else []
    return _shares_carried_by_few(strengths) + ratios


def degrees_carried_by_few(degrees: ByReading) -> list[str]:
    """A caution, if a few images give much of a clear change in the mean degree."""
    return _changes_carried_by_few("mean degree", degrees, log_degrees)
