import numpy as np
import pytest
from scipy import special

from interact_ood import InputError
from interact_ood.games.rewards import REWARDS, reward_values


@pytest.mark.parametrize("reward", REWARDS)
def test_rewards_equal_scipys(reward):
    single = np.random.default_rng(0).normal(0, 2, (1200, 1000)).astype(np.float32)
    logits = single.astype(np.float64)
    probabilities = special.softmax(logits, axis=1)
    expected = {
        "log-odds": special.logit(probabilities[:, 2]),
        "logit": logits[:, 2],
        "centred-logit": logits[:, 2] - logits.mean(axis=1),
        "probability": probabilities[:, 2],
        "energy": special.logsumexp(logits, axis=1),
        "max-logit": logits.max(axis=1),
        "msp": probabilities.max(axis=1),
        "sigmoid": special.expit(logits[:, 2]),
        "centred-energy": special.logsumexp(logits - logits.mean(axis=1, keepdims=True), axis=1),
        "centred-max-logit": (logits - logits.mean(axis=1, keepdims=True)).max(axis=1),
    }
    np.testing.assert_allclose(reward_values(single, reward, 2), expected[reward], rtol=1e-10)


def test_log_odds_do_not_saturate():
    logits = np.array([[200, 0, 0]], dtype=np.float32)
    assert reward_values(logits, "log-odds", 0)[0] == pytest.approx(200 - np.log(2), abs=1e-12)
    assert reward_values(logits, "log-odds", 1)[0] == pytest.approx(-200, abs=1e-12)


def test_a_lone_logit_is_its_own_log_odds():
    logits = np.array([[-3.0], [2.0]])
    np.testing.assert_allclose(reward_values(logits, "log-odds", 1), [-3, 2])
    np.testing.assert_allclose(reward_values(logits, "log-odds", 0), [3, -2])
    np.testing.assert_allclose(reward_values(logits, "probability", 1), special.expit([-3, 2]))


@pytest.mark.parametrize(("reward", "target", "message"), [("logodds", 0, "'log-odds'"), ("logit", -1, "0 to 2")])
def test_bad_requests_are_named(reward, target, message):
    with pytest.raises(InputError, match=message):
        reward_values(np.zeros((1, 3)), reward, target)
