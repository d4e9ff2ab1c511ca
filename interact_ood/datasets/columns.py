"""Which columns of a table hold its images, its labels and its splits. A user can name each."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..support.errors import InputError, advised, require_known, spell, unknown
from ..support.text import some_of
from .files import SUFFIXES
from .splits import chosen_split, split_of

Columns = Mapping[str, str]  # as `load_dataset` takes them

NAME_HEADINGS = ("classname", "labelname", "categoryname")
LABEL_HEADINGS = ("label", "labels", "class", *NAME_HEADINGS, "category", "target", "classid", "labelid", "y")
IMAGE_HEADING = re.compile(r"((image|img|file)(s|id|name|path|file)?|path|fname|id|name)")
_SPLIT_HEADING = re.compile(
    r".*split.*|partition|.*fold(id|index|number)?|(sub)?set|usage|phase|(is|in|for)(train|test|val).*|train(ing)?|test"
)
_ROLES = ("image", "label", "split", "test", "train")
_NUMBERED_SPLITS = {"0": "train", "1": "val", "2": "test"}  # as in CelebA and Waterbirds
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class MissingColumnError(InputError):
    """A table lacks a column that the user has named."""


def checked_columns(columns: Columns | None, labels: str | None) -> dict[str, str]:
    if not isinstance(columns, Mapping | None):
        raise advised("Give {columns} as roles with headings.")
    named = {role: str(heading) for role, heading in (columns or {}).items()}
    for role in named:
        require_known("columns", role, _ROLES, "role of a column")
    if labels is not None and named.setdefault("label", labels) != labels:
        raise advised("{labels} and {columns} name different columns of labels: give one.")
    return named


def heading_key(heading: str) -> str:
    """What headings are compared by."""
    return re.sub(r"[\W_]+", "", heading).lower()


def is_image_file(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES) and "://" not in cell


def named_column(path: Path, headings: Sequence[str], heading: str, setting: str = "columns") -> int:
    keys = list(map(heading_key, headings))
    if heading_key(heading) not in keys:
        error = unknown(setting, heading, headings, kind=f"column of {path}")
        raise MissingColumnError(str(error), setting=setting)
    return keys.index(heading_key(heading))


def image_column(path: Path, headings: Sequence[str], first_row: Sequence[str], named: Columns) -> int:
    if "image" in named:
        return named_column(path, headings, named["image"])
    with_files = [index for index, cell in enumerate(first_row) if is_image_file(cell)]
    headed = [index for index, heading in enumerate(headings) if IMAGE_HEADING.fullmatch(heading_key(heading))]
    candidates = [index for index in with_files if index in headed] or with_files
    if len(candidates) > 1 and len({Path(first_row[index]).name for index in candidates}) > 1:
        listed = ", ".join(headings[index] for index in candidates)
        raise advised(
            f"The images of {path} could be those of any of: {listed}.",
            "Name their column, as with {columns}.",
            columns={"image": headings[candidates[0]]},
        )
    if candidates:  # of a file's name and its path, the path
        return max(candidates, key=lambda index: len(first_row[index]))
    return next((index for index in headed if "://" not in first_row[index]), headed[0])


def label_column(path: Path, headings: Sequence[str], others: Sequence[int], named: Columns) -> tuple[int | None, bool]:
    """Which of the `others` it is, and whether that is a guess."""
    if "label" in named:
        return None if named["label"] == "none" else named_column(path, headings, named["label"], "labels"), False
    by_key = {heading_key(headings[index]): index for index in others}
    usual = [by_key[key] for key in LABEL_HEADINGS if key in by_key]
    if not usual and len(others) > 1:
        listed = ", ".join(headings[index] for index in others)
        raise advised(f"The labels of {path} could be any of: {listed}.", "Name their column as {labels}.")
    return next(iter(usual or others), None), len(usual) != 1 and bool(others)


@dataclass(frozen=True)
class Split:
    """The rows of a table that belong to the split that was asked for.

    Attributes:
        name: Of the split that was taken.
        column: That tells the splits.
        holds: Whether each row belongs.
        assumption: What the codes in the column were taken to mean, if they do not say it.
    """

    name: str
    column: int
    holds: list[bool]
    assumption: str = ""


def _split_value(cell: str) -> str:
    """What the cells of a split column are compared by. Spreadsheets write 1 as 1.0, too."""
    with suppress(ValueError):
        return f"{float(cell):g}"
    return cell.strip().lower()


def _splits_as_named(path: Path, heading: str, cells: Sequence[str], named: Columns) -> list[str | None]:
    """Each row's split, by the values that the user has given for "test" and "train"."""
    meanings = {}
    for split in ("test", "train"):
        for value in named[split].split(",") if split in named else ():
            if _split_value(value) not in cells:
                raise unknown("columns", value, sorted(set(cells)), kind=f"value of the column {heading!r} of {path}")
            meanings[_split_value(value)] = split
    rest = next((split for split in ("test", "train") if split not in named), None)
    return [meanings.get(cell, rest) for cell in cells]


def _splits_as_usual(heading: str, cells: Sequence[str]) -> list[str | None] | None:
    """Each row's split, if the column names them, or flags the rows of one of them."""
    values = set(cells)
    meanings = {value: split_of(value) for value in values}
    flagged = split_of(re.sub("^(is|in|for)|im(age|g)$", "", heading_key(heading)))
    if flagged and values <= _TRUTHS.keys():
        other = "test" if flagged == "train" else "train"
        meanings = {value: flagged if _TRUTHS[value] else other for value in values}
    # Two names that we take for one split, such as dev and eval, are two splits to whoever made the table.
    is_clear = all(meanings.values()) and len(set(meanings.values())) == len(values)
    return [meanings[cell] for cell in cells] if is_clear else None


def _may_tell_splits(heading: str, cells: Sequence[str]) -> bool:
    values = set(cells)
    if len(values) > 1 and all(map(split_of, values)):
        return True
    words = " ".join(values)
    names_both = len(values) <= 10 and "train" in words and re.search("test|val", words) is not None
    return len(values) > 1 and (names_both or _SPLIT_HEADING.fullmatch(heading_key(heading)) is not None)


def find_split(
    path: Path, headings: Sequence[str], others: Mapping[int, Sequence[str]], named: Columns, split: str
) -> Split | None:
    """`others` has the cells of each column but the images'. A column that may tell splits is never passed over."""
    if named.get("split") == "none":
        return None
    labels = (*LABEL_HEADINGS, heading_key(named.get("label", "")))
    candidates = [index for index in others if heading_key(headings[index]) not in labels]
    if "split" in named:
        candidates = [named_column(path, headings, named["split"])]
    columns = {index: [_split_value(cell) for cell in others.get(index, ())] for index in candidates}
    doubtful = [index for index in candidates if "split" in named or _may_tell_splits(headings[index], columns[index])]

    def taken(index: int, splits: Sequence[str | None], assumption: str = "") -> Split:
        chosen = chosen_split(split, set(splits), path)
        return Split(chosen, index, [own == chosen for own in splits], assumption)

    if "test" in named or "train" in named:
        if len(doubtful) != 1:
            raise MissingColumnError(f"Name the split column of {path} in {spell('columns')}.", setting="columns")
        return taken(doubtful[0], _splits_as_named(path, headings[doubtful[0]], columns[doubtful[0]], named))
    for index, cells in columns.items():
        if cells and (splits := _splits_as_usual(headings[index], cells)):
            return taken(index, splits)
        if heading_key(headings[index]) in ("split", "partition") and set(cells) == _NUMBERED_SPLITS.keys():
            assumption = f"0 is train, 1 is val and 2 is test in the column {headings[index]!r}"
            return taken(index, [_NUMBERED_SPLITS[cell] for cell in cells], assumption)
    for index in doubtful:
        values = sorted(set(columns[index]))
        shown = some_of([repr(value) for value in values])
        problem = f"The column {headings[index]!r} of {path} seems to tell splits, but has the values {shown}."
        likely = next((value for value in values if re.search("test|eval|^te$|^val", value)), "VALUE")
        example = spell("columns", {"split": headings[index], "test": likely})
        raise InputError(
            f"{problem} Say which rows are the test set, as with {example}, or take all rows with "
            f"{spell('columns', {'split': 'none'})}.",
            setting="columns",
        )
    return None
