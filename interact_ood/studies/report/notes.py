"""How a study's figures were obtained."""

from collections.abc import Iterable, Sequence

from ...analysis.cues.report import CONTENT_NOTE, METHOD_NOTES
from ...analysis.measures import DEGREE_NOTE, RATIO_NOTE
from ...analysis.statistics.outlook import POWER
from ...interactions import high_orders, low_orders, order_span
from ...reports.intervals import level_text
from ...reports.wording import Caution
from ...support.text import listed
from ..definition import ID_PROFILE, Study, degree_section, nulls, profile_section
from ..results import Result
from ..stored import section_measures, varied_measures
from .cautions import study_cautions
from .evidence import Evidence
from .primary import primary_level


def study_notes(study: Study, groups: Sequence[Evidence]) -> list[str]:
    """Return all notes, given the ID sets and architectures that have results."""
    results = [result for evidence in groups for result in evidence.results]
    notes = [
        _images_note(study, results),
        "A claim holds if every interval of its effect lies on the claimed side, and fails if every one lies on the "
        "other. AUROC is the mean over the OOD sets; where one set lies on the other side of a clear mean, the effect "
        "lists them all.",
        _units_note(study),
        *_interval_notes(groups),
        *_measure_notes(study),
        "The papers name no threshold for ruin or for stability: those in the claims are ours.",
        *_game_notes(study, results),
        *_hypothesis_notes(study),
        f"The data that would decide an inconclusive claim are those that give a chance of {POWER:.0%}, if the true "
        "effect and its spread are as measured. From few seeds, that is a rough guide.",
    ]
    if any("probes" in result.sections for result in results):
        notes.append(
            "The effect of labels is the change from the unlabeled spectral model. As in Du et al., the main probe is "
            "fitted on 75% of each OOD set and tested on the rest, so it is no post-hoc detector."
        )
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
    game = f"{n_inside} ID images under their true class, with {study.players}"
    if study.sampling:
        text = f"Mean degrees are of {game}: {study.sampling.budget:,} passes an image at keep {study.sampling.keep:g}."
    else:
        high = order_span(high_orders(study.players.n_players))
        low = order_span(low_orders(study.players.n_players))
        text = f"Profiles are of {game}. High is {high} and low is {low}."

    explained = ", ".join(dict.fromkeys(name for data in study.data for name in data.explained))
    if explained:
        counts = (_n_images(result, profile_section(name)) for result in results for name in result.cell.data.explained)
        text += (
            f" Similarities set half of them against {_counts_text(counts, study.images.ood)} images of each explained "
            f"OOD set ({explained}), under the predicted class. The other half shows what a set scores if it is "
            "like ID."
        )
    if study.images.stability:
        counts = (len(next(iter(varied_measures(result, "grid").values()))) for result in results)
        text += f" Stability uses {_counts_text(counts, study.images.stability)} images."
    return text


def _units_note(study: Study) -> str:
    """Both kinds of change have a per cent sign, so this stands under the table of hypotheses, which shows them."""
    in_points = "AUROC" if study.sampling else "a share or in AUROC"
    text = f"A change in {in_points} is in percentage points."
    if study.sampling or study.degrees:
        text += " A change in the mean degree is relative: +10% is 1.1 times as high."
    return Caution(text) if study.hypotheses else text


def _interval_notes(groups: Sequence[Evidence]) -> list[str]:
    levels = "An effect has one interval, wherever it is shown, and its level stands beside it."
    if groups and len(groups[0].methods) > 2:
        levels += (
            f" The methods' changes from the baseline are at {level_text(groups[0].level)}, so that they hold together "
            "at 95% (Bonferroni)."
        )
    return [
        "With several seeds, the intervals of claims and changes allow for other seeds and other images at once. "
        "Seeds pair up by their numbers, unless one side has fewer. The intervals of a method's own figures are over "
        "its seeds. With one seed, all are a bootstrap over images, and the verdict is about those checkpoints, not "
        "about the method.",
        f"{levels} A method's own figures are at 95%.",
    ]


def _measure_notes(study: Study) -> list[str]:
    if study.sampling:
        return [f"{DEGREE_NOTE} A claim survives if the second gives the verdict of the first."]
    notes = [
        "The log-odds, the papers' reward, tends to have more at high orders the larger the logits are, and methods "
        "change their scale. Two controls reread the same logits without that effect: the centred logit is linear in "
        "them, and the common scale is the log-odds with each image's centred logits at an RMS of "
        f"{study.logit_scale:g}. The additive fit shows what the softmax alone makes of logits without interactions. "
        "A claim survives if its controls give its verdict.",
        RATIO_NOTE,
    ]
    if study.degrees:
        notes.append(DEGREE_NOTE)
    return notes


def _game_notes(study: Study, results: Sequence[Result]) -> list[str]:
    notes = []
    for name, game in study.degrees.items():
        count = _counts_text((_n_images(result, degree_section(name)) for result in results), game.images)
        masked = "blurred" if game.baseline == "blur" else f"of the colour {','.join(map(str, game.baseline))}"
        notes.append(
            f"The game {name} is of {count} ID images, with {game.players}: {game.sampling.budget:,} passes an image "
            f"at keep {game.sampling.keep:g}. Masked patches are {masked}."
        )
    return notes


def _hypothesis_notes(study: Study) -> list[str]:
    if not study.hypotheses:
        return []
    notes = [
        Caution(
            f"The primary hypotheses are tested at {primary_level(study):.2%}, so that all hold together at 95%. "
            "Where one method of several can decide a hypothesis, its intervals are wider still. They allow for "
            "other images, and with several seeds for other seeds too."
        ),
        "A primary hypothesis without a clear side is negligible if its whole interval is within the study file's "
        "bound. An effect that one of them tests keeps that interval in every table. All other claims are exploratory.",
    ]
    labels = nulls(study.arms)
    if labels:
        notes.append(
            Caution(
                f"The null is the same effect for {listed(labels)}, trained by the baseline's own method. A "
                "change no larger than that may not be due to the method."
            )
        )
    return notes
