"""The report of `stability`, from measures alone."""

from collections.abc import Mapping
from typing import Any

from ...attribution.summary import CONSTANT
from ...reports.report import Report
from ...reports.wording import Caution
from ...support.text import counted
from ..measures import MEAN_DEGREE, STRENGTH, Measure
from .answer import degree_answer, similarity_answer
from .figure import draw_degree_changes, profile_panels
from .tables import ByVariation, degrees_table, profiles_table, similarity_table, with_mean_profiles
from .variations import REFERENCE, Variation


def stability_report(
    measure: Measure, rows: ByVariation, variations: Mapping[str, Variation], n_players: int
) -> Report:
    """Hold each variation's (images, draws, ...) rows of a measure against the reference's."""
    if not measure.entries(rows[REFERENCE]).any():
        return Report("stability", [CONSTANT], {}, [], {"n_players": n_players})
    n_images, n_draws = rows[REFERENCE].shape[:2]
    meanings = {name: variation.meaning for name, variation in variations.items()}
    phrases = {name: variation.phrase for name, variation in variations.items() if variation.phrase}
    facts = {"n_images": n_images, "draws": n_draws, "n_players": n_players}
    reports = {STRENGTH: _by_similarity, MEAN_DEGREE: _by_relative_change}
    return reports[measure](rows, meanings, phrases, facts)


def _draws_text(facts: dict[str, Any]) -> str:
    return f"Each game was drawn {counted(facts['draws'], 'time')} for each of {counted(facts['n_images'], 'image')}."


def _by_similarity(
    rows: ByVariation, meanings: dict[str, str], phrases: dict[str, str], facts: dict[str, Any]
) -> Report:
    similarity = similarity_table(rows, meanings)
    if facts["n_images"] > 1:
        units = over = "images"
    else:
        units = "draws"
        over = "draws of the one image"
    notes = [
        Caution(f"{_draws_text(facts)} Brackets are 95% intervals over {over}."),
        "Mean shares and mean strengths compare profiles that are averaged over all images.",
    ]
    return Report(
        "stability",
        similarity_answer(similarity, phrases),
        {"similarity": with_mean_profiles(similarity), "profiles": profiles_table(rows, meanings)},
        notes,
        facts,
        panels=profile_panels(rows),
        main_table=similarity,
        main_panels=1,
        footnote=f"Lines and bands: 95% intervals over {units}.",
    )


def _by_relative_change(
    rows: ByVariation, meanings: dict[str, str], phrases: dict[str, str], facts: dict[str, Any]
) -> Report:
    degrees = degrees_table(rows, meanings, facts["n_players"])
    units = "images" if facts["n_images"] > 1 else "draws"
    method = (
        f"{_draws_text(facts)} Degrees are geometric means, with 95% intervals over {units}. The correlation says "
        "whether the same images have high degrees before and after a change. If it is low even for another draw, the "
        "degree of a single image is mostly sampling error."
    )
    return Report(
        "stability",
        degree_answer(degrees, phrases),
        {"degrees": degrees},
        [Caution(method)],
        facts,
        panels=[draw_degree_changes],
        footnote="Lines: 95% intervals.",
    )
