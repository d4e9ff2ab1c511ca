"""What `stability` says first. `phrases` names each change that should not matter, as it stands in a sentence."""

from collections.abc import Mapping

from ...reports.table import Row, Table, cell_text
from ...support.errors import spell
from ...support.text import listed
from ..measures import MEAN_DEGREE
from .variations import OTHER_IMAGE

_PROFILE = "A profile is the strength of an image's interactions at each size of group of patches."


def _choices(table: Table, phrases: Mapping[str, str]) -> list[Row]:
    """Return the rows of the choices that should not matter, each with its phrase."""
    return [row | {"phrase": phrases[row["variation"]]} for row in table.rows if row["variation"] in phrases]


def similarity_answer(similarity: Table, phrases: Mapping[str, str]) -> list[str]:
    """Hold each choice against an unrelated image."""
    choices = _choices(similarity, phrases)
    if OTHER_IMAGE not in similarity["variation"]:
        return [
            "One image cannot show whether a profile is stable, since there is no other image to compare it with. "
            f"Give more images, such as ten with {spell('limit', 10)}.",
            f"{_PROFILE} The table shows how similar it stays after each change.",
        ]
    (unrelated,) = similarity.where(variation=OTHER_IMAGE).rows
    meaning = (
        f"{_PROFILE} Its shape survives a change if it stays clearly more like the original than the profile of "
        f"another image is. Another image has a similarity of {cell_text(unrelated['share'], '.2f')}, where 1 means "
        "identical."
    )
    return [_conclusion(choices, unrelated), meaning, *_on_size(choices, unrelated)]


def _named(rows: list[Row]) -> str:
    return listed([row["phrase"] for row in rows])


def _standing(row: Row, unrelated: Row, key: str) -> int:
    """Return 1 if a similarity is clearly above the unrelated image's, -1 if it is clearly below, and otherwise 0."""
    side: int = row[f"{key}_margin"].sign
    # The margin leaves out the last of an odd number of images, so the table's own two figures must agree with it.
    return side if side * (row[key].value - unrelated[key].value) > 0 else 0


def _conclusion(choices: list[Row], unrelated: Row) -> str:
    survived, unclear, lost = (
        [row for row in choices if _standing(row, unrelated, "share") == side] for side in (1, 0, -1)
    )
    subject = "The shape of an image's profile"
    if len(survived) == len(choices):
        return f"{subject} survives every change that was tried: {_named(survived)}."
    advice = f"A larger {spell('limit')} may settle that."
    if len(unclear) == len(choices):
        return (
            f"These images cannot tell whether {subject.lower()} is stable: each change has an unclear effect. {advice}"
        )

    sentences = []
    if survived:
        sentences.append(f"{subject} survives {_named(survived)}.")
    if lost:
        sentences.append(f"{'It' if survived else subject} does not survive {_named(lost)}.")
    if unclear:
        sentences.append(f"These images cannot tell whether it survives {_named(unclear)}. {advice}")
    return " ".join(sentences)


def _on_size(choices: list[Row], unrelated: Row) -> list[str]:
    """Name the changes that the strengths fare worse under than the shares do."""
    worse = [row for row in choices if _standing(row, unrelated, "strength") < _standing(row, unrelated, "share")]
    if not worse:
        return []
    return [
        "The shape ignores how strong the interactions are overall. If that counts too, the profile does not clearly "
        f"survive {_named(worse)}."
    ]


def degree_answer(degrees: Table, phrases: Mapping[str, str]) -> list[str]:
    """Say which choices clearly change the mean degree."""
    choices = _choices(degrees, phrases)
    clear = [row for row in choices if row["change"].sign]
    unclear = [row for row in choices if not row["change"].sign]
    if clear:
        changes = [f"by {cell_text(row['change'], MEAN_DEGREE.spec)} with {row['phrase']}" for row in clear]
        conclusion = f"The mean degree depends on how it is measured. It changes {listed(changes)}."
        if unclear:
            conclusion += f" No clear change comes from {_named(unclear)}."
    elif any(row["change"].low is None for row in choices):
        conclusion = (
            "One image and one draw cannot show whether the mean degree is stable. "
            f"Give more images, or a larger {spell('draws')}."
        )
    else:
        conclusion = (
            "No change that was tried clearly moves the mean degree. "
            "The intervals in the table show how large a change these images could still hide."
        )
    meaning = (
        "The mean degree is how many patches act together, on average. "
        f"Before any change it is {cell_text(degrees['degree'][0], '.2f')}."
    )
    return [conclusion, meaning]
