"""Which models the engine can follow, and what it says of the others."""

import copy
import pickle

import numpy as np
import pytest
import torch
import transformers
from helpers import assert_same_logits, literal_logits, settled
from torch import nn
from torchvision.models import googlenet

from interact_ood import Game, Grid, InputError, explain, load_model
from interact_ood.engine.kernels.layer import Layer
from interact_ood.engine.running import executors

PLAYERS = Grid(4, 4).player_map(32, 32)


class Around(nn.Module):
    """Two convolutions, with some code between them."""

    def __init__(self, between):
        super().__init__()
        self.first = nn.Conv2d(3, 4, 3)
        self.second = nn.Conv2d(4, 5, 3)
        self.between = between
        self.register_buffer("kept", torch.zeros(4))

    def forward(self, x):
        return self.second(self.between(self, self.first(x).relu())).mean((2, 3))


@pytest.fixture
def image():
    return torch.randn(3, 32, 32)


@pytest.fixture
def programs(monkeypatch):
    made = []
    make_plan = executors.make_plan

    def watched(program, *arguments):
        made.append(program)
        return make_plan(program, *arguments)

    monkeypatch.setattr(executors, "make_plan", watched)
    return made


def checks_its_shape(net, x):
    if x.shape[1] != 4 or x.dim() != 4 or not x.is_floating_point():
        raise ValueError
    return x.to(net.kept.dtype)


@pytest.mark.parametrize(
    "between",
    [
        checks_its_shape,
        lambda net, x: x.view(len(x), -1).roll(1, 1).view(x.size(0), *x.shape[1:]),
        lambda net, x: torch.cat([x, x]).flip(1).split(len(x))[1],
        lambda net, x: x[:, np.array([2, 0, 1, 3])],
        lambda net, x: torch.cat([x[:, 1].unsqueeze(1) * 2, torch.unsqueeze(x[:, -1], 1), x[:, :2]], 1),
        lambda net, x: x * (channel := x[:, 1]).unsqueeze(1) + channel[:, None],
        lambda net, x: x + torch.from_numpy(np.arange(30, dtype="f")),
    ],
)
def test_sizes_and_constants_are_followed_for_any_batch(between, image):
    model = Around(between)
    assert_same_logits(
        explain(model, image, players=PLAYERS, engine="fast").logits, literal_logits(model, image, PLAYERS)
    )


def with_gradients(net, x):
    with torch.enable_grad():
        x = x.clone().requires_grad_()
        return torch.autograd.grad(x.pow(3).sum(), x)[0]


@pytest.mark.parametrize(
    ("between", "reason"),
    [
        (lambda net, x: x * 2 if x.min() >= 0 else x, "looks at values .* `__bool__`"),
        (lambda net, x: torch.from_numpy(np.sqrt(x.numpy())), "looks at values .* `numpy`"),
        (lambda net, x: torch.stack([image * 2 for image in x]), "other calls for two images"),
        (lambda net, x: x + 0 * net.kept.copy_(x[0, :, 0, 0]).sum(), "outlives the pass"),
        (lambda net, x: x * (scale := torch.ones(1)) + x * scale.add_(1), "in place after using it"),
        (with_gradients, "takes gradients"),
        (lambda net, x: x.to_sparse().to_dense(), "unusual kind of tensor"),
        (lambda net, x: x.repeat(len(x), 1, 1, 1).view(len(x) ** 2, 4, 30, 30)[: len(x)], "failed"),
    ],
)
def test_any_other_model_runs_itself_and_fast_says_why(between, reason, image):
    model = Around(between)
    result = explain(model, image, players=PLAYERS)
    assert_same_logits(result.logits, literal_logits(model, image, PLAYERS))
    assert result.engine == "dense"
    with pytest.raises(InputError, match=f"fast engine cannot be used.*{reason}"):
        explain(model, image, players=PLAYERS, engine="fast")


@pytest.mark.parametrize(
    "config",
    [
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic"),
        transformers.ConvNextConfig(num_stages=2, hidden_sizes=[8, 24], depths=[1, 1], layer_scale_init_value=1.0),
        transformers.MobileNetV2Config(depth_multiplier=0.25),
    ],
)
def test_transformers_networks_run_on_tables_to_their_logits(config, programs):
    image = torch.randn(3, 96, 96)
    config.initializer_range = 0.3
    model = settled(transformers.AutoModelForImageClassification.from_config(config), 96)
    result = explain(model, image, players=3, engine="fast")
    assert_same_logits(result.logits, explain(model, image, players=3, engine="dense").logits)
    assert not programs[0].rest[len(programs[0].steps)].floats


def test_googlenet_runs_on_tables_with_its_own_input_transform(programs):
    model = settled(googlenet(init_weights=False, transform_input=True, aux_logits=False), 48)
    image = torch.randn(3, 48, 48)
    result = explain(model, image, players=2, engine="fast")
    assert_same_logits(result.logits, explain(model, image, players=2, engine="dense").logits)
    assert not programs[0].rest[len(programs[0].steps)].floats


def test_a_first_call_without_a_rule_is_named(image):
    with pytest.raises(InputError, match="starts with a call of `instance_norm`"):
        explain(nn.Sequential(nn.InstanceNorm2d(3), Around(checks_its_shape)), image, players=2, engine="fast")


@pytest.mark.parametrize("engine", ["fast", "dense"])
@pytest.mark.parametrize("ruled_out", [[4], [2, 3, 4]])
def test_classes_that_are_ruled_out_excuse_no_error_in_the_others(image, engine, ruled_out):
    def masked(model):
        return lambda images: model(images).index_fill(1, torch.tensor(ruled_out), -1e9)

    assert explain(masked(Around(checks_its_shape)), image, players=PLAYERS, engine=engine).engine == engine
    with pytest.raises(InputError, match="is random"):
        explain(
            masked(Around(lambda net, x: x + torch.rand_like(x[:, :, :1, :1]))), image, players=PLAYERS, engine=engine
        )


def test_a_dense_block_is_never_concatenated(image, programs):
    explain(load_model("densenet100", untrained=True, device="cpu"), image, players=1, engine="fast")
    layers = [step.operation for step in programs[0].steps if isinstance(step.operation, Layer)]
    assert [layer.ending.activation.low for layer in layers if not layer.conv] == [0]  # the last BatchNorm and ReLU
    assert max(len(layer.opening.widths) for layer in layers) == 17


def test_a_plan_is_kept_while_the_players_repeat_and_a_game_can_still_be_copied(model, image, programs):
    game = Game(model, image, players=PLAYERS, engine="fast")
    first = game.explain().logits
    np.testing.assert_array_equal(game.explain().logits, first)
    assert len(programs) == 1
    for twin in (copy.deepcopy(game), pickle.loads(pickle.dumps(game))):
        np.testing.assert_array_equal(twin.explain().logits, first)
