"""Statistics of one method's results: each on the images, then on resamples of them, for every seed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..analysis.ood.similarity import as_shares, by_kind, similarities
from ..analysis.statistics.averages import Shares, high_orders_are_rounding, log_degree, log_degrees, log_ratio
from ..analysis.statistics.statistic import Statistic
from ..interactions import jaccard, order_share, summed_strength
from ..reports.intervals import resampled_means
from ..support.errors import InputError
from .definition import ID_PROFILE, Cell
from .hypothesis import ALL_LOGITS, CENTRED, MATCHED, PLAIN
from .results import Result

ADDITIVE, SUMMED = "additive fit", "by sum"
SHAPE = "shares alone"  # a control of the similarities, which otherwise follow the size of the strengths
READINGS = (PLAIN, CENTRED, MATCHED, ADDITIVE)  # as stored
SAMPLED_READINGS = (PLAIN, ALL_LOGITS)
RESAMPLES = 200  # of detection metrics, which are stored

Seeds = Sequence[Result]


def runs_folder(out: Path, cell: Cell) -> Path:
    return out / "runs" / cell.stem


def require_same_images(results: Seeds) -> None:
    first = results[0]
    for result in results[1:]:
        for name in result.sections.keys() & first.sections.keys() - {"model"}:
            if any(result.sections[name].get(key) != first.sections[name].get(key) for key in ("data", "images")):
                raise InputError(
                    f"The {name} of {result.cell} is from other images than that of {first.cell}. "
                    "Run the study to its end on one copy of the data."
                )


def _from_order_zero(strengths: np.ndarray) -> np.ndarray:
    return np.pad(strengths, [(0, 0)] * (strengths.ndim - 1) + [(1, 0)])


def strengths(seeds: Seeds, reading: str) -> np.ndarray:
    """(seeds, ID images, n + 1)."""
    return _from_order_zero(np.array([result.array(ID_PROFILE, "strengths", reading) for result in seeds]))


def _high_is_rounding(seeds: Seeds, reading: str) -> bool:
    floors = [floor for result in seeds if (floor := result.sections[ID_PROFILE].get("noise_floor"))]
    if not floors or reading == ADDITIVE:  # a fit smooths the rounding away
        return False
    floor = _from_order_zero(np.mean(floors, axis=0))
    return high_orders_are_rounding(strengths(seeds, reading), strengths(seeds, PLAIN), floor)


def shares(seeds: Seeds, reading: str) -> Shares:
    if reading == SUMMED:
        return Shares(summed_strength(strengths(seeds, PLAIN)), 0, _high_is_rounding(seeds, PLAIN))
    return Shares(strengths(seeds, reading), 0, _high_is_rounding(seeds, reading))


def ratio(seeds: Seeds, reading: str) -> Statistic:
    """Its logarithm."""
    return log_ratio(strengths(seeds, reading), 0, _high_is_rounding(seeds, reading))


def degrees(seeds: Seeds, reading: str, section: str = ID_PROFILE) -> np.ndarray:
    """(seeds, ID images)."""
    return np.array([result.rows(section, reading)[:, 0] for result in seeds])


def degree(seeds: Seeds, reading: str, section: str = ID_PROFILE) -> Statistic:
    """Its logarithm."""
    return log_degree(degrees(seeds, reading, section))


def on_common_seeds(*sides: Seeds) -> list[Seeds]:
    """Narrowed to the seeds that all have, if there are any: models of one seed may share their start."""
    common = set.intersection(*({one.cell.seed for one in side} for side in sides))
    if not common:
        return list(sides)
    return [sorted((one for one in side if one.cell.seed in common), key=lambda one: one.cell.seed) for side in sides]


def over(*sides: Seeds) -> str:
    """What the interval of a mean is over."""
    counts = sorted({len(side) for side in sides})
    return "images (one seed)" if counts == [1] else f"{' or '.join(map(str, counts))} seeds"


def claim_over(*sides: Seeds) -> str:
    """What the interval behind a claim is over."""
    return f"{over(*sides)} and images" if max(map(len, sides)) > 1 else over(*sides)


def height(seeds: Seeds, reading: str) -> float:
    """How high the orders are: the high share, or of sampled games the mean degree."""
    return float(np.exp(degree(seeds, reading).value)) if seeds[0].sampled else shares(seeds, reading).high.value


def height_key(reading: str, sampled: bool) -> str:
    return f"{'mean_degree' if sampled else 'high_share'}_{reading.replace(' ', '_')}"


def walsh_degree(seeds: Seeds) -> Statistic:
    return Statistic.mean_of(np.array([result.array(ID_PROFILE, "walsh_degree") for result in seeds]).T)


def scored(seeds: Seeds, score: str = "own") -> Seeds:
    """Those whose figures for a score have not been withdrawn."""
    return [result for result in seeds if result.has_score(score)]


def metric(seeds: Seeds, section: str, score: str, name: str, kind: str) -> Statistic:
    draws = np.array([result.array(section, score, name, kind) for result in seeds]).T
    return Statistic(draws, seeds[0].sections[section][score]["images"])


def auroc_by_set(seeds: Seeds, section: str, score: str) -> dict[str, float]:
    """Means over the seeds."""
    return {
        name: float(np.mean([result.array(section, score, "sets", name, "auroc") for result in seeds]))
        for name in seeds[0].cell.data.kinds
    }


def similarity(seeds: Seeds, reading: str) -> dict[str, Statistic]:
    """Of the mean strengths or degrees of ID and OOD images, for near and for far."""
    inside, data = [], seeds[0].cell.data
    of_shares = reading == SHAPE
    reading = PLAIN if of_shares else reading
    for result in seeds:
        inside.append(result.rows(ID_PROFILE, reading))
        if wrong := result.sections[ID_PROFILE]["misclassified"]:
            inside[-1][wrong] = result.array(ID_PROFILE, "if_predicted", reading)
    sets = {
        name: np.stack([result.rows(f"profile of {name}", reading) for result in seeds], 1) for name in data.explained
    }
    ours, view = np.stack(inside, axis=1), np.exp if seeds[0].sampled else np.asarray
    if seeds[0].sampled:
        ours, sets = log_degrees(ours), {name: log_degrees(rows) for name, rows in sets.items()}
    return by_kind(
        similarities(ours, sets, ceiling=False, most_samples=1, view=as_shares if of_shares else view), data.kinds
    )


def stability_pair(seeds: Seeds, reading: str, variation: str) -> tuple[np.ndarray, np.ndarray]:
    """(images, seeds, orders) strengths: the reference's, and the variation's on the same images."""
    other = np.stack([result.array("stability", variation, reading) for result in seeds], axis=1)
    return np.stack([result.rows(ID_PROFILE, reading)[: len(other)] for result in seeds], axis=1), other


def profile_stability(seeds: Seeds, reading: str, variation: str) -> Statistic:
    """The Jaccard similarity of the model's two profiles, or of its two mean degrees."""
    pair = stability_pair(seeds, reading, variation)
    if seeds[0].sampled:
        return Statistic(jaccard(*(np.exp(resampled_means(log_degrees(side), 0)) for side in pair)), len(pair[0]))
    return Statistic(jaccard(*(order_share(_from_order_zero(resampled_means(side, 0))) for side in pair)), len(pair[0]))
