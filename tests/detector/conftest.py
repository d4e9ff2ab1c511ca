import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def pictures():
    """Return a function that draws smooth random pictures, as (N, H, W, 3) bytes."""

    def draw(count, seed=0, size=(32, 32)):
        blocks = np.random.default_rng(seed).integers(0, 256, (count, 6, 6, 3), dtype=np.uint8)
        return np.stack([np.array(Image.fromarray(block).resize(size, Image.Resampling.BILINEAR)) for block in blocks])

    return draw


@pytest.fixture
def folder_of(tmp_path):
    """Return a function that writes pictures into a new folder."""

    def write(name, pixels):
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
        for number, picture in enumerate(pixels):
            Image.fromarray(picture).save(tmp_path / name / f"{number:03}.png")
        return name

    return write
