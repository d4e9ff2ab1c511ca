"""What an inconclusive claim rules out, and what would settle it."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from scipy.special import stdtrit

from ...reports.intervals import half_width
from .statistic import Basis
from .verdicts import INCONCLUSIVE, Effect, verdict

POWER = 0.8
_FARTHEST = 100  # times the data at hand; an effect that needs more is too small to plan for


def growth_needed(effect: Effect) -> float:
    """Return the factor on the data at which a true effect of the measured size is decided with chance POWER."""
    basis = effect.basis
    assert basis
    count = next(iter(basis.counts.values()))
    quantile = (1 + basis.level) / 2
    error = basis.cut * half_width(effect.estimate) / stdtrit(basis.freedom, quantile)

    factors = np.arange(count + 1, _FARTHEST * count + 1) / count
    freedoms = (basis.freedom + 1) * factors - 1
    decidable = (stdtrit(freedoms, quantile) + stdtrit(freedoms, POWER)) * error / np.sqrt(factors)
    size = abs(effect.estimate.value - effect.threshold)
    return float(factors[decidable < size].min(initial=np.inf))


def has_intervals(effects: Sequence[Effect]) -> bool:
    return all(effect.estimate.low is not None for effect in effects)


def parts_disagree(effects: Sequence[Effect]) -> bool:
    """Return whether some effects lean towards a claim and others against it, which more data may not change."""
    leanings = {np.sign(effect.direction * (effect.estimate.value - effect.threshold)) for effect in effects}
    return len(leanings) > 1


def data_needed(effects: Sequence[Effect], joint: str = " and ") -> str:
    """Return how much data in all would settle an inconclusive claim, such as "about 370 images".

    The text is empty for any other claim, and where no amount can be named. `joint` stands between seeds and images.
    """
    if verdict(effects) != INCONCLUSIVE or not has_intervals(effects) or parts_disagree(effects):
        return ""
    unclear = [effect for effect in effects if not effect.support]
    basis = unclear[0].basis
    if basis is None:
        return ""
    return _amount_text(basis, max(map(growth_needed, unclear)), joint)


def outlook(effects: Sequence[Effect]) -> str:
    """Say what an inconclusive claim rules out, and how much data would decide it. Any other claim gets no text."""
    if verdict(effects) != INCONCLUSIVE or not has_intervals(effects):
        return ""
    unclear = [effect for effect in effects if not effect.support]
    amount = data_needed(effects)

    parts = []
    if unclear:
        parts.append("rules out " + " and ".join(map(_ruled_out, unclear)))
    if parts_disagree(effects):
        parts.append("its parts point opposite ways, which more data may not change")
    elif amount:
        parts.append(f"an effect as large as the measured one would take {amount} to decide")
    return "; ".join(parts)


def _ruled_out(effect: Effect) -> str:
    if effect.direction > 0:
        return f"{effect.name} above {effect.estimate.high:{effect.spec}}"
    return f"{effect.name} below {effect.estimate.low:{effect.spec}}"


def _amount_text(basis: Basis, factor: float, joint: str) -> str:
    amounts = [f"{_two_digits_up(min(factor, _FARTHEST) * count):,} {unit}" for unit, count in basis.counts.items()]
    qualifier = "about" if np.isfinite(factor) else "more than"
    return f"{qualifier} {joint.join(amounts)}"


def _two_digits_up(count: float) -> int:
    whole = ceil(count - 1e-9)
    step = 10 ** max(0, len(str(whole)) - 2)
    return ceil(whole / step) * step
