"""A model's inputs and outputs on whole sets."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from ..datasets.image_set import ImageSet, UnreadableSetError
from ..models.classifier import Classifier
from ..models.preprocessing import SMALL_IMAGE, Preprocessing
from ..support.errors import InputError, brief, input_error, is_out_of_memory, spell
from ..support.evaluation_mode import Evaluation
from ..support.memory import available_memory
from ..support.model_outputs import Model
from ..support.progress import progress_bar
from ..support.text import size_text
from .rows import RowReader, as_rows, batch_size_for

# What is wrong with each image that cannot be read, by its index. Whoever gives one gets no warnings in its place.
Unreadable = dict[int, str]


def _require_room(images: ImageSet, count: int, size: int, pixel_bytes: int) -> None:
    needed = count * pixel_bytes * size**2
    if needed > available_memory():
        problem = f"{count:,} images of {images.name} at {size} px need {size_text(needed)} of memory, and"
        raise input_error(
            problem, f"{size_text(available_memory())} is free.", "Use {limit} or a smaller {input_size}."
        )


def _as_fractions(images: ImageSet, indices: Sequence[int], steps: Preprocessing, progress: bool) -> np.ndarray:
    """Return (N, H, W, C) floats, which the normalisation turns back into the inputs that they are."""
    channels = len(steps.mean)
    shape = (channels, steps.size, steps.size)
    if images.shape != shape:
        raise InputError(f"{images.name} has inputs of shape {images.shape}, but this training takes {shape}.")
    _require_room(images, len(indices), steps.size, 4 * channels)
    pixels = np.empty((len(indices), steps.size, steps.size, channels), np.float32)
    for place, index in enumerate(progress_bar(f"Reading {images.name}", indices, progress)):
        pixels[place] = images[index].transpose(1, 2, 0) * steps.std + steps.mean
    return pixels


def fitted_pixels(
    images: ImageSet,
    indices: Sequence[int],
    preprocessing: Preprocessing,
    progress: bool = False,
    unreadable: Unreadable | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, H, W, 3) bytes at the model's size, and the indices of the images that could be read.

    An array that fits already is not copied. A set of floats gives fractions of white.
    """
    chosen = np.asarray(indices, dtype=int)
    if images.shape is not None:
        return _as_fractions(images, indices, preprocessing, progress), chosen
    array = images.array
    shape = (*preprocessing.shape[1:], 3)
    only_resizes = preprocessing.resize == preprocessing.size and preprocessing.processor is None
    if array is not None and only_resizes and array.dtype == np.uint8 and array.shape[1:] == shape:
        is_whole_set = np.array_equal(chosen, np.arange(len(array)))
        return (array if is_whole_set else array[chosen]), chosen
    _require_room(images, len(chosen), max(shape[:2]), 3)
    pixels = np.empty((len(chosen), *shape), np.uint8)
    readable: list[int] = []
    for index in progress_bar(f"Reading {images.name}", chosen.tolist(), progress):
        try:
            pixels[len(readable)] = preprocessing.fit(images[index])
            readable.append(index)
        except InputError as error:
            if unreadable is not None and (error.setting == "bits" or not isinstance(error, UnreadableSetError)):
                unreadable[index] = str(error)
                continue
            if isinstance(error, UnreadableSetError) or error.setting:  # leaving this image out would not help
                raise
            warnings.warn(f"{error} It is left out.", stacklevel=3)
    return pixels[: len(readable)], np.array(readable, dtype=int)


def input_batches(
    model: Classifier,
    images: ImageSet,
    chosen: Sequence[int],
    for_tables: bool = False,
    unreadable: Unreadable | None = None,
) -> Iterator[tuple[Tensor, np.ndarray]]:
    """Yield the readable ones of the chosen images as the model takes them, with their indices."""
    like = next(model.parameters(), torch.empty(0))
    batch_size = batch_size_for(model.input_shape, like.is_cuda)
    if for_tables and like.is_cpu:  # the fast engine needs more images to pay for reading its weights
        batch_size = max(16, 4 * batch_size)
    for start in range(0, len(chosen), batch_size):
        indices = chosen[start : start + batch_size]
        if images.shape is None:
            pixels, readable = fitted_pixels(images, indices, model.preprocessing, unreadable=unreadable)
            batch = model.preprocessing.normalise(pixels)
        else:
            readable = np.asarray(indices)
            batch = np.stack([images[index] for index in indices])
        if len(readable):
            yield torch.from_numpy(batch).to(like), readable


def _require_finite(rows: np.ndarray, source: str, images: ImageSet, indices: np.ndarray) -> None:
    is_finite = np.isfinite(rows).reshape(len(indices), -1).all(axis=1)
    if not is_finite.all():
        image = images.names[indices[is_finite.argmin()]]
        raise InputError(f"{source} returns NaN or infinite values on {image} of {images.name}.")


def each_batch(
    model: Classifier,
    images: ImageSet,
    chosen: Sequence[int],
    read: Callable[[Tensor], Mapping[str, Tensor | np.ndarray]],
    progress: bool,
    unreadable: Unreadable | None = None,
) -> dict[str, np.ndarray]:
    """Join what `read` gives for the readable images, and say under "index" which images those are.

    `read` runs in true float32. It gives the model's outputs as tensors, and scores as arrays.
    """
    batches = defaultdict(list)
    device = next(model.parameters(), torch.empty(0)).device
    with Evaluation(model, device), progress_bar(images.name, len(chosen), progress) as bar:
        for batch, readable in input_batches(model, images, chosen, for_tables=True, unreadable=unreadable):
            try:
                results = read(batch)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise
                raise InputError(f"The model fails on {batch.shape[-1]} px images ({brief(error)}).") from error
            batches["index"].append(readable)
            for name, result in results.items():
                if isinstance(result, Tensor):
                    rows = result.to("cpu", copy=True).numpy()
                    _require_finite(rows, "The model", images, readable)
                else:
                    rows = result
                    _require_finite(rows, f"The score {name}", images, readable)
                batches[name].append(rows)
            bar.update(len(readable))
    if not batches and unreadable is None:
        raise InputError(f"None of the images of {images.name} can be read.")
    return {name: np.concatenate(parts) for name, parts in batches.items()}


def rows_of_set(
    model: Classifier, images: ImageSet, function: Model, chosen: Sequence[int], progress: bool, engine: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Return a function's row for each readable image, and which images those are."""
    reader = RowReader(lambda batch: {"rows": as_rows(function(batch), len(batch))}, engine)
    results = each_batch(model, images, chosen, lambda batch: reader(batch, len(chosen)), progress)
    return results["rows"], results["index"]


def warn_of_enlarging(model: Classifier, images: ImageSet) -> None:
    side = images.side()
    if model.imagenet_weights and not images.shape and side is not None and side <= SMALL_IMAGE:
        warnings.warn(
            f"These are ImageNet weights, and {images.name} has {side} px images, which are enlarged to "
            f"{model.preprocessing.size} px. For a network trained on such images, give {spell('checkpoint')}.",
            stacklevel=3,
        )
