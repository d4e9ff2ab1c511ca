"""What the text, the figure and the page all say of a case."""

from string import ascii_uppercase

import numpy as np

from ...detection import is_negated
from ...support.text import counted
from .cases import Case


def letter(place: int) -> str:
    return (letter(place // 26 - 1) if place >= 26 else "") + ascii_uppercase[place % 26]


def number_format(inside: np.ndarray) -> str:
    """With three digits of the ID scores' spread, which for some scores is tiny beside their size."""
    spread = float(np.subtract(*np.quantile(inside, [0.9, 0.1]))) or float(np.abs(inside).max()) or 1
    return f".{max(0, 2 - int(np.floor(np.log10(spread))))}f"


def score_words(record: dict[str, str]) -> str:
    """What the reported numbers are."""
    name = record["name"].removeprefix("own: ")
    if name.startswith("msp"):
        return f"{name} (the top probability, as log-odds)"
    return "negated " * is_negated(record) + name


def decision(flagged: bool) -> str:
    return "flagged" if flagged else "accepted"


def patches(count: int) -> str:
    return counted(count, "patch").replace("patchs", "patches")


def flip_text(case: Case, spec: str) -> str:
    if case.flip is None:
        return "no flip was found"
    return f"masking {patches(len(case.flip))} gets it {decision(not case.flagged)} ({case.flipped_score:{spec}})"
