import re
from pathlib import Path

import numpy as np
import pytest
from helpers import fake_run, random_logits
from scipy import special, stats

from interact_ood import InputError, compare
from interact_ood.interactions import harsanyi_dividends, order_share, order_strength


def control(report, name):
    return report["controls"].where(control=name).rows[0]


def test_a_rougher_model_has_more_high_order_share_under_every_real_control():
    smooth, rough = fake_run("smooth.h5", random_logits(0)), fake_run("rough.h5", random_logits(0, rough=1))
    report = compare(smooth, "rough.h5")
    (row,) = report["verdicts"].rows
    difference = rough.order_share() - smooth.order_share()
    assert (row["high_change"].value, row["low_change"].value) == pytest.approx((difference[5:].sum(), difference[1]))
    assert [row["verdict"], *(control(report, c)["verdict"] for c in ("centred logit", "common scale"))] == [
        "holds"
    ] * 3
    assert report["walsh"]["change"][1].sign == 1
    assert "about these checkpoints" in str(report)


def printed_rows(report):
    """The cells of each printed line that has a verdict."""
    lines = [re.split(r" {2,}", line.strip()) for line in str(report).splitlines()]
    return [cells for cells in lines if {"holds", "fails", "inconclusive"} & set(cells)]


def in_points(change):
    return f"{100 * change.value:+.1f} [{100 * change.low:+.1f}, {100 * change.high:+.1f}]"


def test_every_printed_verdict_stands_beside_its_own_numbers_however_many_methods_there_are():
    levels = (0.1, 0.001, 0.01, 0.09, 0.1, 0.11, 0.3, 1, 3)
    report = compare(
        {f"m{seed}": fake_run(f"{seed}.h5", random_logits(seed, rough=r)) for seed, r in enumerate(levels)}
    )
    controls = [report["controls"].where(control=name).rows for name in ("centred logit", "common scale")]
    rows = [*report["verdicts"].rows, *controls[0], *controls[1]]
    assert len(rows) == 24 and {row["verdict"] for row in rows} == {"holds", "fails", "inconclusive"}
    for row, cells in zip(rows, printed_rows(report), strict=True):
        method, large, small, verdict, *needed = cells[cells.index(row["method"]) :]
        assert [large, small, verdict] == [in_points(row["high_change"]), in_points(row["low_change"]), row["verdict"]]
        if "would take" in row["outlook"]:
            assert f"would take {needed[0]} to decide" in row["outlook"], method
        else:
            assert needed == (["more may not help"] if verdict == "inconclusive" else []), method


def test_only_the_log_odds_are_called_the_papers_measure():
    for reward, name in (("log-odds", "papers' measure"), ("energy", "energy")):
        report = compare(*(fake_run(f"{reward}{seed}.h5", random_logits(seed), reward=reward) for seed in range(2)))
        assert report.answer[0].startswith(f"By the {name},") and printed_rows(report)[0][0] == name


def test_programs_get_the_words_that_people_read():
    report = compare(fake_run("rough.h5", random_logits(0, rough=1)), fake_run("smooth.h5", random_logits(0)))
    assert report["verdicts"]["verdict"] == ["fails"]
    exports = [report.save(file)[0].read_text() for file in ("out.json", "out.csv", "out.tex")]
    assert all("fails" in text for text in (str(report), report._repr_html_(), *exports))
    assert report["controls"]["control"] == ["centred logit", "common scale", "additive fit", "summed shares"]
    assert set(report["ratios"]["reading"]) == {"the reward", "centred logit", "common scale"}
    for word in (*report["controls"]["control"], *report["ratios"]["reading"]):
        assert word in report.details()


@pytest.mark.parametrize("factor", [4, 3])
def test_scaled_logits_shift_the_plain_profile_but_not_the_scale_free_ones(factor):
    logits = random_logits(0, 40, rough=0.003, classes=10).astype(np.float32)
    report = compare(fake_run("a.h5", logits), fake_run("b.h5", logits * factor))
    assert report["verdicts"]["verdict"] == ["holds"]
    assert control(report, "additive fit")["verdict"] == "holds"
    for name in ("centred logit", "common scale"):
        row = control(report, name)
        assert row["verdict"] == "inconclusive"
        assert (row["high_change"].value, row["low_change"].value) == pytest.approx((0, 0), abs=1e-6)
    assert "may come from the size" in report.findings[0]
    assert "b relies on larger groups" in report.answer[0] and "Both are inconclusive for b" in report.answer[1]


def test_a_control_that_contradicts_the_verdict_is_named():
    smooth, rough = (random_logits(0, 40, rough=level, classes=10) for level in (0.001, 0.002))
    report = compare(fake_run("a.h5", 4 * smooth), fake_run("b.h5", rough / 4))
    assert (report["verdicts"]["verdict"], control(report, "centred logit")["verdict"]) == (["fails"], "holds")
    assert "By the centred logit, the claim holds" in report.findings[0]
    assert "b relies on smaller groups" in report.answer[0] and "larger groups" in report.answer[1]


def test_controls_equal_their_literal_definitions():
    old, new = random_logits(0, 3), 2 * random_logits(1, 3, rough=0.5)
    report = compare(fake_run("a.h5", old, target=1), fake_run("b.h5", new, target=1))
    design = np.c_[np.ones(64), np.arange(64)[:, None] >> np.arange(6) & 1]

    def centred(z):
        return z - z.mean(axis=-1, keepdims=True)

    def log_odds(z):
        return special.logit(special.softmax(z, axis=-1)[..., 1])

    def high(values, weights=1):
        return order_share(np.mean([order_strength(harsanyi_dividends(v)) for v in values], axis=0) * weights)[5:].sum()

    def fitted(logits):
        return np.array([design @ np.linalg.lstsq(design, z)[0] for z in logits])

    def at_three(logits):
        return 3 * logits / centred(logits).std(axis=(1, 2), keepdims=True)

    counts = special.comb(6, range(7))
    expected = {
        "centred logit": high(centred(new)[..., 1]) - high(centred(old)[..., 1]),
        "common scale": high(log_odds(at_three(new))) - high(log_odds(at_three(old))),
        "additive fit": high(log_odds(fitted(new))) - high(log_odds(fitted(old))),
        "summed shares": high(log_odds(new), counts) - high(log_odds(old), counts),
    }
    assert {name: control(report, name)["high_change"].value for name in expected} == pytest.approx(expected, abs=1e-6)


def banerjee(changes, level):
    """The interval for the mean of a (seeds, images) table of changes, from its two-way analysis of variance."""
    n_seeds, n_images = changes.shape
    residuals = changes - changes.mean(0) - changes.mean(1, keepdims=True) + changes.mean()
    chance = (residuals**2).sum() / (n_seeds - 1) / (n_images - 1) / changes.size
    by_seed, by_image = stats.sem(changes.mean(1)), stats.sem(changes.mean(0))
    t_seeds, t_images = stats.t.ppf((1 + level) / 2, [n_seeds - 1, n_images - 1])
    half = max(np.hypot(t_seeds * by_seed, t_images * np.sqrt(max(0, by_image**2 - chance))), t_images * by_image)
    return changes.mean(), half


def test_seeds_get_an_interval_that_holds_their_t_interval_and_methods_a_correction():
    groups = {
        name: [fake_run(f"{name}{seed}.h5", random_logits(seed, rough=rough)) for seed in range(3)]
        for name, rough in (("ce", 0.1), ("oe", 0.3), ("dal", 0.11))
    }
    report = compare(groups, controls=False)
    old, new = ([run.order_share()[5:].sum() for run in groups[name]] for name in ("ce", "oe"))
    change = report["verdicts"].where(method="oe")["high_change"][0]
    low, high = stats.ttest_rel(new, old).confidence_interval(0.975)
    assert change.value == pytest.approx((low + high) / 2) and change.low <= low + 1e-9
    assert "97.5% intervals over seeds and images" in str(report) and "these checkpoints" not in report.details()
    with pytest.raises(InputError, match="same weights"):
        compare([groups["ce"][0]] * 2, groups["oe"])


def test_the_log_ratio_and_the_average_method_equal_an_analysis_of_variance():
    groups = {
        name: [fake_run(f"{name}{seed}.h5", random_logits(seed, rough=rough)) for seed in range(3)]
        for name, rough in (("ce", 0.1), ("oe", 0.3), ("dal", 0.03))
    }

    def log_ratio(run):
        return [np.log(one.order_strength()[5:].sum() / one.order_strength()[1]) for one in run]

    report, (ce, oe, dal) = compare(groups), (np.array(list(map(log_ratio, runs))) for runs in groups.values())
    alone = report["ratios"].where(reading="the reward", method="oe")["change"][0]
    assert (alone.value, alone.high - alone.value) == pytest.approx(banerjee(oe - ce, 0.975), rel=0.05)
    (row,) = report["together"].where(reading="the reward", measure="log ratio").rows
    effect = row["effect"]
    assert (effect.value, effect.high - effect.value) == pytest.approx(banerjee((oe + dal) / 2 - ce, 0.95), rel=0.05)
    assert report["together"].where(reading="centred logit", measure="log ratio")["every"] == ["fails"]


def test_a_group_may_be_a_generator_of_paths():
    for name, rough in (("ce", 0.1), ("oe", 0.3)):
        for seed in range(2):
            fake_run(f"{name}{seed}.h5", random_logits(seed, rough=rough))
    report = compare({name: Path().glob(f"{name}?.h5") for name in ("ce", "oe")}, controls=False)
    assert report.facts["seeds"] == {"ce": 2, "oe": 2}


def test_runs_are_paired_on_their_common_images():
    logits = random_logits(0)
    report = compare(fake_run("a.h5", logits[:9]), fake_run("b.h5", logits[4:], first=4))
    assert report.facts["n_images"] == 5
    assert report["verdicts"]["high_change"][0].high == 0
    with pytest.raises(InputError, match="no image in common"):
        compare("a.h5", fake_run("c.h5", logits, first=100))


def test_only_images_that_every_model_gets_right_can_be_kept():
    old, new = random_logits(0, 40), random_logits(1, 40)
    report = compare(fake_run("a.h5", old), fake_run("b.h5", new), only_correct=True)
    assert report.facts["n_images"] == ((old[:, -1].argmax(1) == 0) & (new[:, -1].argmax(1) == 0)).sum()
    with pytest.raises(InputError, match="not known to be"):
        compare("a.h5", fake_run("c.h5", new, labels=[-1] * 40), only_correct=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": "logit"}, "reward logit, not log-odds.*same `reward` for"),
        ({"players": {"count": 6, "seed": 1}}, "players seed 1.*same `players` for"),
        ({"baseline": "blur"}, "mask blur.*same `baseline` for"),
        ({"background": "mask"}, "background mask, not keep.*same `background` for"),
    ],
)
def test_unlike_runs_are_refused_with_the_difference(change, message):
    with pytest.raises(InputError, match=message):
        compare(fake_run("a.h5", random_logits(0)), fake_run("b.h5", random_logits(1), **change))


def test_a_compact_run_keeps_the_controls_that_need_no_logits():
    report = compare(fake_run("a.h5", random_logits(0)), fake_run("b.h5", random_logits(1), compact=True))
    assert (report["controls"]["control"], len(report["walsh"].rows)) == (["summed shares"], 2)
    assert "without `compact`" in " ".join(str(report).split())
