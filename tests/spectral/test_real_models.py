import json

import numpy as np
import pytest
import torch
from scipy import sparse

import interact_ood
from interact_ood import InputError, load_dataset, load_model, spectral_connectivity, spectral_probe


@pytest.fixture
def outside():
    np.save("outside.npy", np.random.default_rng(1).integers(0, 200, (120, 32, 32, 3), dtype="u1"))
    return load_dataset("outside.npy")


def unit_features(checkpoint, images):
    model = load_model(checkpoint=checkpoint, device="cpu")
    with torch.no_grad():
        rows = model.features(torch.tensor(model.preprocessing.normalise(np.asarray(images.array))).float())
        return torch.nn.functional.normalize(rows).double().numpy()


def test_connectivity_and_gain_follow_their_definitions_over_kept_epochs(images, outside):
    for arm in ("unlabeled", "labeled"):
        interact_ood.train(f"spectral-{arm}", "resnet8", images, arm, epochs=2, keep_every=1, progress=False)
    table = spectral_connectivity("unlabeled", "labeled", images, far=outside)["connectivity"]
    assert table["epoch"] == [1, 2]
    bounds, labels = [], np.repeat(np.eye(2), [12, 120], axis=0)
    for arm in ("labeled", "unlabeled"):
        inside, other = (unit_features(f"{arm}/epoch-0001.safetensors", one) for one in (images, outside))
        both = np.r_[inside, other]
        bounds.append(2 * ((labels - both @ np.linalg.lstsq(both, labels)[0]) ** 2).sum() / 132)
    first = table.rows[0]
    assert (first["id_norm"], first["ood_norm"]) == pytest.approx(
        [np.linalg.norm(x @ inside.T) for x in (inside, other)]
    )
    assert first["gain"] == pytest.approx(bounds[1] - bounds[0], abs=1e-3)
    with pytest.raises(InputError, match="1000 features"):
        spectral_connectivity("unlabeled", load_model(checkpoint="labeled"), images, outside, features="projector")
    with pytest.raises(InputError, match="not the unlabeled model"):
        spectral_connectivity("labeled", "unlabeled", images, outside)
    assert "classifier untrained" in load_model(checkpoint="labeled/epoch-0002.safetensors").weights


def test_probes_refuse_what_would_leak_or_is_missing(model, images, outside):
    other = interact_ood.load_images()
    for arguments, options, message in (
        ((images, images, outside), {}, "apart from the test images"),
        ((other, images, outside), {"outliers": outside}, "cannot be the auxiliary outliers"),
        ((other, images, outside), {"features": "projector"}, "has no projector"),
        ((other, images), {}, "at least one OOD set"),
    ):
        with pytest.raises(InputError, match=message):
            spectral_probe(model, *arguments, **options)


def test_the_theory_command_reads_dense_and_sparse_files(cli):
    rng = np.random.default_rng(0)
    chances, labels, ood = rng.random((9, 9)), np.arange(9) % 3, rng.random((4, 9))
    graph = interact_ood.SpectralGraph.from_augmentations(chances, labels, ood, 0.1)
    sparse.save_npz("a.npz", sparse.csr_array(graph.adjacency))
    for name, array in {"t": chances, "labels": labels, "ood": ood, "q": graph.q, "p": graph.p}.items():
        np.save(name, array)
    for files in ("--adjacency a.npz --q q.npy --p p.npy", "--augmentations t.npy --labels labels.npy --p 0.1"):
        found = json.loads(cli("spectral", "theory", *files.split(), "--ood", "ood.npy", "--k", 2, "--json").stdout)
        assert found["gain"] == pytest.approx(interact_ood.spectral_theory(graph, 2).facts["gain"])
