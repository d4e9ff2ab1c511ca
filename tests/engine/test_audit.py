"""What the recorded calls do not show sends a model to the dense engine, without help from the spot check."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import torch
from helpers import assert_same_logits, literal_logits, needs_torchscript
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.dlpack import from_dlpack, to_dlpack
from torchvision.ops import nms

from interact_ood import Game, Grid, InputError, evaluate, explain

PLAYERS = Grid(4, 3).player_map(12, 12)
NEVER = 1e6  # no activation is this large, so that comparing results could not reveal a branch on it


class Around(nn.Module):
    """Two convolutions, with some code between them."""

    def __init__(self, between):
        super().__init__()
        self.first = nn.Conv2d(3, 4, 3)
        self.second = nn.Conv2d(4, 5, 3)
        self.between = between

    def forward(self, x):
        return self.second(self.between(self.first(x).relu())).mean((2, 3))


def assert_dense(between, reason):
    model = Around(between)
    image = torch.randn(3, 12, 12)
    result = explain(model, image, players=PLAYERS)
    assert result.engine == "dense"
    assert "cannot be followed" in result.fallback and reason in result.fallback
    assert_same_logits(result.logits, literal_logits(model, image, PLAYERS))


def counts(x):
    return (x > NEVER).flatten(1).sum(1)


SIZES = {
    "nonzero": lambda x: len((x > NEVER).nonzero()),
    "argwhere": lambda x: torch.argwhere(x > NEVER).shape[0],
    "where": lambda x: torch.where(x > NEVER)[0].numel(),
    "mask": lambda x: x[x > NEVER].size(0),
    "mask among slices": lambda x: x[:, (x > NEVER).any(0)].shape[1],
    "masked_select": lambda x: len(x.masked_select(x > NEVER)),
    "unique": lambda x: len((x > NEVER).unique()) - 1,
    "unique_consecutive": lambda x: len(counts(x).unique_consecutive()) - 1,
    "repeat_interleave": lambda x: len(x.repeat_interleave(counts(x), 0)),
    "bincount": lambda x: len(counts(x).bincount()) - 1,
    "one_hot": lambda x: F.one_hot(counts(x)).shape[1] - 1,
    "slice": lambda x: len(x[: counts(x).max()]),
    "zeros": lambda x: len(torch.zeros(counts(x).max())),
    "arange": lambda x: len(torch.arange(counts(x).max())),
    "topk": lambda x: x.topk(counts(x).max()).values.numel(),
    "split": lambda x: len(x.split(4 - counts(x).max(), 1)) - 1,
    "tensor_split": lambda x: x.tensor_split(counts(x)[:1], 1)[0].numel(),
    "packed": lambda x: len(pack_padded_sequence(x, counts(x) + 1, batch_first=True).batch_sizes) - 1,
    "extension": lambda x: len(nms(x[:1, :, 0, 0], x[:1, 0, 0, 0], 0.5)) - 1,
}


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize("name", SIZES)
def test_a_size_that_depends_on_values_runs_densely(name, inference):
    def between(x):
        if inference:
            with torch.inference_mode():
                size = SIZES[name](x * 1)
        else:
            size = SIZES[name](x)
        return x / 4 if size else x

    assert_dense(between, "size")


def constant_through_numpy(x):
    gains = torch.ones(4, 1, 1)
    gains.numpy()[0] = 3
    return x * gains


def weight_through_numpy_after_use(x, gains=np.ones((4, 1, 1), "f")):  # noqa: B008
    shared = torch.from_numpy(gains)
    gains[:] = 1
    x = x * shared
    gains[:] = 2
    return x * shared


def view_taken_in_advance(x):
    buffer = torch.zeros(x.shape)
    view = buffer.numpy()
    buffer.copy_(x)
    np.minimum(view, NEVER, out=view)
    return buffer


def borrowed_memory(x):
    array = np.zeros(x.shape, "f")
    torch.as_tensor(array).copy_(x)
    return x / 4 if array.max() > NEVER else x


def part_of_a_buffer(x, buffer=torch.zeros(1024, 4, 10, 10)):  # noqa: B008
    buffer[: len(x)].copy_(x)
    return x + buffer[: len(x)]


def alias_by_dlpack(x):
    from_dlpack(to_dlpack(x)).clamp_(max=NEVER)
    return x


def raw_pointer(x):
    """As a C extension does it, this gets the address without torch's knowledge."""
    with torch._C.DisableTorchFunction():
        address = x.data_ptr()
    np.ctypeslib.as_array((ctypes.c_float * x.numel()).from_address(address))[:] *= 1 + 1e-6
    return x


def in_inference_mode(x):
    with torch.inference_mode():
        return (x * 2).clamp_(max=NEVER)


def replaced_data(x):
    x.data = x.clamp(max=NEVER)
    return x


def after_an_error(x):
    try:
        torch.linalg.cholesky(x - NEVER)
    except RuntimeError:
        return x
    return x / 4


@pytest.mark.parametrize(
    ("between", "reason"),
    [
        (constant_through_numpy, "no torch call explains"),
        (weight_through_numpy_after_use, "no torch call explains"),
        (raw_pointer, "no torch call explains"),
        (view_taken_in_advance, "other code can reach"),
        (borrowed_memory, "other code can reach"),
        (part_of_a_buffer, "outlives the pass"),
        (alias_by_dlpack, "torch does not show"),
        (in_inference_mode, "unseen"),
        (replaced_data, "looks at values"),
        (after_an_error, "after an error"),
    ],
)
def test_a_change_that_no_call_explains_runs_densely(between, reason):
    assert_dense(between, reason)


def clamped(x):
    return x.clamp_(max=1e6)


def gate(x):
    return (x.max() < 1e6).float()


@needs_torchscript
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_part_runs_densely():
    scripted_clamp = torch.jit.script(clamped)
    scripted_gate = torch.jit.script(gate)
    assert_dense(scripted_clamp, "scripted part")
    assert_dense(lambda x: x * scripted_gate(x), "scripted part")


def through_data(x):
    x.data.clamp_(max=0.3)
    return x


def assigned_by_mask(x):
    x[x > 0.3] = 0
    return x


def filled_in_parts(x):
    out = torch.zeros(x.shape)
    out[:, :2] = x[:, 2:]
    out[:, 2:].add_(x[:, :2])
    return out


@pytest.mark.parametrize(
    "between",
    [
        through_data,
        assigned_by_mask,
        filled_in_parts,
        torch.inference_mode()(lambda x: F.dropout(x.flatten(2).softmax(2).view_as(x), training=False)),
        lambda x: torch.where(x > 0.3, x, -x),
        lambda x: x[:, torch.tensor([True, False, True, False])].repeat(1, 2, 1, 1),
        lambda x: x[torch.arange(len(x)), x.mean((2, 3)).argmax(1)][:, None] + x,
        lambda x: x.gather(1, x.argsort(dim=1, stable=True).long()),
        lambda x: torch.zeros_like(x).scatter_(1, x.topk(2, 1).indices, 1) * x,
        lambda x: x + F.embedding(x.argmin(1), torch.eye(4)).permute(0, 3, 1, 2),
        lambda x: F.normalize(x + 1),
        lambda x: x.repeat_interleave(2, 2),
        lambda x: x * float(torch.ones(3).sum()),
    ],
)
def test_fixed_sizes_and_recorded_writes_stay_on_the_fast_engine(between):
    model = Around(between)
    image = torch.randn(3, 12, 12)
    result = explain(model, image, players=PLAYERS, engine="fast")
    assert_same_logits(result.logits, literal_logits(model, image, PLAYERS))


def test_a_rare_branch_on_a_count_is_taken_in_games_and_in_sets():
    network = Around(lambda x: x)

    def model(images):
        logits = network(images)
        rare = (images[:, 0, 0, ::3] == torch.tensor([2, 0, 0, 0])).all(1).nonzero()[:, 0]
        if len(rare):
            logits[rare] += 5
        return logits

    images = torch.randn(64, 3, 12, 12)
    images[:, 0, 0] = 2
    rows = np.ones((200, 16), bool)
    rows[77, 1:4] = False
    options = {"players": Grid(4, "all"), "reward": "logit", "target": 0}
    rewards = Game(model, images[0], **options)(rows)
    np.testing.assert_allclose(rewards, Game(network, images[0], **options)(rows) + 5 * ~rows[:, 1], atol=1e-5)
    with pytest.raises(InputError, match="`nonzero` depends on the image"):
        Game(model, images[0], engine="fast", **options)(rows)

    wrapped = nn.Sequential(Around(lambda x: x))
    wrapped.forward = model
    images[5, 0, 0, 1:] = 0
    scores = evaluate(wrapped, images, {"other": images[:8] / 2}, score="max-logit", progress=False).arrays
    np.testing.assert_allclose(scores["max-logit on ID"], model(images).amax(1).detach(), atol=1e-5)


def unless_it_fails(attempt):
    def between(x):
        try:
            attempt(x)
        except (RuntimeError, IndexError):
            return x / 4
        return x

    return between


def matrices(x):
    return torch.eye(2) * (x.amax((1, 2, 3)) < NEVER).view(-1, 1, 1)


FALLIBLE = {
    "cholesky": lambda x: torch.linalg.cholesky(matrices(x)),
    "inverse": lambda x: matrices(x).inverse(),
    "solve": lambda x: torch.linalg.solve(matrices(x), matrices(x)),
    "eigenvalues": lambda x: torch.linalg.eigh(matrices(x)),
    "index": lambda x: torch.ones(1)[counts(x)],
    "index_select": lambda x: x.index_select(1, counts(x)),
    "take": lambda x: x.take(counts(x)),
    "embedding": lambda x: F.embedding(counts(x), torch.ones(1, 2)),
    "class": lambda x: F.cross_entropy(x.mean((2, 3)), counts(x)),
    "position in a longer axis": lambda x: torch.ones(3)[(x > NEVER).sum((2, 3)).argmax(1)],
    "changed position": lambda x: x.index_select(1, x.mean((2, 3)).argmax(1).add_(counts(x))),
    "division": lambda x: counts(x) // (1 - counts(x)),
    "probability": lambda x: F.binary_cross_entropy(x / NEVER, torch.zeros_like(x)),
    "draw": lambda x: torch.multinomial(NEVER - x.flatten(1), 1),
}


@pytest.mark.parametrize("name", FALLIBLE)
def test_a_call_that_fails_for_some_values_runs_densely(name):
    assert_dense(unless_it_fails(FALLIBLE[name]), "fails for some values")


def test_an_error_that_only_a_single_image_raises_runs_densely():
    def between(x):
        with suppress(IndexError):
            x[1].sum()
        return x

    assert_dense(between, "after an error")


def rare_rows(images):
    """Whether, of the first row of patches, just the first is shown."""
    return (images[:, 0, 0, ::3] == torch.tensor([2, 0, 0, 0])).all(1)


def assert_rare_branch_is_taken(bonus):
    """`bonus` adds 5 to the logits of the `rare_rows`. No coalition of the spot check is one of them."""
    network = Around(lambda x: x)
    image = torch.randn(3, 12, 12)
    image[0, 0] = 2
    rows = np.ones((200, 16), bool)
    rows[77, 1:4] = False
    options = {"players": Grid(4, "all"), "reward": "logit", "target": 0}
    rewards = Game(lambda images: bonus(images, network(images)), image, **options)(rows)
    np.testing.assert_allclose(rewards, Game(network, image, **options)(rows) + 5 * ~rows[:, 1], atol=1e-5)


def test_a_rare_error_takes_the_other_path():
    def bonus(images, logits):
        try:
            torch.linalg.cholesky(1 - rare_rows(images).float().view(-1, 1, 1))
        except RuntimeError:
            return logits + 5 * rare_rows(images)[:, None]
        return logits

    assert_rare_branch_is_taken(bonus)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(1) as running:
        running.submit(int).result()  # its thread is there before any pass
        yield running


def in_a_new_thread(function, *arguments):
    results = []
    thread = threading.Thread(target=lambda: results.append(function(*arguments)))
    thread.start()
    thread.join()
    return results[0]


def through_a_view_from_another_thread(elsewhere, x):
    buffer = torch.zeros(x.shape)
    view = elsewhere(buffer.detach)
    buffer.copy_(x)
    return x / 4 if elsewhere(lambda: bool(view.max() > NEVER)) else x


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(
    "between",
    [
        lambda elsewhere, x: elsewhere(lambda: x.clamp_(max=NEVER)),
        lambda elsewhere, x: x / 4 if elsewhere(lambda: bool(x.max() > NEVER)) else x,
        lambda elsewhere, x: x / 4 if elsewhere(np.max, elsewhere(x[:, 1:].numpy)) > NEVER else x,
        lambda elsewhere, x: x * elsewhere(gate, x),
        through_a_view_from_another_thread,
    ],
)
def test_work_on_another_thread_runs_densely(between, pooled, pool):
    def in_the_pool(function, *arguments):
        return pool.submit(function, *arguments).result()

    assert_dense(lambda x: between(in_the_pool if pooled else in_a_new_thread, x), "another thread")


def test_a_rare_branch_and_a_rare_write_on_another_thread_count(pool):
    def branch(images, logits):
        if pool.submit(lambda: bool(rare_rows(images).any())).result():
            return logits + 5 * rare_rows(images)[:, None]
        return logits

    def write(images, logits):
        in_a_new_thread(lambda: logits.data.add_(5 * rare_rows(images)[:, None]))
        return logits

    assert_rare_branch_is_taken(branch)
    assert_rare_branch_is_taken(write)


def test_other_threads_may_use_the_weights_and_kept_activations_stay_plain_tensors():
    kept = []

    def between(x):
        in_a_new_thread(model.first.weight.sum)
        kept.append(x)
        return x

    model = Around(between)
    assert explain(model, torch.randn(3, 12, 12), players=PLAYERS, engine="fast").engine == "fast"
    assert {type(x) for x in kept} == {torch.Tensor}


def swapped_activation(x):
    torch.utils.swap_tensors(x, x.clamp(max=0.3))
    return x


def test_a_model_that_swaps_an_activation_runs_densely():
    assert_dense(swapped_activation, "fails while its calls are recorded")


def test_a_model_that_swaps_its_weights_for_a_while_runs_densely_and_keeps_them():
    gain = torch.tensor(2.0)
    spare = torch.tensor(3.0)

    def between(x):
        torch.utils.swap_tensors(gain, spare)
        x = x * gain.float()
        torch.utils.swap_tensors(gain, spare)
        return x

    assert_dense(between, "no torch call explains")
    assert (gain.item(), spare.item()) == (2, 3)
