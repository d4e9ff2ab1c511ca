"""Files and folders as a stream of small sets, so that no list of all their images is ever held."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from ..support.errors import InputError
from .files import file_set, walk, with_bits
from .image_set import ImageSet
from .masks import require_no_masks
from .patterns import matches, no_match_error

PART = 512  # images
# Pictures that a set leaves out. Here each must get a verdict, if only that it cannot be read.
_OTHER_PICTURES = (
    *(".jfif", ".jpe", ".pbm", ".pnm", ".heic", ".heif", ".avif", ".jxl", ".jp2", ".tga", ".exr", ".dcm"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
)


def _in_parts(files: Iterator[Path]) -> Iterator[list[Path]]:
    while part := list(islice(files, PART)):
        yield part


class FileStream:
    """The files that are named, and every image below the folders that are, if it matches the `patterns`.

    A file that is named but absent stays in the stream, and cannot be read.
    """

    def __init__(self, paths: Sequence[Path], patterns: Sequence[str], bits: int | None) -> None:
        self._paths = paths
        self._patterns = patterns
        self._bits = bits
        self._count = sum(self._checked_count(path) if path.is_dir() else 1 for path in paths)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[ImageSet]:
        files = (file for path in self._paths for file in (self._below(path) if path.is_dir() else [path]))
        for part in _in_parts(files):
            yield with_bits(file_set("these files", "", part, [file.as_posix() for file in part]), self._bits)

    def _below(self, folder: Path) -> Iterator[Path]:
        name = folder.resolve().name
        for file in walk(folder, _OTHER_PICTURES):
            if not self._patterns or matches(f"{name}/{file.relative_to(folder).as_posix()}", self._patterns):
                yield file

    def _checked_count(self, folder: Path) -> int:
        """Count a folder's images. One without any is refused, and so is one with masks among its photos."""
        count = 0
        for part in _in_parts(self._below(folder)):
            count += len(part)
            if "*" not in self._patterns:
                require_no_masks(folder, [file.relative_to(folder) for file in part])
        if count:
            return count
        example = next(walk(folder), None)
        if example is None:
            raise InputError(f"There are no images in {folder}.")
        raise no_match_error(folder, self._patterns, example.relative_to(folder).as_posix())
