"""How far a result can be trusted, and what would settle an open one."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from scipy.special import stdtrit

from ..interactions import high_orders
from ..reports.wording import Caution
from .verdicts import INCONCLUSIVE, Effect, verdict

POWER = 0.8
_FARTHEST = 100  # times the data at hand; an effect that needs more is too small to plan for
_FEW, _TOO_MUCH = 0.05, 0.25  # of the images, and of their strength


def growth_needed(effect: Effect) -> float:
    """The factor on the data at which a true effect as large as the measured one is decided with chance POWER."""
    assert effect.basis
    (counts, freedom, level), estimate = effect.basis, effect.estimate
    count, quantile = next(iter(counts.values())), (1 + level) / 2
    error = np.ptp([estimate.low or 0, estimate.high or 0]) / 2 / stdtrit(freedom, quantile)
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


def carried_by_few(strengths: dict[str, np.ndarray]) -> list[str]:
    """A caution, if a few images hold much of any method's high orders. Strengths are (seeds, images, n + 1)."""
    held, count = {}, 0
    for name, found in strengths.items():
        high = np.sort(found[..., high_orders(found.shape[2] - 1)].sum(axis=-1))
        count = int(_FEW * high.shape[1])
        if count and high.any(axis=1).all():
            held[name] = float((high[:, -count:].sum(axis=1) / high.sum(axis=1)).mean())
    if not (heavy := [f"{share:.0%} for {name}" for name, share in held.items() if share > _TOO_MUCH]):
        return []
    return [Caution(f"A few images carry the high share: {count:,} of {high.shape[1]:,} hold {', '.join(heavy)}.")]
