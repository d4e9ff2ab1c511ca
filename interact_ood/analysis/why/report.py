"""The report of `why`, with its figure and its page."""

from dataclasses import dataclass, field, replace

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...reports.layout import FigureText
from ...reports.panels import Panel
from ...reports.report import Report
from ...reports.table import Table
from ...reports.wording import Passage
from . import figure
from .answer import case_texts
from .cases import Case
from .examination import Examination
from .page import page_of
from .tables import worst_of_each_set

_ROWS_OF_A_SET = 5  # of a long table, when it is printed
_GROUPS_OF_A_SET = 3  # under the answer


@dataclass(frozen=True, repr=False)
class WhyReport(Report):
    examination: Examination = field(kw_only=True, compare=False)

    @property
    def cases(self) -> list[Case]:
        return self.examination.cases

    def _panels(self) -> list[Panel]:
        return figure.panels(self.examination)

    def _axes(self, canvas: Figure, count: int) -> list[Axes]:
        return figure.slide_axes(self.examination, canvas)

    def _figure_text(self) -> FigureText:
        title = f"Why {self.examination.short_name} flags or accepts these images"
        return replace(super()._figure_text(), title=title, footnote=figure.footnote(self.examination))

    def _shown_tables(self) -> list[Table]:
        alternatives = self["alternatives"]
        tables = [
            self["groups"],
            replace(alternatives, rows=alternatives.where(label=None).rows),
            *(worst_of_each_set(self[name], _ROWS_OF_A_SET) for name in ("labels", "predicted", "copies")),
            *(self[name] for name in ("cases", "strongest", "metrics")),
        ]
        return [table for table in tables if table.rows]

    def _short_passage(self) -> Passage:
        passage = super()._short_passage()
        tables = [worst_of_each_set(self["groups"], _GROUPS_OF_A_SET)] if self["groups"].rows else []
        cases = [text for text in case_texts(self.examination) if text not in passage.sentences]
        return Passage(passage.sentences, tables, [*cases, *passage.notes])

    def _page(self) -> str:
        return page_of(self.examination, self)
