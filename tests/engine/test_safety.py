"""Whatever the model does, the numbers are its own and it comes back as it was."""

import copy
from collections import namedtuple
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import assert_same_logits, literal_logits, needs_torchscript, settled
from torch import nn
from torch.nn import functional as F

from interact_ood import Grid, InputError, explain

PLAYERS = Grid(4, 4).player_map(12, 12)


class Net(nn.Module):
    def __init__(self, finish=lambda logits: logits):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)
        self.norm = nn.BatchNorm2d(4)
        self.drop = nn.Dropout()
        self.second = nn.Conv2d(4, 4, 3)
        self.head = nn.Linear(4, 3)
        self.finish = finish

    def forward(self, x, extra=False):
        batch = x.size(0)
        self.last = self.second(self.drop(self.norm(self.conv(x)).relu())).tanh()
        pooled = F.avg_pool2d(self.last, self.last.size()[3]).view(batch, -1)
        return pooled if extra else self.finish(self.head(pooled))


@pytest.fixture
def image():
    return torch.randn(3, 12, 12)


def assert_exact(model, image, engine, plain=None):
    result = explain(model, image, players=PLAYERS, noise_floor=True)
    assert result.engine == engine, result.fallback
    assert_same_logits(result.logits, literal_logits(plain or model, image, PLAYERS))
    return result


Pair = namedtuple("Pair", "features logits")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda z: (z, z * 2),
        lambda z: [z],
        lambda z: {"features": z * 2, "logits": z},
        lambda z: {"scores": z},
        lambda z: Pair(z * 2, z),
        lambda z: SimpleNamespace(logits=z),
        lambda z: z[:, :, None, None],
        lambda z: z.squeeze(),
    ],
)
def test_logits_are_found_in_any_usual_output(wrap, image):
    plain = settled(Net(), 12)
    wrapped = copy.deepcopy(plain)
    wrapped.finish = wrap
    assert_same_logits(explain(wrapped, image, players=PLAYERS).logits, literal_logits(plain, image, PLAYERS))


@pytest.mark.parametrize(
    ("finish", "message"),
    [
        (lambda z: {"a": z, "b": z}, "name the one"),
        (lambda z: z.argmax(1), "floating-point logits"),
        (lambda z: z[:, :, None].expand(-1, -1, 2), r"\(batch, classes\)"),
        (lambda z: z * torch.nan, "NaN"),
        (lambda z: F.dropout(z, 0.5, training=True), "different logits"),
        (lambda z: z - z.mean(0), "different logits"),
    ],
)
@pytest.mark.parametrize("count", [2, 5])
def test_models_without_proper_logits_are_refused(finish, message, count, image):
    with pytest.raises(InputError, match=message):
        explain(Net(finish), image, players=Grid(4, count))


def test_a_branch_on_the_data_goes_to_the_dense_engine(image):
    class Branching(Net):
        def forward(self, x):
            return super().forward(x) * (2 if x.abs().max() > 0 else 1)

    assert "cannot be followed" in assert_exact(settled(Branching(), 12), image, "dense").fallback


def test_a_graph_that_is_not_the_model_is_caught(image):
    class TwoFaced(Net):
        def forward(self, x):
            return super().forward(x * (1.01 if len(x) <= 2 and x.dtype == torch.float32 else 1.0))

    model = settled(TwoFaced(), 12)
    assert "differed" in assert_exact(model, image, "dense", plain=partial(Net.forward, model)).fallback


def test_subclasses_and_patched_layers_keep_their_own_forward(image):
    class Squaring(nn.Conv2d):
        def forward(self, x):
            return super().forward(x * x)

    model = settled(Net(), 12)
    model.conv = Squaring(3, 4, 3)
    model.second.forward = lambda x: x[:, :, 1:-1, 1:-1] * 3
    assert_exact(model, image, "fast")


def test_hooks_on_the_whole_model_or_on_all_modules_are_honoured(image):
    model = settled(Net(), 12)
    with model.register_forward_hook(lambda module, inputs, output: -output):
        assert_exact(model, image, "fast")
    with nn.modules.module.register_module_forward_hook(lambda module, inputs, output: output * 1.5):
        assert_exact(model, image, "fast")
    assert_exact(model, image, "fast")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    ("wrap", "engine"),
    [
        (nn.DataParallel, "fast"),
        (lambda model: torch.compile(model, backend="eager"), "fast"),
        pytest.param(lambda model: torch.jit.trace(model, torch.zeros(2, 3, 12, 12)), "dense", marks=needs_torchscript),
        (lambda model: lambda x: model(x), "fast"),
    ],
)
def test_wrapped_models_work_and_have_a_noise_floor(wrap, engine, image):
    model = settled(Net(), 12)
    assert 0 < assert_exact(wrap(model), image, engine, plain=model).noise_floor()[0] < 1e-5


def test_half_precision_weights_run_in_float32_and_float64_in_float64(image):
    model = settled(Net(), 12)
    del model.last
    assert_exact(model.half(), image, "fast", plain=copy.deepcopy(model).half().float())
    assert model.head.weight.dtype == torch.float16
    assert explain(model.double(), image, players=PLAYERS).noise_floor()[0] < 1e-14


class Counting(Net):
    def __init__(self, fail_after):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.fail_after = fail_after

    def forward(self, x):
        self.calls += 1
        if self.calls > self.fail_after:
            raise KeyError("the model's own error")
        return super().forward(x)


def snapshot(model):
    modules = [(m.training, dict(m._forward_hooks), dict(m._forward_pre_hooks)) for m in model.modules()]
    tensors = {key: (value.tolist(), value.dtype, value.device) for key, value in model.state_dict().items()}
    global_state = torch.is_grad_enabled(), dict(nn.modules.module._global_forward_pre_hooks)
    return modules, tensors, [p.requires_grad for p in model.parameters()], global_state


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize("fail_after", [0, 1000])
def test_the_model_comes_back_untouched(fail_after, as_function, image):
    model = Counting(fail_after).train()
    model.second.eval().register_forward_hook(lambda *args: None)
    before = snapshot(model)
    expected = literal_logits(copy.deepcopy(model).eval(), image, PLAYERS) if fail_after > 3 else None
    called = (lambda x: model(x)) if as_function else model
    if expected is None:
        with pytest.raises(KeyError, match="own error"):
            explain(called, image, players=PLAYERS)
    else:
        assert_same_logits(explain(called, image, players=PLAYERS).logits, expected)
    assert snapshot(model) == before


def test_a_model_that_writes_into_its_input_leaves_the_image_unchanged(image):
    model = nn.Sequential(nn.ReLU(inplace=True), Net())
    before = image.clone()
    assert explain(model, image, players=PLAYERS).engine == "fast"
    assert model.training
    assert torch.equal(image, before)


def test_reduced_precision_is_off_inside_and_restored_after(image, request):
    model = settled(Net(), 12)
    seen = set()
    expected = explain(model, image, players=PLAYERS).logits
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "none"))
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    backends = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    model.head.register_forward_hook(lambda *args: seen.update(backend.fp32_precision for backend in backends))
    with torch.autocast("cpu"), torch.inference_mode():
        np.testing.assert_array_equal(explain(model, image, players=PLAYERS).logits, expected)
        assert torch.is_autocast_enabled("cpu")
    assert seen and seen <= {"ieee", "none"}
    assert [backend.fp32_precision for backend in backends] == ["tf32", "tf32"]
