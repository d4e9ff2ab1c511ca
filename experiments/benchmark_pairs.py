"""How often a sampled game shows a pair that is not there, and how often it finds a strong one that is.

    python experiments/benchmark_pairs.py

The games have 64 players on a grid, and are sampled at the default keep. In half of them every player has an effect of
about 1, and in the other half only four players have. Noise is fixed for each coalition, as a model's is. The planted
pair has size 4, and joins two random players that are at least four cells apart.
"""

import argparse
from collections import Counter
from itertools import product

import numpy as np

from interact_ood import SampledExplanation
from interact_ood.games.sampling import DEFAULT_KEEP, Sampling
from interact_ood.interactions.layout import player_distances

PLAYERS = np.arange(64).reshape(8, 8)
BUDGETS = (128, 256, 512, 1024)
NOISES = {
    "none": lambda rng, count: np.zeros(count),
    "normal, 0.03": lambda rng, count: 0.03 * rng.normal(size=count),
    "normal, 0.3": lambda rng, count: 0.3 * rng.normal(size=count),
    "heavy tails, 0.1 t(2)": lambda rng, count: 0.1 * rng.standard_t(2, count),
}


def play(seed, budget, noise, pair_size):
    """The result of a random game, its true effects, and its planted pair."""
    rng = np.random.default_rng(seed)
    rows = Sampling(budget, DEFAULT_KEEP, seed).coalitions(PLAYERS.size)
    effects = rng.normal(size=PLAYERS.size)
    if seed % 2:
        effects[rng.permutation(PLAYERS.size)[4:]] = 0
    pair = rng.choice(np.argwhere(np.triu(player_distances(PLAYERS) >= 4)))
    distinct, places = np.unique(rows, axis=0, return_inverse=True)
    values = rows @ effects + pair_size * rows[:, pair].all(axis=1) + NOISES[noise](rng, len(distinct))[places.ravel()]
    effects[pair] += DEFAULT_KEEP * pair_size
    result = SampledExplanation(rows, values, None, DEFAULT_KEEP, PLAYERS, None, "logit", 0, 0)
    return result, effects, tuple(pair.tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--games", type=int, default=14, help="how many for each budget and noise")
    parser.add_argument("--pair", type=float, nargs="+", default=[0, 4], help="the sizes of the planted pair")
    options = parser.parse_args()
    print("| pair | budget | noise | games | with a false pair | with the true pair | largest error of an effect |")
    print("|---" * 7 + "|")
    for place, (size, budget, noise) in enumerate(product(options.pair, BUDGETS, NOISES)):
        counts = Counter()
        largest_error = 0
        for seed in range(place * options.games, (place + 1) * options.games):
            result, effects, planted = play(seed, budget, noise, size)
            shown = {pair for pair, _ in result.clear_pairs(PLAYERS.size**2)}
            true = {planted} if size else set()
            counts["false"] += bool(shown - true)
            counts["true"] += bool(shown & true)
            largest_error = max(largest_error, np.abs(result.effects - effects).max())
        cells = f"{size:g}", budget, noise, options.games, counts["false"], counts["true"], f"{largest_error:.2f}"
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
