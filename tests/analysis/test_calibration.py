"""With no true difference, about one 95% interval in twenty excludes zero."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from interact_ood.analysis.shift.claims import BY_SHARES
from interact_ood.analysis.statistics.averages import Shares, log_ratio
from interact_ood.analysis.statistics.statistic import Statistic
from interact_ood.analysis.statistics.verdicts import Effect, joint_verdict, verdict
from interact_ood.detection.metrics import auroc
from interact_ood.reports import intervals

PROFILE = np.array([8, 1.9, 0.9, 0.6, 0.5, 0.55, 0.6, 0.7, 0.9, 1.1, 1.3, 1.5, 1.3])
TILT = np.linspace(-1, 1, 13)
TRIALS = 1000


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 100)


def simulate(rng, seeds, n_images, seed_spread, tilt=0.0):
    """Skewed strengths: images differ in size and tilt, models by their seed, and each pair of the two by chance."""
    images = rng.normal(0, 0.5, (n_images, 1)) + rng.normal(0, 0.4, (n_images, 1)) * TILT

    def method(count, tilt):
        tilts = tilt + rng.normal(0, seed_spread, (count, 1, 1)) + rng.normal(0, 0.3, (count, n_images, 1))
        return Shares(PROFILE * np.exp(images + tilts * TILT + rng.normal(0, 0.2, (count, n_images, 13))), seed=0)

    old, new = method(seeds[0], 0), method(seeds[1], tilt)
    return BY_SHARES.effects([old.high, old.low], [new.high, new.low])


@pytest.mark.parametrize(
    ("seeds", "n_images", "seed_spread"),
    [
        *(((1, 1), n_images, 0) for n_images in (8, 30, 200)),
        *(((count, count), 30, spread) for count in (2, 3, 5) for spread in (0, 0.2)),
        ((1, 3), 30, 0.2),
        ((3, 5), 30, 0.2),
    ],
)
def test_false_alarms_are_about_five_percent(seeds, n_images, seed_spread):
    rng = np.random.default_rng(0)
    signs = np.array([[e.estimate.sign for e in simulate(rng, seeds, n_images, seed_spread)] for _ in range(TRIALS)])
    rates = np.abs(signs).mean(axis=0)
    print(seeds, n_images, seed_spread, rates)
    assert (rates < 0.075).all()
    # Where seeds differ only by chance on each image, two intervals must both exclude zero, which is rarer.
    if seeds == (1, 1) or seed_spread:
        assert (rates > 0.025).all()


@pytest.mark.parametrize(("seeds", "seed_spread"), [((1, 1), 0), ((5, 5), 0.05)])
@pytest.mark.parametrize(("tilt", "expected"), [(0.3, "holds"), (-0.3, "fails")])
def test_a_planted_shift_is_found(seeds, seed_spread, tilt, expected):
    rng = np.random.default_rng(0)
    changes = [simulate(rng, seeds, 100, seed_spread, tilt) for _ in range(50)]
    assert np.mean([verdict(effects) == expected for effects in changes]) > 0.9


def heavy_tailed(rng, n_methods, n_seeds, n_images, seed_spread, image_spread):
    """No method differs on average, though each has its own way with each image. 5% of them hold 40% at high orders."""
    images = rng.normal(0, 0.5, (n_images, 1)) + rng.normal(0, 1, (n_images, 1)) * (TILT + 1) / 2
    shapes = (n_methods, n_seeds, 1, 1), (n_methods, 1, n_images, 1), (n_methods, n_seeds, n_images, 1)
    tilts = sum(
        rng.normal(0, spread, shape) for spread, shape in zip((seed_spread, image_spread, 0.7), shapes, strict=True)
    )
    return PROFILE * np.exp(images + tilts * (TILT + 1) / 2)


@pytest.mark.parametrize(
    ("n_seeds", "seed_spread", "image_spread"), [(1, 0, 0.5), (3, 0.1, 0.5), (5, 0.1, 0), (5, 0, 0.5)]
)
def test_false_alarms_stay_rare_with_heavy_tails_over_seeds_and_images(n_seeds, seed_spread, image_spread):
    rng, signs = np.random.default_rng(0), []
    for _ in range(TRIALS):
        strengths = heavy_tailed(rng, 2, n_seeds, 100, seed_spread, image_spread)
        pairs = [Shares(one, 0).high for one in strengths], list(map(log_ratio, strengths))
        signs.append([new.change_and_basis(old, rule="added")[0].sign for old, new in pairs])
    rates = np.abs(signs).mean(axis=0)
    print(n_seeds, seed_spread, image_spread, rates)
    assert ((rates > 0.015) & (rates < 0.075)).all()


@pytest.mark.parametrize("n_seeds", [2, 3])
def test_a_few_seeds_that_agree_by_chance_give_no_verdict(n_seeds):
    rng, level = np.random.default_rng(0), intervals.corrected_level(4)
    pairs = (map(log_ratio, heavy_tailed(rng, 2, n_seeds, 50, 0.3, 0.7)) for _ in range(TRIALS))
    assert np.mean([new.change_and_basis(old, level, "added")[0].sign != 0 for old, new in pairs]) < 1 - level


@pytest.mark.parametrize("n_seeds", [2, 4, 5, 8])
def test_an_interval_over_both_is_banerjees_for_few_seeds_and_welchs_from_five(n_seeds):
    rng = np.random.default_rng(0)
    by_seed, by_image = rng.normal(size=n_seeds), rng.normal(0, 3, 30)
    new = Statistic.mean_of(by_image[:, None] + by_seed)
    found, _ = new.change_and_basis(Statistic(0 * new.draws, 30), rule="added")
    errors = np.array([stats.sem(by_seed), new.draws[1:, 0].std() * np.sqrt(30 / 29)])
    banerjee = np.hypot(*stats.t.ppf(0.975, [n_seeds - 1, 29]) * errors)
    resampled = stats.zscore(by_image, ddof=1) * errors[1] * np.sqrt(30)
    welch = np.ptp(stats.ttest_ind(by_seed, resampled, equal_var=False).confidence_interval()) / 2
    assert found.high - found.value == pytest.approx(banerjee if n_seeds < 5 else welch)


@pytest.mark.parametrize("seeds", [(5, 5), (3, 5), (1, 5)])
def test_seeds_that_agree_on_an_accident_of_their_images_give_no_verdict(seeds):
    rng = np.random.default_rng(0)
    signs, over_seeds = [], []
    for _ in range(200):
        strengths = heavy_tailed(rng, 2, 5, 100, 0, 1)
        old, new = (log_ratio(side[:count]) for side, count in zip(strengths, seeds, strict=True))
        change = new.change(old)
        old_mean, new_mean = (Statistic(side.draws.mean(axis=1, keepdims=True), 100) for side in (old, new))
        over_images = new_mean.change(old_mean)
        assert change.low <= over_images.low + 1e-12 and change.high >= over_images.high - 1e-12
        signs.append(change.sign)
        over_seeds.append(intervals.difference_of_means(old.draws[0], new.draws[0]).sign)
    assert np.abs(signs).mean() < 0.075 < np.abs(over_seeds).mean()


def test_one_claim_on_several_methods_keeps_its_level():
    rng, found = np.random.default_rng(0), []
    for _ in range(TRIALS // 2):
        old, *new = map(log_ratio, heavy_tailed(rng, 5, 5, 50, 0.1, 0.3))
        methods = {
            str(place): lambda level, one=one, old=old: [Effect("", one.change_and_basis(old, level, "added")[0], 1)]
            for place, one in enumerate(new)
        }
        on_average = Statistic.average(new).change_and_basis(old, rule="added")[0].sign != 0
        found.append([on_average, *(joint_verdict(methods, 0.95, every) != "inconclusive" for every in (True, False))])
    print(rates := np.mean(found, axis=0))
    assert rates[0] > 0.02
    assert rates.max() < 0.075


def test_intervals_over_seeds_equal_scipys():
    first, second, third = (
        np.random.default_rng(size).normal(size=size)[-count:] for size, count in ((5, 3), (6, 3), (7, 5))
    )
    for ours, theirs in (
        (intervals.difference_of_means(first, second), stats.ttest_rel(second, first)),
        (intervals.difference_of_means(first, third), stats.ttest_ind(third, first, equal_var=False)),
        (intervals.difference_of_means(first[:1], third), stats.ttest_ind(third, first[:1])),
    ):
        assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval())


def test_auroc_equals_scikit_learns_and_its_interval_covers():
    rng, truth, covered = np.random.default_rng(0), stats.norm.cdf(1.5 / np.sqrt(2)), []
    tied = rng.integers(0, 5, 40), rng.integers(-1, 4, 25)
    assert auroc(*tied).value == pytest.approx(roc_auc_score([1] * 40 + [0] * 25, np.concatenate(tied)))
    for _ in range(TRIALS):
        found = auroc(rng.normal(1.5, 1, 60), rng.normal(0, 1, 30))
        covered.append(found.low < truth < found.high)
    assert 0.93 < np.mean(covered) < 0.975
    assert auroc(np.arange(10, 20), np.arange(10)).low == pytest.approx(0.025**0.1)
