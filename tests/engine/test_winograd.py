from itertools import product

import numpy as np
import pytest
import torch
from torch import nn

from interact_ood.engine.kernels.windows import Window
from interact_ood.engine.kernels.winograd import algorithm


@pytest.mark.parametrize("tile", [1, 2, 4])
def test_every_algorithm_is_the_convolution(tile):
    for length, taps, stride, dilation, padding in product((4, 7, 15), (1, 2, 3, 5, 7), (1, 2, 3), (1, 2), (0, 1, 3)):
        if length + 2 * padding <= dilation * (taps - 1):
            continue
        conv = nn.Conv1d(1, 1, taps, stride, padding, dilation, bias=False).double()
        signal = torch.randn(1, length, dtype=torch.float64)
        expected = conv(signal)[0].detach().numpy()
        tiled = algorithm(Window(length, len(expected), taps, stride, dilation, padding), tile)
        filters = (tiled.filters @ conv.weight.detach().numpy().ravel())[tiled.kinds]
        factors = tiled.inputs @ signal[0].numpy()[tiled.picks]
        np.testing.assert_allclose(tiled.outputs @ (factors * filters), expected, atol=1e-12)


def test_four_outputs_of_three_taps_take_six_products():
    assert len(algorithm(Window(8, 8, 3, 1, 1, 1), 4).kinds) == 12
