"""The claim that strength moves to high orders, in terms of each measure that can show it."""

from dataclasses import dataclass

from ...interactions import low_orders
from ..comparison import DOWN, UP, Claim, Comparison, compare_methods
from ..measures import ALL_LOGITS, HIGH_SHARE, LOG_RATIO, LOW_SHARE, MEAN_DEGREE, REWARD, SCALE_FREE, Measurements
from ..statistics.verdicts import verdict

BY_SHARES = Claim("shares", (HIGH_SHARE, LOW_SHARE), (UP, DOWN))
BY_RATIO = Claim("log ratio", (LOG_RATIO,), (UP,))
BY_DEGREE = Claim("mean degree", (MEAN_DEGREE,), (UP,))
CLAIMS = (BY_SHARES, BY_RATIO, BY_DEGREE)  # the first that can be judged gives the answer

_PAPERS_REWARD = "log-odds"


@dataclass(frozen=True)
class Shifts:
    """Every comparison that some measurements allow: by claim, and then by reading. `seed` is that of the bootstrap."""

    measurements: Measurements
    reward: str  # the name of the runs' own
    comparisons: dict[Claim, dict[str, Comparison]]
    seed: int
    seeds: dict[str, int]  # how many each method has, the baseline first
    n_images: int
    n_players: int

    @property
    def main_claim(self) -> Claim:
        return next(iter(self.comparisons))

    @property
    def by_reading(self) -> dict[str, Comparison]:
        """The comparisons on the main claim."""
        return self.comparisons[self.main_claim]

    @property
    def main(self) -> Comparison:
        """The comparison that gives the answer: on the main claim, under the runs' reward."""
        return self.by_reading[REWARD]

    @property
    def scale_free_readings(self) -> list[str]:
        """The controls that ignore the size of the logits."""
        return [reading for reading in self.by_reading if reading in SCALE_FREE]

    def scale_free_verdicts(self, method: str) -> dict[str, str]:
        """Return a method's verdict under each reading that ignores the size of the logits."""
        return {reading: verdict(self.by_reading[reading].effects[method]) for reading in self.scale_free_readings}

    def label(self, reading: str) -> str:
        """Return what the answer, its table and the figure call a reading. It can stand after "the"."""
        if reading == REWARD:
            is_the_papers = self.main_claim is BY_SHARES and self.reward == _PAPERS_REWARD
            return "papers' measure" if is_the_papers else self.reward
        return "centred logits" if reading == ALL_LOGITS else reading


def judge_shifts(measurements: Measurements, reward: str, seed: int = 0) -> Shifts:
    """Compare the methods on every claim that their measures allow, under every reading."""
    by_method = measurements.of(measurements.main)
    baseline = next(iter(by_method.values()))
    comparisons: dict[Claim, dict[str, Comparison]] = {}
    for claim in CLAIMS:
        if claim is BY_RATIO and not low_orders(baseline.n_players):
            continue
        measure = claim.measures[0]
        for reading in measurements.readings(measure):
            comparison = compare_methods(claim, measurements.of(measure, reading), seed)
            comparisons.setdefault(claim, {})[reading] = comparison
    seeds = {name: len(values.rows) for name, values in by_method.items()}
    return Shifts(measurements, reward, comparisons, seed, seeds, baseline.rows.shape[1], baseline.n_players)
