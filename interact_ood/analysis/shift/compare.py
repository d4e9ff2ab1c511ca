"""`compare`: match the runs of several methods, measure them, and report on the shift."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...attribution.blank_players import blank_notes
from ...attribution.run import Run
from ...attribution.summary import assumption_notes, model_text, reward_text
from ...reports.report import Report
from ...reports.table import Table, table_columns, table_without_blanks
from ...reports.wording import Caution, merged_notes
from ...support.differences import setting_differences
from ...support.errors import InputError, spell
from ...support.text import counted
from ..controls import DEFAULT_LOGIT_SCALE
from ..measures import COMMON_SCALE, SCALE_FREE, STRENGTH, Measurements, measure_methods
from ..sources.groups import Groups, all_runs, regrouped
from ..sources.matching import (
    game_settings,
    on_common_budget,
    on_common_images,
    on_correct_images,
    require_alike,
    require_same_labels,
    require_same_players,
)
from ..sources.notes import folder_baseline_notes, images_text, images_used, sampling_facts, settings_note
from ..sources.opening import Runs, is_folder
from .methods import method_groups
from .performance import EvaluatedModel, Evaluation, Performance, evaluated_models, performance
from .report import ShiftReport, shift_report


@dataclass(frozen=True)
class _Options:
    only_correct: bool
    controls: bool
    logit_scale: float | None
    evaluated: list[EvaluatedModel]
    seed: int


def compare(
    baseline: Runs | Mapping[str, Runs],
    *others: Runs,
    only_correct: bool = False,
    controls: bool = True,
    logit_scale: float | None = None,
    evaluation: Evaluation | Sequence[Evaluation] = (),
    seed: int = 0,
) -> Report:
    """Test whether methods rely on larger groups of patches than a baseline model, on the images that all runs have.

    That is the claim of Cheng, Jiang and Li (2025). With n players, it holds if the summed share of the orders above
    0.75n rises and that of the orders below 0.25n falls. It is also judged under each control, by the log ratio, and of
    several methods as one claim. An inconclusive verdict comes with the number of images, or of seeds and images, that
    would settle it. Runs that differ in their players, reward, class rule, mask or background are refused.

    Between single runs, an interval is the standard error of a paired bootstrap over images times a t quantile; for
    shares, the jackknife's pseudo-values are resampled. With several seeds, it allows for other seeds and other images
    at once: the two variances add, and it is never narrower than the interval over either alone. Equally many seeds
    pair up by the numbers that `train` recorded, or else in the order given. Otherwise the part over seeds is Welch's,
    and a lone seed is assumed to vary like the other group. With M methods, the intervals of changes are at
    1 - 0.05 / M (Bonferroni). As one claim, "on average" compares the methods' mean with the baseline at 95%. "Of every
    method" holds if the claim holds of each, and fails if it fails of any.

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
        logit_scale: For the common scale, the RMS to give the centred logits of every image; by default 3.
        evaluation: Reports of `evaluate`, or their .json files, from which to show each model's accuracy and the
            AUROC of its first score. Several of one model are joined, and the AUROC is the mean over the OOD sets
            that all models have. Shipped models bring their own.
        seed: Of the bootstrap.
    """
    if logit_scale is not None and not 0 < logit_scale < np.inf:
        raise InputError(f"{spell('logit_scale')} must be above 0, not {logit_scale}.", setting="logit_scale")
    options = _Options(only_correct, controls, logit_scale, evaluated_models(evaluation), seed)
    groups, whole_image_groups = method_groups(baseline, others)
    report = _compare(groups, options)

    name, runs = next(iter(groups.items()))
    if is_folder(baseline):
        report.notes[:0] = folder_baseline_notes(name, runs[0])
    if whole_image_groups:
        report = _with_whole_image(report, _compare(whole_image_groups, replace(options, logit_scale=None)))
    return report


def _with_whole_image(report: ShiftReport, whole: ShiftReport) -> ShiftReport:
    """Add the comparison of the models' sampled runs to that of their exact ones."""
    opening = "On the whole image:"
    whole_tables = [replace(table, title=f"{opening} {table.title}") for table in whole.answer_tables]
    return replace(
        report,
        answer=[*(report.answer or report.findings), " ".join([opening, *(whole.answer or whole.findings)])],
        findings=report.findings + [f"{opening} {finding}" for finding in whole.findings],
        tables=report.tables | {f"whole_image_{name}": table for name, table in whole.tables.items()},
        notes=report.notes + [note for note in dict.fromkeys(whole.notes) if note not in report.notes],
        facts=report.facts | {"whole_image": whole.facts},
        answer_tables=[*report.answer_tables, *whole_tables],
    )


def _compare(groups: Groups, options: _Options) -> ShiftReport:
    groups, common_notes = _on_common_images(groups)
    performances, performance_notes = performance(groups, options.evaluated)  # before wrong images are left out
    groups, narrowing_notes = _narrowed(groups, options.only_correct)
    first = all_runs(groups)[0]

    measurements = measure_methods(groups, options.controls, options.logit_scale)
    report = shift_report(measurements, first.reward, options.seed)

    images = f"{counted(len(first), 'image')} of {first.header.description.dataset}"
    notes = [
        *report.notes,
        Caution(f"The output that is explained is the {reward_text(first)}, on {images}."),
        f"Images: {images_text(first)}.",
        *blank_notes(first),
        *(_models_note(name, runs) for name, runs in groups.items()),
        *common_notes,
        *narrowing_notes,
        *merged_notes({name: _assumptions(runs) for name, runs in groups.items()}),
        *_cautions_on_differences(groups),
        *_cautions_on_controls(measurements, first, options),
        *_protocol_notes(measurements, first, options),
    ]
    facts = report.facts | sampling_facts(first) | images_used([first])
    facts["reward"] = first.reward
    facts["runs"] = {name: [str(run.path) for run in runs] for name, runs in groups.items()}
    facts["logit_scale"] = options.logit_scale
    if not report.tables:
        return replace(report, notes=notes, facts=facts)

    summary = _with_performance(report["summary"], performances, facts["seeds"])
    tables = report.tables | {"summary": summary}
    return replace(report, notes=notes + performance_notes, facts=facts, tables=tables)


def _game_and_class(run: Run) -> dict[str, Any]:
    return game_settings(run) | {"class_rule": run.header.class_rule}


def _on_common_images(groups: Groups) -> tuple[Groups, list[str]]:
    runs = all_runs(groups)
    require_alike(runs, _game_and_class)
    longest = max(map(len, runs))
    runs = on_common_images(runs)
    notes: list[str] = []
    if len(runs[0]) < longest:
        notes.append(Caution(f"Runs of up to {longest:,} images are compared on the {len(runs[0]):,} that all have."))
    return regrouped(groups, runs), notes


def _narrowed(groups: Groups, only_correct: bool) -> tuple[Groups, list[str]]:
    """Return runs of the same images, narrowed to the images and passes that are compared, and notes on that."""
    runs = all_runs(groups)
    notes: list[str] = []
    if only_correct or runs[0].header.class_rule == "label":
        require_same_labels(runs)
    if only_correct:
        n_before = len(runs[0])
        runs = on_correct_images(runs)
        kept = f"the {len(runs[0]):,} that every model classifies correctly are kept"
        notes.append(Caution(f"Of {n_before:,} images, {kept}."))
    require_same_players(runs)
    runs, budget_notes = on_common_budget(runs)
    return regrouped(groups, runs), notes + budget_notes


def _models_note(name: str, runs: list[Run]) -> str:
    more = f", and {counted(len(runs) - 1, 'more seed')}" if len(runs) > 1 else ""
    return f"{name}: {model_text(runs[0])}{more}."


def _assumptions(runs: list[Run]) -> list[str]:
    return list(dict.fromkeys(note for run in runs for note in assumption_notes(run)))


def _cautions_on_differences(groups: Groups) -> list[str]:
    """Caution of what differs between the methods beside their weights."""
    runs = all_runs(groups)
    cautions: list[str] = []
    n_differing = int((np.ptp([run.column("target") for run in runs], axis=0) > 0).sum())
    if n_differing:
        cautions.append(Caution(f"On {counted(n_differing, 'image')}, the models are explained for different classes."))

    baseline_steps = runs[0].header.work.preprocessing
    for name, group in groups.items():
        changes: list[str] = []
        for run in group:
            changes.extend(setting_differences(run.header.work.preprocessing, baseline_steps))
        if changes:
            changed = "; ".join(dict.fromkeys(changes))
            cautions.append(Caution(f"{name} also differs from the baseline in its preprocessing: {changed}."))
    return cautions


def _cautions_on_controls(measurements: Measurements, run: Run, options: _Options) -> list[str]:
    readings = measurements.readings(measurements.main)
    if not options.controls or any(reading in SCALE_FREE for reading in readings):
        return []
    return [Caution(f"Correcting for the size of the logits needs all logits, {run.header.without_logits()}.")]


def _protocol_notes(measurements: Measurements, run: Run, options: _Options) -> list[str]:
    notes = []
    if COMMON_SCALE in measurements.readings(STRENGTH):
        scale = options.logit_scale or DEFAULT_LOGIT_SCALE
        notes.append(f"The common scale gives each image's centred logits an RMS of {scale:g}.")
    if measurements.main is STRENGTH:  # the paper has no other measure
        ours = "shares of the mean strength averaged over images, and the statistics"
        notes.append(settings_note(run, "the claim and its thresholds of 0.25n and 0.75n", ours))
    return notes


def _with_performance(summary: Table, performances: dict[str, Performance], seeds: dict[str, int]) -> Table:
    shown = table_columns("method", seeds="d") if max(seeds.values()) > 1 else table_columns("method")
    shown |= table_columns(accuracy=".1%", auroc=("AUROC", ".1%")) | summary.columns
    rows = []
    for row in summary.rows:
        name = row["method"]
        rows.append({"method": name, "seeds": seeds[name], **performances[name]._asdict(), **row})
    return table_without_blanks(summary.title, shown, rows)
