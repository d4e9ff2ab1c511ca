import pytest
import torch
from torch import nn

import interact_ood


@pytest.fixture
def plain():
    """A cheap model whose inputs are the pixels from 0 to 1, at 16 px."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 3))
    return interact_ood.load_model(network, mean=(0, 0, 0), std=(1, 1, 1), input_size=16, device="cpu")
