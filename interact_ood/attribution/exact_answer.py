"""What the exact game of one image says of its players, in sentences."""

import numpy as np

from ..interactions.indices import shapley_pairs
from .explanation import Explanation
from .pairs import largest_pairs

SINGULARS = {"patches": "Patch", "regions": "Region"}
_ROUNDING = 1e-4  # of the largest Shapley value


def exact_game_sentences(result: Explanation, noun: str) -> list[str]:
    """Say what all players do together, which does most, and which two interact most. `noun` is their plural."""
    sentences = [_whole_effect_text(result, noun), _leading_value_text(result, noun), _leading_pair_text(result, noun)]
    return [sentence for sentence in sentences if sentence]


def _whole_effect_text(result: Explanation, noun: str) -> str:
    hidden, shown = result.values[[0, -1]]
    played = f"We hid and showed {result.n_players} {noun} in all {len(result.values):,} combinations."
    change = f"From none of them to all, the {result.reward} goes from {hidden:.3g} to {shown:.3g}."
    if result.reward != "log-odds":
        return f"{played} {change}"
    first, last, lowest, highest = map(_probability_text, [hidden, shown, result.values.min(), result.values.max()])
    return (
        f"{played} The class's probability p is {first} with none of them and {last} with all, and ranges from "
        f"{lowest} to {highest}. Effects are measured in its log-odds, ln(p / (1 - p))."
    )


def _probability_text(log_odds: float) -> str:
    probability = (1 + np.tanh(log_odds / 2)) / 2  # the sigmoid, in a form that cannot overflow
    if probability < 0.005:
        return "under 1%"
    if probability > 0.995:
        return "over 99%"
    return f"{probability:.0%}"


def _leading_value_text(result: Explanation, noun: str) -> str:
    values = result.shapley_values()
    sizes = np.abs(values)
    player = int(sizes.argmax())
    n_equals = int((sizes >= (1 - _ROUNDING) * sizes[player]).sum())
    if not sizes[player]:
        return ""
    if n_equals > 1:
        return f"{n_equals} {noun} matter equally, and more than any other."
    verb = "raises" if values[player] > 0 else "lowers"
    effect = f"showing it {verb} the {result.reward} by {sizes[player]:.3g} on average (its Shapley value)"
    return f"{SINGULARS[noun]} {player} matters most: {effect}."


def _leading_pair_text(result: Explanation, noun: str) -> str:
    pairs = shapley_pairs(result.dividends)
    for first, second in largest_pairs(pairs, 1):
        size = pairs[first, second]
        if abs(size) > _ROUNDING * np.abs(result.shapley_values()).max():
            side = "more" if size > 0 else "less"
            return (
                f"No pair interacts more than {noun} {first} and {second}: "
                f"on average, together they add {abs(size):.3g} {side} than one by one."
            )
    return ""
