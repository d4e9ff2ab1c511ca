import numpy as np
import pytest

from interact_ood.studies import run


@pytest.fixture
def sets():
    rng = np.random.default_rng(0)
    pixels, labels = rng.integers(0, 256, (4, 12, 16, 16, 3), dtype="u1"), np.arange(12) % 3
    np.savez("id.npz", x_train=pixels[0], y_train=labels, x_test=pixels[1], y_test=labels)
    np.save("near.npy", pixels[2])
    np.save("far.npy", pixels[3])


@pytest.fixture
def no_pages(monkeypatch):
    """Drawing is most of the time of a study this small."""
    monkeypatch.setattr(run, "write_report", lambda *args: "")
