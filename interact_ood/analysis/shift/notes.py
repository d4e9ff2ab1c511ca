"""What `compare` says of its seeds, its intervals and its measures."""

from collections.abc import Mapping

from ...interactions import low_orders
from ...reports.intervals import level_text
from ...reports.table import Table
from ...reports.wording import Caution
from ...support.errors import spell
from ...support.text import listed
from ..measures import DEGREE_NOTE, LOG_RATIO, MEAN_DEGREE, RATIO_NOTE, REWARD, SCALE_FREE, STRENGTH, Measure
from ..statistics.outlook import POWER
from .claims import BY_RATIO, BY_SHARES, Shifts
from .few_images import ByReading, degrees_carried_by_few, strengths_carried_by_few
from .tables import MAY_STAY_OPEN

SHARE_CLAIM = Caution(
    "An interaction is an effect on the model's output that appears only when a whole group of patches is shown. "
    "Cheng, Jiang and Li claim that OOD training moves the strength of interactions to larger groups. That holds if "
    "large groups clearly gain share and small ones clearly lose it, and fails if both clearly do the opposite."
)
DEGREE_CLAIM = Caution(
    "Cheng, Jiang and Li claim that OOD training makes larger groups of patches act together. That holds if the mean "
    "degree clearly rises, and fails if it clearly falls. The degree is 1 if the effects of patches only add up."
)


def limits(shifts: Shifts) -> list[str]:
    """Say what keeps a verdict from being given at all."""
    sentences = []
    if shifts.n_images == 1:
        sentences.append(
            f"One image gives no interval, and so no verdict. Run attribute with a larger {spell('limit')}."
        )
    if shifts.main_claim is BY_SHARES and not low_orders(shifts.n_players):
        sentences.append(
            f"With so few patches no group counts as small. A verdict needs {spell('players', 5)} or more."
        )
    noisy = _methods_of_rounding(shifts, REWARD)
    if noisy:
        sentences.append(
            f"In {listed(noisy)}, the interactions of large groups are so weak that they may be rounding errors. "
            "A change that rests on them gets no interval."
        )
    return sentences


def _methods_of_rounding(shifts: Shifts, reading: str) -> list[str]:
    by_method = shifts.measurements.of(shifts.measurements.main, reading)
    return [name for name, values in by_method.items() if values.high_is_rounding]


def seed_cautions(seeds: Mapping[str, int]) -> list[str]:
    """Say how many seeds the methods have, and what follows from a single one. The baseline comes first."""
    baseline, *methods = seeds
    single = [name for name in methods if seeds[name] == 1]
    cautions: list[str] = []
    if seeds[baseline] == 1 and single:
        which = "Each method has one model" if single == methods else f"There is only one model of {listed(single)}"
        cautions.append(Caution(f"{which}, so this is about these checkpoints. Training again could change it."))
    if max(seeds.values()) > 1:
        counts = [f"{count} for {name}" for name, count in seeds.items()]
        cautions.append(Caution(f"The number of training seeds is {listed(counts)}."))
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
    return [
        Caution(
            f"There is only one training seed of {listed(lone)}. Its intervals assume that more seeds would vary as "
            "much as those that it is compared with."
        )
    ]


def interval_text(seeds: Mapping[str, int], level: float) -> str:
    of_baseline, *of_methods = seeds.values()
    units = dict.fromkeys("seeds and images" if max(of_baseline, count) > 1 else "images" for count in of_methods)
    return f"{level_text(level)} intervals over {', or over '.join(units)}"


def interval_notes(seeds: Mapping[str, int], level: float) -> list[str]:
    of_baseline, *of_methods = seeds.values()
    is_corrected = len(of_methods) > 1
    together = f", which gives 95% confidence for all {len(of_methods)} methods at once" if is_corrected else ""
    notes: list[str] = [Caution(f"Brackets are {interval_text(seeds, level)}{together}.")]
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


def settling_notes(answer_table: Table) -> list[str]:
    """Explain the column that says what would settle an inconclusive verdict."""
    amounts = set(answer_table["needed"]) - {""}
    notes: list[str] = []
    if MAY_STAY_OPEN in amounts:
        notes.append(Caution("More data may not help where large and small groups both gain, or both lose."))
    if amounts - {MAY_STAY_OPEN}:
        notes.append(
            f"The data needed to settle a verdict is a total. It gives a chance of {POWER:.0%} of a verdict, if the "
            "true change is as large as the measured one."
        )
    return notes


def share_notes(shifts: Shifts) -> list[str]:
    notes = [
        "The order of an interaction is the number of patches in its group. The high share is the part of the strength "
        "in large groups, and the low share the part in small ones. Their changes are in percentage points.",
        "The reading 'the reward' is the output that the runs explain, without any control.",
        "The column 'ratio' is a method's high share divided by the baseline's. The column 'd' is the mean change in "
        "an image's high share, divided by the standard deviation of that change.",
    ]
    if len(shifts.by_reading) > 1:
        notes.append(
            "Only the centred logit and the common scale correct for the size of the logits. The additive fit removes "
            "all interactions from the logits, so a shift that remains there comes from the softmax alone. The Walsh "
            "degree is a mean order that is less sensitive to noise, but it does depend on the size of the logits."
        )
    already_named = _methods_of_rounding(shifts, REWARD)
    for reading in shifts.measurements.readings(STRENGTH):
        noisy = [name for name in _methods_of_rounding(shifts, reading) if name not in already_named]
        if noisy and reading in SCALE_FREE:
            notes.append(
                Caution(f"Under the {reading}, the large groups of {listed(noisy)} hold mostly rounding errors.")
            )
    if BY_RATIO in shifts.comparisons:
        notes.append(RATIO_NOTE)
    on_few_images = strengths_carried_by_few(_rows_by_reading(shifts, LOG_RATIO))
    if on_few_images:
        notes.append(Caution("A few extreme images weigh heavily in some of these averages."))
    return notes + [str(caution) for caution in on_few_images]  # as plain notes, they wait for the details


def degree_notes(shifts: Shifts) -> list[str]:
    return [*degrees_carried_by_few(_rows_by_reading(shifts, MEAN_DEGREE)), DEGREE_NOTE]


def _rows_by_reading(shifts: Shifts, measure: Measure) -> ByReading:
    return {
        shifts.label(reading): {name: values.rows for name, values in shifts.measurements.of(measure, reading).items()}
        for reading in shifts.measurements.readings(measure)
    }
