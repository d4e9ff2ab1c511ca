"""From a name or a path to an image set."""

import os
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from ..support.errors import InputError, advised, require_known, spell, unknown
from ..support.safe_files import AnyPath
from . import SPLITS
from .arrays import read_numpy, read_svhn
from .cifar import LAYOUTS, read_cifar
from .downloads import DOWNLOADS, fetch
from .files import SUFFIXES, file_set, read_folder, read_image_list
from .image_set import ImageSet

NAMED_SETS = ("cifar10", "cifar100", "svhn")


def load_images(paths: AnyPath | Sequence[AnyPath] = ()) -> ImageSet:
    """Image files as a set. Without any, the portrait of Grace Hopper that matplotlib ships."""
    files = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
    if not files:
        import matplotlib

        files = [Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")]
    for file in files:
        if not file.is_file():
            problem = f"is a folder: load it as a set, by {spell('dataset')}" if file.is_dir() else "does not exist"
            raise InputError(f"The image {file} {problem}.")
    names = [file.name for file in files]
    if len(set(names)) < len(names):
        names = [file.as_posix() for file in files]
    return file_set(files[0].name if len(files) == 1 else "image files", "", files, names)


def load_dataset(
    dataset: AnyPath,
    split: str = "test",
    *,
    data_root: AnyPath | None = None,
    image_root: AnyPath | None = None,
    download: bool = True,
) -> ImageSet:
    """Open an image set.

    Args:
        dataset: "cifar10", "cifar100", "svhn", or a path, as given or within the data root: a folder of
            images, a CIFAR folder, a .npy, .npz or SVHN .mat file, or an OpenOOD image list (.txt).
        split: "test" or "train", for sets that have both.
        data_root: By default the environment's INTERACT_OOD_DATA, or else ./data.
        image_root: Where an image list's paths start.
        download: Whether to fetch a named set that is absent.
    """
    require_known("split", split, SPLITS)
    root = Path(data_root or os.environ.get("INTERACT_OOD_DATA") or "data").expanduser()
    name = dataset.lower().replace("-", "") if isinstance(dataset, str) else ""
    if name in NAMED_SETS:
        return _named(name, split, root, download)

    given = Path(dataset).expanduser()
    places = [given, *(Path(f"{root / given}{suffix}") for suffix in ("", ".npz", ".npy"))]
    path = next((place for place in places if place.exists()), None)
    if path is None:
        nearby = [entry.name for entry in root.iterdir()] if root.is_dir() else []
        hint = f"It is not {', '.join(NAMED_SETS)}, nor a path here or in the data root ({root})."
        raise unknown("dataset", str(dataset), [*NAMED_SETS, *nearby], hint)
    if path.is_dir():
        return _folder(path, split)
    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        return read_numpy(path, split)
    if suffix == ".mat":
        return read_svhn(path, path.stem, str(path.resolve()))
    if suffix == ".txt":
        return read_image_list(path, None if image_root is None else Path(image_root), root)
    if suffix in SUFFIXES:
        return load_images(path)
    raise InputError(f"Cannot read {path} as a set: give a folder, or a .npy, .npz, .mat or .txt file.")


def _folder(folder: Path, split: str) -> ImageSet:
    for layout in LAYOUTS:
        for place in (folder, folder / layout.folder):
            if layout.is_in(place):
                return read_cifar(layout, place, split)
    name = folder.resolve().name
    splits = [part for part in ("test", "val", "train") if (folder / part).is_dir()]
    if not splits:
        return read_folder(folder, name)
    chosen = "val" if split == "test" and splits[0] == "val" else split
    if chosen not in splits:
        raise advised(f"{folder} has no {split} folder, only {', '.join(splits)}.", "Choose with {split}.")
    return read_folder(folder / chosen, f"{name} {chosen}")


def _named(name: str, split: str, root: Path, download: bool) -> ImageSet:
    full_name = f"{name} {split}"
    key = name if name in DOWNLOADS else full_name

    def find() -> ImageSet | None:
        for home in (root, root / name):
            if name == "svhn" and (home / DOWNLOADS[key].file).is_file():
                return read_svhn(home / DOWNLOADS[key].file, full_name, full_name)
            for layout in LAYOUTS:
                if layout.dataset == name and layout.is_in(home / layout.folder):
                    return read_cifar(layout, home / layout.folder, split)
        return None

    if (found := find()) is None:
        fetch(key, root, download)
        found = find()
    if found is None:
        raise InputError(f"The archive of {name} was unpacked into {root}, but does not hold the set.")
    return found
