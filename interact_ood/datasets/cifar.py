"""CIFAR-10 and CIFAR-100 in the official python and binary layouts."""

import codecs
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..support.class_names import CIFAR_CLASSES
from ..support.errors import InputError, brief
from ..support.memory import require_loadable
from .arrays import array_set
from .image_set import ImageSet

_PIXELS = 3 * 32 * 32


@dataclass(frozen=True)
class Layout:
    dataset: str
    folder: str
    files: dict[str, tuple[str, ...]]  # by split

    def is_in(self, folder: Path) -> bool:
        return any((folder / files[0]).is_file() for files in self.files.values())


_BATCHES = tuple(f"data_batch_{number}" for number in range(1, 6))
_BINARY_BATCHES = tuple(f"{name}.bin" for name in _BATCHES)
LAYOUTS = [
    Layout("cifar10", "cifar-10-batches-py", {"train": _BATCHES, "test": ("test_batch",)}),
    Layout("cifar10", "cifar-10-batches-bin", {"train": _BINARY_BATCHES, "test": ("test_batch.bin",)}),
    Layout("cifar100", "cifar-100-python", {"train": ("train",), "test": ("test",)}),
    Layout("cifar100", "cifar-100-binary", {"train": ("train.bin",), "test": ("test.bin",)}),
]


class _ArrayUnpickler(pickle.Unpickler):
    """Builds NumPy arrays and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("numpy.core.multiarray", "scalar"): np.int64(0).__reduce__()[0],
            ("numpy.core.numeric", "_frombuffer"): np.empty(1).__reduce_ex__(5)[0],
            ("_codecs", "encode"): codecs.encode,  # how Python 3 writes bytes in protocol 2
        }
        key = (module.replace("numpy._core", "numpy.core"), name)
        if key not in allowed:
            raise pickle.UnpicklingError(f"loading it would run {module}.{name}")
        return allowed[key]


def _read_batch(path: Path, dataset: str) -> tuple[np.ndarray, np.ndarray]:
    try:
        require_loadable(path)
        if path.suffix == ".bin":
            label_bytes = 1 if dataset == "cifar10" else 2  # CIFAR-100 has the coarse label first
            records = np.fromfile(path, dtype=np.uint8).reshape(-1, label_bytes + _PIXELS)
            pixels = records[:, label_bytes:]
            labels = records[:, label_bytes - 1]
        else:
            with path.open("rb") as file:
                content = _ArrayUnpickler(file, encoding="latin1").load()
            batch = {key.decode() if isinstance(key, bytes) else key: value for key, value in content.items()}
            pixels = batch["data"]
            labels = np.array(batch["labels" if dataset == "cifar10" else "fine_labels"])
        return pixels.reshape(-1, 3, 32, 32), labels
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"Cannot read {path} as {dataset} ({brief(error)}). Fetch the official file again.") from error


def read_cifar(layout: Layout, folder: Path, split: str) -> ImageSet:
    batches = [_read_batch(folder / file, layout.dataset) for file in layout.files[split]]
    images = np.concatenate([pixels for pixels, _ in batches])
    labels = np.concatenate([labels for _, labels in batches])
    name = f"{layout.dataset} {split}"
    return array_set(name, name, images, labels, CIFAR_CLASSES[layout.dataset])
