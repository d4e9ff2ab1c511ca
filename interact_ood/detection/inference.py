"""A model's inputs and outputs on whole sets."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np
import torch
from torch import Tensor

from ..datasets.ahead import in_batches, read_ahead, threads_for
from ..datasets.image_set import ImageSet, UnreadableSetError, decoded
from ..models.classifier import Classifier
from ..models.preprocessing import SMALL_IMAGE, Preprocessing
from ..support.errors import InputError, brief, input_error, is_out_of_memory, spell
from ..support.evaluation_mode import Evaluation
from ..support.memory import available_memory
from ..support.model_outputs import Model
from ..support.progress import progress_bar
from ..support.text import size_text
from .row_file import RowFile
from .rows import RowReader, as_rows, batch_size_for

# What is wrong with each image that cannot be read, by its index. Whoever gives one gets no warnings in its place.
Unreadable = dict[int, str]
Read = Callable[[Tensor], Mapping[str, Tensor | np.ndarray]]

_BYTES_AHEAD = 1 << 30  # of the batches that wait for the model


@dataclass(frozen=True)
class _Batch:
    """The images that could be read, their indices, and the error of each of the others."""

    values: np.ndarray
    readable: np.ndarray
    errors: dict[int, InputError]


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


def _array_that_fits(images: ImageSet, steps: Preprocessing) -> np.ndarray | None:
    """Return the set's array, if that is bytes at the model's size already."""
    array = images.array
    only_resizes = steps.resize == steps.size and steps.processor is None
    if array is not None and only_resizes and array.dtype == np.uint8 and array.shape[1:] == (*steps.shape[1:], 3):
        return array
    return None


def _read_pixels(images: ImageSet, steps: Preprocessing, indices: Iterable[int]) -> _Batch:
    """Return (N, H, W, 3) bytes at the model's size. It may run on any thread, so it leaves errors to the caller."""
    array = _array_that_fits(images, steps)
    if array is not None:
        chosen = np.fromiter(indices, int)
        return _Batch(array[chosen], chosen, {})
    pictures = []
    errors = {}
    readable = []
    for index in map(int, indices):
        try:
            pictures.append(steps.fit(decoded(images, index)))
            readable.append(index)
        except InputError as error:
            errors[index] = error
    pixels = np.array(pictures, np.uint8).reshape(-1, *steps.shape[1:], 3)
    return _Batch(pixels, np.array(readable, int), errors)


def _read_inputs(images: ImageSet, steps: Preprocessing, dtype: type[np.floating], indices: Iterable[int]) -> _Batch:
    if images.shape is None:
        batch = _read_pixels(images, steps, indices)
        return replace(batch, values=steps.inputs(batch.values, dtype))
    items = [(index, images[index]) for index in indices]
    return _Batch(np.stack([floats for _, floats in items]), np.array([index for index, _ in items]), {})


def _report(errors: Mapping[int, InputError], unreadable: Unreadable | None) -> None:
    for index, error in errors.items():
        if unreadable is not None and (error.setting == "bits" or not isinstance(error, UnreadableSetError)):
            unreadable[index] = str(error)
        elif isinstance(error, UnreadableSetError) or error.setting:  # leaving this image out would not help
            raise error
        else:
            warnings.warn(f"{error} It is left out.", stacklevel=4)


def _batches(
    read: Callable[[Iterable[int]], _Batch],
    images: ImageSet,
    steps: Preprocessing,
    chosen: Sequence[int],
    batch_size: int,
    for_gpu: bool = False,
) -> Generator[_Batch, None, None]:
    """Read the batches in order, on as many threads as are safe, pay, and fit in memory."""
    n_threads = 0
    if len(chosen) > batch_size and (images.shape is not None or steps.is_thread_safe):
        shape = images.shape or steps.shape
        batch_bytes = 8 * batch_size * prod(shape)  # with the temporaries
        room = min(_BYTES_AHEAD, available_memory() // 4)
        n_threads = min(threads_for(images, max(shape[1:]), for_gpu), room // (2 * batch_bytes))
    return read_ahead(read, in_batches(chosen, batch_size), n_threads)


def fitted_pixels(
    images: ImageSet, indices: Sequence[int], preprocessing: Preprocessing, progress: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, H, W, 3) bytes at the model's size, and the indices of the images that could be read.

    An array that fits already is not copied. A set of floats gives fractions of white.
    """
    chosen = np.asarray(indices, dtype=int)
    if images.shape is not None:
        return _as_fractions(images, indices, preprocessing, progress), chosen
    array = _array_that_fits(images, preprocessing)
    if array is not None:
        is_whole_set = np.array_equal(chosen, np.arange(len(array)))
        return (array if is_whole_set else array[chosen]), chosen
    shape = (*preprocessing.shape[1:], 3)
    _require_room(images, len(chosen), max(shape[:2]), 3)
    pixels = np.empty((len(chosen), *shape), np.uint8)
    readable: list[int] = []
    read = partial(_read_pixels, images, preprocessing)
    batches = _batches(read, images, preprocessing, chosen.tolist(), _table_batch_size(preprocessing.shape))
    with closing(batches), progress_bar(f"Reading {images.name}", len(chosen), progress) as bar:
        for batch in batches:
            _report(batch.errors, None)
            pixels[len(readable) : len(readable) + len(batch.values)] = batch.values
            readable += batch.readable.tolist()
            bar.update(len(batch.values))
    return pixels[: len(readable)], np.array(readable, dtype=int)


def _table_batch_size(shape: Sequence[int]) -> int:
    """The fast engine needs more images than other code, to pay for reading its weights."""
    return max(16, 4 * batch_size_for(shape, on_gpu=False))


def input_batches(
    model: Classifier,
    images: ImageSet,
    chosen: Sequence[int],
    for_tables: bool = False,
    unreadable: Unreadable | None = None,
) -> Generator[tuple[Tensor, np.ndarray], None, None]:
    """Yield the readable ones of the chosen images as the model takes them, with their indices.

    Threads may prepare the next batches meanwhile. They end when this is closed.
    """
    like = next(model.parameters(), torch.empty(0))
    if for_tables and like.is_cpu:
        batch_size = _table_batch_size(model.input_shape)
    else:
        batch_size = batch_size_for(model.input_shape, like.is_cuda)
    # Torch rounds to any other type itself.
    read = partial(_read_inputs, images, model.preprocessing, np.float32 if like.dtype == torch.float32 else np.float64)
    with closing(_batches(read, images, model.preprocessing, chosen, batch_size, not like.is_cpu)) as batches:
        for batch in batches:
            _report(batch.errors, unreadable)
            if len(batch.readable):
                yield torch.from_numpy(batch.values).to(like), batch.readable


def require_finite(rows: np.ndarray, source: str, images: ImageSet, indices: np.ndarray) -> None:
    is_finite = np.isfinite(rows).reshape(len(indices), -1).all(axis=1)
    if not is_finite.all():
        image = images.names[indices[is_finite.argmin()]]
        raise InputError(f"{source} returns NaN or infinite values on {image} of {images.name}.")


def _run_batches(
    model: Classifier,
    images: ImageSet,
    chosen: Sequence[int],
    read: Read,
    keep: Callable[[str, np.ndarray], None],
    progress: bool,
    unreadable: Unreadable | None = None,
) -> None:
    """Call `keep` with each result of each batch, and with the indices of its images under "index"."""
    device = next(model.parameters(), torch.empty(0)).device
    batches = input_batches(model, images, chosen, for_tables=True, unreadable=unreadable)
    n_read = 0
    with Evaluation(model, device), closing(batches), progress_bar(images.name, len(chosen), progress) as bar:
        for batch, readable in batches:
            try:
                results = read(batch)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise
                problem = f"The model fails on {batch.shape[-1]} px images ({brief(error)})."
                raise input_error(problem, "Give the side that it expects as {input_size}.") from error
            keep("index", readable)
            for name, result in results.items():
                if isinstance(result, Tensor):
                    rows = result.to("cpu", copy=True).numpy()
                    require_finite(rows, "The model", images, readable)
                else:
                    rows = result
                    require_finite(rows, f"The score {name}", images, readable)
                keep(name, rows)
            n_read += len(readable)
            bar.update(len(readable))
    if not n_read and unreadable is None:
        raise InputError(f"None of the images of {images.name} can be read.")


def each_batch(
    model: Classifier,
    images: ImageSet,
    chosen: Sequence[int],
    read: Read,
    progress: bool,
    unreadable: Unreadable | None = None,
) -> dict[str, np.ndarray]:
    """Join what `read` gives for the readable images, and say under "index" which images those are.

    `read` runs in true float32. It gives the model's outputs as tensors, and scores as arrays.
    """
    results: dict[str, list[np.ndarray]] = defaultdict(list)
    _run_batches(model, images, chosen, read, lambda name, rows: results[name].append(rows), progress, unreadable)
    return {name: np.concatenate(parts) for name, parts in results.items()}


def _row_reader(function: Model, total: int, engine: str) -> Read:
    reader = RowReader(lambda batch: {"rows": as_rows(function(batch), len(batch))}, engine)
    return partial(reader, total=total)


def rows_of_set(
    model: Classifier, images: ImageSet, function: Model, chosen: Sequence[int], progress: bool, engine: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Return a function's row for each readable image, and which images those are."""
    results = each_batch(model, images, chosen, _row_reader(function, len(chosen), engine), progress)
    return results["rows"], results["index"]


def row_file_of_set(
    model: Classifier, images: ImageSet, function: Model, chosen: Sequence[int], progress: bool, engine: str
) -> tuple[RowFile, np.ndarray]:
    """Do as `rows_of_set` does, without holding the rows."""
    row_file = RowFile()
    indices = []

    def keep(name: str, rows: np.ndarray) -> None:
        if name == "index":
            indices.append(rows)
        else:
            row_file.append(rows)

    _run_batches(model, images, chosen, _row_reader(function, len(chosen), engine), keep, progress)
    return row_file, np.concatenate(indices)


def warn_of_enlarging(model: Classifier, images: ImageSet) -> None:
    side = images.side()
    if model.imagenet_weights and not images.shape and side is not None and side <= SMALL_IMAGE:
        warnings.warn(
            f"These are ImageNet weights, and {images.name} has {side} px images, which are enlarged to "
            f"{model.preprocessing.size} px. For a network trained on such images, give {spell('checkpoint')}.",
            stacklevel=3,
        )
