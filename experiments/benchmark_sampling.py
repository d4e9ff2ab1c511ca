"""Sampled games beside shapiq's estimators: R^2 on the same unseen masks, from equally many passes.

    pip install lightgbm
    python experiments/benchmark_sampling.py --resnet20 resnet20-12fca82f.th --data-root data --photos photos
    python experiments/benchmark_sampling.py --speed

At keep 0.5, shapiq's estimators get the masks of ProxySPEX's own sampler. At keep 0.9 they get as many of our
independent draws as we have passes. Each is credited with its best form: ProxySPEX as refined or as its boosted trees,
and the regression (FBII) of order 1 or 2. Results are kept in --cache, and several processes can share the work.
"""

import argparse
import json
import time
import tracemalloc
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import shapiq
from filelock import FileLock, Timeout
from shapiq.approximator.sparse.proxyspex import ProxySPEX

import interact_ood
from interact_ood.games.sampling import Sampling
from interact_ood.interactions.sampling import DRAW, pass_roles

BUDGETS = (512, 1024, 4096)
UNSEEN = 512
OURS = (128, 256, *BUDGETS)


class Finished(Exception):
    pass


class FourierOfProxySPEX(ProxySPEX):
    """Stops at the whole surrogate, before that is cut down to an index of low order."""

    def _refine(self, trees, masks, values):
        self.forms = [trees, super()._refine(trees, masks, values)]
        raise Finished


def fixed_sampler(masks, **more):
    return SimpleNamespace(sample=lambda _: None, coalitions_matrix=masks, **more)


def proxyspex(masks, values, unseen):
    estimator = FourierOfProxySPEX(n=masks.shape[1], max_order=2, random_state=0)
    estimator._uniform_sampler = fixed_sampler(masks)
    with suppress(Finished):
        estimator.approximate(len(masks), lambda _: values)
    signs = 1.0 - 2 * unseen
    for form in estimator.forms:
        yield sum(size * signs[:, list(players)].prod(axis=1) for players, size in form.items())


def regression(masks, values, unseen):
    n = masks.shape[1]
    for order in (1, 2) if n * (n + 1) // 2 < len(masks) else (1,):
        estimator = shapiq.RegressionFBII(n=n, max_order=order)
        # It insists on the empty coalition, which gets no weight.
        rows = np.vstack([np.zeros(n, bool), masks])
        weights = np.r_[0, np.ones(len(masks))]
        estimator._sampler = fixed_sampler(rows, sampling_adjustment_weights=weights)
        coefficients = estimator.regression_routine(np.ones(n + 1), np.r_[0, values], "FBII")
        places = estimator.interaction_lookup.items()
        yield sum(coefficients[at] * unseen[:, list(players)].all(axis=1) for players, at in places)


def measure(game, keep, with_peers, cache):
    def played(name, masks):
        if not (file := cache.with_name(f"{cache.stem}-{name}.npy")).exists():
            np.save(file, game(masks))
        return np.load(file)

    n = game.n_players
    budgets = OURS if with_peers else (1024,)
    unseen = np.random.default_rng(1).random((UNSEEN, n)) < keep
    truth = played("unseen", unseen)
    masks = Sampling(5200 if with_peers and keep != 0.5 else max(budgets), keep, 0).coalitions(n)
    values = played("ours", masks)
    rows = []

    def score(method, budget, predictions, **more):
        best = max(1 - np.mean((predicted - truth) ** 2) / truth.var() for predicted in predictions)
        rows.append({"method": method, "budget": budget, "r2": float(best), **more})

    for budget in budgets:
        first = slice(Sampling(budget, keep, 0).passes)
        result = interact_ood.SampledExplanation(masks[first], values[first], None, keep, game.players, None, "", 0, 0)
        score("interact-ood", budget, [result.predict(unseen)], faithfulness=result.faithfulness)
    for budget in BUDGETS if with_peers else ():
        if keep == 0.5:
            sampler = ProxySPEX(n=n, max_order=2, random_state=0)._uniform_sampler
            sampler.sample(budget)
            theirs = sampler.coalitions_matrix, played(f"theirs{budget}", sampler.coalitions_matrix)
        else:
            draws = np.flatnonzero(pass_roles(len(masks)) == DRAW)[:budget]
            theirs = masks[draws], values[draws]
        assert len(theirs[0]) == budget
        score("ProxySPEX", budget, proxyspex(*theirs, unseen))
        score("regression", budget, regression(*theirs, unseen))
    return rows


def cases(options):
    """The first images of CIFAR-10's test set and of the folder, taking turns."""
    small = interact_ood.load_model(checkpoint=options.resnet20)
    large = interact_ood.load_model("resnet18")
    cifar = interact_ood.load_dataset("cifar10", data_root=options.data_root)
    photos = interact_ood.load_dataset(options.photos)
    for index in range(20):
        yield "ResNet-20, 64 patches, 20 images", index, small, cifar[index], 8, (0.9,), False
    for index in range(max(options.small, options.large)):
        if index < options.small:
            yield "ResNet-20, 64 patches", index, small, cifar[index], 8, (0.9, 0.5), True
        for side in (7, 14) if index < options.large else ():
            yield f"ResNet-18, {side**2} patches", index, large, photos[index], side, (0.9, 0.5), True


def table(cache):
    rows = [row for file in sorted(cache.glob("*.json")) for row in json.loads(file.read_text())]
    print("| game | keep | images | estimator | " + " | ".join(map(str, OURS)) + " |\n" + "|---" * 9 + "|")
    for key in sorted({(row["game"], row["keep"], row["method"].lower(), row["method"]) for row in rows}):
        own = [row for row in rows if (row["game"], row["keep"], row["method"]) == (*key[:2], key[3])]
        by_budget = [[row["r2"] for row in own if row["budget"] == budget] for budget in OURS]
        medians = " | ".join(f"{np.median(scores):.2f}" if scores else "" for scores in by_budget)
        print(f"| {key[0]} | {key[1]} | {max(map(len, by_budget))} | {key[3]} | {medians} |")
    for budget in OURS:
        gaps = [row["faithfulness"] - row["r2"] for row in rows if "faithfulness" in row and row["budget"] == budget]
        print(f"At {budget}, faithfulness minus R^2 has the quartiles", np.quantile(gaps, [0.25, 0.5, 0.75]).round(3))


def speed():
    game = interact_ood.Game(
        interact_ood.load_model("resnet18"), interact_ood.load_images()[0], players=interact_ood.Grid(14, "all")
    )
    started = time.perf_counter()
    result = game.sample(4096, progress=True)
    passes = time.perf_counter() - started
    tracemalloc.start()
    print(result, result.logit_degree)
    fitting = time.perf_counter() - started - passes
    _, peak = tracemalloc.get_traced_memory()
    print(f"Passes {passes:.1f} s; fitting {fitting:.1f} s ({fitting / passes:.2f} of that) in {peak / 2**20:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in ("--resnet20", "--data-root", "--photos"):
        parser.add_argument(flag, type=Path)
    parser.add_argument("--cache", type=Path, default=Path("runs/benchmark-sampling"))
    parser.add_argument("--small", type=int, default=6, help="how many CIFAR-10 images")
    parser.add_argument("--large", type=int, default=2, help="how many photos")
    parser.add_argument("--speed", action="store_true", help="only time the fit beside the passes")
    options = parser.parse_args()
    if options.speed:
        return speed()
    options.cache.mkdir(parents=True, exist_ok=True)
    for name, index, model, image, side, keeps, with_peers in cases(options):
        for keep in keeps:
            file = options.cache / f"{name}, image {index}, keep {keep}.json"
            with suppress(Timeout), FileLock(f"{file}.lock", timeout=0):
                if not file.exists():
                    print(time.strftime("%X"), file.stem, flush=True)
                    game = interact_ood.Game(model, image, players=interact_ood.Grid(side, "all"))
                    rows = measure(game, keep, with_peers, file)
                    file.write_text(json.dumps([row | {"game": name, "keep": keep} for row in rows]))
    table(options.cache)


if __name__ == "__main__":
    main()
