"""Memory budgets, running out of memory, and the number of forward passes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import assert_same_logits, small_run

from interact_ood import Grid, InputError, explain
from interact_ood.engine.tables import cost, workspace
from interact_ood.engine.tables.workspace import Workspace

PLAYERS = Grid(count=9)


@pytest.fixture
def image():
    return torch.randn(3, 32, 32)


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(workspace, "suits_compiled_code", lambda weight: False)


def watch_tables(monkeypatch, refuse_above=np.inf):
    table = Workspace.table
    sizes = {}

    def watched(self, name, rows, channels):
        if 4 * rows * channels > refuse_above:
            raise torch.OutOfMemoryError("CUDA out of memory")
        sizes[name] = max(sizes.get(name, 0), 4 * rows * channels)
        return table(self, name, rows, channels)

    monkeypatch.setattr(Workspace, "table", watched)
    return sizes


def test_tables_keep_to_the_budget_with_the_same_logits(model, image, monkeypatch):
    sizes = watch_tables(monkeypatch)
    expected = explain(model, image, players=PLAYERS).logits
    assert sum(sizes.values()) > 2 << 20
    sizes.clear()
    result = explain(model, image, players=PLAYERS, memory=2 / 1024)
    assert result.engine == "fast"
    assert sum(sizes.values()) <= 2 << 20
    assert_same_logits(result.logits, expected)


def test_a_budget_too_small_for_any_table_runs_the_model_itself(model, image):
    assert explain(model, image, players=Grid(count=3), memory=1e-6).engine == "dense"


@pytest.mark.parametrize("memory", [0, -1, np.nan, np.inf])
def test_a_budget_must_be_a_positive_number(model, image, memory):
    with pytest.raises(InputError, match="GiB above 0"):
        explain(model, image, memory=memory)


def test_running_out_of_memory_leads_to_smaller_chunks(model, image, as_on_a_gpu, monkeypatch):
    sizes = watch_tables(monkeypatch)
    expected = explain(model, image, players=PLAYERS).logits
    watch_tables(monkeypatch, refuse_above=max(sizes.values()) / 2)
    result = explain(model, image, players=PLAYERS)
    assert (result.engine, result.fallback) == ("fast", "")
    assert_same_logits(result.logits, expected)


def test_a_model_that_never_fits_is_refused(image):
    def hungry(images):
        if len(images) > 1 or images.dtype == torch.float64 or not torch.equal(images[0], image):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return images.mean((2, 3))

    with pytest.raises(InputError, match="smallest chunks of work do not fit"):
        explain(hungry, image, players=Grid(count=3))


def test_small_games_cost_their_coalitions_and_little_more(model, images, image, monkeypatch):
    monkeypatch.setattr(cost, "CPU", replace(cost.CPU, dense_move=0))
    passes = []
    model.register_forward_pre_hook(lambda module, inputs: passes.append(len(inputs[0])))
    result = explain(model, image, players=Grid(count=4))
    assert sum(passes) == 16 + 1
    assert np.isnan(result.noise_floor()).all()

    passes.clear()
    run = small_run(model, images)
    assert sum(passes) == 12 * 16 + 1 + 8 + 6  # the last six are made-up images, which identify the model
    assert 0 < run.noise_floor()[0] < 1e-4

    passes.clear()
    assert small_run(model, images).computed == 0
    assert sum(passes) <= 128 + 8
