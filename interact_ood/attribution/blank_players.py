"""Players that look like the mask, as black patches of MNIST do under a black one.

Masking such a player changes nothing, so every dividend that holds it is zero, whatever the model. With k of n players
blank, that empties all orders above n - k and thins those below.
"""

import numpy as np

from ..reports.wording import Cause, Caution
from ..support.errors import spell
from ..support.text import counted
from .explanation import Explanation
from .run import Run
from .sampled import SampledExplanation

_NO_EFFECT = 1e-5  # of the largest reward; anything smaller is rounding


def _plain_players(picture: np.ndarray, players: np.ndarray, colour: list[int] | None) -> list[int]:
    """Return the players that are all of one colour. If a `colour` is given, it must be that one."""
    inside = players >= 0
    pixels = picture[inside]
    ids, firsts, places = np.unique(players[inside], return_index=True, return_inverse=True)
    expected = pixels[firsts][places] if colour is None else colour
    differs = (pixels != expected).any(axis=-1)
    return ids[np.bincount(places, weights=differs) == 0].tolist()


def _changes_by(player: int, result: Explanation | SampledExplanation) -> np.ndarray:
    """Return the changes in reward between the played coalitions that differ only in this player."""
    if isinstance(result, Explanation):
        return np.diff(result.values.reshape(-1, 2, 1 << player), axis=1)
    switched = result.coalitions[1:] != result.coalitions[:-1]
    return np.diff(result.values)[switched[:, player] & (switched.sum(axis=1) == 1)]


def _count_blank(result: Explanation | SampledExplanation, colour: list[int] | None) -> int:
    """Count the players that look blank and change no reward. A picture of floats may be clipped, and so mislead."""
    rounding = _NO_EFFECT * np.abs(result.values).max()
    count = 0
    for player in _plain_players(result.image, result.players, colour):
        changes = np.abs(_changes_by(player, result))
        if (changes <= rounding).all() and (changes.size or colour is not None):
            count += 1
    if colour is None and count == result.n_players:
        return 0  # the reward may be constant for any reason
    return count


def blank_counts(run: Run) -> np.ndarray:
    """Count each image's players that look like the mask. For one that is no colour, plain players are tried."""
    baseline = run.header.work.baseline
    colour = baseline if isinstance(baseline, list) else None
    suspects = []
    for block in run.blocks(["key", "image", "players"]):
        for key, picture, players in zip(block["key"], block["image"], block["players"], strict=True):
            if _plain_players(picture, players, colour):
                suspects.append(key)
    counts = {key: _count_blank(result, colour) for key, result in zip(suspects, run.select(suspects), strict=True)}
    return np.array([counts.get(key, 0) for key in run.keys])


def notes_on_counts(counts: np.ndarray, n_players: int | None, dataset: str = "") -> list[str]:
    """Return the note on images with these numbers of blank players, if any has one. `n_players` is None if sampled.

    Where at least half of the images have one, the note is part of the answer.
    """
    affected = counts[counts > 0]
    if not len(affected):
        return []
    fewest = int(affected.min())
    most = int(affected.max())
    where = "the image" if len(counts) == 1 else f"{len(affected):,} of the {len(counts):,} images"
    if dataset:
        where += f" of {dataset}"
    how_many = counted(most, "player") if fewest == most else f"{fewest} to {most} players"
    text = f"In {where}, the mask looks the same as {how_many}, so hiding those changes nothing. "
    if n_players is None:
        text += "Their effects and interactions are zero by construction, whatever the model. "
    else:
        text += f"Orders above {n_players - fewest} are zero there by construction, whatever the model. "
    text += f"With {spell('baseline')}, choose a mask that the images do not contain."
    return [Cause(text) if 2 * len(affected) >= len(counts) else Caution(text)]


def blank_notes(source: Run | Explanation | SampledExplanation) -> list[str]:
    """Return the note that names blank players as a cause, or nothing if no player is blank."""
    if not isinstance(source, Run):  # an explanation does not record its mask
        n_players = source.n_players if isinstance(source, Explanation) else None
        return notes_on_counts(np.array([_count_blank(source, None)]), n_players)
    description = source.header.description
    return notes_on_counts(blank_counts(source), None if source.sampled else description.n_players, description.dataset)
