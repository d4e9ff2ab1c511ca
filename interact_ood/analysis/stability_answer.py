"""What `stability` says first of exact games: each variation, held against an unrelated image."""

from typing import Any

import numpy as np

from ..reports.intervals import Estimate, mean_interval
from ..reports.table import cell_text
from ..support.text import listed

REFERENCE, OTHER_IMAGE, UNTRAINED = "reference", "image", "untrained"

Row = dict[str, Any]


def margin_over_other_image(own: np.ndarray, other_image: np.ndarray) -> Estimate:
    """How much more an image's profile resembles its own variation than another image's profile.

    `own` has a similarity for each image, and `other_image` one for each disjoint pair. The pairs are the units.
    """
    by_pair = own[: 2 * len(other_image)].reshape(-1, 2).mean(axis=1)
    return mean_interval(by_pair - other_image).clipped(-1, 1)


def _named(rows: list[Row], measure: str) -> str:
    return listed([f"{row['phrase']} ({row[measure].value:.2f})" for row in rows])


def _is_above(row: Row, unrelated: Row, measure: str) -> bool:
    return row[f"{measure}_margin"].sign > 0 and row[measure].value > unrelated[measure].value


def _on_shape(variations: list[Row], unrelated: Row) -> list[str]:
    above = [row for row in variations if _is_above(row, unrelated, "share")]
    below = [row for row in variations if row["share"].value < unrelated["share"].value]
    unclear = [row for row in variations if row not in above and row not in below]
    sentences = []
    if above:
        sentences.append(f"The shape stays clearly more alike than that with {_named(above, 'share')}.")
    if unclear:
        sentences.append(f"It is not clearly more alike than that with {_named(unclear, 'share')}.")
    if below:
        certain = all(row["share_margin"].sign < 0 for row in below)
        doubt = "" if certain else ", though that may be chance"
        sentences.append(f"It is less alike than an unrelated image's with {_named(below, 'share')}{doubt}.")
    return sentences


def _on_size(variations: list[Row], unrelated: Row) -> list[str]:
    """Strengths are named only where they fare worse against an unrelated image than the shares do."""

    def rank(row: Row, measure: str) -> int:
        return _is_above(row, unrelated, measure) - (row[measure].value < unrelated[measure].value)

    worse = [row for row in variations if rank(row, "strength") < rank(row, "share")]
    if not worse:
        return []
    return [
        f"If the size of the interactions counts too, an unrelated image scores {unrelated['strength'].value:.2f}, and "
        f"the profile is not clearly more alike than that with {_named(worse, 'strength')}."
    ]


def stability_answer(rows: list[Row], phrases: dict[str, str]) -> list[str]:
    """From the rows of the table of similarities. `phrases` has words for each variation that follow "with"."""
    variations = [row | {"phrase": phrases[row["variation"]]} for row in rows if row["variation"] in phrases]
    unrelated = next((row for row in rows if row["variation"] == OTHER_IMAGE), None)
    if unrelated is None:
        return [
            "Where 1 is the same, the shape of the image's profile keeps these similarities with "
            f"{_named(variations, 'share')}. Give more images to see what an unrelated one scores."
        ]
    kept = sum(_is_above(row, unrelated, "share") for row in variations)
    opening = (
        f"The shape of an image's profile clearly survives {kept or 'none'} of {len(variations)} changes to the game. "
        f"The yardstick is an unrelated image, whose shape has a similarity of {cell_text(unrelated['share'], '.2f')}, "
        "where 1 is the same."
    )
    return [opening, " ".join(_on_shape(variations, unrelated)), *_on_size(variations, unrelated)]
