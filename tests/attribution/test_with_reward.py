"""A result under another reward is what a new game gives, or is refused."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import small_run
from torch import nn

from interact_ood import Grid, InputError, explain, load_model, open_run
from interact_ood.games.rewards import OOD_SCORES, REWARDS
from interact_ood.models.method_networks import T2FNormNet

pytestmark = pytest.mark.filterwarnings("ignore:The model (ends in|has one output)")

IMAGES = torch.randn(1, 3, 4, 4, generator=torch.Generator().manual_seed(0))
PLAYERS = Grid(2, 4)
OF_A_CLASS = set(REWARDS) - set(OOD_SCORES)


def loaded(network, **options):
    return load_model(network, input_size=4, mean=[0.5] * 3, std=[0.25] * 3, **options)


def linear(outputs, *last):
    return loaded(nn.Sequential(nn.Flatten(), nn.Linear(48, outputs), *last))


def t2fnorm(**options):
    return loaded(T2FNormNet(nn.Sequential(nn.Flatten(), nn.Linear(48, 6)), 6, 4), **options)


def declared_multi_label():
    network = nn.Sequential(nn.Flatten(), nn.Linear(48, 4))
    network.config = SimpleNamespace(problem_type="multi_label_classification")
    return loaded(network)


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("budget", [None, 64])
@pytest.mark.parametrize(
    ("make_model", "first_reward", "refused"),
    [
        (t2fnorm, "log-odds", set(OOD_SCORES)),
        (t2fnorm, "energy", OF_A_CLASS),
        (lambda: t2fnorm(logits="scoring"), "energy", set()),
        (lambda: t2fnorm(logits="classifying"), "log-odds", set()),
        (declared_multi_label, "energy", set()),
        (lambda: linear(4, nn.Sigmoid()), "probability", {"logit"}),
        (lambda: linear(4, nn.Sigmoid()), "logit", set(REWARDS) - {"logit"}),
        (lambda: linear(1), "log-odds", set()),
    ],
)
def test_another_reward_is_that_of_a_new_game_or_is_refused(make_model, first_reward, refused, budget, stored):
    model = make_model()
    options = {"players": PLAYERS, "budget": budget, "target": 1, "engine": "dense"}

    def play(reward):
        if stored:
            return open_run(small_run(model, IMAGES, f"{reward}.h5", reward=reward, **options).path)[0]
        return explain(model, IMAGES[0], reward=reward, **options)

    result = play(first_reward)
    for reward in ("log-odds", "logit", "probability", "energy", "max-logit", "msp"):
        if reward in refused:
            with pytest.raises(InputError, match=f"reward='{reward}'"):
                result.with_reward(reward)
        else:
            np.testing.assert_allclose(result.with_reward(reward).values, play(reward).values, atol=1e-5)


def test_a_multi_label_probability_is_its_own_sigmoid():
    model = declared_multi_label()
    result = explain(model, IMAGES[0], players=PLAYERS, reward="energy").with_reward("probability", 2)
    assert result.values[-1] == pytest.approx(model(IMAGES)[0, 2].sigmoid().item(), abs=1e-6)


def test_a_run_of_a_model_that_ends_in_a_sigmoid_takes_the_log_odds_from_its_logits():
    model = linear(4, nn.Sigmoid())
    small_run(model, IMAGES, players=PLAYERS, reward="probability", target=2)
    with pytest.warns(UserWarning, match="from the same logits"):
        run = small_run(model, IMAGES, players=PLAYERS, reward="log-odds", target=2)
    assert run.computed == 0
    assert run[0].values[-1] == pytest.approx(model(IMAGES)[0, 2].logit().item(), abs=1e-5)
