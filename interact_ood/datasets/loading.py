"""From a name or a path to an image set."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from ..support.errors import InputError, input_error, require_known, spell, unknown_name_error
from ..support.paths import AnyPath
from . import SPLITS
from .cifar import LAYOUTS, read_cifar
from .columns import MissingColumnError, checked_columns
from .digits import mnist_file, read_mnist, read_svhn
from .downloads import DOWNLOADS, fetch
from .files import SUFFIXES, file_set, walk, with_bits
from .folders import read_folder
from .image_lists import read_image_list
from .image_set import ImageSet
from .numpy_files import read_numpy
from .patterns import only_matching
from .splits import chosen_split, split_folders
from .tables import read_table

NAMED_SETS = ("cifar10", "cifar100", "svhn")
_ARRAYS = (".npy", ".npz")
_TABLES = (".csv", ".tsv")
SET_SUFFIXES = (*_ARRAYS, *_TABLES)  # of files that hold or list a whole set
SAMPLE_IMAGE = "grace_hopper.jpg"


def load_images(paths: AnyPath | Sequence[AnyPath] = (), *, bits: int | None = None) -> ImageSet:
    """Open image files as a set.

    Without any files, the set is one sample photo: the portrait of Grace Hopper that matplotlib ships. `bits` is as for
    `load_dataset`.
    """
    files = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
    if not files:
        import matplotlib

        files = [Path(matplotlib.get_data_path(), "sample_data", SAMPLE_IMAGE)]
    for file in files:
        if file.is_dir():
            raise InputError(f"{file} is a folder, not an image. Open it as a set, with {spell('dataset')}.")
        if not file.is_file():
            raise InputError(f"The image {file} does not exist.")
    names = [file.name for file in files]
    if len(set(names)) < len(names):
        names = [file.as_posix() for file in files]
    set_name = files[0].name if len(files) == 1 else "image files"
    return with_bits(file_set(set_name, "", files, names), bits)


def data_folder(data_root: AnyPath | None) -> Path:
    return Path(data_root or os.environ.get("INTERACT_OOD_DATA") or "data").expanduser()


def load_dataset(
    dataset: AnyPath,
    split: str = "test",
    *,
    data_root: AnyPath | None = None,
    image_root: AnyPath | None = None,
    download: bool = True,
    labels: AnyPath | None = None,
    files: str | Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    bits: int | None = None,
) -> ImageSet:
    """Open a set of images: a known data set, a folder, an array, an image list or a table.

    Args:
        dataset: "cifar10", "cifar100", "svhn", or a path, as given or within the data root: a folder of
            images, a CIFAR folder, a .npy, .npz or SVHN .mat file, an OpenOOD image list (.txt), or a table (.csv).
        split: "test" or "train", for sets that have both.
        data_root: The folder in which sets are looked for; by default the environment's INTERACT_OOD_DATA, or else
            ./data.
        image_root: The folder from which the paths in an image list or table start.
        download: Whether to fetch a named set that is absent.
        labels: For an array the .npy file of its labels, for a table the heading of their column, or "none".
        files: Of a folder, table or list, take only the images that match this pattern or one of these, such as
            "*.jpg" or "images/*". A pattern may match the end of a path, which starts with the set's own name. Case
            does not matter. One that starts with "!" leaves images out.
        columns: For a table, the headings of its "image", "label" and "split" columns; the last two may be "none".
            If the splits have names of their own, "test" and "train" give those, with commas between several, as in
            {"split": "fold", "test": "0"}. All other rows are then the other split.
        bits: How many bits of a 16-bit image file are used: 12 for a camera whose white is 4,095. Without it, a file
            that uses under a quarter of the range is refused.
    """
    require_known("split", split, SPLITS)
    root = data_folder(data_root)
    name = dataset.lower().replace("-", "") if isinstance(dataset, str) else ""
    if labels is not None and (name in NAMED_SETS or Path(dataset).suffix.lower() not in (*_ARRAYS, *_TABLES)):
        raise input_error(
            f"{dataset} is not an array or a table, which are the sets whose labels can be given apart:",
            "leave out {labels}.",
        )
    if name in NAMED_SETS:
        return _named(name, split, root, download)

    path = _existing_path(dataset, root)
    patterns = [files] if isinstance(files, str) else list(files or ())
    if path.is_dir():
        return with_bits(_folder(path, split, root, patterns), bits)
    suffix = path.suffix.lower()
    image_folder = None if image_root is None else Path(image_root)
    if suffix in _ARRAYS:
        return read_numpy(path, split, labels)
    if suffix in _TABLES:
        named = checked_columns(columns, None if labels is None else str(labels))
        return with_bits(read_table(path, split, image_folder, root, named, patterns), bits)
    if "idx3-ubyte" in path.name:
        return read_mnist(path, path.resolve().parent.name)
    if suffix == ".mat":
        return read_svhn(path, path.stem, str(path.resolve()))
    if suffix == ".txt":
        return with_bits(only_matching(read_image_list(path, image_folder, root), patterns, path), bits)
    if suffix in SUFFIXES:
        return load_images(path, bits=bits)
    raise InputError(f"Cannot read {path} as a set: give a folder, or a .npy, .npz, .mat, .txt or .csv file.")


def load_other_set(dataset: AnyPath, split: str, **options: Any) -> ImageSet:
    """Open a set that shares the options of an ID set. If it is a table, it need not have the same columns."""
    try:
        return load_dataset(dataset, split, **options)
    except MissingColumnError:
        del options["columns"]
        return load_dataset(dataset, split, **options)


def _existing_path(dataset: AnyPath, root: Path) -> Path:
    """Find a set as its path is given, or else within the data root, where an array may lack its suffix."""
    path = Path(dataset).expanduser()
    within_root = [Path(f"{root / path}{suffix}") for suffix in ("", ".npz", ".npy")]
    for place in (path, *within_root):
        if place.exists():
            return place
    nearby = [entry.name for entry in root.iterdir()] if root.is_dir() else []
    hint = f"It is not {', '.join(NAMED_SETS)}, nor a path here or in the data root ({root}). "
    hint += f"Correct the path, or name the folder that has it with {spell('data_root')}."
    raise unknown_name_error("dataset", str(dataset), [*NAMED_SETS, *nearby], hint)


def _folder(folder: Path, split: str, root: Path, patterns: Sequence[str]) -> ImageSet:
    for layout in LAYOUTS:
        for place in (folder, folder / layout.folder):
            if layout.is_in(place):
                return read_cifar(layout, place, split)
    name = folder.resolve().name
    home = folder
    if file := mnist_file(folder, split):
        return read_mnist(file, f"{name} {split}")
    if splits := split_folders(folder):
        chosen = chosen_split(split, set(splits), folder)
        folder = splits[chosen]
        name = f"{name} {chosen}"
    table = folder / "val_annotations.txt"  # Tiny ImageNet's: an image, its class and its box
    if table.is_file():
        images = read_table(table, split, None, root, {"label": "column 2"}, patterns)
        return replace(images, name=name, source=str(folder.resolve()))
    arrays = sorted(folder.glob("*.np[yz]"))
    if arrays and not any(walk(folder)):
        raise InputError(f"There are no images in {folder}, but arrays: name one of them, such as {arrays[0]}.")
    return read_folder(folder, name, None if splits else split, patterns, home)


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

    images = find()
    if images is None:
        fetch(key, root, download)
        images = find()
    if images is None:
        raise InputError(f"The archive of {name} was unpacked into {root}, but does not hold the set.")
    return images
