"""Find an image of a run by its name."""

from pathlib import Path, PurePath

from ..support.errors import input_error, unknown_name_error
from ..support.text import some_of


def place_of_name(name: str, names: list[str], run_path: Path) -> int:
    """Return the place of the one image with that name. A file is also found by the end of its path."""
    places = [place for place, stored in enumerate(names) if stored == name]
    if not places:
        places = [place for place, stored in enumerate(names) if _ends_alike(PurePath(name), PurePath(stored))]
    if not places:
        raise unknown_name_error("image", name, names, f"{run_path} has {some_of(names)}.")
    if len(places) > 1:
        candidates = some_of([f"{names[place]} (place {place})" for place in places])
        problem = f"{name!r} could be any of {candidates} in {run_path}."
        raise input_error(problem, "Give the whole name, or the place, as {image}.")
    return places[0]


def _ends_alike(wanted: PurePath, stored: PurePath) -> bool:
    """Return whether the shorter path is the end of the longer one. The stored path's suffix may be left out."""
    if not wanted.parts:
        return False
    length = min(len(wanted.parts), len(stored.parts))
    without_suffix = stored.parent / stored.stem
    return wanted.parts[-length:] in (stored.parts[-length:], without_suffix.parts[-length:])
