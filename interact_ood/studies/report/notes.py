"""How a study's figures were obtained."""

from collections.abc import Iterable, Sequence

from ...analysis.cues.report import CONTENT_NOTE, METHOD_NOTES
from ...analysis.statistics.outlook import POWER
from ...reports.intervals import level_text
from ...reports.wording import Caution
from ...support.text import listed
from ..definition import ID_PROFILE, Study, degree_section, nulls, profile_section
from ..results import Result
from ..stored import section_measures, varied_measures
from .cautions import study_cautions
from .evidence import Evidence
from .kinds import CHENG
from .primary import primary_level
from .terms import mask_text


def study_notes(study: Study, groups: Sequence[Evidence]) -> list[str]:
    """Return all notes, given the ID sets and architectures that have results."""
    results = [result for evidence in groups for result in evidence.results]
    notes = [
        _images_note(study, results),
        *_game_notes(study, results),
        _units_note(study),
        *_interval_notes(groups),
        *_hypothesis_notes(study),
        "Where the report says how much data would decide an inconclusive claim, it means a chance of "
        f"{POWER:.0%}, if the true effect and its spread are as measured. From few seeds, that is a rough guide.",
        f"The claims of {CHENG} are taken from their paper's supplement and from summaries of it. The papers do not "
        "say how large a loss ruins detection, or how similar a stable profile must stay. The study file sets those.",
    ]
    if study.cues:
        notes.append(f"Cues are of the {study.cues.score} score, on up to {study.cues.images:,} images of each set.")
        notes += [*METHOD_NOTES, CONTENT_NOTE]
    return notes + study_cautions(study, groups)


def _n_images(result: Result, section: str) -> int:
    return len(next(iter(section_measures(result, section).values())))


def _counts_text(counts: Iterable[int], planned: int) -> str:
    """Say how many images are behind the figures. A set may have fewer than the file asks for."""
    return " or ".join(map(str, sorted(set(counts)) or [planned]))


def _images_note(study: Study, results: Sequence[Result]) -> str:
    n_inside = _counts_text((_n_images(result, ID_PROFILE) for result in results), study.images.id)
    text = (
        f"Interactions are measured on {n_inside} ID images, for their true class, with {study.players}. "
        f"The mask is {mask_text(study.mask)}."
    )
    if study.sampling:
        text += (
            f" Each image is masked in {study.sampling.budget:,} random ways, which show "
            f"{study.sampling.keep:.0%} of the players on average."
        )

    explained = listed(list(dict.fromkeys(name for data in study.data for name in data.explained)))
    if explained:
        counts = (_n_images(result, profile_section(name)) for result in results for name in result.cell.data.explained)
        text += (
            f" For the similarities, half of the ID images are compared with {_counts_text(counts, study.images.ood)} "
            f"images each of {explained}, all for their predicted class."
        )
    if study.images.stability:
        counts = (len(next(iter(varied_measures(result, "grid").values()))) for result in results)
        text += f" Stability is measured on {_counts_text(counts, study.images.stability)} images."
    return text


def _game_notes(study: Study, results: Sequence[Result]) -> list[str]:
    notes = []
    for name, game in study.degrees.items():
        count = _counts_text((_n_images(result, degree_section(name)) for result in results), game.images)
        notes.append(
            f"The game {name} is played on {count} ID images, with {game.players}. Each image is masked in "
            f"{game.sampling.budget:,} random ways, which show {game.sampling.keep:.0%} of the patches on average. "
            f"The mask is {mask_text(game.mask)}."
        )
    if study.sampling or study.degrees:
        notes.append("Mean degrees are geometric means over the images. Their intervals include the error of sampling.")
    return notes


def _units_note(study: Study) -> str:
    """Both kinds of change have a per cent sign, so this stands under the printed table."""
    in_points = "AUROC" if study.sampling else "a share or in AUROC"
    text = f"Brackets hold intervals at 95% or more. A change in {in_points} is in percentage points."
    if study.sampling or study.degrees:
        text += " A change in the mean degree is relative: +10% is 1.1 times as high."
    return Caution(text)


def _interval_notes(groups: Sequence[Evidence]) -> list[str]:
    levels = "A method's own figures have 95% intervals. A change has the same interval wherever it is shown."
    if groups and len(groups[0].methods) > 2:
        levels += (
            f" The methods' changes from the baseline are at {level_text(groups[0].level)}, so that those of all "
            "methods are right together with a chance of 95% (Bonferroni's correction)."
        )
    return [
        levels,
        "With several seeds, the interval of a change allows both for other seeds and for other images. Seeds are "
        "paired by their numbers, unless one method has fewer. The interval of a method's own figure is over its "
        "seeds. With one seed, every interval comes from resampling the images, and allows only for other images.",
    ]


def _hypothesis_notes(study: Study) -> list[str]:
    if not study.hypotheses:
        return []
    notes = [
        f"The primary hypotheses are tested at {level_text(primary_level(study))}, so that all their intervals are "
        "right together with a chance of 95%. Where one method of several can decide a hypothesis, its intervals are "
        "wider still. A change that a hypothesis tests keeps that interval in every table."
    ]
    labels = nulls(study.arms)
    if labels:
        notes.append(
            Caution(
                f"The null is the same change for {listed(labels)}, trained by the baseline's own method. A "
                "change no larger than that may not be due to the method."
            )
        )
    return notes
