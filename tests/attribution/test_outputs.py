"""What a model's outputs and a caller's image are taken to mean, also among threads."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
import torch
from helpers import fake_run, needs_torchscript, settled, small_run
from PIL import Image
from pytorch_ood.detector import MCD
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn import functional as F

import interact_ood
from interact_ood import Grid, InputError, explain, load_dataset, load_model

PLAYERS = Grid(count=5, shared=True)


def network(outputs=4):
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(), nn.AdaptiveAvgPool2d(2), nn.Flatten()
    return settled(nn.Sequential(*layers, nn.Linear(32, outputs)), 32)


class Then(nn.Module):
    def __init__(self, first, last):
        super().__init__()
        self.first, self.last = first, last

    def forward(self, x):
        return self.last(self.first(x))


@pytest.fixture
def far(images):
    np.save("far.npy", images.array // 2)
    return load_dataset("far.npy")


@pytest.mark.parametrize(
    "activation",
    [
        nn.Softmax(1),
        nn.LogSoftmax(1),
        nn.Sigmoid(),
        nn.LogSigmoid(),
        lambda z: F.log_softmax(z, dim=-1),
        lambda z: z.softmax(1).log(),
        lambda z: z.log_softmax(1).exp(),
        torch.special.expit,
    ],
)
def test_a_final_activation_changes_no_score(activation, images, far, tables_always_pay):
    plain, image = network(), torch.randn(3, 32, 32)
    models = plain, Then(plain, activation).eval()
    first, second = (explain(model, image, players=PLAYERS, reward="energy").values for model in models)
    np.testing.assert_allclose(first, second, atol=1e-5)
    loaded = (load_model(model, input_size=32) for model in models)
    first, second = (interact_ood.evaluate(one, images, far, score="energy", progress=False).arrays for one in loaded)
    np.testing.assert_allclose(first["energy on far"], second["energy on far"], atol=1e-5)
    raw = explain(models[1], image, players=PLAYERS, reward="logit", target=2).values[-1]
    assert raw == pytest.approx(models[1](image[None])[0, 2].item(), abs=1e-5)


def test_log_probabilities_that_cannot_be_undone_have_no_energy():
    model = Then(network(), lambda z: z - z.logsumexp(1, keepdim=True))
    with pytest.raises(InputError, match="log-probabilities"):
        explain(model, torch.randn(3, 32, 32), players=PLAYERS, reward="energy")


def test_one_logit_predicts_by_its_sign(images):
    model = load_model(network(1), input_size=32)
    inputs = torch.tensor(model.preprocessing.normalise(images.array)).float()
    model.network[-1].bias.data -= model(inputs).mean().item()
    logits = model(inputs).detach().numpy()[:, 0]
    np.savez("two.npz", images=images.array, labels=(logits > 0).astype(int))
    assert interact_ood.evaluate(model, load_dataset("two.npz"), progress=False).facts["accuracy"] == 1
    with pytest.warns(UserWarning, match="one output.*reward='logit'"):
        run = small_run(model, images)
    np.testing.assert_array_equal(run.column("predicted"), logits > 0)
    np.testing.assert_allclose(run.column("values")[:, -1], np.abs(logits), atol=1e-5)


@pytest.mark.parametrize("reward", ["logit", "log-odds"])
def test_a_lone_output_is_its_own_score_only_under_the_reward_logit(reward, images, far):
    model = load_model(network(1), input_size=32)
    inside, outside = (small_run(model, one, f"{one.name}.h5", reward=reward) for one in (images, far))
    found = interact_ood.compare_ood(inside, far=outside)["orders"]["score_auroc"][-1]
    scores = np.concatenate([run.column("logits")[:, -1, 0] for run in (inside, outside)])
    ranking = scores if reward == "logit" else np.abs(scores)  # the energy of a lone logit grows with its size
    assert found.value == pytest.approx(roc_auc_score([1] * 12 + [0] * 12, ranking))


@pytest.mark.parametrize("wrap", [nn.DataParallel, nn.Sequential, lambda model: lambda x: model(x)])
def test_a_wrapper_keeps_the_baseline_and_the_fast_engine(wrap, model, tables_always_pay):
    image = torch.randn(3, 32, 32)
    plain = explain(model, image, players=PLAYERS)
    wrapped = explain(wrap(model), image, players=PLAYERS)
    np.testing.assert_allclose(wrapped.values, plain.values, atol=1e-5)
    assert plain.engine == wrapped.engine == "fast"


def test_a_picture_gets_the_models_preprocessing_or_a_message(model, images):
    expected = explain(model, torch.tensor(model.preprocessing.normalise(images[0])), players=PLAYERS).values
    Image.fromarray(images[0]).save("a.png")
    for picture in (images[0], Image.fromarray(images[0]), "a.png"):
        np.testing.assert_allclose(explain(model, picture, players=PLAYERS).values, expected, atol=1e-5)
        with pytest.raises(InputError, match="image is a picture"):
            explain(network(), picture)
    with pytest.raises(InputError, match=r"\(H, W, C\)"):
        explain(model, torch.rand(32, 32, 3))


@pytest.mark.parametrize("shared", [True, False])
def test_threads_get_what_one_thread_gets(shared, tables_always_pay):
    model, pictures = network().train(), torch.randn(24, 3, 32, 32)
    expected = [explain(model, picture, players=PLAYERS) for picture in pictures]
    before, models = deepcopy(model.state_dict()), [model if shared else deepcopy(model) for _ in pictures]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda one, picture: explain(one, picture, players=PLAYERS), models, pictures))
    np.testing.assert_allclose([one.values for one in found], [one.values for one in expected], atol=1e-5)
    assert {one.engine for one in found} == {"fast"} and all(module.training for module in model.modules())
    torch.testing.assert_close(model.state_dict(), before)


@pytest.mark.parametrize(
    "last", [lambda z: 1 / (1 + torch.exp(-z)), lambda z: z.exp() / z.exp().sum(1, True), lambda z: 100 * z.softmax(1)]
)
def test_probabilities_whose_logits_cannot_be_read_are_refused(last, images, far):
    model, image = Then(network(), last), torch.randn(3, 32, 32)
    with pytest.raises(InputError, match=r"are probabilities.*reward='logit'"):
        explain(model, image, players=PLAYERS)
    raw = explain(model, image, players=PLAYERS, reward="logit", target=1).values[-1]
    assert raw == pytest.approx(model(image[None])[0, 1].item(), rel=1e-4)
    loaded = load_model(model, input_size=32)
    for score in ("msp", "gen", "odin"):
        with pytest.raises(InputError, match="are probabilities"):
            interact_ood.evaluate(loaded, images, far, score=score, progress=False)
    assert interact_ood.evaluate(loaded, images, progress=False).facts["accuracy"] is not None


@needs_torchscript
def test_a_lone_probability_behind_a_script_gives_no_accuracy():
    model = torch.jit.script(nn.Sequential(network(1), nn.Sigmoid()))
    with pytest.raises(InputError, match="are probabilities"):
        interact_ood.evaluate(model, (torch.randn(8, 3, 32, 32), torch.arange(8) % 2), progress=False)


def test_outputs_that_may_be_logits_but_are_never_negative_get_a_warning():
    model, image = Then(network(), F.softplus), torch.randn(3, 32, 32)
    with pytest.warns(UserWarning, match="outputs is negative"):
        result = explain(model, image, players=PLAYERS, reward="energy")
    assert result.values[-1] == pytest.approx(model(image[None]).logsumexp(1).item(), abs=1e-5)


@pytest.mark.filterwarnings("ignore:The model has one output")
@pytest.mark.parametrize(
    ("reward", "formula"), [("energy", lambda z: np.log(2 * np.cosh(z / 2))), ("max-logit", lambda z: np.abs(z) / 2)]
)
def test_a_lone_logits_energy_favours_neither_class(reward, formula, images):
    model = load_model(network(1), input_size=32)
    inputs = torch.tensor(model.preprocessing.normalise(images.array)).float()
    model.network[-1].bias.data -= model(inputs).mean().item()
    expected = formula(model(inputs).detach().double().numpy()[:, 0])
    np.testing.assert_allclose(small_run(model, images, reward=reward).column("values")[:, -1], expected, atol=1e-5)
    assert explain(model, inputs[0], players=2, reward=reward).values[-1] == pytest.approx(expected[0], abs=1e-5)
    derived = explain(model, inputs[0], players=2).with_reward(reward)
    assert derived.values[-1] == pytest.approx(expected[0], abs=1e-5)


def test_a_stored_energy_of_a_lone_logit_opens_but_is_not_compared_with_todays():
    logits = np.random.default_rng(0).normal(size=(6, 8, 1))
    old, new = (fake_run(f"{reward}.h5", logits, reward=reward) for reward in ("energy", "centred-energy"))
    np.testing.assert_allclose(old.column("values"), np.logaddexp(0, logits[..., 0]))
    with pytest.raises(InputError, match="cannot be compared"):
        interact_ood.compare(old, new)


@pytest.mark.filterwarnings("ignore:The model ends in a sigmoid")
@pytest.mark.parametrize(
    ("reward", "formula"),
    [
        ("log-odds", lambda p: torch.logit(p[:, 2])),
        ("probability", lambda p: p[:, 2]),
        ("msp", lambda p: torch.logit(p.amax(1))),
    ],
)
def test_a_sigmoid_for_each_class_is_no_softmax(reward, formula, images):
    model = load_model(nn.Sequential(network(), nn.Sigmoid()), input_size=32)
    inputs = torch.tensor(model.preprocessing.normalise(images.array)).float()
    expected = formula(model(inputs).detach().double())
    whole = explain(model, inputs[0], players=2, reward=reward, target=2).values[-1]
    assert whole == pytest.approx(expected[0].item(), abs=1e-5)
    small_run(model, images, reward=reward, target=2)
    np.testing.assert_allclose([one.values[-1] for one in interact_ood.open_run("run.h5")], expected, atol=1e-5)


def test_a_models_own_method_keeps_its_baseline(model):
    image = torch.randn(3, 32, 32)
    whole, method = (explain(one, image, players=PLAYERS).values for one in (model, model.forward))
    np.testing.assert_allclose(method, whole, atol=1e-4)


@pytest.mark.filterwarnings("error")
def test_logits_that_are_all_positive_on_one_image_get_no_warning():
    linear = nn.Sequential(nn.Flatten(), nn.Linear(192, 3, bias=False))
    nn.init.uniform_(linear[1].weight, 0.5, 1)
    result = interact_ood.explain(linear, torch.ones(3, 8, 8), players=8, baseline=0.5)
    assert result.logits.min() > 0
    result.with_reward("energy")


@pytest.mark.filterwarnings("ignore")
def test_captum_takes_a_sigmoid_for_each_class_too():
    plain, inputs = network(), torch.randn(1, 3, 32, 32)
    method = interact_ood.HarsanyiAttribution(nn.Sequential(plain, nn.Sigmoid()), reward="log-odds")
    found = method.attribute(inputs, target=2, feature_mask=torch.zeros(1, 1, 32, 32, dtype=torch.long))
    assert found[0, 0, 0, 0].item() == pytest.approx((plain(inputs) - plain(0 * inputs))[0, 2].item(), abs=1e-5)


def test_runs_of_probabilities_are_compared_without_the_controls_that_need_logits(images):
    models = [load_model(nn.Sequential(network(), nn.Softmax(1)), input_size=32) for _ in range(2)]
    runs = [small_run(one, images, f"{at}.h5", reward="logit", target=0) for at, one in enumerate(models)]
    plain = [small_run(load_model(network(), input_size=32), images, f"plain {at}.h5") for at in range(2)]
    tables = [str([table.rows for table in interact_ood.compare(*pair).tables.values()]) for pair in (runs, plain)]
    assert ["centred" in text for text in tables] == [False, True]


@pytest.mark.parametrize("kind", ["MCD", "noisy"])
def test_a_random_score_is_named_as_the_cause(kind):
    model = network()
    inputs = torch.randn(2, 3, 32, 32)
    noisy = interact_ood.Score(lambda logits: logits[:, 0] + torch.rand(len(logits)), "logits", name="noisy")
    score = MCD(model) if kind == "MCD" else noisy
    with pytest.raises(InputError, match=f"{kind} is random"):
        explain(model, inputs[0], players=2, reward=score)
    with pytest.raises(InputError, match=f"{kind} is random"):
        small_run(model, inputs, reward=score)
