"""Image sets, label maps and matrices in .npy and .npz files."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from ..support.errors import InputError, brief
from ..support.memory import require_loadable
from ..support.paths import AnyPath
from .arrays import READ_ERRORS, array_set, check_pixel_count
from .files import open_image
from .image_set import ImageSet

_IMAGE_KEYS = ("images", "x", "X", "data", "arr_0")
_LABEL_KEYS = ("labels", "y", "Y", "targets", "label", "arr_1")
_NAME_KEYS = ("classes", "class_names", "label_names", "target_names")
_WORD_FOR_IMAGES = re.compile(r"(?<![a-z])(images|imgs|data|x)(?![a-z])", re.IGNORECASE)


def read_numpy(path: Path, split: str, label_file: AnyPath | None = None) -> ImageSet:
    """Open a set. `label_file` is a .npy file that replaces its labels, or "none"."""
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return _from_array(path, content, label_file)
        with content:
            require_loadable(path, "Save the images as a .npy file, which is read piece by piece.")
            return _from_archive(path, content, split, label_file)
    except InputError:
        raise
    except READ_ERRORS as error:
        raise InputError(f"{path} is cut short, or is not a NumPy file of plain numbers.") from error


def _given_labels(label_file: AnyPath) -> np.ndarray | None:
    return None if label_file == "none" else read_matrix(Path(label_file))


def _labels_beside(path: Path, count: int) -> Path | None:
    """Find the file of an array's labels: CIFAR-10-C has labels.npy for all, and others y_test.npy for x_test.npy."""
    twins = [_WORD_FOR_IMAGES.sub(word, path.stem) for word in ("labels", "targets", "y", "Y")]
    for stem in (*twins, f"{path.stem}_labels", "labels"):
        file = path.with_stem(stem)
        with suppress(*READ_ERRORS):
            if file != path and np.load(file, mmap_mode="r").shape in ((count,), (count, 1)):
                return file
    return None


def _from_array(path: Path, pixels: np.ndarray, label_file: AnyPath | None) -> ImageSet:
    source = str(path.resolve())
    if label_file is not None:
        return array_set(path.stem, source, pixels, _given_labels(label_file))
    unlabelled = array_set(path.stem, source, pixels, None)
    twin = _labels_beside(path, len(unlabelled))
    if twin is None:
        return unlabelled
    labelled = array_set(path.stem, source, pixels, read_matrix(twin))
    return replace(labelled, assumptions={"labels": f"those of {twin.name}, beside the images"})


def _present(archive: NpzFile, keys: Iterable[str], form: str) -> list[str]:
    return [form.format(key) for key in keys if form.format(key) in archive]


def _class_names(archive: NpzFile) -> list[str] | None:
    names = None
    for key in _present(archive, _NAME_KEYS, "{}"):
        with suppress(ValueError):  # a pickled list
            names = archive[key].astype(str).tolist() if archive[key].dtype.kind in "SU" else None
    return names


def _as_numbers(labels: np.ndarray, classes: list[str] | None) -> tuple[np.ndarray, list[str] | None]:
    """Turn names and one-hot rows into class numbers. Return those, and the classes' names if they all differ."""
    if labels.dtype.kind in "SU":
        names, labels = np.unique(labels.astype(str), return_inverse=True)
        classes = names.tolist()
    is_one_hot = labels.ndim == 2 and labels.shape[1] > 1 and (labels.sum(axis=1) == labels.max()).all()
    if is_one_hot:
        labels = labels.argmax(axis=1)
    are_distinct = classes and len(set(classes)) == len(classes)
    return labels, classes if are_distinct else None


def _from_archive(path: Path, archive: NpzFile, split: str, label_file: AnyPath | None) -> ImageSet:
    name = path.stem
    source = str(path.resolve())
    split_forms = [form for form in (f"{{}}_{split}", f"{split}_{{}}") if _present(archive, _IMAGE_KEYS, form)]
    form = split_forms[0] if split_forms else "{}"
    if split_forms:
        name = f"{name} {split}"
        source = f"{source} {split}"

    image_keys = _present(archive, _IMAGE_KEYS, form) or archive.files
    if len(image_keys) != 1:
        raise InputError(f"{path} holds {', '.join(archive.files) or 'nothing'}: name the pixels 'images'.")
    pixels = archive[image_keys[0]]

    if label_file is not None:
        labels = _given_labels(label_file)
    else:
        label_keys = _present(archive, _LABEL_KEYS, form)
        labels = archive[label_keys[0]] if label_keys else None
    if labels is None:
        return array_set(name, source, pixels, None)
    numbers, classes = _as_numbers(labels, _class_names(archive))
    return array_set(name, source, pixels, numbers, classes)


def read_label_map(path: Path) -> np.ndarray:
    """Return the ids in a .npy file, or in a grey or palette image."""
    if path.suffix.lower() != ".npy":
        return np.asarray(open_image(path))
    try:
        labels = np.lib.format.open_memmap(path, mode="r")
    except READ_ERRORS as error:
        raise InputError(f"Cannot read the label map {path} ({brief(error)}).") from error
    check_pixel_count(labels.size, str(path))
    return np.array(labels)


def read_matrix(path: Path) -> Any:
    """Return a .npy array, or a sparse matrix that SciPy saved."""
    from scipy.sparse import load_npz

    try:
        return load_npz(path) if path.suffix.lower() == ".npz" else np.load(path, allow_pickle=False)
    except (*READ_ERRORS, KeyError) as error:
        raise InputError(f"{path} is not a .npy array or a sparse matrix from save_npz ({brief(error)}).") from error
