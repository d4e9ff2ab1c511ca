"""The headings and the rows of a CSV file that lists images."""

import csv
import io
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..support.errors import InputError, brief, input_error
from ..support.text_files import read_text
from .columns import IMAGE_HEADING, Columns, heading_key, is_image_file

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 100  # which show the delimiter and the number of columns
_SAMPLE_CHARACTERS = 4096  # of each of those


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]


def _delimiter(lines: list[str]) -> str:
    try:
        return csv.Sniffer().sniff("".join(lines), _DELIMITERS).delimiter
    except csv.Error:  # a table of one column has none
        return ","


def _filled_rows(path: Path) -> list[Row]:
    """Return the rows that are not blank, each without the empty cells at its end."""
    import pandas

    text = read_text(path)
    lines = list(islice(io.StringIO(text), _SAMPLE_LINES))
    delimiter = _delimiter([line for line in lines if len(line) <= _SAMPLE_CHARACTERS])
    width = 1 + max((line.count(delimiter) for line in lines), default=0)
    try:
        table = pandas.read_csv(
            io.StringIO(text),
            sep=delimiter,
            names=range(width),
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pandas.errors.ParserError as error:
        raise InputError(f"{path} is not a CSV file ({brief(error)}).") from error
    rows = []
    for line, values in enumerate(table.to_numpy().tolist(), start=1):
        cells = [value.strip() for value in values]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(line, cells))
    return rows


def _headings_and_data(path: Path, rows: list[Row], named: Columns) -> tuple[list[str], list[Row]]:
    """Find the headings, if there are any. Titles above them are passed over."""
    for start, row in enumerate(rows):
        if "image" in named and heading_key(named["image"]) in map(heading_key, row.cells):
            return row.cells, rows[start + 1 :]
        if any(map(is_image_file, row.cells)):
            above = rows[start - 1].cells if start else []
            are_headings = sum(map(bool, above)) >= min(2, len(row.cells))
            return (above if are_headings else []), rows[start:]
    for start, row in enumerate(rows):  # the images' names may lack their suffix, as in Kaggle's tables
        if any(IMAGE_HEADING.fullmatch(heading_key(cell)) for cell in row.cells):
            return row.cells, rows[start + 1 :]
    raise input_error(
        f"{path} has no column of image files, nor one headed image or id.",
        "Give every row the same commas, semicolons, tabs or bars, or name the column, as with {columns}.",
        columns={"image": "HEADING"},
    )


def read_rows(path: Path, named: Columns) -> tuple[list[str], list[Row]]:
    """Return a heading for each column, and the rows of data, which have a cell for each."""
    headings, rows = _headings_and_data(path, _filled_rows(path), named)
    rows = [row for row in rows if row.cells != headings]  # joined files repeat their headings
    if not rows:
        raise InputError(f"There are no images in {path}.")
    width = max(len(headings), *(len(row.cells) for row in rows))

    def padded(cells: list[str]) -> list[str]:
        return cells + [""] * (width - len(cells))

    headings = [heading or f"column {number}" for number, heading in enumerate(padded(headings), start=1)]
    return headings, [Row(row.line, padded(row.cells)) for row in rows]
