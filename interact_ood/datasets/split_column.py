"""The column of a table that tells training rows from test rows."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..support.errors import InputError, spell, unknown_name_error
from ..support.text import some_of
from .columns import LABEL_HEADINGS, Columns, MissingColumnError, heading_key, named_column
from .splits import chosen_split, split_of

_SPLIT_HEADING = re.compile(
    r".*split.*|partition|.*fold(id|index|number)?|(sub)?set|usage|phase|(is|in|for)(train|test|val).*|train(ing)?|test"
)
_NUMBERED_SPLITS = {"0": "train", "1": "val", "2": "test"}  # as in CelebA and Waterbirds
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Split:
    """The rows of a table that belong to the split that was asked for.

    Attributes:
        name: The split that was taken.
        column: The one that tells the splits.
        holds: Whether each row belongs.
        assumption: What the codes in the column were taken to mean, if they do not say it.
    """

    name: str
    column: int
    holds: list[bool]
    assumption: str = ""


def _split_value(cell: str) -> str:
    """Return what the cells of a split column are compared by. Spreadsheets write 1 as 1.0, too."""
    with suppress(ValueError):
        return f"{float(cell):g}"
    return cell.strip().lower()


def _splits_as_named(path: Path, heading: str, cells: Sequence[str], named: Columns) -> list[str | None]:
    """Return each row's split, by the values that the user has given for "test" and "train"."""
    meanings = {}
    for split in ("test", "train"):
        if split not in named:
            continue
        for value in named[split].split(","):
            if _split_value(value) not in cells:
                raise unknown_name_error(
                    "columns", value, sorted(set(cells)), kind=f"value of the column {heading!r} of {path}"
                )
            meanings[_split_value(value)] = split
    rest = next((split for split in ("test", "train") if split not in named), None)
    return [meanings.get(cell, rest) for cell in cells]


def _splits_as_usual(heading: str, cells: Sequence[str]) -> list[str | None] | None:
    """Return each row's split, if the column names them, or flags the rows of one of them."""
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
    if len(values) < 2:
        return False
    if all(map(split_of, values)) or _SPLIT_HEADING.fullmatch(heading_key(heading)):
        return True
    words = " ".join(values)
    return len(values) <= 10 and "train" in words and re.search("test|val", words) is not None


def _unclear_error(path: Path, heading: str, cells: Sequence[str]) -> InputError:
    values = sorted(set(cells))
    shown = some_of([repr(value) for value in values])
    likely = next((value for value in values if re.search("test|eval|^te$|^val", value)), "VALUE")
    with_test_rows = spell("columns", {"split": heading, "test": likely})
    with_all_rows = spell("columns", {"split": "none"})
    return InputError(
        f"The column {heading!r} of {path} seems to say which split each row is in, but has the values {shown}. Say "
        "which rows are the "
        f"test set, as with {with_test_rows}, or take all rows with {with_all_rows}.",
        setting="columns",
    )


def find_split(
    path: Path, headings: Sequence[str], others: Mapping[int, Sequence[str]], named: Columns, split: str
) -> Split | None:
    """Return the rows of a split, or None if the table has no splits. A column that may tell them is never passed over.

    `others` has the cells of each column but the images'.
    """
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
    if doubtful:
        raise _unclear_error(path, headings[doubtful[0]], columns[doubtful[0]])
    return None
