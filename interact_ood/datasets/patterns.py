"""Choose the files of a set by patterns."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ..support.errors import InputError, input_error
from .image_set import ImageSet, caseless


def _fits(name: str, pattern: str) -> bool:
    name = caseless(name)
    pattern = caseless(pattern).replace("\\", "/")
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"*/{pattern}")


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Tell whether a path, or the end of it, matches one of the patterns and none of those that start with "!"."""
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    if wanted and not any(_fits(name, pattern) for pattern in wanted):
        return False
    return not any(_fits(name, pattern) for pattern in unwanted)


def no_match_error(where: Path, patterns: Sequence[str], example: str) -> InputError:
    problem = f"No image of {where} matches {' or '.join(patterns)}. They are named like {example}."
    return input_error(problem, "To take all of this set, add a pattern as in {files}.", files=f"{where.name}/*")


def only_matching(images: ImageSet, patterns: Sequence[str], listing: Path) -> ImageSet:
    """Return those images of a table or list whose names match."""
    matching = [index for index, name in enumerate(images.names) if matches(f"{listing.name}/{name}", patterns)]
    if not matching:
        raise no_match_error(listing, patterns, images.names[0])
    return images.subset(matching)
