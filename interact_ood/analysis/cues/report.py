"""The report of `cues`, which stored runs give without any model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...attribution.cues.run import CueRun, open_cue_run
from ...reports.report import Report
from ...reports.wording import Caution, merged_notes
from ...support.errors import input_error
from ...support.text import distinct_names, listed
from ..sources.opening import files_of_cue_runs
from .answer import cues_answer, dividend_findings
from .results import SetResult, are_paired, by_question, gains_by_set
from .tables import cue_tables, main_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CONTENT_NOTE = Caution(
    "To match a cue, the images are edited until both sets are alike in it. Content is whatever no cue captures. "
    "Since several cues are tried, one is named only if it stands out by more than its own interval shows. "
    "The result is about these sets, and others may differ in other cues."
)
METHOD_NOTES = [
    "A cue is matched when both sets have the same distribution of it. Its effect is its Shapley value: what the "
    "AUROC loses by matching it, averaged over all orders of matching. The effects add up to the AUROC less the "
    "matched AUROC.",
    "Images are matched in separate groups, and the intervals are over those. So they allow for both sets and for the "
    "matching. A cue is clear if the sets differ in it, its effect is at least half a point, and its 95% interval "
    "excludes zero after widening for the number of cues.",
]
_FOOTNOTE = (
    "Lines are 95% intervals. A pale bar is a cue without a clear effect. Each set is shown by two images: one that "
    "matching changes by a typical amount, and one that it changes strongly."
)


@dataclass(frozen=True, repr=False)
class _CueReport(Report):
    """A report whose figure has a row for each set."""

    models_by_row: Sequence[int] = ()

    def _axes(self, figure: "Figure", count: int) -> list["Axes"]:
        from .figure import set_axes

        return set_axes(figure, self.models_by_row)


def _waterfall_panel(results: Sequence[SetResult], _: Report, ax: "Axes") -> None:
    from .figure import draw_waterfall

    draw_waterfall(results, ax)


def _examples_panel(results: Sequence[SetResult], _: Report, ax: "Axes") -> None:
    from .figure import draw_examples

    draw_examples(results[0], ax)


def _model_notes(run: CueRun, has_shifted: bool) -> list[str]:
    view = run.view
    notes = [*map(Caution, view.cautions), *view.notes]
    if has_shifted:
        source = "the detector's" if view.has_own_threshold else "the one that accepts 95% of these ID images"
        notes.append(f"The threshold, {view.threshold:.4g}, is {source}. It stays as it is while images are edited.")
    return notes


def _comparison_cautions(results: Sequence[SetResult]) -> list[str]:
    cautions = []
    for of_set in by_question(results):
        name = of_set[0].set
        if not are_paired(of_set):
            cautions.append(f"The runs have other images or cues on {name}, so their models are not compared there.")
    views = [dict(result.run.header.work.preprocessing, mean=None, std=None, bgr=None) for result in results]
    if any(view != views[0] for view in views):
        cautions.append("The models resize or crop differently, so each has the same images with edits of its own.")
    return list(map(Caution, cautions))


def _facts(runs: Mapping[str, CueRun]) -> dict[str, Any]:
    return {
        "runs": {name: str(run.path) for name, run in runs.items()},
        "settings": {name: run.header.work.settings() for name, run in runs.items()},
        "computed": sum(run.computed for run in runs.values()),
        "pending": sum(run.pending for run in runs.values()),
        "passes": sum(int(run.column("passes").sum()) for run in runs.values() if run.keys),
    }


def cues_report(runs: Mapping[str, CueRun]) -> Report:
    """Return the report of some models' runs. The first is the one that the others are compared with."""
    facts = _facts(runs)
    if facts["pending"]:
        advice = "The last shard merges the runs and gives the answer. If shards wrote to different disks, use merge."
        finding = f"This shard is done. {facts['pending']:,} more images are left to others. {advice}"
        return Report("cues", [finding], {}, [], facts)

    results = [SetResult(model, run, games) for model, run in runs.items() for games in run.games()]
    gains = gains_by_set(results)
    tables = cue_tables(results, gains)
    answer, findings = cues_answer(results, gains)
    findings += dividend_findings(tables["dividends"], with_model=len(runs) > 1)
    has_shifted = any(result.is_shifted for result in results)
    of_models = merged_notes({model: _model_notes(run, has_shifted) for model, run in runs.items()}, listed)
    return _CueReport(
        "cues",
        findings,
        tables,
        [CONTENT_NOTE, *_comparison_cautions(results), *of_models, *METHOD_NOTES],
        facts,
        arrays={f"{result.model} on {result.set}": result.of_auroc.rows[0] for result in results},
        panels=[
            partial(panel, of_set) for of_set in by_question(results) for panel in (_waterfall_panel, _examples_panel)
        ],
        answer=answer,
        main_table=main_table(results, tables),
        footnote=_FOOTNOTE,
        models_by_row=[len(of_set) for of_set in by_question(results)],
    )


def open_cues(*runs: str | PathLike[str]) -> Report:
    """Return the report of `cues` from the runs that it stored, without any model or image set.

    Args:
        runs: Files, or folders of them. With several, the first is the model that the others are compared with. Of a
            folder, that is a model trained with cross-entropy if there is one.
    """
    opened = [open_cue_run(file) for source in runs for file in files_of_cue_runs(Path(source))]
    if not opened:
        raise input_error("Give at least one run that cues has stored, or a folder of them, as {runs}.")
    labels = [run.view.label for run in opened]
    if len(set(labels)) < len(labels):
        labels = [f"{run.view.label}, {run.header.reward}" for run in opened]
    return cues_report(dict(zip(distinct_names(labels), opened, strict=True)))
