"""kNN's bank on a GPU, batches that do not fit there, and threads that feed it."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from interact_ood import load_dataset, load_model
from interact_ood.detection import neighbours
from interact_ood.detection.binding import Binder
from interact_ood.detection.inference import input_batches
from interact_ood.detection.neighbours import Neighbours


@pytest.fixture
def rows(monkeypatch):
    """A bank of ten blocks, and queries. Half of each are too nearly parallel for float32."""
    monkeypatch.setattr(neighbours, "_BANK_VALUES", 64 * 1000)
    rows = np.random.default_rng(0).standard_normal((10_040, 64), np.float32)
    rows[::2] = 1 + 1e-4 * rows[::2]
    return rows[40:], rows[:40]


@pytest.mark.parametrize("has_room", [True, False])
def test_knn_has_the_precision_of_float64_also_where_tf32_is_allowed(has_room, rows, cuda, monkeypatch, request):
    bank, queries = rows
    precision = torch.get_float32_matmul_precision()
    request.addfinalizer(lambda: torch.set_float32_matmul_precision(precision))
    torch.set_float32_matmul_precision("high")
    with monkeypatch.context() as patch:
        if not has_room:
            patch.setattr(torch.cuda, "mem_get_info", lambda device: (1000, 1000))
        found = Neighbours(bank, 7)(torch.from_numpy(queries).cuda())
    expected = 2 * np.sort(cdist(queries.astype(float), bank.astype(float), "cosine"), axis=1)[:, 6]
    np.testing.assert_allclose(-found, expected, rtol=0, atol=1e-14)


def test_the_bank_is_sent_once_if_it_fits_and_otherwise_once_a_call(rows, pretended):
    bank, queries = rows
    queries = torch.from_numpy(queries[1::2]).cuda()

    def uploads_of_two_calls():
        score = Neighbours(bank[1::2], 7)
        counts = []
        for _ in range(2):
            pretended.counts.clear()
            score(queries)
            counts.append(pretended.counts["uploads"])
        return counts

    first, later = uploads_of_two_calls()
    assert first == later + 1
    pretended.free_bytes = 1000
    assert uploads_of_two_calls() == [later + 5] * 2


def test_images_reach_the_gpu_as_they_reach_the_cpu(checkpoint, cuda):
    np.save("many.npy", np.random.default_rng(0).integers(0, 256, (2100, 32, 32, 3), dtype="u1"))
    images = load_dataset("many.npy")
    found = []
    for device in ("cuda", "cpu"):
        batches = input_batches(load_model(checkpoint=checkpoint, device=device), images, range(len(images)))
        found.append(torch.cat([batch for batch, _ in batches]))
    assert found[0].is_cuda
    assert torch.equal(found[0].cpu(), found[1])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="only a real GPU runs out of memory")
def test_odin_goes_on_when_the_gpu_is_full(checkpoint, request):
    score = Binder(load_model(checkpoint=checkpoint, device="cuda")).build("odin")
    images = torch.randn(4096, 3, 32, 32).cuda()  # whose activations take over 2 GiB
    expected = np.concatenate([score(part) for part in images.split(64)])
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + (512 << 20)
    request.addfinalizer(lambda: torch.cuda.set_per_process_memory_fraction(1.0))
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    n_failures = torch.cuda.memory_stats()["num_ooms"]
    np.testing.assert_allclose(score(images), expected, rtol=0, atol=0.02 * np.ptp(expected))
    assert torch.cuda.memory_stats()["num_ooms"] > n_failures
