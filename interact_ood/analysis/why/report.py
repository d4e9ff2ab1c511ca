"""The report of `why`, with its figure and its page."""

from dataclasses import dataclass, field, replace

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...attribution.faithfulness import fit_quality
from ...reports.figure_files import embedded_png
from ...reports.layout import FigureText
from ...reports.panels import Panel
from ...reports.report import Report
from ...reports.table import Table, cell_text
from . import figure
from .cases import Case
from .examination import Examination
from .wording import decision, letter, patches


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
        short_name = self.examination.score_name.partition(" (the")[0]
        return replace(super()._figure_text(), title=f"Why {short_name} flags or accepts these images")

    def _shown(self) -> list[Table]:
        if not self.cases:
            return []
        return [self[name] for name in ("cases", "strongest", "metrics") if self[name].rows]

    def _page(self) -> str:
        entries = [self._page_entry(place, case) for place, case in enumerate(self.cases)]
        pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
        template = pages.get_template("page.html")
        return template.render(report=self, score_name=self.examination.score_name, cases=entries)

    def _page_entry(self, place: int, case: Case) -> dict[str, object]:
        return {
            "letter": letter(place),
            "case": case,
            "score": f"{self.examination.score_text(case.score)}, {decision(case.flagged)}",
            "sentences": [_flip_text(self.examination, case), _share_text(case), _fit_text(case)],
            "figure": embedded_png(figure.case_figure(self.examination, place), 110),
            "thumbnail": embedded_png(_thumbnail(case.result.image), 64),
            "strongest": self["strongest"].where(case=letter(place)),
        }


def _flip_text(examination: Examination, case: Case) -> str:
    all_masked = f"With all patches masked, the score is {examination.score_text(case.baseline_score)}."
    if case.flip is None:
        return f"No flip was found. {all_masked}"
    outcome = f"{decision(not case.flagged)} ({examination.score_text(case.flipped_score)})"
    return f"Masking {patches(len(case.flip))} gets it {outcome}. {all_masked}"


def _share_text(case: Case) -> str:
    if case.single_share is None:
        return "The masks are too few, or change too little, to tell single patches from interactions."
    share = cell_text(case.single_share, ".0%")
    return f"Single patches make {share} of the score's variation, and interactions the rest."


def _fit_text(case: Case) -> str:
    faithfulness = case.result.faithfulness_interval
    quality = fit_quality(faithfulness.value)
    return f"The heat map is a {quality} fit: R² {cell_text(faithfulness, '.2f')} on unseen masks."


def _thumbnail(picture: np.ndarray) -> Figure:
    canvas = Figure(figsize=(1, 1))
    ax = canvas.add_axes((0, 0, 1, 1))
    ax.imshow(picture)
    ax.set_axis_off()
    return canvas
