"""Where the files of a run are."""

from pathlib import Path

_PLACE_DIGITS = 8


def has_run_suffix(path: Path) -> bool:
    return path.suffix.lower() in (".h5", ".hdf5")


def run_exists(path: Path) -> bool:
    # In this order, a merge between the two questions cannot hide both the parts and the run.
    return bool(part_files(path)) or path.exists()


def parts_folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.parts")


def replaced_folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.replaced")


def part_files(path: Path) -> list[Path]:
    """Return the parts of a run, in the order of their places."""
    return sorted(parts_folder(path).glob("[0-9]" * _PLACE_DIGITS + "-*.h5"))


def part_path(path: Path, place: int, key: str, passes: int | None) -> Path:
    """Return the file for one image of a run. A sampled image has one for each number of `passes`."""
    stem = f"{place:0{_PLACE_DIGITS}d}-{key}"
    if passes is not None:
        stem += f"-{passes}"
    return parts_folder(path) / f"{stem}.h5"


def place_of_part(part: Path) -> int:
    return int(part.name.partition("-")[0])
