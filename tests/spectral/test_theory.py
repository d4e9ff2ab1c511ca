import numpy as np
import pytest
from scipy import sparse

from interact_ood import InputError, SpectralGraph, spectral_theory, spectral_toy
from interact_ood.spectral import embedding
from interact_ood.spectral.connectivity import connectivity_norm
from interact_ood.spectral.separability import error_bound, least_error


def random_graph(seed, n=30, m=12):
    rng = np.random.default_rng(seed)
    return SpectralGraph.from_augmentations(
        rng.random((n, n)) ** 4, np.arange(n) % 3, rng.random((m, n)), rng.random((m, 3))
    )


def literal(graph, k, phi_u, phi_l):
    adjacency = phi_u * graph.adjacency + phi_l * sum(np.outer(q, q) for q in graph.q.T)
    ood = phi_u * graph.ood + phi_l * sum(np.outer(p, q) for p, q in zip(graph.p.T, graph.q.T, strict=True))
    scale = np.diag(adjacency.sum(axis=1) ** -0.5)
    vectors, values, _ = np.linalg.svd(scale @ adjacency @ scale)
    factor = vectors[:, :k] * np.sqrt(values[:k])
    ood_factor = np.linalg.lstsq(factor, ood.T)[0].T  # Eq. 7, solved as it stands
    features = np.r_[scale @ factor, np.diag(ood.sum(axis=1) ** -0.5) @ ood_factor]
    labels = np.repeat(np.eye(2), [len(adjacency), len(ood)], axis=0)
    bound = 2 / len(labels) * np.trace((np.eye(len(labels)) - features @ np.linalg.pinv(features)) @ labels @ labels.T)
    return features, bound, values


@pytest.mark.parametrize("seed", range(4))
def test_embeddings_gain_and_epsilon_equal_the_literal_formulas(seed):
    graph, k = random_graph(seed), 2 + seed
    report = spectral_theory(graph, k, phi_u=0.8, phi_l=0.3)
    (plain, without, values), (labelled, with_labels, _) = literal(graph, k, 1, 0), literal(graph, k, 0.8, 0.3)
    for arm, expected in (("unlabeled", plain), ("labeled", labelled)):
        found = np.r_[report.arrays[f"{arm} id"], report.arrays[f"{arm} ood"]]
        np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-8)
    tau, radius, ood = values[k - 1] / values[k], np.linalg.norm(plain[:30], axis=1).max(), graph.ood
    norms, q_square = (ood**2).sum() * (values**2).sum(), (graph.q**2).sum()
    epsilon = 2 * sum(np.trace(np.outer(p, q) @ ood.T) for p, q in zip(graph.p.T, graph.q.T, strict=True))
    epsilon += (1 - norms) * q_square + radius**2 * (norms * 2 * (tau - k) / (tau - 1) - 2) * graph.q.sum()
    floor = (1 + (ood**2).sum() * (2 * 30**2 - (values**2).sum())) * q_square
    found = [report.facts[key] for key in ("gain", "eigengap", "epsilon", "epsilon_floor")]
    assert found == pytest.approx([without - with_labels, tau, epsilon, floor], rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_lemma_two_holds_on_random_features(seed, intercept):
    rng, k = np.random.default_rng(seed), 1 + seed % 5
    inside, outside = rng.normal(size=(40, k)) + seed / 10, rng.normal(size=(25, k)) - seed / 10
    assert least_error(inside, outside, intercept)[0] <= error_bound(inside, outside, intercept)


@pytest.mark.parametrize("seed", range(5))
def test_the_least_error_in_two_dimensions_is_that_of_an_exhaustive_search(seed):
    rng, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 100_000)
    inside, outside = rng.normal(0.5, 1, (20, 2)), rng.normal(0, 1, (15, 2))
    wrong = np.r_[inside, -outside] @ [np.cos(angles), np.sin(angles)] <= 0
    assert least_error(inside, outside) == (pytest.approx(wrong.mean(axis=0).min()), True)


def test_separable_features_have_no_error_in_any_dimension():
    points = np.random.default_rng(0).normal(size=(200, 6))
    side = points @ np.arange(6) > 1
    assert least_error(points[side], points[~side], intercept=True) == (0, True)


@pytest.mark.parametrize("normalise_ood", [False, True])
@pytest.mark.parametrize("copies", [1, 4])
def test_sparse_input_and_the_iterative_solver_agree_with_the_dense(copies, normalise_ood, monkeypatch):
    """Copies of one component repeat every eigenvalue."""
    part, rng = random_graph(0), np.random.default_rng(0)
    matrices = sparse.block_diag([part.adjacency] * copies), sparse.csr_array(rng.random((9, 30 * copies)))
    rest, k = (rng.random((30 * copies, 3)), 0.1), 2 * copies
    expected = spectral_theory(SpectralGraph(*(m.toarray() for m in matrices), *rest), k, normalise_ood=normalise_ood)
    monkeypatch.setattr(embedding, "_DENSE_NODES", 0)
    found = spectral_theory(SpectralGraph(*matrices, *rest), k, normalise_ood=normalise_ood)
    for key in ("gain", "eigengap", "epsilon", "id_norm", "ood_norm", "span_residual"):
        assert found.facts[key] == pytest.approx(expected.facts[key], rel=1e-6, abs=1e-9)


def test_the_assumptions_hold_for_separate_uniform_classes():
    blocks = np.kron(np.eye(3), np.full((4, 4), 0.25))
    report = spectral_theory(SpectralGraph.from_augmentations(blocks, np.arange(12) // 4, np.ones((2, 12)), 0.1), 3)
    assert report["checks"]["result"][:4] == ["holds"] * 4
    report.save("report.json")


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("adjacency", "ood", "k", "message"),
    [
        ([[1, 2], [1, 1]], [[1, 1]], 1, r"asymmetric: entries \(0, 1\)"),
        ([[1, -1], [-1, 3]], [[1, 1]], 1, r"negative entry, -1 at \(0, 1\)"),
        ([[1, 0], [0, 0]], [[1, 1]], 1, "ID node 1 is isolated"),
        ([[1, 0], [0, 1]], [[0, 0]], 1, "OOD node 0 is isolated"),
        ([[1, 1], [1, 1]], [[1, 1]], 2, "above the rank: the graph has 1"),
        ([[1, 0], [0, 1]], [[1, 1]], 3, "rank"),
        ([[1, 0], [0, np.nan]], [[1, 1]], 1, "NaN"),
        ([[1, 0], [0, 1]], [[1, 1, 1]], 1, r"must be \(N, N\)"),
    ],
)
def test_bad_graphs_are_named(adjacency, ood, k, message, wrap):
    with pytest.raises(InputError, match=message):
        spectral_theory(SpectralGraph(wrap(adjacency), wrap(ood), np.ones((2, 1)), 0.1), k)


def test_the_toy_has_the_papers_norms_and_reports_the_rest_as_it_comes():
    report = spectral_toy()
    norms = [row for row in report["published"].rows if row["quantity"].startswith("norm")]
    assert [row["ours"] for row in norms] == pytest.approx([1.20, 1.16, 7.30, 8.79, 60, 24], rel=0.03)
    (gain,) = report["published"].where(case="near OOD", quantity="G").rows
    assert (gain["reproduces"] == "yes") == (abs(gain["ours"] - 0.09) <= 0.01)
    assert gain["ours"] == report["readings"].where(reading="as written")["gain"][0]
    assert (
        spectral_toy(k=3).facts["cases"]["near OOD"]["eigengap"]
        == report["readings"].where(reading="k = 3")["eigengap"][0]
    )


def test_connectivity_is_the_norm_of_the_product():
    first, second = (np.random.default_rng(size).normal(size=(size, 5)) for size in (20, 30))
    assert connectivity_norm(first, second) == pytest.approx(np.linalg.norm(first @ second.T))
