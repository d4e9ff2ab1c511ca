"""The expected time, which is stated before the work."""

import time

import pytest
import torch

from interact_ood import attribute
from interact_ood.attribution.forecast import duration_text, pass_seconds


def test_a_pass_is_timed_for_one_image_after_warming_up(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def model(batch):
        clock[0] += 0.5 * len(batch) + (100 if clock[0] == 0 else 0)

    assert pass_seconds(model, torch.zeros(1, 3, 32, 32)) == 0.5


@pytest.mark.parametrize(
    ("seconds", "text"), [(2, "few seconds"), (43, "40 seconds"), (610, "10 min"), (9000, "2.5 h")]
)
def test_durations_are_rough(seconds, text):
    assert text in duration_text(seconds)


@pytest.mark.filterwarnings("ignore")
def test_attribute_states_only_the_work_that_is_left(model, images, capsys):
    attribute(model, images, "run.h5", players=3, limit=1, progress=False)
    assert not capsys.readouterr().err
    attribute(model, images, "run.h5", players=3, limit=3)
    first_line = capsys.readouterr().err.strip().splitlines()[0]
    assert first_line.startswith("Expected time") and "16 passes on 2 images" in first_line
