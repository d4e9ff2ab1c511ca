"""Do the methods shift strength to high orders? The first claim of Cheng, Jiang and Li."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..attribution.blank_players import blank_notes
from ..attribution.run import Run
from ..attribution.summary import assumption_notes, model_text, reward_text, training_of
from ..reports.report import Report
from ..reports.table import Table, known_columns, show
from ..reports.wording import Caution, merged_notes
from ..support.errors import InputError, advised, spell
from ..support.safe_files import differences
from ..support.text import counted
from .controls import PLAIN, Measures, control_measures, holds_logits, logit_scales
from .degree_shift import compare_degrees
from .performance import EvaluatedModel, Evaluation, evaluated_models, performance
from .shift import compare_measures
from .sources import (
    RunLike,
    as_runs,
    game_of,
    images_text,
    images_used,
    on_common_budget,
    on_common_images,
    reading_bar,
    require_alike,
    run_names,
    seed_groups,
    settings_note,
    with_folders_opened,
)

Runs = RunLike | Sequence[RunLike]


def compare(
    baseline: Runs | Mapping[str, Runs],
    *others: Runs,
    only_correct: bool = False,
    controls: bool = True,
    logit_scale: float | None = None,
    evaluation: Evaluation | Sequence[Evaluation] = (),
    seed: int = 0,
) -> Report:
    """Test whether methods move strength to higher orders than a baseline, on the images that all runs have.

    That is the claim of Cheng, Jiang and Li (2025). With n players, it holds if the summed share of the orders above
    0.75n rises and that of the orders below 0.25n falls. It is also judged under each control, by the log ratio, and of
    several methods as one claim. Runs with other players, reward, class rule, baseline or background are refused.

    Between single runs, an interval is the standard error of a paired bootstrap over images times a t quantile; for
    shares, the jackknife's pseudo-values are resampled. With several seeds, it allows for other seeds and other images
    at once: the two variances add, and it is never narrower than the interval over either alone. Equally many seeds
    pair up in the order given. Otherwise the part over seeds is Welch's, and a lone seed is assumed to vary like the
    other group. With M methods, the intervals behind verdicts are at 1 - 0.05 / M (Bonferroni). As one claim, "on
    average" compares the methods' mean with the baseline at 95%. "Of every method" holds if each one's 95% interval is
    on the claimed side, and fails if any one's widened interval is on the other.

    Sampled runs are compared by their mean degrees, on the passes that all have. If every model has an exact run and
    a sampled one, give both: they are matched by their weights, and the report has both comparisons. The tables of the
    sampled ones then start with "whole_image_".

    Args:
        baseline, others: For each method a run, or a list of runs with one for each training seed. Or one dict
            from names to those, the baseline first. Single runs of models that `train` made alike but for the
            seed form a group by themselves. A folder stands for its runs that are not named otherwise, those
            of cross-entropy models first.
        only_correct: Keep only the images that every model classifies correctly.
        controls: Also measure the controls, which read all logits.
        logit_scale: For the common scale, the RMS to give the centred logits of every image, as a study does. By
            default each image gets that of the baseline on it.
        evaluation: Reports of `evaluate`, or their .json files, from which to show each model's accuracy and the
            AUROC of its first score. Several of one model are joined, and the AUROC is the mean over the OOD sets
            that all models have. Shipped models bring their own.
        seed: Of the bootstrap.
    """
    if logit_scale is not None and not 0 < logit_scale < np.inf:
        raise InputError(f"{spell('logit_scale')} must be above 0, not {logit_scale}.", setting="logit_scale")
    evaluated = evaluated_models(evaluation)
    from_folder = isinstance(baseline, str | PathLike) and Path(baseline).is_dir()
    if not isinstance(baseline, Mapping):
        baseline, *others = with_folders_opened([baseline, *others])  # type: ignore[assignment]
    first, rest, sampled = _without_twins(baseline, others)
    groups = _groups(first, rest)
    report = _compare(groups, only_correct, controls, logit_scale, seed, evaluated)
    name, (run, *_) = next(iter(groups.items()))
    if from_folder and training_of(run).get("method") != "ce":
        advice = "To choose another, name its run before the folder."
        report.notes.insert(0, Caution(f"All are compared with {name}, the folder's first run. {advice}"))
    if sampled:
        twins = {name: [sampled[_model_of(run)] for run in group] for name, group in groups.items()}
        whole = _compare(twins, only_correct, controls, None, seed, evaluated)
        report.findings.extend(f"On the whole image: {finding}" for finding in whole.findings)
        report.tables.update({f"whole_image_{name}": table for name, table in whole.tables.items()})
        report.notes.extend(note for note in whole.notes if note not in report.notes)
        report.facts["whole_image"] = whole.facts
        first_words, *more = whole.answer or whole.findings
        added = " ".join([f"On the whole image: {first_words}", *more])
        report = replace(report, answer=[*(report.answer or report.findings), added])
    return report


def _model_of(run: Run) -> tuple[str, str]:
    return run.header.settings["weights"], run.header.settings["logit_function"]


def _without_twins(
    baseline: Runs | Mapping[str, Runs], others: Sequence[Runs]
) -> tuple[Runs | Mapping[str, Runs], Sequence[Runs], dict[tuple[str, str], Run]]:
    """The runs, opened and arranged as they were given. Sampled ones beside exact ones come apart, by their model."""
    given = [*(baseline.values() if isinstance(baseline, Mapping) else [baseline]), *others]
    lists = list(map(as_runs, given))
    runs = [run for some in lists for run in some]
    sampled, exact = ([run for run in runs if run.sampled == wanted] for wanted in (True, False))
    twins = {_model_of(run): run for run in sampled} if exact else {}
    if twins and (len(exact) < 2 or sorted(map(_model_of, sampled)) != sorted(map(_model_of, exact))):
        raise InputError(
            f"{sampled[0].path} cannot be compared with {exact[0].path}: one is sampled, and the other exact. "
            "Give runs of one kind, or one of each kind for every model."
        )
    kept = [[run for run in some if not run.sampled] for some in lists] if twins else lists
    if isinstance(baseline, Mapping):
        return {name: some for name, some in zip(baseline, kept, strict=False) if some or not twins}, others, twins
    first, *rest = (
        some[0] if isinstance(one, Run | str | PathLike) else some
        for one, some in zip(given, kept, strict=True)
        if some or not twins
    )
    return first, rest, twins


def _compare(
    groups: dict[str, list[Run]],
    only_correct: bool,
    controls: bool,
    logit_scale: float | None,
    seed: int,
    evaluated: list[EvaluatedModel],
) -> Report:
    runs = [run for group in groups.values() for run in group]
    for run in runs[1:]:
        require_alike(runs[0], run, lambda one: game_of(one) | {"class_rule": one.header.view["class"]})
    longest, runs = max(map(len, runs)), on_common_images(runs)
    notes = [
        f"{name}: {model_text(group[0])}" + (f", and {counted(len(group) - 1, 'more seed')}." if group[1:] else ".")
        for name, group in groups.items()
    ]
    if len(runs[0]) < longest:
        notes.append(Caution(f"Runs of up to {longest:,} images are compared on the {len(runs[0]):,} that all have."))
    figures, their_source = performance(_regrouped(groups, runs), evaluated)
    if runs[0].header.view["class"] == "label" or only_correct:
        _require_same_labels(runs)
    if only_correct:
        before, runs = len(runs[0]), _correctly_classified(runs)
        notes.append(
            Caution(f"Of {before:,} images, the {len(runs[0]):,} that every model classifies correctly are kept.")
        )
    _require_same_players(runs)
    if sampled := runs[0].sampled:
        runs, note = on_common_budget(runs)
        notes.append(note)
    groups, first = _regrouped(groups, runs), runs[0]
    if sampled and logit_scale is not None:
        raise advised("Sampled runs have no control at a common scale:", "leave out {logit_scale}.")
    report = compare_degrees(groups, controls, seed) if sampled else _of_profiles(groups, controls, logit_scale, seed)
    images = f"{counted(len(first), 'image')} of {first.header.about['dataset']}"
    about = [Caution(f"The {reward_text(first)}, on {images}."), f"Images: {images_text(first)}."]
    assumed = merged_notes({name: _assumptions(group) for name, group in groups.items()})
    report.notes[:0] = [*about, *blank_notes(first), *notes, *assumed, *map(Caution, _cautions(groups))]
    paths = {name: [str(run.path) for run in group] for name, group in groups.items()}
    report.facts.update(images_used([first]), reward=first.reward, runs=paths, logit_scale=logit_scale)
    if not report.tables:
        return report
    report.notes.extend(their_source)
    report.tables["summary"] = _with_figures(report["summary"], figures, report.facts["seeds"])
    return replace(report, main_table=report["summary"])


def _assumptions(group: list[Run]) -> list[str]:
    return list(dict.fromkeys(note for run in group for note in assumption_notes(run)))


def _regrouped(groups: dict[str, list[Run]], runs: list[Run]) -> dict[str, list[Run]]:
    narrowed = iter(runs)
    return {name: [next(narrowed) for _ in group] for name, group in groups.items()}


def _with_figures(summary: Table, figures: dict[str, dict[str, Any]], seeds: dict[str, int]) -> Table:
    columns = show("method") | (show(seeds="d") if max(seeds.values()) > 1 else {})
    columns |= show(accuracy=".1%", auroc=("AUROC", ".1%")) | summary.columns
    rows = [{"method": (name := row["method"]), "seeds": seeds[name]} | figures[name] | row for row in summary.rows]
    return known_columns(summary.title, columns, rows)


def _of_profiles(groups: dict[str, list[Run]], controls: bool, logit_scale: float | None, seed: int) -> Report:
    measures = _measure(groups, controls, logit_scale)
    floors = {name: np.mean([run.noise_floor() for run in group], axis=0) for name, group in groups.items()}
    report = compare_measures(measures, floors, seed)
    if controls and "centred-logit" not in next(iter(measures.values())):
        header = next(iter(groups.values()))[0].header
        report.notes.insert(0, Caution(f"The scale-free controls need logits, {header.without_logits()}."))
    report.notes.extend(
        [f"The common scale gives all centred logits an RMS of {logit_scale:g}."] if logit_scale else []
    )
    ours = "shares of the mean strength averaged over images, and the statistics"
    first = next(iter(groups.values()))[0]
    report.notes.append(settings_note(first, "the claim and its thresholds of 0.25n and 0.75n", ours))
    return report


def _groups(baseline: Runs | Mapping[str, Runs], others: Sequence[Runs]) -> dict[str, list[Run]]:
    if isinstance(baseline, Mapping):
        if others:
            raise InputError("Give all methods in the one dict, or none.")
        groups = {str(name): as_runs(runs) for name, runs in baseline.items()}
    else:
        lists = [as_runs(runs) for runs in (baseline, *others)]
        if all(isinstance(runs, Run | str | PathLike) for runs in (baseline, *others)):
            grouped = seed_groups([runs[0] for runs in lists])
            lists = grouped if len(grouped) > 1 else lists
        groups = dict(zip(run_names([runs[0] for runs in lists]), lists, strict=True)) if all(lists) else {}
    if len(groups) < 2 or not all(groups.values()):
        raise InputError("compare needs a baseline and at least one other method, each with a run.")
    for name, group in groups.items():
        if len({run.header.settings["weights"] for run in group}) < len(group):
            raise InputError(f"Two runs of {name} have the same weights. A group takes one run for each training seed.")
    return groups


def _correctly_classified(runs: list[Run]) -> list[Run]:
    for run in runs:
        if run.column("label").min() < 0:
            raise advised(
                f"The labels in {run.path} are not known to be the model's classes;", "see {target}.", target="label"
            )
    correct = np.all([run.column("label") == run.column("predicted") for run in runs], axis=0)
    if not correct.any():
        raise InputError("No image is classified correctly by every model.")
    return [run.select(np.array(run.keys)[correct].tolist()) for run in runs]


def _require_same_labels(runs: list[Run]) -> None:
    """Where labels decide what is compared, an image that was relabelled between two runs would spoil the result."""
    first, *others = runs
    for run in others:
        # A new class renumbers the others, so names are compared where both runs have them.
        key = "set_class" if all(first.column("set_class")) and all(run.column("set_class")) else "set_label"
        labelled = (run.column("set_label") >= 0) & (first.column("set_label") >= 0)
        if count := int((run.column(key) != first.column(key))[labelled].sum()):
            raise InputError(
                f"{run.path} and {first.path} have different labels for {counted(count, 'image')}. "
                "Run attribute again for both on the same labelled set; their passes are kept."
            )


def _require_same_players(runs: list[Run]) -> None:
    """Settings do not cover the contents of per-image label maps or superpixels, so those are compared as stored."""
    players = runs[0].header.settings["players"]
    if players.get("label_map") == "per image" or "superpixels" in players:
        for run in runs[1:]:
            if not np.array_equal(run.column("players"), runs[0].column("players")):
                raise InputError(f"{run.path} has other players than {runs[0].path}: their regions or sizes differ.")


def _measure(groups: dict[str, list[Run]], controls: bool, logit_scale: float | None) -> dict[str, Measures]:
    """For each method, every measure as (seeds, images, ...)."""
    runs, scales = [run for group in groups.values() for run in group], None
    if controls and all(map(holds_logits, runs)):
        base = next(iter(groups.values()))
        scales = np.full(len(base[0]), logit_scale) if logit_scale else np.mean(list(map(logit_scales, base)), axis=0)

    def measure(run: Run) -> Measures:
        return {PLAIN: run.column("order_strength")} | (control_measures(run, scales, bar.update) if controls else {})

    # NumPy works outside the interpreter lock, so runs are read side by side; BLAS's own threads would compete.
    with reading_bar(runs) as bar, threadpool_limits(1), ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        results = pool.map(measure, runs)
        seeds = {name: list(islice(results, len(group))) for name, group in groups.items()}
    return {name: {key: np.array([one[key] for one in found]) for key in found[0]} for name, found in seeds.items()}


def _cautions(groups: dict[str, list[Run]]) -> list[str]:
    runs, cautions = [run for group in groups.values() for run in group], []
    differing = int((np.ptp([run.column("target") for run in runs], axis=0) > 0).sum())
    if differing:
        cautions.append(f"On {counted(differing, 'image')} the models' rewards are for different classes.")
    base_steps = runs[0].header.settings["preprocessing"]
    for name, group in groups.items():
        own_steps = [run.header.settings["preprocessing"] for run in group]
        changes = [change for steps in own_steps for change in differences(steps, base_steps)]
        if changed := "; ".join(dict.fromkeys(changes)):
            cautions.append(f"{name} also differs from the baseline in its preprocessing: {changed}.")
    return cautions
