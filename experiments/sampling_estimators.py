"""Score one package's estimators on the cases that benchmark_sampling.py has stored. That script runs this one.

    python experiments/sampling_estimators.py shapiq|ours LABEL CASE.npz ...

It imports only the package that it scores, so that shapiq can have an interpreter of its own. The scores of each case
go into CASE.LABEL.json, and cases that have them are skipped.
"""

import json
import sys
import time
import warnings
from importlib.metadata import version
from math import comb
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def r2(estimates, truth):
    return float(1 - np.mean((estimates - truth) ** 2) / truth.var())


def banzhaf_scores(effects, pairs, case):
    """Return the share of the exact values' sum of squares that the estimates leave no error in."""
    upper = np.triu_indices(len(effects), 1)
    compared = {"effects": (effects, case["effects"]), "pairs": (pairs[upper], case["pairs"][upper])}
    return {name: float(1 - np.sum((ours - true) ** 2) / np.sum(true**2)) for name, (ours, true) in compared.items()}


def ours(case):
    from interact_ood import SampledExplanation

    result = SampledExplanation(
        case["masks"], case["values"], None, float(case["keep"]), case["players"], None, "", 0, 0
    )
    if "table" not in case:
        scores = {"unseen": r2(result.predict(case["unseen"]), case["truth"])}
        return {"interact-ood": scores | {"faithfulness": result.faithfulness}}
    return {"interact-ood": banzhaf_scores(result.effects, result.pairs, case)}


def best_trees(search, case):
    """Return the best on the unseen masks of a grid search's models, which no search can beat, and its R^2."""
    from sklearn.base import clone
    from sklearn.model_selection import ParameterGrid

    scored = []
    for settings in [{}, *ParameterGrid(search.param_grid)]:
        model = clone(search.estimator).set_params(**settings, n_jobs=1)
        model.fit(case["their_masks"], case["their_values"])
        scored.append((model, r2(model.predict(case["unseen"]), case["truth"])))
    return max(scored, key=lambda entry: entry[1])


def proxyshap(case):
    from shapiq import ProxySHAP

    _, score = best_trees(ProxySHAP(case["unseen"].shape[1], hpo=True, random_state=0).proxy_model, case)
    return score


def proxyspex(case):
    """Return the R^2 of its trees or of their refined spectrum, before that is cut down to an index of low order."""
    from shapiq import ProxySPEX
    from shapiq.approximator.proxy._routes import tree_to_fourier

    n_players = case["unseen"].shape[1]
    estimator = ProxySPEX(n=n_players, random_state=0)
    trees, score = best_trees(estimator.proxy_model, case)
    spectrum = estimator._refine(tree_to_fourier(trees, n_players), case["their_masks"], case["their_values"])
    signs = 1.0 - 2 * case["unseen"]
    refined = sum(size * signs[:, list(players)].prod(axis=1) for players, size in spectrum.items())
    return max(score, r2(refined, case["truth"]))


def regression(case):
    from shapiq import RegressionFBII

    passes, n_players = case["their_masks"].shape
    scores = []
    for order in (1, 2) if comb(n_players + 1, 2) < passes else (1,):
        estimator = RegressionFBII(n=n_players, max_order=order)
        # It insists on the empty coalition, which gets no weight.
        estimator._sampler = SimpleNamespace(
            coalitions_matrix=np.vstack([np.zeros(n_players, bool), case["their_masks"]]),
            log_sampling_adjustment_weights=np.r_[-np.inf, np.zeros(passes)],
        )
        sizes = estimator.regression_routine(np.zeros(n_players + 1), np.r_[0, case["their_values"]], "FBII")
        places = estimator.interaction_lookup.items()
        predicted = sum(sizes[place] * case["unseen"][:, list(players)].all(axis=1) for players, place in places)
        scores.append(r2(predicted, case["truth"]))
    return max(scores)


def banzhaf_estimators(n_players):
    """Return the forms of each estimator, which draw their own masks."""
    from shapiq import ProxySHAP, ProxySPEX, RegressionFBII

    uniform = np.array([comb(n_players, size) for size in range(n_players + 1)], dtype=float)
    spex = ProxySPEX(n=n_players, index="FBII", random_state=0)
    spex.proxy_model.estimator.set_params(n_jobs=1)
    return {
        "ProxySHAP": [
            ProxySHAP(n_players, index="BII", random_state=0, sampling_weights=weights, **adjustment)
            for weights in (None, uniform)
            for adjustment in ({}, {"adjustment": True, "k_folds": 5})
        ],
        "ProxySPEX": [spex],
        "regression": [
            RegressionFBII(n=n_players, max_order=2, pairing_trick=paired, random_state=0) for paired in (False, True)
        ],
    }


def banzhaf_by(estimator, case):
    n_players = len(case["effects"])
    found = estimator.approximate(int(case["budget"]), lambda rows: case["table"][rows @ (1 << np.arange(n_players))])
    effects = np.array([found[(player,)] for player in range(n_players)])
    pairs = np.zeros((n_players, n_players))
    for first, second in zip(*np.triu_indices(n_players, 1), strict=True):
        pairs[first, second] = pairs[second, first] = found[(first, second)]
    if estimator.index == "FBII":  # whose single terms leave out their halves of the pairs
        effects += pairs.sum(axis=0) / 2
    return banzhaf_scores(effects, pairs, case)


def shapiqs(case):
    if "table" not in case:
        estimators = {"ProxySHAP": proxyshap, "ProxySPEX": proxyspex, "regression": regression}
        return {name: {"unseen": estimator(case)} for name, estimator in estimators.items()}
    best = {}
    for name, forms in banzhaf_estimators(len(case["effects"])).items():
        scores = [banzhaf_by(form, case) for form in forms]
        best[name] = {measure: max(score[measure] for score in scores) for measure in scores[0]}
    return best


def main():
    package, label, *files = sys.argv[1:]
    warnings.filterwarnings("ignore", message="X does not have valid feature names")
    estimators = shapiqs if package == "shapiq" else ours
    for file in map(Path, files):
        out = file.with_suffix(f".{label}.json")
        if out.exists():
            continue
        started = time.process_time()
        scores = estimators(dict(np.load(file)))
        out.write_text(json.dumps({"scores": scores, "shapiq": version("shapiq") if package == "shapiq" else None}))
        print(f"{label}, {file.stem}: {time.process_time() - started:.1f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
