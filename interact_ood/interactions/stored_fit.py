"""A fit as JSON text, so that it need not be made again.

The text holds only numbers, and a digest of the samples that they were fitted to. It is of no use for any others.
"""

import hashlib
import json
from dataclasses import dataclass, replace

import numpy as np

from .observations import Observations, observations_of
from .process import Posterior, Prior
from .sampling import Sample
from .surrogate import HalfFit, Surrogate

_METHOD = b"1"  # This must change whenever the same numbers would mean another fit.


@dataclass(frozen=True)
class _StoredHalf:
    constants: list[float]
    distant_pairs: list[list[int]]
    distant_variances: list[float]
    weights: list[float]
    rough: list[float]
    errors: list[float]

    @staticmethod
    def of(fit: HalfFit) -> "_StoredHalf":
        posterior = fit.posterior
        return _StoredHalf(
            constants=posterior.prior.constants.tolist(),
            distant_pairs=[list(pair) for pair in posterior.prior.distant],
            distant_variances=[float(variance) for variance in posterior.prior.distant.values()],
            weights=posterior.weights.tolist(),
            rough=posterior.rough.tolist(),
            errors=fit.errors.tolist(),
        )

    def restored(self, usual: Prior, seen: Observations) -> HalfFit:
        pairs = [(first, second) for first, second in self.distant_pairs]
        distant = dict(zip(pairs, self.distant_variances, strict=True))
        prior = replace(usual, constants=np.array(self.constants), distant=distant)
        posterior = Posterior(prior, seen.present, np.array(self.weights), np.array(self.rough))
        return HalfFit(posterior, np.array(self.errors))


def _digest(sample: Sample, values: np.ndarray, distances: np.ndarray, numbers: object) -> str:
    """Return a digest of what was fitted, and of the fit's numbers, so that damage to those shows too."""
    hasher = hashlib.sha256(_METHOD + json.dumps([sample.present.shape, float(sample.keep), numbers]).encode())
    for array in (sample.present, values, distances.round(9)):
        hasher.update(array.astype("<f8").tobytes())
    return hasher.hexdigest()


def fit_as_text(fit: Surrogate, values: np.ndarray) -> str:
    """Return the text of a fit that was made from these rewards."""
    halves = fit.apart if fit.final[0] is fit.apart[0] else fit.apart + fit.final
    numbers = [vars(_StoredHalf.of(half)) for half in halves]
    distances = halves[0].posterior.prior.distances
    return json.dumps({"digest": _digest(fit.seen.sample, values, distances, numbers), "halves": numbers})


def fit_from_text(
    text: str, sample: Sample, values: np.ndarray, distances: np.ndarray, level: float
) -> Surrogate | None:
    """Return the fit that the text holds, or None unless it is a whole one of just these samples."""
    try:
        stored = json.loads(text)
        if stored["digest"] != _digest(sample, values, distances, stored["halves"]):
            return None
    except (ValueError, KeyError, TypeError):
        return None
    seen = observations_of(sample, values)
    usual = Prior.usual(distances, sample.keep).witnessed_in(seen.present)
    halves = [_StoredHalf(**numbers).restored(usual, seen) for numbers in stored["halves"]]
    return Surrogate(seen, halves[:2], halves[-2:], level)
