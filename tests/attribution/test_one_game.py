"""The same arguments give the same game in `explain`, `Game`, `attribute`, `why` and the Captum class."""

import numpy as np
import pytest
import torch
from helpers import settled, small_run
from torch import nn

import interact_ood
from interact_ood import Game, Grid, HarsanyiAttribution, InputError, LabelMap, Score, Superpixels, explain, load_model
from interact_ood.attribution.summary import baseline_text
from interact_ood.models.method_networks import T2FNormNet

pytestmark = pytest.mark.filterwarnings("ignore")

SIZE = 16
CLASSES = ["ant", "bee", "cat"]
STATISTICS = {"mean": (0.4, 0.5, 0.6), "std": (0.2, 0.25, 0.3)}


def layers():
    return [nn.Conv2d(3, 4, 3), nn.Tanh(), nn.AdaptiveAvgPool2d(2), nn.Flatten()]


def network(outputs=3):
    return settled(nn.Sequential(*layers(), nn.Linear(16, outputs)), SIZE)


def loaded(module):
    return load_model(module, input_size=SIZE, classes=CLASSES, **STATISTICS)


def t2fnorm():
    return loaded(T2FNormNet(nn.Sequential(*layers()), 16, 3, tau=0.5))


def photos(rng):
    """Return pictures that the model resizes and crops."""
    return rng.integers(0, 256, (24, 20, 28, 3), dtype=np.uint8)


def normalised(rng):
    return rng.normal(size=(24, 3, SIZE, SIZE)).astype(np.float32)


def fractions(rng):
    return rng.random((24, 3, SIZE, SIZE), dtype=np.float32)


def stripes(height, width):
    return np.repeat(np.arange(height)[:, None] * 4 // height, width, axis=1)


def spread(features):
    return features.std(dim=1)


SUBJECTS = [
    (lambda: loaded(network()), photos),
    (lambda: loaded(network()), normalised),
    (t2fnorm, photos),
    (lambda: loaded(nn.Sequential(network(), nn.Sigmoid())), photos),
    (network, normalised),
    (network, fractions),
    (lambda: network(1), normalised),
]
PLAYERS = [
    lambda seed, shape: 4,
    lambda seed, shape: Grid(4, 5, seed=seed),
    lambda seed, shape: Grid(4, 3, seed=seed, shared=True),
    lambda seed, shape: Grid(3, "all"),
    lambda seed, shape: LabelMap(stripes(*shape), 3, seed=seed),
    lambda seed, shape: stripes(SIZE, SIZE),
    lambda seed, shape: Superpixels(6),
]
BASELINES = [None, "blur", "black", (128, 128, 128), "#3070f0", 0.5, np.linspace(-1, 1, 768).reshape(3, SIZE, SIZE)]
SCORES = ["energy", "max-logit", "msp", "own", "knn", "odin", Score(spread, "features")]
CLASS_REWARDS = ["log-odds", "logit", "centred-logit", "probability"]


def assert_same_game(result, expected):
    np.testing.assert_array_equal(result.players, expected.players)
    np.testing.assert_array_equal(result.image, expected.image)
    np.testing.assert_array_equal(getattr(result, "coalitions", 0), getattr(expected, "coalitions", 0))
    np.testing.assert_allclose(result.values, expected.values, rtol=1e-5, atol=1e-6)
    assert (result.reward, result.target, result.predicted) == (expected.reward, expected.target, expected.predicted)


def random_case(number, rewards):
    """Return a model, its images and a game's arguments. Any seven cases in a row have every choice of each list."""
    rng = np.random.default_rng(number)
    orders = np.random.default_rng(number // 7).permuted(np.tile(np.arange(7), (4, 1)), axis=1)
    subject, players, baseline, reward = orders[:, number % 7]
    make_model, make_images = SUBJECTS[subject]
    images = make_images(rng)
    shape = images.shape[1:3] if images.dtype == np.uint8 else (SIZE, SIZE)
    arguments = {
        "players": PLAYERS[players](int(rng.integers(100)), shape),
        "baseline": BASELINES[baseline],
        "reward": rewards[reward % len(rewards)],
        "training_images": make_images(rng),
        "k": 3,
    }
    return make_model(), images, arguments, rng


@pytest.mark.parametrize("number", range(42))
def test_explain_game_and_attribute_agree(number):
    model, images, arguments, rng = random_case(number, SCORES if number // 7 % 2 else CLASS_REWARDS)
    targets = [None, "predicted", 0, 1, "1", *(["cat"] if hasattr(model, "classes") else [])]
    arguments["target"] = targets[rng.integers(len(targets))]
    arguments["background"] = str(rng.choice(["keep", "mask"]))
    always_sampled = getattr(arguments["players"], "count", None) == "all" or type(arguments["players"]) is Superpixels
    sampling = {}
    if always_sampled or rng.random() < 0.4:
        sampling = {"budget": 64, "keep": float(rng.choice([0.5, 0.9])), "seed": int(rng.integers(100))}

    stored = interact_ood.attribute(model, images[:1], "run.h5", progress=False, **arguments, **sampling)[0]
    assert np.ptp(stored.values) > 0
    assert_same_game(explain(model, images[0], **arguments, **sampling), stored)
    game = Game(model, images[0], **arguments)
    assert_same_game(game.sample(**sampling) if sampling else game.explain(), stored)
    if sampling:
        np.testing.assert_allclose(game(stored.coalitions), stored.values, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("number", range(100, 121))
def test_a_case_of_why_is_the_same_game(number):
    model, images, arguments, rng = random_case(number, SCORES)
    arguments |= {"budget": 64, "keep": float(rng.choice([0.5, 0.9])), "seed": int(rng.integers(100))}
    stored = interact_ood.attribute(model, images[:1], "run.h5", progress=False, **arguments)[0]
    assert_same_game(explain(model, images[0], **arguments), stored)

    score = arguments.pop("reward")
    (case,) = interact_ood.why(model, images, score=score, image=images[:1], progress=False, **arguments).cases
    assert_same_game(case.result, stored)
    assert case.score == pytest.approx(stored.values[1], rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("reward", ["logit", "log-odds", "probability", "energy", "msp"])
@pytest.mark.parametrize("subject", [1, 2, 3, 6])
def test_captum_plays_the_same_game(subject, reward):
    model = SUBJECTS[subject][0]()
    inputs = torch.randn(1, 3, SIZE, SIZE)
    regions = stripes(SIZE, SIZE)
    method = HarsanyiAttribution(model, reward=reward)
    is_lone = subject == 6  # whose only output is that of class 1
    method.attribute(inputs, 0.25, 0 if is_lone else 1, feature_mask=torch.tensor(regions)[None, None])
    expected = explain(model, inputs[0], players=regions, baseline=0.25, reward=reward, target=1)
    np.testing.assert_allclose(method.explanations[0].values, expected.values, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("baseline", "shown"),
    [
        ((255, 0, 51), [3, -2, -4 / 3]),
        (torch.zeros(3), [-2, -2, -2]),
        ("white", [3, 2, 4 / 3]),
        (128, [128] * 3),
        (np.array([1.0, 2, 3])[:, None, None], [1, 2, 3]),
    ],
)
def test_three_numbers_are_a_colour_and_any_other_array_is_an_input(baseline, shown):
    channel_means = loaded(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()))
    result = explain(channel_means, torch.randn(3, SIZE, SIZE), players=Grid(1), baseline=baseline, reward="logit")
    np.testing.assert_allclose(result.logits[0], shown, atol=1e-5)


def test_a_run_knows_its_baseline_in_the_input_space():
    model = loaded(network())
    images = photos(np.random.default_rng(0))[:2]
    assert baseline_text(small_run(model, images, baseline=0.5)) == "0.5 in the input space"
    assert small_run(model, images, baseline=np.full((3, SIZE, SIZE), 0.5)).computed == 0
    small_run(model, images, "array.h5", baseline=BASELINES[-1])
    assert small_run(model, images, "array.h5", baseline=BASELINES[-1].copy()).computed == 0
    for path, other in (("run.h5", 0.25), ("array.h5", -BASELINES[-1])):
        with pytest.raises(InputError, match="holds other work"):
            small_run(model, images, path, baseline=other)
