"""`ood`: match the runs of some models on ID and OOD sets, measure them, and report on their likeness."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...attribution.blank_players import blank_notes
from ...attribution.run import Run
from ...attribution.sampled import NeedsDividendsError
from ...attribution.summary import assumption_notes, model_text
from ...games.rewards import OOD_SCORES
from ...reports.report import Report
from ...reports.wording import Caution, merged_notes
from ...support.errors import input_error, require_known, spell
from .. import DISTRIBUTIONS
from ..measures import STRENGTH, OodScore, RunMeasures, main_measure, measure_as_predicted, reads_scoring_logits
from ..sources.groups import Groups, all_runs, regrouped, run_names
from ..sources.matching import on_common_budget
from ..sources.notes import folder_baseline_notes, images_text, images_used, sampling_facts, settings_note
from ..sources.opening import RunLike, as_list, as_runs, is_folder, reading_bar, with_folders_opened
from .report import ood_report
from .runs import require_comparable, runs_by_set
from .sets import MeasuredSets
from .similarity import INSIDE

_MOST_SUBSET_PLAYERS = 14  # every resample holds a vector of 2^(n+1)


def compare_ood(
    inside: RunLike | Sequence[RunLike],
    *,
    near: RunLike | Sequence[RunLike] = (),
    far: RunLike | Sequence[RunLike] = (),
    distribution: str = "strength",
    score: Any = "energy",
    ceiling: bool = True,
    seed: int = 0,
) -> Report:
    """How much the interactions of OOD images resemble those of ID images, and which orders tell them apart.

    Cheng, Jiang and Li (2025) claim that near-OOD resembles ID more than far-OOD does, and that the methods lower both
    similarities. The similarity is Jaccard's, of mean profiles under the predicted class: the sum of minima over the
    sum of maxima, 1 if they are equal. Noise in a mean lowers it, so all sets are taken in up to 20 disjoint samples
    of the smallest one's size. Its intervals err on the wide side. Runs are matched to models by their weights.

    Profiles of one shape but different size have a low similarity. So the claims are also judged of the shares, and of
    the centred logit's shares. The "shape_verdict" is the one that those agree on, and the answer gives it first.

    The table "orders" has two AUROCs, above 0.5 if higher on ID: of each order's share, and of the score's
    least-squares polynomial of that degree. A truncated sum of dividends would mostly measure noise.

    Sampled runs are compared by their mean degrees, and a similarity is the smaller degree over the larger. There
    the degree of all centred logits stands for the shape.

    Args:
        inside: The ID run of each model. The first is the baseline, which the others are compared with. A folder stands
            for its runs that are not named otherwise, those of cross-entropy models first.
        near, far: Runs on OOD sets, or folders of them: one run for each model and set, in any order.
        distribution: What is compared: mean "strength" or "share" by order, or the positive and negative parts
            of all dividends ("subsets"), which needs the same players on every image.
        score: The OOD score to approximate: "energy", "max-logit", "msp", or any other score of logits. For one of
            features or images, make the runs with it as their reward: then it is used. A model with one output has
            no such scores: under the reward "logit", that output is the score, higher for ID.
        ceiling: Hold half the ID images back, to show what a set scores if it is like ID.
        seed: Of the bootstrap.
    """
    require_known("distribution", distribution, DISTRIBUTIONS)
    id_sources = as_list(inside)
    id_runs = _opened(id_sources)
    outside = {"near": _opened(near), "far": _opened(far)}
    require_comparable(id_runs, outside)
    ood_score = _chosen_score(score, id_runs[0])
    _require_distribution(distribution, id_runs[0])

    sets = runs_by_set(id_runs, outside)
    runs, budget_notes = on_common_budget(all_runs(sets))
    sets = regrouped(sets, runs)
    models = dict(zip(run_names(id_runs), sets[INSIDE], strict=True))
    first = runs[0]

    measures = _measure(sets, list(models), ood_score, signed_parts=distribution == "subsets")
    measured = MeasuredSets(
        measures, main_measure(first), first.header.description.n_players, distribution, ceiling, seed
    )
    constant = [name for name in models if not measured.main.entries(measured.rows(name, measured.main)[INSIDE]).any()]
    if constant:
        findings = [
            f"The reward of {name} does not depend on the players: it has no profile to compare." for name in constant
        ]
        return Report("ood", findings, {}, [], {})

    report = ood_report(measured, first.reward, ood_score.name)
    one_of_each_set = [of_set[0] for of_set in sets.values()]
    notes = [
        *(f"{name}: {model_text(run)}." for name, run in models.items()),
        *merged_notes({name: assumption_notes(run) for name, run in models.items()}),
        f"Images: {'; '.join(map(images_text, one_of_each_set))}.",
        *budget_notes,
        *report.notes,
        *(note for run in one_of_each_set for note in blank_notes(run)),
    ]
    if len(models) > 1 and is_folder(id_sources[0]):
        notes[:0] = folder_baseline_notes(next(iter(models)), id_runs[0])
    if measured.main is STRENGTH:  # the paper has no other measure, and only this one has the score by degree
        ours = "what is compared, the predicted class, and the statistics"
        notes.append(settings_note(first, "the claims and the similarity", ours))
        notes.extend(_score_notes(models, ood_score.name, is_missing=None in report["orders"]["score_auroc"]))
    return replace(report, notes=notes, facts=report.facts | sampling_facts(first) | images_used(one_of_each_set))


def _opened(sources: RunLike | Sequence[RunLike]) -> list[Run]:
    return as_runs(with_folders_opened(as_list(sources)))


def _output_is_score(run: Run) -> bool:
    """Return whether a run's model has one output, which the reward "logit" reads as a score itself."""
    if run.reward != "logit" or run.header.scored or main_measure(run) is not STRENGTH:
        return False
    return run.only(0).column("check_logits").shape[-1] == 1


def _chosen_score(score: Any, run: Run) -> OodScore:
    chosen = _requested_score(score, run)
    return replace(chosen, name="logit") if _output_is_score(run) else chosen


def _requested_score(score: Any, run: Run) -> OodScore:
    """Return the score that the user asks for, if it can be had from a run. A run of a score has only that."""
    if run.header.scored and score in ("energy", "own", run.reward):
        return OodScore(run.reward)
    if isinstance(score, str) and score in OOD_SCORES and not run.header.scored:
        return OodScore(score)

    from ...detection.resolving import score_of_stored_logits  # it imports torch

    name, function = score_of_stored_logits(score, run.header.description.multi_label)
    if name == run.reward:
        return OodScore(name)
    if function is None or run.header.scored or main_measure(run) is not STRENGTH:
        problem = f"These runs hold the {run.reward}, from which the score {name} cannot be had."
        raise input_error(problem, "Make them with that score as the {reward}.")
    return OodScore(name, function)


def _require_distribution(distribution: str, run: Run) -> None:
    if distribution != "strength" and main_measure(run) is not STRENGTH:
        advice = f"Leave out {spell('distribution')} to compare degrees."
        raise NeedsDividendsError(f"Comparing by {distribution}", advice)
    if distribution != "subsets":
        return
    players = run.header.work.players
    if not players.get("shared", True) or players.get("label_map") == "per image":
        problem = "Comparing subsets needs the same players on every image:"
        raise input_error(problem, "draw them with {shared}.", shared=True)
    if run.header.description.n_players > _MOST_SUBSET_PLAYERS:
        problem = f"Comparing subsets takes at most {_MOST_SUBSET_PLAYERS} players."
        raise input_error(problem, "Use {distribution} instead.", distribution="strength")


def _measure(sets: Groups, models: list[str], score: OodScore, signed_parts: bool) -> dict[str, dict[str, RunMeasures]]:
    """Return the measures of every run, by model and then by set."""
    measures: dict[str, dict[str, RunMeasures]] = {model: {} for model in models}
    with reading_bar(all_runs(sets)) as bar:
        for label, runs in sets.items():
            for model, run in zip(models, runs, strict=True):
                measures[model][label] = measure_as_predicted(run, score, signed_parts, bar.update)
    return measures


def _score_notes(models: dict[str, Run], score: str, is_missing: bool) -> list[str]:
    """Say how the score was read, or why it is missing."""
    first = next(iter(models.values()))
    of_other_logits = {name: run for name, run in models.items() if not reads_scoring_logits(run)}
    notes = []
    if _output_is_score(first):
        notes.append("The model has one output, which is read as its score, higher for ID.")
    elif is_missing and not of_other_logits:
        if first.header.work.compact:
            notes.append(f"The {score} needs logits, {first.header.without_logits()}.")
        else:
            notes.append(f"The {score} needs logits, but a run holds log-probabilities, or none: compute it again.")
    for name, run in of_other_logits.items():
        advice = f"For that, attribute with {spell('logits', run.header.description.scoring_logits)}."
        notes.append(
            Caution(f"{name} detects by other logits than its runs hold, so its {score} is left out. {advice}")
        )
    return notes
