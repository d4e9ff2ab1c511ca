"""The contrastive loss of Eq. 4 is the matrix factorisation of Eq. 3."""

import numpy as np
import pytest
import torch
from scipy.linalg import subspace_angles
from scipy.optimize import minimize

from interact_ood import SpectralGraph
from interact_ood.spectral.embedding import embed
from interact_ood.training.methods.spectral import labeled_loss, unlabeled_loss

PHI_U, PHI_L, K = 0.7, 0.4, 3
LABELS = np.array([0, 0, 0, 1, 1, 2, 2, 2])
CHANCES = np.random.default_rng(0).dirichlet(np.full(10, 0.3), len(LABELS))  # of 10 views, for each image
ADJACENCY, OOD = SpectralGraph.from_augmentations(CHANCES, LABELS, np.ones((1, 10)), 0.1).adjacencies(PHI_U, PHI_L)


def population_loss(features):
    """Eq. 4 as written, with every expectation as a sum over views."""
    products, by_class = features @ features.T, [CHANCES[label == LABELS].mean(axis=0) for label in range(3)]
    overall = CHANCES.mean(axis=0)
    l1 = sum(one @ products @ one for one in by_class)
    l2 = np.mean([image @ products @ image for image in CHANCES])
    l3 = sum(one @ products**2 @ other for one in by_class for other in by_class)
    l4 = sum(one @ products**2 @ overall for one in by_class)
    l5 = overall @ products**2 @ overall
    return -2 * PHI_L * l1 - 2 * PHI_U * l2 + PHI_L**2 * l3 + 2 * PHI_L * PHI_U * l4 + PHI_U**2 * l5


def test_the_two_losses_differ_by_a_constant():
    roots = np.sqrt(ADJACENCY.degrees())[:, None]
    normalised = ADJACENCY.toarray() / roots / roots.T
    for features in np.random.default_rng(1).normal(size=(5, 10, K)):
        factorisation = ((normalised - roots * features @ (roots * features).T) ** 2).sum()
        assert factorisation - population_loss(features) == pytest.approx((normalised**2).sum())


def test_its_minimum_is_the_top_eigenspace():
    start = np.random.default_rng(2).normal(size=10 * K)
    found = minimize(lambda flat: population_loss(flat.reshape(10, K)), start, tol=1e-9).x.reshape(10, K)
    closed_form = embed(ADJACENCY, OOD, K).inside
    assert subspace_angles(found, closed_form).max() < 1e-3
    np.testing.assert_allclose(found @ found.T, closed_form @ closed_form.T, atol=1e-3)


def test_the_batch_loss_converges_to_it():
    rng = np.random.default_rng(3)
    features = 0.5 * rng.normal(size=(10, K))

    def batch_loss(size):
        images = rng.integers(len(LABELS), size=size)
        views = [(rng.random((size, 1)) > CHANCES[images].cumsum(axis=1)).sum(axis=1) for _ in range(4)]
        return labeled_loss(
            [torch.tensor(features[v]) for v in views], torch.tensor(LABELS[images]), PHI_U, PHI_L, False
        )

    errors = [
        np.sqrt(np.mean([(batch_loss(size) - population_loss(features)) ** 2 for _ in range(20)]))
        for size in (16, 128, 1024)
    ]
    assert errors[0] > 2 * errors[1] > 4 * errors[2]
    assert errors[2] < 0.1 * abs(population_loss(features)) + 0.05


@pytest.mark.parametrize("doubled", [True, False])
def test_the_batch_loss_and_its_gradient_equal_the_literal_sums(doubled):
    views, y, size = torch.randn(4, 5, 3, dtype=torch.float64, requires_grad=True), [0, 1, 0, 2, 0], 5
    (a, b, u, v), n = views, [y.count(label) for label in y]
    pairs = [(i, j) for i in range(size) for j in range(size)]
    l1 = sum(a[i] @ b[j] / n[i] ** 2 for i, j in pairs if y[i] == y[j])
    l2 = sum(u[i] @ v[i] for i in range(size)) / size
    l3 = sum((a[i] @ b[j]) ** 2 / (n[i] * n[j]) for i, j in pairs if i != j)
    l4 = sum(((a[i] @ v[j]) ** 2 + (b[i] @ u[j]) ** 2) / (n[i] * size) for i, j in pairs) / (1 if doubled else 2)
    l5 = sum((u[i] @ v[j]) ** 2 for i, j in pairs if i != j) / (size * (size - 1))
    plain = -2 * PHI_U * l2 + PHI_U**2 * l5
    expected = plain - 2 * PHI_L * l1 + PHI_L**2 * l3 + 2 * PHI_L * PHI_U * l4
    found = labeled_loss(list(views), torch.tensor(y), PHI_U, PHI_L, doubled)
    torch.testing.assert_close((found, unlabeled_loss(u, v, PHI_U)), (expected, plain))
    torch.testing.assert_close(*(torch.autograd.grad(loss, views, retain_graph=True) for loss in (found, expected)))
