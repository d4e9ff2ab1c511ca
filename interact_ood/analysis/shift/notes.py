"""What `compare` says of its seeds, its intervals and its measures."""

from collections.abc import Mapping

from ...interactions import low_orders
from ...reports.intervals import level_text
from ...reports.wording import Caution
from ...support.text import listed
from ..measures import DEGREE_NOTE, LOG_RATIO, MEAN_DEGREE, RATIO_NOTE, REWARD, SCALE_FREE, STRENGTH, Measure
from .claims import BY_RATIO, BY_SHARES, Shifts
from .few_images import ByReading, degrees_carried_by_few, strengths_carried_by_few


def limits(shifts: Shifts) -> list[str]:
    """Say what keeps a verdict from being given at all."""
    sentences = []
    if shifts.n_images == 1:
        sentences.append("One image gives no interval over images.")
    if shifts.main_claim is BY_SHARES and not low_orders(shifts.n_players):
        sentences.append("With so few players no order counts as low: a verdict needs 5 players.")
    noisy = _methods_of_rounding(shifts, REWARD)
    if noisy:
        sentences.append(
            f"The high orders of {listed(noisy)} are too close to rounding to count as higher than others."
        )
    return sentences


def _methods_of_rounding(shifts: Shifts, reading: str) -> list[str]:
    by_method = shifts.measurements.of(shifts.measurements.main, reading)
    return [name for name, values in by_method.items() if values.high_is_rounding]


def seed_cautions(seeds: Mapping[str, int]) -> list[str]:
    """Caution of methods with one seed, given how many each has, the baseline first."""
    baseline, *methods = seeds
    single = [name for name in methods if seeds[name] == 1]
    cautions: list[str] = []
    if seeds[baseline] == 1 and single:
        which = "With one seed each" if single == methods else f"For {listed(single)}, with one seed"
        cautions.append(Caution(f"{which}, this is about these checkpoints, not about the methods that trained them."))
    return cautions + lone_seed_cautions(seeds)


def lone_seed_cautions(seeds: Mapping[str, int]) -> list[str]:
    """Caution where one seed is held against several."""
    baseline, *methods = seeds
    if seeds[baseline] > 1:
        lone = [name for name in methods if seeds[name] == 1]
    else:
        lone = [baseline] if max(seeds.values()) > 1 else []
    if not lone:
        return []
    return [Caution(f"The one seed of {listed(lone)} is assumed to vary like the other side's.")]


def interval_text(seeds: Mapping[str, int], level: float) -> str:
    of_baseline, *of_methods = seeds.values()
    units = dict.fromkeys("seeds and images" if max(of_baseline, count) > 1 else "images" for count in of_methods)
    return f"{level_text(level)} intervals over {', or over '.join(units)}"


def interval_notes(seeds: Mapping[str, int], level: float) -> list[str]:
    of_baseline, *of_methods = seeds.values()
    is_corrected = len(of_methods) > 1
    together = f", so that those of {len(of_methods)} methods hold together at 95%" if is_corrected else ""
    notes: list[str] = [Caution(f"Brackets beside verdicts are {interval_text(seeds, level)}{together}.")]
    if of_baseline == 1 and 1 in of_methods:
        notes.append("Between single runs, intervals are from a paired bootstrap over images.")
    if max(seeds.values()) > 1:
        notes.append(
            "With several seeds, intervals allow for other seeds and other images at once, and are never narrower "
            "than for either alone. Seeds pair up by their numbers, or else in the order given, "
            "unless one side has fewer."
        )
    if is_corrected:
        notes.append("The correction for several methods is Bonferroni's.")
    return notes


def share_notes(shifts: Shifts) -> list[str]:
    notes = [
        "The claim holds if the high share rises and the low share falls, both intervals excluding zero; it "
        "fails if both do the opposite. Changes in share are in percentage points. The ratio is of the high shares; "
        "d is the mean change in an image's high share over its standard deviation."
    ]
    if len(shifts.by_reading) > 1:
        notes.append(
            "Only the centred logit and the common scale ignore the scale of the logits. A shift under the additive "
            "fit is what the softmax makes of logits that have no interactions at all. The Walsh degree does not "
            "amplify roughness, but is of the runs' own reward."
        )
    already_named = _methods_of_rounding(shifts, REWARD)
    for reading in shifts.measurements.readings(STRENGTH):
        noisy = [name for name in _methods_of_rounding(shifts, reading) if name not in already_named]
        if noisy and reading in SCALE_FREE:
            notes.append(Caution(f"Under the {reading}, the high orders of {listed(noisy)} are mostly rounding."))
    if BY_RATIO in shifts.comparisons:
        notes.append(RATIO_NOTE)
    return notes + strengths_carried_by_few(_rows_by_reading(shifts, LOG_RATIO))


def degree_notes(shifts: Shifts) -> list[str]:
    return [
        *degrees_carried_by_few(_rows_by_reading(shifts, MEAN_DEGREE)),
        DEGREE_NOTE,
        "The claim holds if the mean degree rises, and fails if it falls, by an interval without zero.",
    ]


def _rows_by_reading(shifts: Shifts, measure: Measure) -> ByReading:
    return {
        reading: {name: values.rows for name, values in shifts.measurements.of(measure, reading).items()}
        for reading in shifts.measurements.readings(measure)
    }
