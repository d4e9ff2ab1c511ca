"""A folder of images, whose subfolders are its classes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .files import file_set, walk
from .image_set import NO_LABEL, ImageSet
from .masks import require_no_masks
from .patterns import matches, no_match_error
from .splits import nested_split

_NO_CLASS = re.compile(r"(jpe?g|png)?(images?|imgs?)", re.IGNORECASE)  # as in Tiny ImageNet's test/images/


def _class_folders(paths: Sequence[Path]) -> list[str | None]:
    """Return each file's class. A stray one beside the classes' folders has none, and decides nothing for others."""

    def most_reach(depth: int) -> bool:
        return 2 * sum(len(path.parts) > depth + 1 for path in paths) > len(paths)

    def folders_at(depth: int) -> list[str | None]:
        return [path.parts[depth] if len(path.parts) > depth + 1 else None for path in paths]

    if not most_reach(0):
        return [None] * len(paths)
    wordnet = [path.parent.name if re.fullmatch(r"n[0-9]{8}", path.parent.name) else None for path in paths]
    if 2 * wordnet.count(None) < len(paths):  # at any depth, as in ImageNet-C's fog/3/<class>
        return wordnet
    depth = 0
    while len(set(folders_at(depth)) - {None}) == 1 and most_reach(depth + 1):  # as in dtd/images/<class>
        depth += 1
    if all(folder is None or _NO_CLASS.fullmatch(folder) for folder in set(folders_at(depth))):
        return [None] * len(paths)
    return folders_at(depth)


def read_folder(folder: Path, name: str, split: str | None, patterns: Sequence[str], home: Path) -> ImageSet:
    """Open the images below a folder that match the `patterns`, and only those of the `split` if it has splits inside.

    `home` is the folder that the user has named, which patterns may start with.
    """
    every_file = [path.relative_to(folder) for path in walk(folder)]
    source = str(folder.resolve())
    without_split = {file: file for file in every_file}
    if split is not None and (nested := nested_split(folder, every_file, split)):
        chosen, without_split = nested
        name = f"{name} {chosen}"
        source = f"{source} {chosen}"
    files = [file for file in without_split if matches((folder / file).relative_to(home.parent).as_posix(), patterns)]
    if without_split and not files:
        raise no_match_error(home, patterns, next(iter(without_split)).as_posix())
    if patterns:
        source = f"{source} {' '.join(patterns)}"
    if "*" not in patterns:
        require_no_masks(folder, files)

    folders = _class_folders([without_split[file] for file in files])
    classes = sorted({label for label in folders if label is not None})
    numbered = bool(classes) and all(re.fullmatch("[0-9]{1,5}", label) for label in classes)
    numbers: dict[str | None, int] = {label: int(label) if numbered else place for place, label in enumerate(classes)}
    images = file_set(
        name,
        source,
        [folder / file for file in files],
        [file.as_posix() for file in files],
        [numbers.get(label, NO_LABEL) for label in folders],
        classes if classes and not numbered else None,
    )
    return replace(images, numbered=numbered)
