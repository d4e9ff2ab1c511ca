"""What is particular to a study's models and images, and can change how its figures are read."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...analysis.measures import MEAN_DEGREE, REWARD, STRENGTH
from ...analysis.shift.few_images import ByReading, degrees_carried_by_few, strengths_carried_by_few
from ...analysis.shift.notes import lone_seed_cautions
from ...analysis.statistics.averages import NOISE_FLOORS
from ...attribution.blank_players import notes_on_counts
from ...reports.wording import Caution, merged_notes
from ...support.text import counted, listed
from ..definition import ID_PROFILE, Cell, Study, degree_section
from ..hypothesis import SAMPLED_READINGS, reading_name
from ..migration import caveat_notes
from ..results import Result
from ..stored import noise_floor, section_measures
from .evidence import Evidence, Quantity


def study_cautions(study: Study, groups: Sequence[Evidence]) -> list[str]:
    results = [result for evidence in groups for result in evidence.results]
    notes = _blank_players(study, results)
    for evidence in groups:
        prefix = f"{evidence.model} on {evidence.data.label}: " if len(groups) > 1 else ""
        notes += [Caution(prefix + note) for note in _of_changes(evidence)]
    notes += caveat_notes(caveat for result in results for caveat in result.caveats)
    return notes + _kernels(results) + _near_the_noise_floor(results) + _split_starts(results) + _assumptions(results)


def _blank_players(study: Study, results: Sequence[Result]) -> list[str]:
    """Every method of an ID set sees the same images, so a note that repeats is said once."""
    notes = []
    for result in results:
        for section in result.sections.values():
            if "blank_players" in section:
                n_players = None if "degrees" in section else study.players.n_players
                notes += notes_on_counts(np.array(section["blank_players"]), n_players, section["settings"]["set"])
    return list(dict.fromkeys(notes))


def _of_changes(evidence: Evidence) -> list[str]:
    """Return the cautions of `compare`. Changes are from the baseline, so there are none before it has a result."""
    if evidence.baseline not in evidence.finished:
        return []
    main = {reading_name(reading): Quantity(evidence.main, reading) for reading in evidence.readings}
    strengths, degrees = (main, {}) if evidence.main is STRENGTH else ({}, main)
    for game in evidence.study.degrees:
        for reading in SAMPLED_READINGS:
            degrees[f"{game}, {reading_name(reading)}"] = Quantity(MEAN_DEGREE, reading, degree_section(game))
    return [
        *strengths_carried_by_few(_rows(evidence, strengths)),
        *degrees_carried_by_few(_rows(evidence, degrees)),
        *lone_seed_cautions({method: len(evidence.methods[method]) for method in evidence.finished}),
    ]


def _rows(evidence: Evidence, quantities: dict[str, Quantity]) -> ByReading:
    return {
        name: {method: evidence.values(method, quantity).rows for method in evidence.finished}
        for name, quantity in quantities.items()
    }


def _kernels(results: Sequence[Result]) -> list[str]:
    kernels = Counter(result.sections["model"]["provenance"].get("training_kernels") for result in results)
    return [
        f"The training of {counted(count, 'model')} used other routines than torch's: {name}."
        for name, count in kernels.items()
        if name
    ]


def _near_the_noise_floor(results: Sequence[Result]) -> list[str]:
    notes: list[str] = []
    for result in results:
        floor = noise_floor(result, ID_PROFILE)
        if floor is None:
            continue
        strengths = section_measures(result, ID_PROFILE)[STRENGTH, REWARD]
        if strengths[:, -1].mean() < NOISE_FLOORS * floor[-1]:
            notes.append(
                Caution(
                    f"The strength at the highest order of {result.cell} is less than ten times what rounding alone "
                    "gives (its noise floor)."
                )
            )
    return notes


def _split_starts(results: Sequence[Result]) -> list[str]:
    """Name the methods that were to share a start, which another processor then trained to other weights."""
    starts: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        cell = result.cell
        weights = result.sections["model"].get("start_weights")
        if weights and cell.arm.training:
            where = f"{cell.model} on {cell.data.label}, seed {cell.seed}"
            starts[where, repr(cell.arm.training.start)][weights].append(cell.arm.label)

    notes: list[str] = []
    for (where, _), by_weights in starts.items():
        if len(by_weights) > 1:
            methods = " began from other weights than ".join(map(listed, by_weights.values()))
            notes.append(
                Caution(
                    f"The start of {where}, was trained again and came out differently: {methods}. Their differences "
                    "include that of the starts. To give them one start, move their result files away and run the "
                    "study again."
                )
            )
    return notes


def _assumptions(results: Sequence[Result]) -> list[str]:
    notes = {}
    for result in results:
        assumed = result.sections["model"]["assumptions"]
        notes[str(result.cell)] = [Caution(f"Assumed {topic}: {text}.") for topic, text in assumed.items()]
    cells = {str(result.cell): result.cell for result in results}
    return merged_notes(notes, partial(_named, cells))


def _named(cells: dict[str, Cell], some: list[str]) -> str:
    """Name some models by their methods, ID sets or architectures, if one of those tells them from the rest."""
    for key in ("method", "dataset", "model"):
        names = list(dict.fromkeys(cells[name].key[key] for name in some))
        if sum(cell.key[key] in names for cell in cells.values()) == len(some):
            return listed(names)
    return "; ".join(some)
