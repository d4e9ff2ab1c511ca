"""What the text, the figure and the page all say."""

from string import ascii_uppercase

from .decisions import MISS


def letter(place: int) -> str:
    """Return the name of the case at this place: A to Z, then AA, AB and so on."""
    rounds, rest = divmod(place, 26)
    prefix = letter(rounds - 1) if rounds else ""
    return prefix + ascii_uppercase[rest]


def decision(flagged: bool) -> str:
    return "flagged" if flagged else "accepted"


def error_verb(kind: str) -> str:
    """Return what is done to an image by an error of this kind."""
    return "missed" if kind == MISS else "flagged"


def errors_noun(kind: str) -> str:
    return "misses" if kind == MISS else "false alarms"


def patches(count: int) -> str:
    return "1 patch" if count == 1 else f"{count:,} patches"
