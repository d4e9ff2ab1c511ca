"""Image sets held in one array: .npy, .npz and SVHN's .mat."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..support.errors import InputError, brief
from ..support.memory import require_loadable
from ..support.safe_files import AnyPath
from .files import open_image
from .image_set import NO_LABEL, ImageSet

_IMAGE_KEYS = ("images", "x", "X", "data", "arr_0")
_LABEL_KEYS = ("labels", "y", "Y", "targets", "label", "arr_1")
_NAME_KEYS = ("classes", "class_names", "label_names", "target_names")
_ROUNDING = 1e-3  # under half a grey level
# With MemoryError, since a damaged header can claim any size.
_UNREADABLE = (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)


def _check_pixels(count: int, source: str) -> None:
    if Image.MAX_IMAGE_PIXELS and count > Image.MAX_IMAGE_PIXELS:
        raise InputError(f"An image in {source} has more than {Image.MAX_IMAGE_PIXELS:,} pixels: shrink it first.")


def _channels_last(images: np.ndarray, source: str) -> np.ndarray:
    if images.ndim == 3 and images.shape[-1] == 3:
        return images[None]
    if images.ndim == 3 and len(images) != 3:
        return images[..., None]
    if images.ndim == 4 and images.shape[-1] in (1, 3):
        return images
    if images.ndim == 4 and images.shape[1] in (1, 3):
        return images.transpose(0, 2, 3, 1)
    raise InputError(
        f"Cannot tell the images in {source}, of shape {images.shape}. Save them as (N, H, W, C) or (N, C, H, W), "
        "with C being 1 or 3."
    )


def _full_scale(images: np.ndarray, source: str) -> int:
    """The value of white: 1 or 255."""
    if images.dtype == np.uint8 or not images.size:
        return 255
    if images.dtype.kind not in "biuf":
        raise InputError(f"{source} holds {images.dtype}, not pixel values.")
    low, high = images.min(), images.max()
    if low >= -_ROUNDING and high <= 1 + _ROUNDING:
        return 1
    # Floats a little above 1 are overshooting or normalised data, not a very dark picture.
    if low >= 0 and high <= 255 and (high > 16 or images.dtype.kind != "f"):
        return 255
    raise InputError(
        f"{source} holds values from {low:.3g} to {high:.3g}. Save pixels from 0 to 255 or from 0 to 1, "
        "before any normalisation."
    )


def array_set(
    name: str, source: str, images: np.ndarray, labels: np.ndarray | None, classes: Sequence[str] | None = None
) -> ImageSet:
    images = _channels_last(images, source)
    _check_pixels(images.shape[1] * images.shape[2], source)
    white = _full_scale(images, source)
    labels = np.full(len(images), NO_LABEL) if labels is None else np.ravel(labels)
    if len(labels) != len(images) or labels.dtype.kind not in "iuf" or (labels % 1).any():
        raise InputError(f"{source} needs one whole-number label for each of its {len(images)} images.")
    if classes is not None and len(labels) and labels.max() >= len(classes):
        raise InputError(f"{source} has the label {labels.max()}, but only {len(classes)} classes.")

    def read(index: int) -> np.ndarray:
        image = images[index] if images.dtype == np.uint8 else np.round(images[index] * np.float64(255 / white))
        return np.broadcast_to(image, (*image.shape[:2], 3)).astype(np.uint8, order="C")

    names = [f"#{index}" for index in range(len(images))]
    return ImageSet(name, source, names, read, np.maximum(labels.astype(np.int64), NO_LABEL), classes, images)


def _labels_beside(path: Path, count: int) -> Path | None:
    """As CIFAR-10-C has labels.npy for all its arrays, and others have y_test.npy for x_test.npy."""
    words = r"(?<![a-z])(images|imgs|data|x)(?![a-z])"
    twins = [re.sub(words, word, path.stem, flags=re.IGNORECASE) for word in ("labels", "targets", "y", "Y")]
    for file in (path.with_stem(stem) for stem in (*twins, f"{path.stem}_labels", "labels") if stem != path.stem):
        with suppress(*_UNREADABLE):
            if np.load(file, mmap_mode="r").shape in ((count,), (count, 1)):
                return file
    return None


def _with_label_file(path: Path, images: np.ndarray, labels: AnyPath | None) -> ImageSet:
    plain = array_set(path.stem, str(path.resolve()), images, None)
    file = _labels_beside(path, len(plain)) if labels is None else None if labels == "none" else Path(labels)
    if file is None:
        return plain
    assumptions = {"labels": f"those of {file.name}, beside the images"} if labels is None else {}
    return replace(array_set(plain.name, plain.source, images, read_matrix(file)), assumptions=assumptions)


def read_numpy(path: Path, split: str, label_file: AnyPath | None = None) -> ImageSet:
    name, source, labels, classes = path.stem, str(path.resolve()), None, None
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return _with_label_file(path, content, label_file)
        with content:
            require_loadable(path, "Save the images as a .npy file, which is read piece by piece.")
            forms = [f"{{}}_{split}", f"{split}_{{}}"]
            form = next((form for form in forms if any(form.format(key) in content for key in _IMAGE_KEYS)), "{}")
            name, source = (f"{name} {split}", f"{source} {split}") if form in forms else (name, source)
            found = [form.format(key) for key in _IMAGE_KEYS if form.format(key) in content] or content.files
            if len(found) != 1:
                raise InputError(f"{path} holds {', '.join(content.files) or 'nothing'}: name the pixels 'images'.")
            images = content[found[0]]
            labels = next((content[form.format(key)] for key in _LABEL_KEYS if form.format(key) in content), None)
            for key in (key for key in _NAME_KEYS if key in content):
                with suppress(ValueError):  # a pickled list
                    classes = content[key].astype(str).tolist() if content[key].dtype.kind in "SU" else None
    except InputError:
        raise
    except _UNREADABLE as error:
        raise InputError(f"{path} is cut short, or is not a NumPy file of plain numbers.") from error
    if label_file is not None:
        labels = None if label_file == "none" else read_matrix(Path(label_file))
    if labels is not None and labels.dtype.kind in "SU":
        names, labels = np.unique(labels.astype(str), return_inverse=True)
        classes = names.tolist()
    if labels is not None and labels.ndim == 2 and labels.shape[1] > 1 and (labels.sum(axis=1) == labels.max()).all():
        labels = labels.argmax(axis=1)  # one-hot
    distinct = labels is not None and classes and len(set(classes)) == len(classes)
    return array_set(name, source, images, labels, classes if distinct else None)


def mnist_file(folder: Path, split: str) -> Path | None:
    stem = "t10k" if split == "test" else "train"
    files = (file for home in ("", "raw/") for file in sorted(folder.glob(f"{home}{stem}-images?idx3-ubyte*")))
    return next(filter(Path.is_file, files), None)


def read_mnist(path: Path, name: str) -> ImageSet:
    """The IDX files that MNIST and its relatives are published as, packed or not."""

    def read(file: Path) -> np.ndarray:
        raw = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        return np.frombuffer(raw, np.uint8, offset=4 + 4 * raw[3]).reshape(np.frombuffer(raw, ">u4", raw[3], 4))

    labels = path.with_name(re.sub("images(.)idx3", r"labels\1idx1", path.name))
    try:
        images, digits = read(path), read(labels) if labels.is_file() else None
    except (*_UNREADABLE, IndexError) as error:
        raise InputError(f"{path} or its labels are cut short, or no IDX file ({brief(error)}).") from error
    return array_set(name, str(path.resolve()), images, digits)


def read_svhn(path: Path, name: str, source: str) -> ImageSet:
    from scipy.io import loadmat, matlab

    require_loadable(path)
    try:
        content = loadmat(path, variable_names=("X", "y"))
        # The image axis comes last, and the digit 0 has the label 10.
        images, digits = np.moveaxis(np.atleast_3d(content["X"]), -1, 0), content["y"] % 10
    except (*_UNREADABLE, KeyError, IndexError, NotImplementedError, matlab.MatReadError) as error:
        raise InputError(f"{path} is not an SVHN file with X and y ({brief(error)}).") from error
    return array_set(name, source, images, digits, [str(digit) for digit in range(10)])


def read_label_map(path: Path) -> np.ndarray:
    """The ids in a .npy file, or in a grey or palette image."""
    if path.suffix.lower() != ".npy":
        return np.asarray(open_image(path))
    try:
        labels = np.lib.format.open_memmap(path, mode="r")
    except _UNREADABLE as error:
        raise InputError(f"Cannot read the label map {path} ({brief(error)}).") from error
    _check_pixels(labels.size, str(path))
    return np.array(labels)


def read_matrix(path: Path) -> Any:
    """A .npy array, or a sparse matrix that SciPy saved."""
    from scipy.sparse import load_npz

    try:
        return load_npz(path) if path.suffix.lower() == ".npz" else np.load(path, allow_pickle=False)
    except (*_UNREADABLE, KeyError) as error:
        raise InputError(f"{path} is not a .npy array or a sparse matrix from save_npz ({brief(error)}).") from error
