"""How a study's figures were obtained, and what limits them."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import numpy as np

from ..analysis.measures import DEGREE_NOTE, RATIO_NOTE
from ..analysis.shift.few_images import degrees_carried_by_few, strengths_carried_by_few
from ..analysis.statistics.outlook import POWER
from ..attribution.blank_players import notes_on_counts
from ..interactions import high_orders, low_orders, order_span
from ..reports.wording import Caution, merged_notes
from ..support.text import counted, listed
from . import readings
from .definition import ID_PROFILE, Cell, Study, degree_section, nulls
from .hypothesis import EXACT_READINGS, PLAIN
from .migration import caveat_notes
from .primary import primary_level
from .results import Result, grouped


def _explained(study: Study, results: list[Result]) -> dict[str, str]:
    """How many images of each role are behind the figures: a set may have fewer than the file asks for."""
    planned = asdict(study.images)
    counts: dict[str, set[int]] = {role: set() for role in planned}
    for result in results:
        counts["id"].add(len(result.rows(ID_PROFILE, PLAIN)))
        sizes = [len(result.rows(f"profile of {name}", PLAIN)) for name in result.cell.data.explained]
        counts["ood"].update([min(sizes)] if sizes else [])
        counts["stability"].add(len(result.array("stability", "grid", PLAIN)) if study.images.stability else 0)
    return {role: " or ".join(map(str, sorted(found or [planned[role]]))) for role, found in counts.items()}


def _carried_by_few(study: Study, methods: dict[str, list[Result]]) -> list[str]:
    """Changes are from the baseline, so nothing is said before it has a result."""
    if not methods[study.arms[0].label]:
        return []

    def of_each(read: Callable[..., np.ndarray], *what: str) -> dict[str, np.ndarray]:
        return {name: read(seeds, *what) for name, seeds in methods.items() if seeds}

    exact = () if study.sampling else EXACT_READINGS
    games: list[str | None] = [None] * bool(study.sampling) + [*study.degrees]
    degrees = {
        f"{game}, " * bool(game) + reading: of_each(readings.degrees, reading, degree_section(game))
        for game in games
        for reading in readings.SAMPLED_READINGS
    }
    strengths = {reading: of_each(readings.strengths, reading) for reading in exact}
    return strengths_carried_by_few(strengths) + degrees_carried_by_few(degrees)


def _few_images(study: Study, results: list[Result]) -> list[str]:
    groups = grouped(study, results)
    return [
        Caution(f"{model} on {dataset}: " * (len(groups) > 1) + note)
        for (dataset, model), methods in groups.items()
        for note in _carried_by_few(study, methods)
    ]


def _named(every: dict[str, Cell], some: list[str]) -> str:
    """By their methods, ID sets or architectures, if one of those tells them from the rest."""
    for key in ("method", "dataset", "model"):
        names = list(dict.fromkeys(every[name].key[key] for name in some))
        if sum(cell.key[key] in names for cell in every.values()) == len(some):
            return listed(names)
    return "; ".join(some)


def _assumptions(results: list[Result]) -> list[str]:
    assumed = {str(result.cell): result.sections["model"]["assumptions"].items() for result in results}
    notes = {name: [Caution(f"Assumed {topic}: {text}.") for topic, text in found] for name, found in assumed.items()}
    return merged_notes(notes, partial(_named, {str(result.cell): result.cell for result in results}))


def _split_starts(results: list[Result]) -> list[str]:
    """Methods that were to share a start, which another processor then trained to other weights."""
    starts: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        cell, weights = result.cell, result.sections["model"].get("start_weights")
        if weights and cell.arm.training:
            where = f"{cell.model} on {cell.data.label}, seed {cell.seed}"
            starts[where, repr(cell.arm.training.start)][weights].append(cell.arm.label)
    return [
        Caution(
            f"The start of {where}, was trained again and came out differently: "
            f"{' began from other weights than '.join(map(listed, methods.values()))}. Their differences include "
            "that of the starts. To give them one start, move their result files away and run the study again."
        )
        for (where, _), methods in starts.items()
        if len(methods) > 1
    ]


def _units(study: Study) -> str:
    """Both kinds of change have a per cent sign, so this stands under the table of hypotheses, which shows them."""
    in_points = "AUROC" if study.sampling else "a share or in AUROC"
    text = f"A change in {in_points} is in percentage points."
    if study.sampling or study.degrees:
        text += " A change in the mean degree is relative: +10% is 1.1 times as high."
    return Caution(text) if study.hypotheses else text


def _blank_players(study: Study, results: list[Result]) -> list[str]:
    """Every method of an ID set sees the same images, so a note that repeats is said once."""
    notes = []
    for result in results:
        for section in result.sections.values():
            if "blank_players" in section:
                n_players = None if "degrees" in section else study.players.n_players
                notes += notes_on_counts(np.array(section["blank_players"]), n_players, section["settings"]["set"])
    return list(dict.fromkeys(notes))


def study_notes(study: Study, results: list[Result]) -> list[str]:
    n_players, images = study.players.n_players, _explained(study, results)
    high, low = high_orders(n_players), low_orders(n_players)
    explained = ", ".join(dict.fromkeys(name for data in study.data for name in data.explained))
    others = (
        f" Similarities set them against {images['ood']} images of each explained OOD set ({explained}), under the "
        "predicted class."
    ) * bool(explained) + f" Stability uses {images['stability']} images." * bool(study.images.stability)
    notes = [
        f"Profiles are of {images['id']} ID images under their true class, with {study.players}. High is "
        f"{order_span(high)} and low is {order_span(low)}.{others}",
        "A claim holds if every interval of its effect lies on the claimed side, and fails if every one lies on the "
        "other. AUROC is the mean over the OOD sets; where one set lies on the other side of a clear mean, the effect "
        "lists them all.",
        _units(study),
        "With several seeds, the intervals of claims and changes allow for other seeds and other images at once. They "
        "use the seeds that both sides have, paired by seed. Those of a method's own figures are over its seeds. With "
        "one seed, all are a bootstrap over images, and the verdict is about those checkpoints, not about the method.",
        "Intervals are at 95%. Where a claim is made of several methods, those in the table of claims are widened "
        "(Bonferroni), so that they hold together.",
        "The log-odds, the papers' reward, tends to have more at high orders the larger the logits are, and methods "
        "change their scale. Two controls reread the same logits without that effect: the centred logit is linear in "
        "them, and the common scale is the log-odds with each image's centred logits at an RMS of "
        f"{study.logit_scale:g}. The additive fit shows what the softmax alone makes of logits without interactions. "
        "A claim survives if its controls give its verdict.",
        "The papers name no threshold for ruin or for stability: those in the claims are ours.",
    ]
    if sampling := study.sampling:
        notes[0] = (
            f"Mean degrees are of {images['id']} ID images under their true class, with {study.players}: "
            f"{sampling.budget:,} passes an image at keep {sampling.keep:g}.{others}"
        )
        notes[-2] = f"{DEGREE_NOTE} A claim survives if the second gives the verdict of the first."
    else:
        notes += [RATIO_NOTE, *[DEGREE_NOTE] * bool(study.degrees)]
    notes += _blank_players(study, results) + _few_images(study, results)
    for name, game in study.degrees.items() if results else ():
        count = len(results[0].rows(degree_section(name), PLAIN))
        shown = "blurred" if game.baseline == "blur" else f"of the colour {','.join(map(str, game.baseline))}"
        notes.append(
            f"The game {name} is of {count} ID images, with {game.players}: {game.sampling.budget:,} passes an image "
            f"at keep {game.sampling.keep:g}. Masked patches are {shown}."
        )
    if study.hypotheses:
        notes += [
            Caution(
                f"The primary hypotheses are tested at {primary_level(study):.2%}, so that all hold together at 95%. "
                "Where one method of several can decide a hypothesis, its intervals are wider still. They allow for "
                "other images, and with several seeds for other seeds too."
            ),
            "A primary hypothesis without a clear side is negligible if its whole interval is within the study "
            "file's bound. All other claims are exploratory.",
        ]
        if labels := nulls(study.arms):
            notes.append(
                Caution(
                    f"The null is the same effect for {listed(labels)}, trained by the baseline's own method. A "
                    "change no larger than that may not be due to the method."
                )
            )
    notes.append(
        f"The data that would decide an inconclusive claim are those that give a chance of {POWER:.0%}, if the true "
        "effect and its spread are as measured. From few seeds, that is a rough guide."
    )
    if any("probes" in result.sections for result in results):
        notes.append(
            "The effect of labels is the change from the unlabeled spectral model. As in Du et al., the main probe is "
            "fitted on 75% of each OOD set and tested on the rest, so it is no post-hoc detector."
        )
    notes += caveat_notes(caveat for result in results for caveat in result.caveats)
    kernels = Counter(result.sections["model"]["provenance"].get("training_kernels") for result in results)
    notes += [f"Training kernels of {counted(count, 'model')}: {name}." for name, count in kernels.items() if name]
    for result in results:
        floor, top = result.sections[ID_PROFILE].get("noise_floor"), result.rows(ID_PROFILE, PLAIN)[:, -1].mean()
        if floor and top < 10 * floor[-1]:
            notes.append(Caution(f"The highest order of {result.cell} is within ten times its noise floor."))
    return notes + _split_starts(results) + _assumptions(results)
