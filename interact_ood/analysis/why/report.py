"""The report of `why`: its sentences, its tables, and its page."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...attribution.sampled import fit_quality
from ...reports.figure_files import embedded
from ...reports.layout import FigureText
from ...reports.panels import Panel
from ...reports.report import Report
from ...reports.table import Table, cell_text, show
from . import figure
from .cases import Case
from .wording import decision, flip_text, letter, number_format, score_words

_STRONGEST = 5


@dataclass(frozen=True, repr=False)
class WhyReport(Report):
    cases: list[Case] = field(default_factory=list, compare=False)
    by_set: dict[str, np.ndarray] = field(default_factory=dict, compare=False)  # the scores, the ID set's first
    masked_by: str = ""  # the baseline, in words

    @property
    def score_name(self) -> str:
        return score_words(self.facts["scores"][0])

    @property
    def spec(self) -> str:
        return number_format(next(iter(self.by_set.values())))

    def _panels(self) -> list[Panel]:
        return figure.panels(self)

    def _axes(self, canvas: Figure, count: int) -> list[Axes]:
        return figure.slide_axes(self, canvas)

    def _figure_text(self) -> FigureText:
        return replace(
            super()._figure_text(), title=f"Why {self.score_name.partition(' (the')[0]} flags or accepts these images"
        )

    def _shown(self) -> list[Table]:
        return [self[name] for name in ("cases", "strongest", "metrics") if self[name].rows and self.cases]

    def _page(self) -> str:
        cases = [
            {
                "letter": letter(place),
                "case": case,
                "score": f"{case.score:{self.spec}}, {decision(case.flagged)}",
                "sentences": self._sentences(case),
                "figure": embedded(figure.case_figure(self, place), 110),
                "thumbnail": embedded(_thumbnail(case.result.image), 64),
                "strongest": self["strongest"].where(case=letter(place)),
            }
            for place, case in enumerate(self.cases)
        ]
        pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
        return pages.get_template("page.html").render(report=self, cases=cases)

    def _sentences(self, case: Case) -> list[str]:
        flip, share, faithfulness = flip_text(case, self.spec), case.single_share, case.result.faithfulness_interval
        return [
            f"{flip[0].upper()}{flip[1:]}. With all patches masked, the score is {case.baseline_score:{self.spec}}.",
            f"Single patches make {cell_text(share, '.0%')} of the score's variation, and interactions the rest."
            if share
            else "The masks are too few, or change too little, to tell single patches from interactions.",
            f"The heat map is a {fit_quality(faithfulness.value)} fit: "
            f"R² {cell_text(faithfulness, '.2f')} on unseen masks.",
        ]


def _thumbnail(picture: np.ndarray) -> Figure:
    ax = (canvas := Figure(figsize=(1, 1))).add_axes((0, 0, 1, 1))
    ax.imshow(picture)
    ax.set_axis_off()
    return canvas


def case_row(place: int, case: Case) -> dict[str, Any]:
    return {
        "case": letter(place),
        **{key: getattr(case, key) for key in ("kind", "set", "index", "name", "score", "flagged", "predicted")},
        "decision": decision(case.flagged),
        "flip": case.flip,
        "flip_size": case.flip and len(case.flip),
        "flipped_score": case.flipped_score,
        "baseline_score": case.baseline_score,
        "single_share": case.single_share,
        "mean_degree": case.result.mean_degree,
        "faithfulness": case.result.faithfulness_interval,
        "fit": fit_quality(case.result.faithfulness),
    }


def case_tables(cases: list[Case], spec: str) -> dict[str, Table]:
    rows = [
        case_row(place, case)
        | {"flip": " ".join(map(str, case.flip or ())), "flips": str(len(case.flip)) if case.flip else "none found"}
        | {"what": case.kind if case.kind != "your image" else decision(case.flagged)}
        | {"fit_text": f"{case.result.faithfulness:.2f} {fit_quality(case.result.faithfulness)}"}
        for place, case in enumerate(cases)
    ]
    columns = show(
        case=("", ""), what=("", ""), set="", name=("image", ""), score=spec, baseline_score=("all masked", spec)
    )
    columns |= show(flips=("to flip", ""), single_share=("single patches", ".0%"), fit_text=("fit, R^2", ""))
    strongest = [
        {"case": letter(place), "of": of, "patches": " and ".join(map(str, np.ravel(players))), "effect": found}
        for place, case in enumerate(cases)
        for of, best in (("patch", case.result.strongest_effects), ("pair", case.result.clear_pairs))
        for players, found in best(_STRONGEST)
    ]
    return {
        "cases": Table("The cases, and how many patches must be masked to flip each decision", columns, rows),
        "strongest": Table(
            "Strongest effects", show("case", "of", "patches", effect=("effect on the score", "+.3g")), strongest
        ),
    }
