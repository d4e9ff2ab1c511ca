"""Many images of a set at a model's input size."""

import warnings
from collections.abc import Sequence

import numpy as np
from tqdm.auto import tqdm

from ..datasets.image_set import ImageSet
from ..errors import InputError, size_text
from ..memory import available_memory
from ..models.preprocessing import Preprocessing


def fitted_pixels(
    images: ImageSet, indices: Sequence[int], preprocessing: Preprocessing, progress: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """(N, H, W, 3) bytes, and the indices of the images that could be read. A fitting array is not copied."""
    size, array, chosen = preprocessing.size, images.array, np.asarray(indices, dtype=int)
    if (
        array is not None
        and preprocessing.resize == size
        and (array.dtype, array.shape[1:]) == (np.uint8, (size, size, 3))
    ):
        return (array if np.array_equal(chosen, np.arange(len(array))) else array[chosen]), chosen
    if (needed := len(chosen) * 3 * size**2) > available_memory():
        raise InputError(
            f"{len(chosen):,} images of {images.name} at {size} px need {size_text(needed)} of memory, and "
            f"{size_text(available_memory())} is free. Use --limit or a smaller --input-size."
        )
    pixels, readable = np.empty((len(chosen), size, size, 3), np.uint8), list[int]()
    for index in tqdm(chosen.tolist(), f"Reading {images.name}", delay=2, leave=False, disable=not progress):
        try:
            pixels[len(readable)] = preprocessing.fit(images[index])
            readable.append(index)
        except InputError as error:
            warnings.warn(f"{error} It is left out.", stacklevel=3)
    return pixels[: len(readable)], np.array(readable, dtype=int)
