"""A batch that runs out of memory is halved, and gives the same scores."""

import weakref

import numpy as np
import pytest
import torch
from torch import nn

from interact_ood import Grid, attribute, evaluate, why
from interact_ood.detection.score import BoundScore

IMAGES = torch.randn(50, 3, 4, 4, generator=torch.Generator().manual_seed(0))
ERRORS = [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("DefaultCPUAllocator: no"), MemoryError()]


class Cramped(nn.Module):
    """It has room for so many images, and for half as many if their gradients are taken."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(48, 8), nn.ReLU(), nn.Linear(8, 4))
        self.room = 1000

    def forward(self, images):
        if len(images) * (1 + images.requires_grad) > self.room:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return self.layers(images)


@pytest.mark.parametrize("name", ["energy", "odin", "mahalanobis", "react", "vim", "ash", "scale", "own function"])
def test_scores_are_the_same_with_little_memory(name, monkeypatch):
    model = Cramped().eval()
    score = (lambda images: model(images).amax(dim=1)) if name == "own function" else name
    found = []
    for model.room in (1000, 5):
        monkeypatch.setenv("INTERACT_OOD_CACHE", str(model.room))
        report = evaluate(model, IMAGES + 0.1, 2 * IMAGES, score=score, training_images=-IMAGES, progress=False)
        found.append(np.concatenate(list(report.arrays.values())))
    np.testing.assert_allclose(*found, rtol=0, atol=1e-4 * np.ptp(found[0]))


@pytest.mark.filterwarnings("ignore")
def test_the_forecast_of_the_time_needs_no_more_memory_than_the_work(capsys):
    model = Cramped().eval()
    model.room = 5
    assert len(attribute(model, IMAGES[:2], players=Grid(2, 4))) == 2
    why(model, IMAGES, 2 * IMAGES, cases=1, players=Grid(4, "all"), budget=64)
    assert capsys.readouterr().err.count("Expected time") == 2


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
def test_a_failed_try_leaves_nothing_behind_and_is_not_repeated(error):
    sizes = []
    temporaries = weakref.WeakSet()

    def function(images):
        assert not temporaries
        sizes.append(len(images))
        doubled = images.mul_(2)
        temporaries.add(doubled)
        if len(images) > 20:
            raise type(error)(*error.args)
        return doubled.sum(dim=(1, 2, 3))

    score = BoundScore(function)
    for _ in range(2):
        np.testing.assert_allclose(score(IMAGES), 2 * IMAGES.double().sum(dim=(1, 2, 3)), atol=1e-5)
    assert sizes == [50, 25, 13, 13, 13, 11, 13, 13, 13, 11]


def test_one_image_that_does_not_fit_is_an_error_and_slows_no_later_call():
    model = Cramped()
    sizes = []
    score = BoundScore(lambda images: sizes.append(len(images)) or model(images)[:, 0])
    model.room = 0
    with pytest.raises(torch.OutOfMemoryError):
        score(IMAGES[:5])
    model.room = 1000
    score(IMAGES)
    assert sizes == [5, 3, 2, 1, 50]
