"""A network of the user's without a classifier is read at its outputs or refused, and no file holds its pictures."""

import numpy as np
import pytest
import torch
from helpers import settled
from torch import nn

from interact_ood import InputError, fit_detector, load_model

pytestmark = pytest.mark.filterwarnings("ignore")


def pooled(*layers):
    return settled(nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()), 32)


def loaded(network):
    return load_model(network, input_size=32, mean=(0.5,) * 3, std=(0.25,) * 3, assume={"check_statistics": False})


def normalised_last():
    norm = nn.BatchNorm2d(12)
    nn.init.normal_(norm.bias)
    return pooled(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 12, 1), norm, nn.ReLU())


@pytest.mark.parametrize("build", [lambda: pooled(nn.Conv2d(3, 12, 3), nn.ReLU()), normalised_last])
def test_a_backbone_is_refused_until_it_is_declared_and_then_read_at_its_outputs(build, pictures):
    network = build()
    with pytest.raises(InputError, match="num_classes = 0"):
        fit_detector(loaded(network), pictures(60), score="knn")
    network.num_classes = 0
    detector = fit_detector(loaded(network), pictures(60), score="knn")
    assert detector.score.state["features"].shape[1] == 12
    assert detector.check(pictures(2, seed=1))["predicted"] == [None, None]


@pytest.mark.parametrize("after", [nn.Identity(), nn.ReLU()])
def test_a_classifier_that_pools_a_pointwise_convolution_keeps_its_head(after, pictures):
    network = pooled(nn.Conv2d(3, 4, 8, stride=8), nn.ReLU(), nn.Conv2d(4, 5, 1), after)
    with torch.no_grad():
        network[2].bias += 0.2
    detector = fit_detector(loaded(network), pictures(60), score="knn")
    assert detector.score.state["features"].shape[1] == 4 * 4 * 4


def test_features_that_are_the_pixels_are_saved_only_if_pictures_are_allowed(pictures, tmp_path):
    detector = fit_detector(loaded(nn.Sequential(nn.Flatten(), nn.Linear(3072, 4))), pictures(60), score="knn")
    with pytest.raises(InputError, match="with_picture"):
        detector.save(tmp_path / "own.detector")
    assert not (tmp_path / "own.detector").exists()
    assert detector.save(tmp_path / "own.detector", with_picture=True).exists()
    assert np.ptp(detector.calibration.scores) > 0
