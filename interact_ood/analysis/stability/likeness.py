"""How alike a measure is under two variations of a game. Rows are (seeds, images, ...), of the same images."""

import numpy as np

from ...interactions import jaccard
from ...reports.intervals import resampled_means
from ..measures import Measure
from ..ood.similarity import as_shares
from ..statistics.statistic import FRACTION, Statistic


def likeness_of_means(measure: Measure, first: np.ndarray, second: np.ndarray) -> Statistic:
    """Return the Jaccard similarity of a model's two profiles of shares, or of its two mean degrees."""
    view = np.exp if measure.is_geometric else as_shares
    means = [resampled_means(measure.additive_entries(rows).swapaxes(0, 1), 0) for rows in (first, second)]
    return Statistic(jaccard(view(means[0]), view(means[1])), first.shape[1], bounds=FRACTION)


def likeness_of_images(measure: Measure, first: np.ndarray, second: np.ndarray) -> Statistic:
    """Return the mean Jaccard similarity of each image's two rows."""
    by_image = jaccard(measure.entries(first), measure.entries(second))
    return Statistic.mean_of(by_image.T, bounds=FRACTION)
