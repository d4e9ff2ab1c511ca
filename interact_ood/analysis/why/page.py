"""The page of `why`: one file, in which all words are text and every error can be reached."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from ...attribution.faithfulness import fit_quality
from ...attribution.heat_map import LINK_COLOURS, LINK_LABELS, effect_colours
from ...attribution.outlines import middle_of
from ...reports.report import Report
from ...reports.table import Table, cell_text
from . import answer
from .cases import Case
from .decisions import MISS
from .examination import Examination
from .figure import draw_case_effects, draw_flipped
from .gallery import SHEET_SIDE
from .tables import worst_of_each_set
from .wording import decision, errors_noun, letter, patches

_DRAWING_INCHES = 2.4
_DRAWING_DPI = 160
_LARGEST_PNG = 64 * 64  # pixels; JPEG would smear a smaller picture, and PNG makes a larger one heavy
_ROWS_OF_A_SET = 200  # of a table


@dataclass(frozen=True)
class _Number:
    """A patch's number, at shares of the picture's width and height."""

    player: int
    left: float
    top: float


@dataclass(frozen=True)
class _CaseView:
    letter: str
    case: Case
    verdict: str
    heat_map: str
    numbers: list[_Number]
    flipped: str
    fit: str
    flip: str
    controls: list[str]
    share: str
    strongest: Table


def page_of(examination: Examination, report: Report) -> str:
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.filters["address"] = _address
    album = examination.gallery.album
    long_tables = [report[name] for name in ("labels", "predicted", "alternatives", "copies")]
    tables = [*(worst_of_each_set(table, _ROWS_OF_A_SET) for table in long_tables), report["cases"], report["metrics"]]
    page = pages.get_template("page.html").render(
        report=report,
        examination=examination,
        answer=answer,
        errors_noun=errors_noun,
        cases=[_case_view(examination, report, place) for place in range(len(examination.cases))],
        tables=[table for table in tables if table.rows],
        album=album,
        sheets=[base64.b64encode(sheet).decode() for sheet in album.sheets],
        gallery=_gallery_data(examination),
        colours=effect_colours(11),
        links=[(LINK_COLOURS[sign], label) for sign, label in LINK_LABELS.items()],
    )
    return page.encode(errors="backslashreplace").decode()  # a file's name need not be valid Unicode


def _address(picture: np.ndarray) -> str:
    """Return a picture as an address that holds it."""
    kind = "png" if picture.shape[0] * picture.shape[1] <= _LARGEST_PNG else "jpeg"
    stream = io.BytesIO()
    Image.fromarray(picture).save(stream, kind, quality=88, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"


def _drawing(draw: Callable[[Axes], None], shape: tuple[int, ...]) -> str:
    """Return the address of a drawing that fills its frame, so that text can be laid over it."""
    height, width = np.array(shape[:2]) * _DRAWING_INCHES / max(shape[:2])
    canvas = Figure(figsize=(width, height), dpi=_DRAWING_DPI)
    draw(canvas.add_axes((0, 0, 1, 1)))
    stream = io.BytesIO()
    canvas.savefig(stream, format="png", dpi=_DRAWING_DPI)
    return _address(np.asarray(Image.open(stream).convert("RGB")))


def _case_view(examination: Examination, report: Report, place: int) -> _CaseView:
    case = examination.cases[place]
    result = case.result
    height, width = result.players.shape
    numbers = []
    for player in case.named_players:
        x, y = middle_of(result.players, player)
        numbers.append(_Number(player, (x + 0.5) / width, (y + 0.5) / height))
    faithfulness = result.faithfulness_interval
    return _CaseView(
        letter=letter(place),
        case=case,
        verdict=f"{answer.verdict_text(examination, case)}.",
        heat_map=_drawing(partial(draw_case_effects, case=case, limit=examination.colour_limit), result.image.shape),
        numbers=numbers,
        flipped=_drawing(partial(draw_flipped, case=case), result.image.shape) if case.flip else "",
        fit=f"A {fit_quality(faithfulness.value)} fit: R² {cell_text(faithfulness, '.2f')}",
        flip=_flip_text(examination, case),
        controls=_control_texts(examination, case),
        share=_share_text(examination, case),
        strongest=report["strongest"].where(case=letter(place)),
    )


def _flip_text(examination: Examination, case: Case) -> str:
    if case.flip is None:
        return "No flip was found"
    score = examination.score_text(case.flipped_score)
    return f"With {patches(len(case.flip))} masked: {decision(not case.flagged)} at {score}"


def _control_texts(examination: Examination, case: Case) -> list[str]:
    texts = []
    control = case.control
    if control:
        image = f"{control.name} of {control.set}"
        right = f"rightly {decision(case.flagged)} at {examination.score_text(control.score)}"
        needed = f"needs {patches(control.flip_size)}" if control.flip_size else "finds no flip"
        texts.append(f"For {image}, which is {right}, the same search {needed}.")
    if case.flip:
        texts.append(answer.random_flips_text(case))
    return texts


def _share_text(examination: Examination, case: Case) -> str:
    all_masked = f"With all patches masked, the score is {examination.score_text(case.baseline_score)}."
    if case.clear_share is None:
        return all_masked
    share = cell_text(case.single_share, ".0%")
    return f"{all_masked} Patches acting alone explain {share} of the score's variance, and interactions the rest."


def _gallery_data(examination: Examination) -> dict[str, Any]:
    """Return the errors for the page's script. A row gives its set, label and class as places in `words`."""
    album = examination.gallery.album
    words: dict[str, int] = {"": 0}
    rows = []
    for entry in album.entries:
        named = [words.setdefault(word, len(words)) for word in (entry.set_name, entry.label, entry.predicted)]
        score = examination.score_text(entry.score)
        remark = entry.copy_of or int(entry.misclassified)
        rows.append([*named, entry.group, entry.name, score, entry.place, remark])
    return {
        "words": list(words),
        "rows": rows,
        "missed": [survey.name for survey in examination.surveys if survey.kind == MISS],
        "threshold": examination.threshold,
        "pictures": album.n_pictures,
        "sheetSide": SHEET_SIDE,
    }
