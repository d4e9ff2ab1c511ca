"""What `stability` says first. `phrases` has, for each choice that should not matter, its words after "with"."""

from collections.abc import Mapping

from ...reports.table import Row, Table, cell_text
from ...support.text import listed
from ..measures import MEAN_DEGREE
from .variations import OTHER_IMAGE


def _choices(table: Table, phrases: Mapping[str, str]) -> list[Row]:
    """Return the rows of the choices that should not matter, each with its phrase."""
    return [row | {"phrase": phrases[row["variation"]]} for row in table.rows if row["variation"] in phrases]


def similarity_answer(similarity: Table, phrases: Mapping[str, str]) -> list[str]:
    """Hold each choice against an unrelated image."""
    choices = _choices(similarity, phrases)
    if OTHER_IMAGE not in similarity["variation"]:
        return [
            "Where 1 is the same, the shape of the image's profile keeps these similarities with "
            f"{_named(choices, 'share')}. Give more images to see what an unrelated one scores."
        ]
    (unrelated,) = similarity.where(variation=OTHER_IMAGE).rows
    n_survived = sum(_is_above(row, unrelated, "share") for row in choices)
    opening = (
        f"The shape of an image's profile clearly survives {n_survived or 'none'} of {len(choices)} changes to the "
        "game. The yardstick is an unrelated image, whose shape has a similarity of "
        f"{cell_text(unrelated['share'], '.2f')}, where 1 is the same."
    )
    return [opening, _on_shape(choices, unrelated), *_on_size(choices, unrelated)]


def _named(rows: list[Row], key: str) -> str:
    return listed([f"{row['phrase']} ({row[key].value:.2f})" for row in rows])


def _is_above(row: Row, unrelated: Row, key: str) -> bool:
    """Return whether a similarity is clearly above the unrelated image's."""
    return row[f"{key}_margin"].sign > 0 and row[key].value > unrelated[key].value


def _is_below(row: Row, unrelated: Row, key: str) -> bool:
    return row[key].value < unrelated[key].value


def _on_shape(choices: list[Row], unrelated: Row) -> str:
    above = [row for row in choices if _is_above(row, unrelated, "share")]
    below = [row for row in choices if _is_below(row, unrelated, "share")]
    unclear = [row for row in choices if row not in above and row not in below]
    sentences = []
    if above:
        sentences.append(f"The shape stays clearly more alike than that with {_named(above, 'share')}.")
    if unclear:
        sentences.append(f"It is not clearly more alike than that with {_named(unclear, 'share')}.")
    if below:
        is_certain = all(row["share_margin"].sign < 0 for row in below)
        doubt = "" if is_certain else ", though that may be chance"
        sentences.append(f"It is less alike than an unrelated image's with {_named(below, 'share')}{doubt}.")
    return " ".join(sentences)


def _on_size(choices: list[Row], unrelated: Row) -> list[str]:
    """Name the strengths only where they fare worse against an unrelated image than the shares do."""

    def standing(row: Row, key: str) -> int:
        if _is_above(row, unrelated, key):
            return 1
        return -1 if _is_below(row, unrelated, key) else 0

    worse = [row for row in choices if standing(row, "strength") < standing(row, "share")]
    if not worse:
        return []
    return [
        f"If the size of the interactions counts too, an unrelated image scores {unrelated['strength'].value:.2f}, and "
        f"the profile is not clearly more alike than that with {_named(worse, 'strength')}."
    ]


def degree_answer(degrees: Table, phrases: Mapping[str, str]) -> list[str]:
    """Say which choices clearly change the mean degree."""
    clear = []
    unclear = []
    for row in _choices(degrees, phrases):
        change = cell_text(row["change"], MEAN_DEGREE.spec)
        if row["change"].sign:
            clear.append(f"by {change} with {row['phrase']}")
        else:
            unclear.append(f"{row['phrase']} ({change})")
    answer = f"On average, {cell_text(degrees['degree'][0], '.2f')} patches act together."
    if clear:
        answer += f" That mean degree changes {listed(clear)}."
    if unclear:
        answer += f" It is unclear whether the mean degree changes with {listed(unclear)}."
    return [answer]
