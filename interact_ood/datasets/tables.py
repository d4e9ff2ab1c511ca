"""Image sets listed in a table: a CSV file with a column of images and one of labels."""

import csv
import io
import re
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..support.errors import InputError, advised, unknown
from ..support.text_files import read_text
from .files import SUFFIXES, file_set, root_of, walk
from .image_set import NO_LABEL, ImageSet, caseless
from .splits import chosen_split, split_of

_IMAGE_COLUMNS = re.compile(r"((image|img|file)(s|id|name|path|file)?|path|fname|id|name)")
_NAME_COLUMNS = ("classname", "labelname", "categoryname")
_LABEL_COLUMNS = ("label", "labels", "class", *_NAME_COLUMNS, "category", "target", "classid", "labelid", "y")
# Splits as codes: those of CelebA and Waterbirds, and fastai's flag.
_NUMBERED, _FLAGGED = (
    {"0": "train", "1": "val", "2": "test"},
    {"false": "train", "true": "val", "0": "train", "1": "val"},
)
_SPLIT_COLUMNS = {"split": _NUMBERED, "partition": _NUMBERED, "isvalid": _FLAGGED}
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "-1", "-")

Row = tuple[int, list[str]]  # with its line's number


def _is_image(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES)


def _key(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading).lower()


def _rows(path: Path) -> list[Row]:
    """Those that are not blank, under the delimiter that sets the images apart most often."""
    text = read_text(path)

    def parsed(delimiter: str) -> list[Row]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        return [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]

    def merit(rows: list[Row]) -> tuple[int, int]:
        split = [cells for _, cells in rows if len(cells) > 1]
        return sum(any(map(_is_image, cells)) for cells in split), len(split)

    try:
        return max(map(parsed, ",;\t|"), key=merit)
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file ({error}).") from error


def _layout(path: Path, rows: list[Row]) -> tuple[list[str], int, list[Row]]:
    """The headings, the column of the images, and the rows of data. Titles above the headings are passed over."""
    for start, (_, cells) in enumerate(rows):
        if any(map(_is_image, cells)):
            column, above = list(map(_is_image, cells)).index(True), rows[start - 1][1] if start else []
            return (above if sum(map(bool, above)) >= min(2, len(cells)) else []), column, rows[start:]
    for start, (_, cells) in enumerate(rows):  # names without a suffix, as in Kaggle's tables
        for column in (index for index, cell in enumerate(cells) if _IMAGE_COLUMNS.fullmatch(_key(cell))):
            return cells, column, rows[start + 1 :]
    raise InputError(f"{path} has no column of image files, nor one headed image or id.")


def _label_column(path: Path, headings: list[str], others: list[int], wanted: str | None) -> tuple[int | None, bool]:
    """Which column, and whether that is a guess."""
    by_key = {_key(headings[index]): index for index in others}
    if wanted is not None and _key(wanted) not in by_key:
        raise unknown("labels", wanted, [headings[index] for index in others], kind=f"column of {path}")
    named = [by_key[key] for key in ([_key(wanted)] if wanted else _LABEL_COLUMNS) if key in by_key]
    if not named and len(others) > 1:
        listed = ", ".join(headings[index] for index in others)
        raise advised(f"The labels of {path} could be any of: {listed}.", "Name their column as {labels}.")
    return next(iter(named or others), None), len(named) != 1 and bool(others)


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


def _splits(path: Path, heading: str, cells: list[str]) -> list[str | None] | None:
    """Of each row, if the column tells them."""
    if all(named := list(map(split_of, cells))):
        return named
    if (codes := _SPLIT_COLUMNS.get(_key(heading))) is None:
        return None
    if (found := {cell.lower() for cell in cells}) <= codes.keys() and len(found) == len(set(codes.values())):
        meaning = ", ".join(f"{code} as {codes[code]}" for code in sorted(found))
        warnings.warn(f"The column {heading!r} of {path} is read with {meaning}.", stacklevel=2)
        return [codes[cell.lower()] for cell in cells]
    warnings.warn(f"The column {heading!r} of {path} is not train, val and test, so all rows are used.", stacklevel=2)
    return None


def _named(labels: list[int], names: list[str]) -> tuple[list[int], list[str] | None] | None:
    """Class numbers with their names, if each number from 0 on has one name."""
    pairs = sorted({pair for pair in zip(labels, names, strict=True) if pair[0] != NO_LABEL})
    return (labels, [name for _, name in pairs]) if [label for label, _ in pairs] == list(range(len(pairs))) else None


def read_table(path: Path, split: str, image_root: Path | None, data_root: Path, labels: str | None) -> ImageSet:
    """`labels` is the heading of their column, or "none"."""
    headings, images, rows = _layout(path, _rows(path))
    width = max((len(cells) for _, cells in rows), default=0)
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows if cells != headings]
    headings = [(headings[index:] or [""])[0] or f"column {index + 1}" for index in range(width)]
    filled = [_key(headings[index]) in _LABEL_COLUMNS or any(row[index] for _, row in rows) for index in range(width)]
    others = [index for index in range(width) if index != images and filled[index]]
    name, source = path.stem, str(path.resolve())
    for index in others:
        if splits := _splits(path, headings[index], [cells[index] for _, cells in rows]):
            chosen = chosen_split(split, set(splits), path)
            rows = [row for row, own in zip(rows, splits, strict=True) if own == chosen]
            name, source, others = f"{name} {chosen}", f"{source} {chosen}", [one for one in others if one != index]
            break

    names = [cells[images].replace("\\", "/") for _, cells in rows]
    nearby = [path.parent / folder for folder in (path.stem, "images", split, "train", "val")]
    if not any(map(_is_image, names)):
        root = image_root or next((folder for folder in nearby if folder.is_dir()), path.parent)
        files = {file.stem: file.relative_to(root).as_posix() for file in walk(root)}
        names, image_root = [files.get(stem, stem) for stem in names], root
    for (line, _), image in zip(rows, names, strict=True):
        if not _is_image(image):
            raise InputError(f"Line {line} of {path} names no image that can be found: {image[:80]!r}.")
    root = root_of(names, path, [image_root] if image_root else [path.parent, *nearby, data_root])

    column, guessed = (None, False) if labels == "none" else _label_column(path, headings, others, labels)
    # ImageNet's own table follows the class with its boxes.
    cells = ["" if column is None else re.sub(r"^(n[0-9]{8}) .*", r"\1", row[column]) for _, row in rows]
    first: dict[str, str] = {}
    for (line, _), image, label in zip(rows, names, cells, strict=True):
        if first.setdefault(image, caseless(label)) != caseless(label):
            raise InputError(f"Line {line} of {path} gives {image} a second label, {label!r}. An image has one.")
    numbers, classes = _labels(path, [line for line, _ in rows], cells)
    for index in (index for index in others if _key(headings[index]) in _NAME_COLUMNS):
        if classes is None and labels is None and max(numbers, default=NO_LABEL) != NO_LABEL:
            numbers, classes = _named(numbers, [row[index] for _, row in rows]) or (numbers, None)
    found = file_set(name, source, [root / image for image in names], names, numbers, classes)
    if guessed and column is not None:
        return replace(found, assumptions={"labels": f"the column {headings[column]!r}"})
    return found
