"""The measures of `analysis/`, as a result file holds them: by reading, a row for each image, without order 0."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.measures import (
    MEAN_DEGREE,
    REWARD,
    STRENGTH,
    SUMMED_SHARES,
    WALSH_DEGREE,
    Measure,
    RunMeasures,
)
from ..analysis.ood.similarity import INSIDE, KINDS, set_label
from ..interactions import summed_strength
from .definition import ID_PROFILE, Cell, profile_section
from .hypothesis import reading_name, reading_named
from .results import Result, rounded

STORED_AS = {STRENGTH: "strengths", MEAN_DEGREE: "degrees"}  # the key of each main measure in its section


def runs_folder(out: Path, cell: Cell) -> Path:
    return out / "runs" / cell.stem


def rows_to_store(measures: RunMeasures, main: Measure) -> dict[str, Any]:
    """Return the rows of the main measure by the name of each reading, apart from what follows from the others."""
    return {
        reading_name(reading): rounded(main.entries(rows))
        for (measure, reading), rows in measures.items()
        if measure is main and reading != SUMMED_SHARES
    }


def _from_order_zero(strengths: Any) -> np.ndarray:
    return np.insert(np.array(strengths, float), 0, 0, axis=-1)


def _measures_of(by_name: Mapping[str, Any], main: Measure) -> RunMeasures:
    return {
        (main, reading_named(name)): _from_order_zero(rows) if main.is_vector else np.array(rows, float)[:, 0]
        for name, rows in by_name.items()
    }


def _main_measure(result: Result, section: str) -> Measure:
    return next(measure for measure, key in STORED_AS.items() if key in result.sections[section])


def section_measures(result: Result, section: str) -> RunMeasures:
    """Return what `measure_run` gave of the run behind a section."""
    stored = result.sections[section]
    main = _main_measure(result, section)
    measures = _measures_of(stored[STORED_AS[main]], main)
    if main is STRENGTH:
        measures[STRENGTH, SUMMED_SHARES] = summed_strength(measures[STRENGTH, REWARD])
    if "walsh_degree" in stored:
        measures[WALSH_DEGREE, REWARD] = result.array(section, "walsh_degree")
    return measures


def noise_floor(result: Result, section: str) -> np.ndarray | None:
    floor = result.sections[section].get("noise_floor")
    return _from_order_zero(floor) if floor else None


def varied_measures(result: Result, variation: str) -> RunMeasures:
    """Return the measures of the first ID images under other "players", or another "grid"."""
    return _measures_of(result.sections["stability"][variation], _main_measure(result, ID_PROFILE))


def measures_as_predicted(result: Result) -> dict[str, RunMeasures]:
    """Return the measures of the ID images and of each explained set for the predicted class, under `ood`'s labels."""
    inside = section_measures(result, ID_PROFILE)
    stored = result.sections[ID_PROFILE]
    if stored["misclassified"]:
        corrections = _measures_of(stored["if_predicted"], _main_measure(result, ID_PROFILE))
        inside = {key: inside[key] for key in corrections}
        for key, rows in corrections.items():
            inside[key][stored["misclassified"]] = rows

    by_set = {INSIDE: inside}
    data = result.cell.data
    for name in sorted(data.explained, key=lambda name: KINDS.index(data.kinds[name])):
        by_set[set_label(data.kinds[name], name)] = section_measures(result, profile_section(name))
    return by_set
