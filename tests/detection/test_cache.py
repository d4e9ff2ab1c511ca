"""The cache of training features and fits never changes a result, and stays small."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import needs_torchscript
from torch import nn

from interact_ood import InputError, evaluate
from interact_ood.detection import covariance, training_features
from interact_ood.detection.cache import cached

TRAINING = torch.randn(200, 3, 4, 4, generator=torch.Generator().manual_seed(0))
TESTED = torch.randn(10, 3, 4, 4, generator=torch.Generator().manual_seed(1))


@pytest.fixture
def folder():
    return Path(os.environ["INTERACT_OOD_CACHE"])


@pytest.fixture
def passes(monkeypatch):
    """An item for each time that the training features are computed."""
    calls, outputs = [], training_features.row_file_of_set
    monkeypatch.setattr(training_features, "row_file_of_set", lambda *given: calls.append(1) or outputs(*given))
    return calls


@pytest.fixture
def net():
    return nn.Sequential(nn.Flatten(), nn.Linear(48, 16), nn.ReLU(), nn.Linear(16, 4)).eval()


def scores_of(model, score="mahalanobis"):
    report = evaluate(model, TESTED, 2 * TESTED, score=score, training_images=TRAINING, progress=False)
    return np.concatenate(list(report.arrays.values()))


def test_features_and_fits_are_computed_once(net, passes, monkeypatch):
    names = ["knn", "vim", "mahalanobis", "react"]
    first = scores_of(net, names)
    monkeypatch.delattr(covariance, "_scatter")
    np.testing.assert_array_equal(scores_of(net, names), first)
    assert len(passes) == 1


def in_numpy(rows, top):
    return torch.from_numpy(np.minimum(rows.numpy(), top))


def through_memory(rows, top):
    np.minimum(rows.numpy(), top, out=rows.numpy())


@pytest.mark.parametrize(
    ("hook", "identified"),
    [
        (lambda rows, top: rows.clamp(max=top), True),
        (lambda rows, top: rows.clamp_(max=top), True),
        (lambda rows, top: rows.minimum(torch.tensor(top)), True),
        (lambda rows, top: rows.minimum(torch.from_numpy(np.full(16, top, "f"))), True),
        (lambda rows, top: rows.clamp(max=top) if rows.max() > top else rows, False),
        (in_numpy, False),
        (through_memory, False),
    ],
)
def test_a_hook_that_touches_few_images_leaves_no_stale_features(hook, identified, net, passes, monkeypatch):
    tops = net[:3](TRAINING).amax(1).quantile(torch.tensor([0.99, 0.97])).tolist()
    before = scores_of(net)
    for top in tops:
        with net[2].register_forward_hook(lambda _, __, rows, top=top: hook(rows, top)):
            found = scores_of(net)
            count = len(passes)
            scores_of(net)
            assert len(passes) == count + (not identified)
            with monkeypatch.context() as patch:
                patch.setenv("INTERACT_OOD_CACHE", f"empty {top}")
                np.testing.assert_array_equal(found, scores_of(net))
        assert not np.allclose(found, before, rtol=1e-4, atol=0)
        before = found


def clamped(rows):
    return rows.clamp(max=1.5)


@needs_torchscript
@pytest.mark.parametrize("code", [nn.Hardtanh(0.0, 1.5), clamped], ids=["module", "function"])
def test_a_branch_that_torch_does_not_show_is_not_cached(code, net, passes):
    scripted = torch.jit.script(code)
    net[2].register_forward_hook(lambda _, __, rows: rows + scripted(rows))
    scores_of(net)
    scores_of(net)
    assert len(passes) == 2


def test_a_file_with_any_damage_is_computed_again(folder, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    arrays = {"features": np.arange(6.0).reshape(3, 2), "index": np.arange(3)}
    cached("features", "key", lambda: arrays)
    (file,) = folder.glob("features-*")
    good = file.read_bytes()
    flipped = [good[:place] + bytes([good[place] ^ 1]) + good[place + 1 :] for place in range(0, len(good), 2)]
    for damaged in (*flipped, b"", good[:100], good[:-1], bytes(len(good))):
        file.write_bytes(damaged)
        np.testing.assert_equal(cached("features", "key", lambda: arrays), arrays)
    assert cached("features", "key", pytest.fail).keys() == arrays.keys()


KILLED = """
import os, numpy
from interact_ood.detection.cache import cached
numpy.savez = lambda stream, **arrays: os._exit(9)
cached("fit", "lost", lambda: {"a": 1})
"""


@pytest.mark.parametrize("key", ["stored", "new"])
def test_a_killed_writers_file_is_cleared(key, folder):
    cached("fit", "stored", lambda: {"a": 1})
    assert subprocess.run([sys.executable, "-c", KILLED], check=False).returncode == 9
    assert list(folder.glob(".*.tmp"))
    cached("fit", key, lambda: {"a": 1})
    assert not list(folder.glob(".*.tmp"))


def test_the_least_recently_used_make_room_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setenv("INTERACT_OOD_CACHE_GIB", str(350_000 / 2**30))
    (folder / "features-mine.npz").write_bytes(bytes(500_000))
    computed = []

    def use(key, size=100_000):
        cached("features", key, lambda: computed.append(key) or {"a": np.zeros(size, "u1")})
        ours = [file for file in folder.glob("*.npz") if "mine" not in file.name]
        assert sum(file.stat().st_size for file in ours) <= 350_000
        for file in ours:  # a minute passes
            os.utime(file, (0, file.stat().st_mtime - 60))

    for key in "abcadacd":
        use(key)
    use("too large", 400_000)
    for key in "acdb":
        use(key)
    assert computed == ["a", "b", "c", "d", "too large", "b"]
    assert (folder / "features-mine.npz").exists()


@pytest.mark.parametrize("size", ["-1", "2 GB", "nan"])
def test_a_bad_size_is_named(size, net, monkeypatch):
    monkeypatch.setenv("INTERACT_OOD_CACHE_GIB", size)
    with pytest.raises(InputError, match="INTERACT_OOD_CACHE_GIB"):
        scores_of(net)
