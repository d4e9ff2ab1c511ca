"""Which columns of a table hold its images and its labels. A user can name each."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..support.errors import InputError, input_error, require_known, unknown_name_error
from .files import SUFFIXES

Columns = Mapping[str, str]  # as `load_dataset` takes them

NAME_HEADINGS = ("classname", "labelname", "categoryname")
LABEL_HEADINGS = ("label", "labels", "class", *NAME_HEADINGS, "category", "target", "classid", "labelid", "y")
IMAGE_HEADING = re.compile(r"((image|img|file)(s|id|name|path|file)?|path|fname|id|name)")
_ROLES = ("image", "label", "split", "test", "train")


class MissingColumnError(InputError):
    """A table lacks a column that the user has named."""


def checked_columns(columns: Columns | None, labels: str | None) -> dict[str, str]:
    if not isinstance(columns, Mapping | None):
        raise input_error("Give {columns} as a dict from image, label or split to the heading of that column.")
    named = {role: str(heading) for role, heading in (columns or {}).items()}
    for role in named:
        require_known("columns", role, _ROLES, "role of a column")
    if labels is not None and named.setdefault("label", labels) != labels:
        raise input_error("{labels} and {columns} name different columns of labels: give one.")
    return named


def heading_key(heading: str) -> str:
    """Return what headings are compared by: their letters and digits, in lower case."""
    return re.sub(r"[\W_]+", "", heading).lower()


def is_image_file(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES) and "://" not in cell


def named_column(path: Path, headings: Sequence[str], heading: str, setting: str = "columns") -> int:
    keys = list(map(heading_key, headings))
    if heading_key(heading) not in keys:
        error = unknown_name_error(setting, heading, headings, kind=f"column of {path}")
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
        raise input_error(
            f"The images of {path} could be those of any of: {listed}.",
            "Name their column, as with {columns}.",
            columns={"image": headings[candidates[0]]},
        )
    if candidates:  # of a file's name and its path, the path
        return max(candidates, key=lambda index: len(first_row[index]))
    return next((index for index in headed if "://" not in first_row[index]), headed[0])


def label_column(path: Path, headings: Sequence[str], others: Sequence[int], named: Columns) -> tuple[int | None, bool]:
    """Return which of the `others` holds the labels, if any does, and whether that is a guess."""
    if named.get("label") == "none":
        return None, False
    if "label" in named:
        return named_column(path, headings, named["label"], "labels"), False
    by_key = {heading_key(headings[index]): index for index in others}
    usual = [by_key[key] for key in LABEL_HEADINGS if key in by_key]
    if usual:
        return usual[0], len(usual) > 1
    if len(others) > 1:
        listed = ", ".join(headings[index] for index in others)
        raise input_error(f"The labels of {path} could be any of: {listed}.", "Name their column as {labels}.")
    if others:
        return others[0], True
    return None, False
