import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms.v2 import functional as theirs

from interact_ood.training import augment


def test_crops_are_all_windows_of_the_padded_image_and_their_mirrors():
    image = torch.rand(3, 8, 8)
    padded = F.pad(image, (1, 1, 1, 1))
    windows = [padded[:, top : top + 8, left : left + 8] for top in range(3) for left in range(3)]
    windows = torch.stack(windows + [window.flip(2) for window in windows])
    crops = augment.crop_and_flip(image.expand(1800, -1, -1, -1), torch.rand)
    matches = (crops[:, None] == windows).flatten(2).all(dim=2)
    assert matches.sum(dim=1).eq(1).all()
    assert matches.sum(dim=0).min() > 65 and matches.sum(dim=0).max() < 135


def test_colour_jitter_equals_torchvisions_steps():
    images, draws = torch.rand(200, 3, 6, 6), torch.rand(200, 6)
    images[:5, 1], images[5:10] = images[:5, 0], 0.5  # ties between channels, and no colour at all
    before, found = images.clone(), augment.colour_jitter(images, lambda *shape: draws)
    for image, result, (*changes, jitter, grey) in zip(images, found, draws.tolist(), strict=True):
        if jitter < 0.8:
            steps = theirs.adjust_brightness, theirs.adjust_contrast, theirs.adjust_saturation
            for step, change in zip(steps, changes, strict=False):
                image = step(image, 0.6 + 0.8 * change)
            image = theirs.adjust_hue(image, 0.2 * changes[3] - 0.1)
        torch.testing.assert_close(
            result, theirs.rgb_to_grayscale(image, 3) if grey < 0.2 else image, atol=3e-4, rtol=0
        )
    assert torch.equal(images, before)


def test_resized_crops_are_bilinear_and_spread_like_torchvisions():
    size = 32
    ramp = torch.arange(size).float().expand(size, size)
    crops = augment.resized_crop(torch.stack([ramp.T, ramp]).expand(4000, -1, -1, -1), torch.rand, 0.08)
    height, width = (crops[:, 0, 20, 9] - crops[:, 0, 10, 9]) / 10, (crops[:, 1, 9, 20] - crops[:, 1, 9, 10]) / 10
    torch.testing.assert_close(crops[:, 1, 0, 15], crops[:, 1, 31, 10] + 5 * width)
    boxes = (
        np.array([RandomResizedCrop.get_params(ramp.new_empty(1, 999, 999), (0.08, 1), (3 / 4, 4 / 3)) for _ in crops])
        / 999
    )
    left = (crops[:, 1, 0, 10] + 0.5 - 10.5 * width) / size
    for ours, expected in (
        (height * width, boxes[:, 2] * boxes[:, 3]),
        (width / height, boxes[:, 3] / boxes[:, 2]),
        (left, boxes[:, 1]),
    ):
        assert np.quantile(ours, [0.1, 0.5, 0.9]) == pytest.approx(np.quantile(expected, [0.1, 0.5, 0.9]), abs=0.03)
