"""How much a profile depends on choices that should not matter (Eq. 7 and 8 of the supplement)."""

from typing import Any

import numpy as np

from ..interactions import order_share
from ..interactions.similarity import jaccard
from ..intervals import mean_interval
from .report import Report, Table, estimate_text
from .sources import CONSTANT

REFERENCE, OTHER_IMAGE, UNTRAINED = "reference", "image", "untrained"


def stability_report(strengths: dict[str, np.ndarray], meanings: dict[str, str], notes: list[str]) -> Report:
    """From the (images, draws, n + 1) strengths of the reference and of each variation on it."""
    reference = strengths[REFERENCE]
    n_images, n_draws, n_orders = reference.shape
    if not reference[..., 1:].any():
        return Report("stability", [CONSTANT], {}, notes[:1], {})
    pairs = {name: (reference, other) for name, other in strengths.items() if name != REFERENCE}
    if n_images > 1:  # disjoint pairs, so that they are independent
        pairs[OTHER_IMAGE] = reference[0 : n_images - 1 : 2], reference[1::2]
    meanings = meanings | {OTHER_IMAGE: "unrelated: another image"}

    rows = []
    for name, sides in pairs.items():
        row: dict[str, Any] = {"variation": name, "meaning": meanings[name]}
        for scale, view in (("strength", np.asarray), ("share", order_share)):
            similar = jaccard(*(view(side)[..., 1:] for side in sides))
            row[scale] = mean_interval(similar.mean(axis=1) if n_images > 1 else similar[0]).clipped()
            row[f"mean_{scale}"] = float(jaccard(*(view(side.mean(axis=(0, 1)))[1:] for side in sides)))
        rows.append(row)
    columns = {"meaning": ("against", ""), "strength": ("strengths", ".2f"), "share": ("shares", ".2f")}
    columns |= {"mean_strength": ("mean strengths", ".2f"), "mean_share": ("mean shares", ".2f")}
    profiles = [
        {
            "variation": name,
            "meaning": meanings[name],
            "order": order,
            "strength": mean_interval(_units(found)[:, order]).clipped(0, np.inf),
        }
        for name, found in strengths.items()
        for order in range(1, n_orders)
    ]

    scores = {row["variation"]: estimate_text(row["strength"], ".2f") for row in rows}
    floors = [
        f"{text} {scores[name]}"
        for name, text in ((OTHER_IMAGE, "another image"), (UNTRAINED, "an untrained network"))
        if name in scores
    ]
    findings = [
        f"An image's strengths have a Jaccard similarity of {scores['players']} between draws of players, and of "
        f"{scores['grid']} between the two grids. Unrelated profiles score: {', '.join(floors)}."
    ]
    over = "images" if n_images > 1 else "draws of the one image, which has no other image to be held against"
    method = (
        f"Orders 1 to {n_orders - 1}; images: {n_images}; draws for each: {n_draws}. The first two columns compare one "
        f"image's profiles, with 95% t intervals over {over}. The last two compare profiles averaged over all."
    )
    tables = {
        "similarity": Table("Jaccard similarity to the reference", columns, rows),
        "profiles": Table("Mean profiles", {}, profiles),
    }
    return Report(
        "stability",
        findings,
        tables,
        [
            method,
            "An untrained network responds far less, so its strengths differ by scale alone: read its shares.",
            *notes,
        ],
        {"n_images": n_images, "draws": n_draws, "n_players": n_orders - 1},
    )


def _units(strengths: np.ndarray) -> np.ndarray:
    """Independent rows: the images, or the draws of a single one."""
    return strengths.mean(axis=1) if len(strengths) > 1 else strengths[0]
