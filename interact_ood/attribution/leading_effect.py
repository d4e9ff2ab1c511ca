"""Which player of a sampled game matters most, as far as the intervals can tell."""

from ..reports.intervals import Estimate
from ..reports.table import cell_text
from ..support.text import counted
from .sampled import SampledExplanation


def _sizes(effect: Estimate) -> tuple[float, float]:
    """Return the smallest and the largest size that an effect's interval allows."""
    ends = [abs(end) for end in (effect.low, effect.high) if end is not None]
    smallest = min(ends) if effect.sign else 0
    return smallest, max(ends, default=float("inf"))


def leading_effect_text(result: SampledExplanation, word: str = "Player") -> str:
    """Return a sentence that names a player as the strongest only if no other's interval reaches its own.

    `word` is what a player is called.
    """
    (player, effect), *others = result.strongest_effects(result.n_players)
    change = f"showing it changes the {result.reward} by {cell_text(effect, '+.3g')}"
    at_least = _sizes(effect)[0]
    rivals = sum(_sizes(other)[1] >= at_least for _, other in others)
    if at_least and not rivals:
        return f"{word} {player} matters most: {change}."
    text = f"It is unclear which {word.lower()} matters most. {word} {player} has the largest estimate: {change}."
    return f"{text} {counted(rivals, 'other')} could matter as much." if rivals else text
