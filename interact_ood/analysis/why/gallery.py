"""Every error as a row and a small picture, within a fixed number of bytes."""

import io
from dataclasses import dataclass
from functools import cached_property
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from ...models.classifier import Classifier
from ...support.progress import progress_bar
from .choice import group_numbers, worst_first
from .decisions import Decisions
from .groups import PICTURES, Group
from .resemblance import NearCopy

MOST_ROWS = 100_000
MOST_PIXELS = 12_000_000  # of all pictures together
SHEET_SIDE = 32  # pictures along each side of a sheet

_BYTES_PER_PIXEL = 0.55
_QUALITIES = (92, 80, 65, 45, 25, 10)
_LARGEST_SIDE = 128
_SMALLEST_SIDE = 16
_JPEG_BLOCK = 8  # pictures that fill whole blocks do not bleed into their neighbours


class Entry(NamedTuple):
    """One error. `rank` runs from 0 for the worst of its set to 1 for the one at the threshold."""

    set_name: str
    place: int
    name: str
    score: float
    rank: float
    group: int
    label: str
    predicted: str
    misclassified: bool
    copy_of: str


@dataclass(frozen=True)
class Album:
    """The first `n_pictures` entries have a picture, `side` pixels wide, on JPEG sheets that fill row by row."""

    entries: list[Entry]
    n_errors: int
    n_pictures: int
    side: int
    sheets: list[bytes]


class Gallery:
    """Makes the album when a page first needs it, since that reads every error's image again."""

    def __init__(
        self, model: Classifier, sets: list[Decisions], groups: list[Group], copies: list[NearCopy], progress: bool
    ) -> None:
        self._model = model
        self._sets = {decisions.name: decisions for decisions in sets}
        self._groups = groups
        self._copies = copies
        self._progress = progress

    def __getstate__(self) -> dict[str, Any]:
        """Sets of images cannot be pickled, but what is made of them can."""
        return {"album": self.album}

    @cached_property
    def album(self) -> Album:
        entries = [entry for decisions in self._sets.values() for entry in self._entries(decisions)]
        shown_with_groups = {(group.set_name, place) for group in self._groups for place in group.typical[:PICTURES]}
        # Where not all fit, those that the page points at come first, and then each set's worst.
        entries.sort(key=lambda entry: (entry[:2] not in shown_with_groups, not entry.group, entry.rank))
        n_pictures = min(len(entries), MOST_ROWS, MOST_PIXELS // _SMALLEST_SIDE**2)
        fitting_side = isqrt(MOST_PIXELS // max(1, n_pictures))
        side = min(fitting_side, _LARGEST_SIDE, max(self._model.input_shape[1:]))
        side = max(_SMALLEST_SIDE, side - side % _JPEG_BLOCK)
        starts = range(0, n_pictures, SHEET_SIDE**2)
        pictured = entries[:n_pictures]
        sheets = [
            self._sheet(pictured[start : start + SHEET_SIDE**2], side)
            for start in progress_bar("Pictures for the page", starts, self._progress)
        ]
        return Album(entries[:MOST_ROWS], len(entries), n_pictures, side, sheets)

    def _entries(self, decisions: Decisions) -> list[Entry]:
        numbers = group_numbers(decisions, self._groups)
        originals = {copy.place: copy.original for copy in self._copies if copy.set_name == decisions.name}
        errors = worst_first(decisions).tolist()
        return [
            Entry(
                set_name=decisions.name,
                place=place,
                name=decisions.image_name(place),
                score=float(decisions.scores[place]),
                rank=rank / len(errors),
                group=int(numbers[place]),
                label=decisions.labels[place],
                predicted=decisions.predicted[place],
                misclassified=bool(decisions.misclassified[place] == 1),
                copy_of=originals.get(place, ""),
            )
            for rank, place in enumerate(errors)
        ]

    def _sheet(self, entries: list[Entry], side: int) -> bytes:
        n_rows = -(-len(entries) // SHEET_SIDE)
        sheet = Image.new("RGB", (SHEET_SIDE * side, n_rows * side), "white")
        for cell, entry in enumerate(entries):
            picture = self._model.to_picture(self._sets[entry.set_name].pixels(entry.place))
            row, column = divmod(cell, SHEET_SIDE)
            sheet.paste(square(picture, side), (column * side, row * side))
        # The last sheet may take as many bytes as a full one.
        return _jpeg(sheet, _BYTES_PER_PIXEL * (SHEET_SIDE * side) ** 2)


def square(picture: np.ndarray, side: int) -> Image.Image:
    """Return the whole picture in a white square."""
    return ImageOps.pad(Image.fromarray(picture), (side, side), color="white")


def _jpeg(sheet: Image.Image, most_bytes: float) -> bytes:
    """Return the sheet at the best quality that fits."""
    for quality in _QUALITIES:
        stream = io.BytesIO()
        sheet.save(stream, "JPEG", quality=quality, subsampling=0)
        if stream.tell() <= most_bytes:
            break
    return stream.getvalue()
