"""A run keeps the fits of its first images, and never shows one that was made from other passes."""

import json
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import sampled_run

import interact_ood
from interact_ood import open_run
from interact_ood.attribution.sampled import with_stored_fit
from interact_ood.games.sampling import Sampling
from interact_ood.interactions import fitting


@pytest.fixture
def fits(monkeypatch):
    """The number of passes of each fit that is made."""
    made = []
    fit_surrogate = fitting.fit_surrogate

    def counted(sample, *arguments):
        made.append(len(sample.present))
        return fit_surrogate(sample, *arguments)

    monkeypatch.setattr(fitting, "fit_surrogate", counted)
    return made


def numbers_of(result):
    joint = [[estimate.low, estimate.high] for _, estimate in result.strongest_pairs(3)]
    parts = [result.effects, result.effect_intervals, result.pairs, result.pair_intervals, joint, result.faithfulness]
    return np.concatenate([*map(np.ravel, parts), result.predict(result.coalitions[:9])])


def assert_as_if_fitted_anew(results, fits, n_missing=0):
    fits.clear()
    shown = [numbers_of(result) for result in results]
    assert len(fits) == n_missing
    for result, numbers in zip(results, shown, strict=True):
        np.testing.assert_array_equal(numbers, numbers_of(replace(result, stored_fit="")))


def test_only_images_beyond_the_first_are_fitted_when_a_run_is_opened(model, images, fits):
    sampled_run(model, images, "run.h5", limit=3, fits=2)
    assert len(fits) == 2
    assert_as_if_fitted_anew(list(open_run("run.h5")), fits, n_missing=1)


def test_a_finished_run_gets_the_further_fits_that_are_asked_for(model, images, fits):
    sampled_run(model, images, "run.h5", limit=4, fits=1)
    assert sampled_run(model, images, "run.h5", limit=4, fits=3).computed == 0
    assert len(fits) == 3
    assert_as_if_fitted_anew(list(open_run("run.h5")), fits, n_missing=1)

    written = Path("run.h5").stat().st_mtime_ns
    sampled_run(model, images, "run.h5", limit=4, fits=2)
    assert Path("run.h5").stat().st_mtime_ns == written


def test_another_budget_or_reward_has_its_own_fit(model, images, fits):
    sampled_run(model, images, "run.h5", limit=1, budget=64)
    assert_as_if_fitted_anew(list(sampled_run(model, images, "run.h5", limit=1, budget=128)), fits)
    assert_as_if_fitted_anew(list(sampled_run(model, images, "run.h5", limit=1, budget=64)), fits, n_missing=1)
    assert_as_if_fitted_anew([open_run("run.h5")[0].with_reward("energy")], fits, n_missing=1)
    with pytest.warns(UserWarning, match="now holds"):
        sampled_run(model, images, "run.h5", limit=1, budget=128, reward="energy")
    assert_as_if_fitted_anew(list(open_run("run.h5")), fits)


@pytest.mark.parametrize("fault", ["absent", "short", "swapped", "edited", "no JSON"])
def test_a_run_without_its_own_fits_opens_merges_and_grows(model, images, fits, fault):
    sampled_run(model, images, "run.h5", limit=2, budget=64)
    with h5py.File("run.h5", "r+") as file:
        texts = file.pop("stored_fit").asstr()[:].tolist()
        edited = [json.loads(text) for text in texts]
        for fit in edited:
            fit["halves"][0]["weights"][0] += 1
        rows = {
            "short": texts[:1],
            "swapped": texts[::-1],
            "edited": list(map(json.dumps, edited)),
            "no JSON": ["["] * 2,
        }
        if fault in rows:
            file["stored_fit"] = rows[fault]
    assert_as_if_fitted_anew(list(open_run("run.h5")), fits, n_missing=2)

    sampled_run(model, images, "larger.h5", limit=1, budget=128)
    interact_ood.merge(["run.h5", "larger.h5"], "merged.h5")
    merged = list(open_run("merged.h5"))
    assert sorted(result.budget for result in merged) == [64, 128]
    assert_as_if_fitted_anew(merged, fits, n_missing=1)
    n_useless = 0 if fault in ("absent", "short") else 2  # missing fits are made now, and others when they are read
    assert_as_if_fitted_anew(list(sampled_run(model, images, "run.h5", limit=3, budget=64)), fits, n_useless)


def test_a_fit_with_a_distant_pair_is_kept_whole(fits):
    rows = Sampling(256, 0.5, 0).coalitions(36)
    rng = np.random.default_rng(0)
    values = rows @ rng.normal(size=36) + 1.3 * (rows[:, 0] & rows[:, 35]) + 0.3 * rng.normal(size=len(rows))
    result = interact_ood.SampledExplanation(rows, values, None, 0.5, np.arange(36).reshape(6, 6), None, "logit", 0, 0)
    stored = with_stored_fit(result)
    assert [0, 35] in json.loads(stored.stored_fit)["halves"][-1]["distant_pairs"]
    assert_as_if_fitted_anew([stored], fits)
