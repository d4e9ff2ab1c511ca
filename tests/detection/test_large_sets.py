"""Fits that never hold the training features, and kNN in blocks, against plain formulas in float64."""

import errno
import os
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch import nn

from interact_ood import InputError, evaluate, fit_detector
from interact_ood.datasets.from_python import as_image_set
from interact_ood.detection import neighbours, row_file, scoring
from interact_ood.detection.adaptation import adapt_to_sets
from interact_ood.detection.binding import Binder
from interact_ood.detection.cache import SetFeatures, cached_features
from interact_ood.detection.covariance import Moments
from interact_ood.detection.neighbours import Neighbours
from interact_ood.detection.percentile import percentile
from interact_ood.detection.row_file import RowFile

STREAMED = ["mahalanobis", "relative-mahalanobis", "vim", "react"]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(row_file, "_BLOCK_VALUES", 700)
    monkeypatch.setattr(neighbours, "_BANK_VALUES", 20_000)
    monkeypatch.setattr(neighbours, "_PAIRS_ON_CPU", 9000)


def in_a_file(array, n_parts=7):
    rows = RowFile()
    for part in np.array_split(array, n_parts):
        rows.append(part)
    return rows


def made_up(count, seed=0):
    return torch.randn(count, 3, 4, 4, generator=torch.Generator().manual_seed(seed)), torch.arange(count) % 4


def network(width=16):
    return nn.Sequential(nn.Flatten(), nn.Linear(48, width), nn.ReLU(), nn.Linear(width, 4)).eval()


@pytest.mark.parametrize("count", [7, 70, 71, 333])
def test_a_file_gives_its_rows_back_in_the_same_blocks_however_they_came(count, small_blocks):
    array = np.random.default_rng(0).random((count, 10), np.float32)
    for rows in (in_a_file(array, 1), in_a_file(array, 7)):
        np.testing.assert_equal(list(rows), [array[start : start + 70] for start in range(0, count, 70)])
        np.testing.assert_array_equal(rows.whole(), array, strict=True)


def test_a_full_disk_loses_no_rows(small_blocks, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    array = np.random.default_rng(0).random((500, 10))
    rows = in_a_file(array[:200])
    monkeypatch.setattr(rows, "_position", full)
    with pytest.warns(UserWarning, match="TMPDIR"):
        rows.append(array[200:])
    monkeypatch.delattr(rows, "_position")
    np.testing.assert_array_equal(rows.whole(), array)
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with pytest.warns(UserWarning, match="TMPDIR"):
        np.testing.assert_array_equal(in_a_file(array).whole(), array)


def test_a_bank_that_does_not_fit_is_refused(small_blocks, monkeypatch):
    monkeypatch.setattr(row_file, "available_memory", lambda: 1000)
    with pytest.raises(InputError, match="train_limit"):
        in_a_file(np.zeros((500, 10))).whole()


def test_cached_features_are_checked_and_outlive_their_file(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(row_file, "_BLOCK_VALUES", 4)
    array = np.arange(10, dtype=np.float32).reshape(5, 2)
    rows = in_a_file(array, 2)
    features = SetFeatures(rows, np.arange(5), rows.digest())
    cached_features("key", lambda: features)
    (file,) = Path(os.environ["INTERACT_OOD_CACHE"]).glob("features-*")
    good = file.read_bytes()
    flipped = [good[:place] + bytes([good[place] ^ 1]) + good[place + 1 :] for place in range(0, len(good), 3)]
    for damaged in (*flipped, b"", good[:100], good[:-1], good[:-8], bytes(len(good))):
        file.write_bytes(damaged)
        found = cached_features("key", lambda: features)
        np.testing.assert_array_equal(found.rows.whole(), array, strict=True)
        np.testing.assert_array_equal(found.index, features.index, strict=True)

    found = cached_features("key", pytest.fail)
    monkeypatch.setenv("INTERACT_OOD_CACHE_GIB", "0")
    cached_features("other", lambda: features)
    assert not file.exists()
    np.testing.assert_array_equal(found.rows.whole(), array)


@pytest.mark.parametrize("offset", [0, 1e7])
def test_running_sums_do_not_cancel(offset, small_blocks):
    random = np.random.default_rng(0)
    groups = random.choice([3, 5, 9], 1000)
    features = offset + 100 * groups[:, None] + random.normal(size=(1000, 6))
    small = features - offset  # which is exact
    moments = Moments.of(in_a_file(features), groups)
    by_class = [small[groups == group] for group in (3, 5, 9)]
    within = sum(len(rows) * np.cov(rows.T, bias=True) for rows in by_class)
    np.testing.assert_allclose(moments.scatter, within, rtol=0, atol=1e-9)
    np.testing.assert_allclose(moments.means - offset, [rows.mean(axis=0) for rows in by_class], rtol=0, atol=1e-7)
    np.testing.assert_allclose(moments.together().scatter, 1000 * np.cov(small.T, bias=True), rtol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["normal", "relu", "negative", "ties", "every size", "nearly equal"])
def test_the_percentile_is_exact(kind, dtype):
    random = np.random.default_rng(0)
    normal = random.normal(size=(301, 3))
    values = {
        "normal": normal,
        "relu": normal * (normal > 1),  # with zeros of both signs
        "negative": -np.abs(normal),
        "ties": normal.round(),
        "every size": normal * 10.0 ** random.integers(-44, 37, normal.shape),
        "nearly equal": -1 + 1e-6 * normal,
    }[kind].astype(dtype)
    for percent in (0, 12.3, 50, 90, 100):
        expected = np.percentile(values.astype(np.float64), percent)
        assert percentile(np.array_split(values, 4), percent) == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("name", [*STREAMED, "knn"])
def test_a_score_is_the_same_in_blocks_and_from_the_cache(name, request, monkeypatch):
    model = network()

    def scores():
        options = {"score": name, "training_images": made_up(300), "k": 3, "progress": False}
        report = evaluate(model, made_up(9, 1)[0], 2 * made_up(9, 2)[0], **options)
        return np.concatenate(list(report.arrays.values()))

    at_once = scores()
    request.getfixturevalue("small_blocks")
    monkeypatch.setenv("INTERACT_OOD_CACHE", "other")
    in_blocks = scores()
    np.testing.assert_allclose(in_blocks, at_once, rtol=0, atol=1e-10 * np.ptp(at_once))
    for fit in Path("other").glob("fit-*"):
        fit.unlink()
    np.testing.assert_array_equal(scores(), in_blocks)


def test_fits_hold_far_less_than_the_features_and_knn_holds_them_once(monkeypatch):
    monkeypatch.setattr(row_file, "_BLOCK_VALUES", 1 << 15)
    monkeypatch.setattr("interact_ood.detection.rows._BATCH_PIXELS_ON_CPU", 512)
    count, width = 12_000, 192
    images = as_image_set(made_up(count), "training")
    model = adapt_to_sets(network(width), images)

    def share_held(names):
        binder = Binder(model, images, engine="dense")
        assert binder.training.digest
        tracemalloc.start()
        binder.build_all(names)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak / (4 * count * width)

    Binder(model, images.subset(range(400))).build_all(STREAMED)  # imports would count
    assert share_held(STREAMED) < 0.8
    assert 1 <= share_held(["knn"]) < 1.2


def kth_distances(queries, bank, k):
    def unit(rows):
        lengths = np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True)
        return rows / np.where(lengths > 0, lengths, 1)

    return np.sort(cdist(unit(queries), unit(bank), "sqeuclidean"), axis=1)[:, k - 1]


def made_up_rows(kind, count, random):
    rows = random.normal(size=(count, 12))
    if kind == "nearly parallel":
        rows = 1 + 1e-4 * rows
    if kind == "tight clusters":  # a few rows around the k-th are in doubt
        rows = np.random.default_rng(9).normal(size=(400, 12))[np.arange(count) % 400] + 1e-6 * rows
    if kind == "partly parallel":
        rows[::2] = 1 + 1e-4 * rows[::2]
    if kind == "copies":
        rows = np.sign(rows) * (np.arange(12) < 4)
    if kind == "zeros":
        rows[::150] = 0
    if kind == "every size":
        rows *= 10.0 ** random.integers(-42, 38, (count, 1))
    return rows


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "kind", ["normal", "nearly parallel", "tight clusters", "partly parallel", "copies", "zeros", "every size"]
)
def test_knn_has_the_precision_of_float64(kind, dtype, small_blocks):
    random = np.random.default_rng(0)
    bank = made_up_rows(kind, 4001, random).astype(dtype)
    queries = made_up_rows(kind, 23, random).astype(dtype)
    for k in (1, 5, 60, 180, 4001):
        with torch.autocast("cpu"):
            found = Neighbours(bank, k)(torch.from_numpy(queries))
        np.testing.assert_allclose(-found, kth_distances(queries, bank, k), rtol=0, atol=1e-14)


def test_a_query_that_is_not_finite_spoils_no_other():
    random = np.random.default_rng(0)
    bank = random.random((900, 5), np.float32)
    queries = random.random((3, 5), np.float32)
    queries[1, 0] = np.nan
    np.testing.assert_allclose(-Neighbours(bank, 2)(torch.from_numpy(queries)), kth_distances(queries, bank, 2))


def test_knn_reads_its_bank_once_for_many_batches(monkeypatch):
    model = network()
    detector = fit_detector(model, made_up(40, 1)[0], "knn", made_up(200)[0], k=2, progress=False)
    monkeypatch.setattr("interact_ood.detection.rows._BATCH_PIXELS_ON_CPU", 16)
    monkeypatch.setattr(scoring, "_QUEUED_ROWS", 64)
    sizes = []
    call = Neighbours.__call__
    monkeypatch.setattr(Neighbours, "__call__", lambda self, rows: sizes.append(len(rows)) or call(self, rows))
    images = made_up(150, 2)[0]
    found = detector.check(images)["score"]
    assert sizes == [64, 64, 22]
    with torch.no_grad():
        expected = kth_distances(model[:3](images).numpy(), model[:3](made_up(200)[0]).numpy(), 2)
    np.testing.assert_allclose(found, -expected, atol=1e-5)
