"""Image sets listed in a table: a CSV file with a column of images and one of labels."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..support.errors import InputError, advised
from ..support.text_files import read_text
from .columns import (
    IMAGE_HEADING,
    LABEL_HEADINGS,
    NAME_HEADINGS,
    Columns,
    find_split,
    heading_key,
    image_column,
    is_image_file,
    label_column,
)
from .files import file_set, matches, only_matching, root_of, walk
from .image_set import NO_LABEL, ImageSet, caseless

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "-1", "-")

Row = tuple[int, list[str]]  # with its line's number


def _rows(path: Path) -> list[Row]:
    """Those that are not blank, under the delimiter that sets the images apart most often."""
    text = read_text(path)

    def parsed(delimiter: str) -> list[Row]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        return [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]

    def merit(rows: list[Row]) -> tuple[int, int]:
        split = [cells for _, cells in rows if len(cells) > 1]
        return sum(any(map(is_image_file, cells)) for cells in split), len(split)

    try:
        return max(map(parsed, ",;\t|"), key=merit)
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file ({error}).") from error


def _headings_and_data(path: Path, rows: list[Row], named: Columns) -> tuple[list[str], list[Row]]:
    """Titles above the headings are passed over."""
    for start, (_, cells) in enumerate(rows):
        if "image" in named and heading_key(named["image"]) in map(heading_key, cells):
            return cells, rows[start + 1 :]
        if any(map(is_image_file, cells)):
            above = rows[start - 1][1] if start else []
            return (above if sum(map(bool, above)) >= min(2, len(cells)) else []), rows[start:]
    for start, (_, cells) in enumerate(rows):  # names without a suffix, as in Kaggle's tables
        if any(IMAGE_HEADING.fullmatch(heading_key(cell)) for cell in cells):
            return cells, rows[start + 1 :]
    raise advised(
        f"{path} has no column of image files, nor one headed image or id.",
        "Name it, as with {columns}.",
        columns={"image": "HEADING"},
    )


def _files_by_stem(stems: list[str], root: Path, patterns: Sequence[str], table: Path) -> list[str]:
    """The file for each name without a suffix. A name that has none stays as it is."""
    files = defaultdict(list)
    for file in (path.relative_to(root) for path in walk(root)):
        if matches(f"{table.name}/{file.as_posix()}", patterns):
            for stem in {file.stem, file.with_suffix("").as_posix()}:
                files[stem].append(file.as_posix())
    for stem in stems:
        if len(files[stem]) > 1:
            problem = f"{stem[:80]!r} in {table} could be {' or '.join(files[stem][:2])}."
            raise advised(problem, "Choose among the files with {files}.")
    return [files[stem][0] if files[stem] else stem for stem in stems]


def _number(cell: str) -> float | None:
    with suppress(ValueError):
        return float(cell.replace(",", "."))
    return None


def _labels(path: Path, lines: list[int], cells: list[str]) -> tuple[list[int], list[str] | None]:
    """Class numbers if most cells are numbers, and otherwise the places of the sorted names."""
    given = [cell for cell in cells if cell.lower() not in _MISSING and _number(cell) != NO_LABEL]
    numbers = {cell: _number(cell) for cell in given}
    if 2 * sum(numbers[cell] is not None for cell in given) > len(given) or not given:
        for cell, number in numbers.items():
            if number is None or not (number.is_integer() and 0 <= number < 1e9):
                raise InputError(
                    f"Line {lines[cells.index(cell)]} of {path} has the label {cell[:80]!r}, among numbers. Use whole "
                    "class numbers from 0 throughout, or names throughout, and leave a missing label empty."
                )
        return [int(numbers.get(cell, NO_LABEL) or 0) for cell in cells], None
    spellings = {caseless(cell): cell for cell in reversed(given)}  # the first stands for those in another case
    classes = sorted(spellings.values())
    places = {caseless(name): index for index, name in enumerate(classes)}
    return [places.get(caseless(cell), NO_LABEL) for cell in cells], classes


def _with_names(labels: list[int], names: list[str]) -> tuple[list[int], list[str]] | None:
    """Class numbers from 0 with their names, if the numbers have no gaps and each has one name."""
    pairs = sorted({pair for pair in zip(labels, names, strict=True) if pair[0] != NO_LABEL})
    first = min(pairs[0][0], 1)  # they may count from 1
    if [label - first for label, _ in pairs] != list(range(len(pairs))):
        return None
    return [max(label - first, NO_LABEL) for label in labels], [name for _, name in pairs]


def read_table(
    path: Path, split: str, image_root: Path | None, data_root: Path, named: Columns, patterns: Sequence[str]
) -> ImageSet:
    headings, rows = _headings_and_data(path, _rows(path), named)
    rows = [(line, cells) for line, cells in rows if cells != headings]
    if not rows:
        raise InputError(f"There are no images in {path}.")
    width = max(len(headings), *(len(cells) for _, cells in rows))
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    headings = [(headings[index:] or [""])[0] or f"column {index + 1}" for index in range(width)]
    of_images = image_column(path, headings, rows[0][1], named)
    others = [
        index
        for index in range(width)
        if index != of_images
        and "://" not in rows[0][1][index]
        and (heading_key(headings[index]) in LABEL_HEADINGS or any(cells[index] for _, cells in rows))
    ]
    name = path.stem
    source = str(path.resolve())
    assumptions = {}
    if part := find_split(path, headings, {index: [row[index] for _, row in rows] for index in others}, named, split):
        rows = [row for row, holds in zip(rows, part.holds, strict=True) if holds]
        name = f"{name} {part.name}"
        source = f"{source} {part.name}"
        others.remove(part.column)
        if part.assumption:
            assumptions["splits"] = part.assumption

    names = [cells[of_images].replace("\\", "/") for _, cells in rows]
    nearby = [path.parent / folder for folder in (path.stem, "images", split, "train", "val")]
    if not any(map(is_image_file, names)):
        image_root = image_root or next((folder for folder in nearby if folder.is_dir()), path.parent)
        names = _files_by_stem(names, image_root, patterns, path)
    for (line, _), image in zip(rows, names, strict=True):
        if not is_image_file(image):
            raise InputError(f"Line {line} of {path} names no image that can be found: {image[:80]!r}.")
    root = root_of(names, path, [image_root] if image_root else [path.parent, *nearby, data_root])

    column, guessed = label_column(path, headings, others, named)
    if guessed and column is not None:
        assumptions["labels"] = f"the column {headings[column]!r}"
    # ImageNet's own table follows the class with its boxes.
    cells = ["" if column is None else re.sub(r"^(n[0-9]{8}) .*", r"\1", row[column]) for _, row in rows]
    first: dict[str, str] = {}
    for (line, _), image, label in zip(rows, names, cells, strict=True):
        if first.setdefault(image, caseless(label)) != caseless(label):
            raise InputError(f"Line {line} of {path} gives {image} a second label, {label!r}. An image has one.")
    numbers, classes = _labels(path, [line for line, _ in rows], cells)
    for index in (index for index in others if heading_key(headings[index]) in NAME_HEADINGS):
        if classes is None and "label" not in named and max(numbers) != NO_LABEL:
            numbers, classes = _with_names(numbers, [row[index] for _, row in rows]) or (numbers, None)
    images = file_set(name, source, [root / image for image in names], names, numbers, classes)
    return only_matching(replace(images, assumptions=assumptions), patterns, path)
