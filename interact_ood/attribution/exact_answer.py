"""What the exact game of one image says of its players, in sentences."""

import numpy as np
from scipy.special import expit

from ..interactions.indices import shapley_pairs
from .explanation import Explanation
from .pairs import largest_pairs

SINGULARS = {"patches": "Patch", "regions": "Region"}
_ROUNDING = 1e-4  # of the largest Shapley value


def exact_game_sentences(result: Explanation, noun: str) -> list[str]:
    """Say what all players do together, which does most, and which two interact most. `noun` is their plural."""
    shapley_values = result.shapley_values()
    sentences = [
        _whole_effect_text(result, noun),
        _leading_value_text(shapley_values, result.reward, noun),
        _leading_pair_text(result, shapley_values, noun),
    ]
    return [sentence for sentence in sentences if sentence]


def _whole_effect_text(result: Explanation, noun: str) -> str:
    hidden, shown = result.values[[0, -1]]
    played = f"We hid and showed {result.n_players} {noun} in all {len(result.values):,} combinations."
    if result.reward != "log-odds":
        return f"{played} From none of them to all, the {result.reward} goes from {hidden:.3g} to {shown:.3g}."
    first, last, lowest, highest = map(_probability_text, [hidden, shown, result.values.min(), result.values.max()])
    return (
        f"{played} The class's probability p is {first} with none of them and {last} with all, and ranges from "
        f"{lowest} to {highest}. Effects are measured in its log-odds, ln(p / (1 - p))."
    )


def _probability_text(log_odds: float) -> str:
    probability = expit(log_odds)
    if probability < 0.005:
        return "under 1%"
    if probability > 0.995:
        return "over 99%"
    return f"{probability:.0%}"


def _leading_value_text(shapley_values: np.ndarray, reward: str, noun: str) -> str:
    sizes = np.abs(shapley_values)
    player = int(sizes.argmax())
    if not sizes[player]:
        return ""
    n_equals = int((sizes >= (1 - _ROUNDING) * sizes[player]).sum())
    if n_equals > 1:
        return f"{n_equals} {noun} matter equally, and more than any other."
    verb = "raises" if shapley_values[player] > 0 else "lowers"
    effect = f"showing it {verb} the {reward} by {sizes[player]:.3g} on average (its Shapley value)"
    return f"{SINGULARS[noun]} {player} matters most: {effect}."


def _leading_pair_text(result: Explanation, shapley_values: np.ndarray, noun: str) -> str:
    pairs = shapley_pairs(result.dividends)
    for first, second in largest_pairs(pairs, 1):
        size = pairs[first, second]
        if abs(size) > _ROUNDING * np.abs(shapley_values).max():
            side = "more" if size > 0 else "less"
            return (
                f"No pair interacts more than {noun} {first} and {second}: "
                f"on average, together they add {abs(size):.3g} {side} than one by one."
            )
    return ""
