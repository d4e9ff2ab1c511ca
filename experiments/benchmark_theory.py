"""Time the closed-form theory on a sparse graph of 50,000 ID and 10,000 OOD nodes, in ten classes, at k = 10."""

import resource
import sys
import time

import numpy as np
from scipy import sparse

import interact_ood

INSIDE = 50_000
OUTSIDE = 10_000
CLASSES = 10
LINKS = 10


def links(rng, labels):
    """Each row reaches LINKS nodes: nine in ten of them in its own class."""
    shape = (len(labels), LINKS)
    stays_in_class = rng.random(shape) < 0.9
    classes = np.where(stays_in_class, labels[:, None], rng.integers(CLASSES, size=shape))
    columns = classes + CLASSES * rng.integers(INSIDE // CLASSES, size=classes.shape)
    rows = np.repeat(np.arange(len(labels)), LINKS)
    return sparse.csr_array((np.full(rows.size, 1 / LINKS), (rows, columns.ravel())), shape=(len(labels), INSIDE))


rng = np.random.default_rng(0)
labels = np.arange(INSIDE) % CLASSES
augmentations = (links(rng, labels) + sparse.eye_array(INSIDE)) / 2
started = time.perf_counter()
graph = interact_ood.SpectralGraph.from_augmentations(augmentations, labels, links(rng, labels[:OUTSIDE]), 1 / INSIDE)
print(interact_ood.spectral_theory(graph, CLASSES))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(f"\n{time.perf_counter() - started:.1f} s, {peak / 2**20:.0f} MiB")
