"""The cues that come with the package, and the forms in which a user can choose cues."""

from collections.abc import Sequence

from ...support.errors import InputError, spell, unknown_name_error
from ...support.user_code import import_named
from . import BUILT_IN, colour, noise, sharpness
from .cue import Cue

CueLike = str | Cue

_MOST_CUES = 9  # each one doubles the passes
_RESERVED = ("content", "cues", "total")  # words of the tables

# In the order in which they are matched, so that a later edit undoes little of an earlier one. Adding noise adds fine
# detail and spread. A shift in brightness or tint clips, which changes the spreads. Lowering a spread hardly clips.
CUES = {
    "noise": Cue("noise", noise.noise, noise.set_noise, "higher", noise.TOLERANCE),
    "sharpness": Cue("sharpness", sharpness.sharpness, sharpness.set_sharpness, "lower"),
    "brightness": Cue("brightness", colour.brightness, colour.set_brightness, "id"),
    "tint": Cue("tint", colour.tint, colour.set_tint, "narrower"),
    "contrast": Cue("contrast", colour.contrast, colour.set_contrast, "lower"),
    "saturation": Cue("saturation", colour.saturation, colour.set_saturation, "lower"),
}


def resolve_cues(chosen: CueLike | Sequence[CueLike]) -> list[Cue]:
    """Return the user's own cues, followed by the built-in ones that are named, or by all if none is."""
    entries = list(chosen) if isinstance(chosen, list | tuple) else [chosen]
    names = [entry for entry in entries if isinstance(entry, str) and ":" not in entry]
    for name in names:
        if name not in CUES:
            advice = f"Choose from: {', '.join(BUILT_IN)}; or name your own as file.py:name."
            raise unknown_name_error("cue", name, BUILT_IN, advice)
    built_in = [cue for name, cue in CUES.items() if name in names or not names]
    cues = [_own_cue(entry) for entry in dict.fromkeys(entries) if entry not in names] + built_in

    taken = list(_RESERVED)
    for cue in cues:
        if cue.name in taken:
            raise InputError(f"The name {cue.name!r} is taken: give your cue another.", setting="cue")
        taken.append(cue.name)
    if len(cues) > _MOST_CUES:
        problem = f"There are {len(cues)} cues, and at most {_MOST_CUES} can be played."
        raise InputError(f"{problem} Name only some of the built-in ones in {spell('cue')}.", setting="cue")
    return cues


def _own_cue(entry: object) -> Cue:
    if isinstance(entry, str):
        with import_named(entry, "a Cue") as imported:
            if not isinstance(imported, Cue):
                raise TypeError(f"it is {repr(imported)[:60]}")
        return imported
    if not isinstance(entry, Cue):
        raise InputError(f"{spell('cue')} takes names and Cues, not a {type(entry).__name__}.", setting="cue")
    return entry
