"""The files that MNIST, its relatives and SVHN are published as."""

import gzip
import re
from pathlib import Path

import numpy as np

from ..support.errors import InputError, brief
from ..support.memory import require_loadable
from .arrays import READ_ERRORS, array_set
from .image_set import ImageSet


def mnist_file(folder: Path, split: str) -> Path | None:
    """Find the images of a split, in the folder or where torchvision keeps them."""
    stem = "t10k" if split == "test" else "train"
    for home in (folder, folder / "raw"):
        for file in sorted(home.glob(f"{stem}-images?idx3-ubyte*")):
            if file.is_file():
                return file
    return None


def _read_idx(path: Path) -> np.ndarray:
    content = path.read_bytes()
    if path.suffix == ".gz":
        content = gzip.decompress(content)
    n_axes = content[3]
    shape = np.frombuffer(content, ">u4", count=n_axes, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * n_axes).reshape(shape)


def read_mnist(path: Path, name: str) -> ImageSet:
    """Open an IDX file of images, packed or not, with the labels beside it."""
    label_path = path.with_name(re.sub("images(.)idx3", r"labels\1idx1", path.name))
    try:
        images = _read_idx(path)
        labels = _read_idx(label_path) if label_path.is_file() else None
    except (*READ_ERRORS, IndexError) as error:
        raise InputError(f"{path} or its labels are cut short, or no IDX file ({brief(error)}).") from error
    return array_set(name, str(path.resolve()), images, labels)


def read_svhn(path: Path, name: str, source: str) -> ImageSet:
    from scipy.io import loadmat, matlab

    require_loadable(path)
    try:
        content = loadmat(path, variable_names=("X", "y"))
        images = np.moveaxis(np.atleast_3d(content["X"]), -1, 0)  # the file counts images along its last axis
        digits = content["y"] % 10  # the digit 0 has the label 10
    except (*READ_ERRORS, KeyError, IndexError, NotImplementedError, matlab.MatReadError) as error:
        raise InputError(f"{path} is not an SVHN file with X and y ({brief(error)}).") from error
    return array_set(name, source, images, digits, [str(digit) for digit in range(10)])
