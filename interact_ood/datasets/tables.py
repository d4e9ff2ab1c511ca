"""Image sets listed in a table: a CSV file with a column of images and one of labels."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..support.errors import InputError, input_error
from .columns import LABEL_HEADINGS, NAME_HEADINGS, Columns, heading_key, image_column, is_image_file, label_column
from .files import file_set, walk
from .image_lists import root_of
from .image_set import NO_LABEL, ImageSet, caseless
from .patterns import matches, only_matching
from .split_column import find_split
from .table_rows import Row, read_rows

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "-1", "-")


def read_table(
    path: Path, split: str, image_root: Path | None, data_root: Path, named: Columns, patterns: Sequence[str]
) -> ImageSet:
    """Open the rows of one split. `named` has the columns that the user has named."""
    headings, rows = read_rows(path, named)
    of_images = image_column(path, headings, rows[0].cells, named)
    others = _other_columns(headings, rows, of_images)
    name = path.stem
    source = str(path.resolve())
    assumptions = {}

    part = find_split(path, headings, {column: _cells(rows, column) for column in others}, named, split)
    if part is not None:
        rows = [row for row, holds in zip(rows, part.holds, strict=True) if holds]
        name = f"{name} {part.name}"
        source = f"{source} {part.name}"
        others.remove(part.column)
        if part.assumption:
            assumptions["splits"] = part.assumption

    names = [cell.replace("\\", "/") for cell in _cells(rows, of_images)]
    nearby = [path.parent / folder for folder in (path.stem, "images", split, "train", "val")]
    if not any(map(is_image_file, names)):
        image_root = image_root or next((folder for folder in nearby if folder.is_dir()), path.parent)
        names = _files_by_stem(names, image_root, patterns, path)
    for row, image in zip(rows, names, strict=True):
        if not is_image_file(image):
            raise InputError(f"Line {row.line} of {path} names no image that can be found: {image[:80]!r}.")
    root = root_of(names, path, [image_root] if image_root else [path.parent, *nearby, data_root])

    of_labels, is_guess = label_column(path, headings, others, named)
    if is_guess and of_labels is not None:
        assumptions["labels"] = f"the column {headings[of_labels]!r}"
    labels, classes = _labels(path, rows, names, of_labels)
    if classes is None and "label" not in named:
        name_columns = [column for column in others if heading_key(headings[column]) in NAME_HEADINGS]
        labels, classes = _with_class_names(labels, [_cells(rows, column) for column in name_columns])

    images = file_set(name, source, [root / image for image in names], names, labels, classes)
    return only_matching(replace(images, assumptions=assumptions), patterns, path)


def _cells(rows: list[Row], column: int) -> list[str]:
    return [row.cells[column] for row in rows]


def _other_columns(headings: list[str], rows: list[Row], of_images: int) -> list[int]:
    """Return the columns that could hold labels or splits."""
    others = []
    for column, heading in enumerate(headings):
        has_links = "://" in rows[0].cells[column]
        is_in_use = heading_key(heading) in LABEL_HEADINGS or any(_cells(rows, column))
        if column != of_images and is_in_use and not has_links:
            others.append(column)
    return others


def _files_by_stem(stems: list[str], root: Path, patterns: Sequence[str], table: Path) -> list[str]:
    """Find the file for each name without a suffix. A name that has no file stays as it is."""
    files = defaultdict(list)
    for path in walk(root):
        file = path.relative_to(root)
        if matches(f"{table.name}/{file.as_posix()}", patterns):
            for stem in {file.stem, file.with_suffix("").as_posix()}:
                files[stem].append(file.as_posix())
    for stem in stems:
        if len(files[stem]) > 1:
            problem = f"{stem[:80]!r} in {table} could be {' or '.join(files[stem][:2])}."
            raise input_error(problem, "Choose among the files with {files}.")
    return [files[stem][0] if files[stem] else stem for stem in stems]


def _number(cell: str) -> float | None:
    with suppress(ValueError):
        return float(cell.replace(",", "."))
    return None


def _is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING or _number(cell) == NO_LABEL


def _class_number(cell: str, line: int, path: Path) -> int:
    if _is_missing(cell):
        return NO_LABEL
    number = _number(cell)
    if number is None or not (number.is_integer() and 0 <= number < 1e9):
        raise InputError(
            f"Line {line} of {path} has the label {cell[:80]!r}, among numbers. Use whole class numbers from 0 "
            "throughout, or names throughout, and leave a missing label empty."
        )
    return int(number)


def _labels(path: Path, rows: list[Row], images: list[str], column: int | None) -> tuple[list[int], list[str] | None]:
    """Return class numbers if most cells are numbers. Otherwise return the places of the sorted names, and those."""
    if column is None:
        return [NO_LABEL] * len(rows), None
    # ImageNet's own table follows the class with its boxes.
    cells = [re.sub(r"^(n[0-9]{8}) .*", r"\1", cell) for cell in _cells(rows, column)]
    first_label: dict[str, str] = {}
    for row, image, cell in zip(rows, images, cells, strict=True):
        if first_label.setdefault(image, caseless(cell)) != caseless(cell):
            raise InputError(f"Line {row.line} of {path} gives {image} a second label, {cell!r}. An image has one.")

    filled = [cell for cell in cells if not _is_missing(cell)]
    n_numbers = sum(_number(cell) is not None for cell in filled)
    if not filled or 2 * n_numbers > len(filled):
        return [_class_number(cell, row.line, path) for row, cell in zip(rows, cells, strict=True)], None
    spellings = {caseless(cell): cell for cell in reversed(filled)}  # the first stands for those in another case
    classes = sorted(spellings.values())
    places = {caseless(name): place for place, name in enumerate(classes)}
    return [places.get(caseless(cell), NO_LABEL) for cell in cells], classes


def _with_class_names(labels: list[int], name_columns: list[list[str]]) -> tuple[list[int], list[str] | None]:
    """Name the classes by the first column that has one name for each number, if the numbers have no gaps.

    Named classes may count from 1. The labels that are returned for them count from 0.
    """
    for names in name_columns:
        pairs = sorted({(label, name) for label, name in zip(labels, names, strict=True) if label != NO_LABEL})
        numbers = [label for label, _ in pairs]
        for first in (0, 1):
            if numbers and numbers == list(range(first, first + len(numbers))):
                return [max(label - first, NO_LABEL) for label in labels], [name for _, name in pairs]
    return labels, None
