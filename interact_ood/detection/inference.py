"""A model's inputs and outputs on whole sets."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..datasets.image_set import ImageSet, UnreadableSetError
from ..models.classifier import Classifier
from ..models.preprocessing import SMALL_IMAGE, Preprocessing
from ..support.activations import LastActivation, reading_logits
from ..support.errors import InputError, advised, brief, is_out_of_memory, size_text, spell
from ..support.guard import Evaluation, Model, first_logits
from ..support.memory import available_memory
from ..support.progress import progress_bar
from .rows import RowReader, as_rows, batch_size_for


def _require_room(images: ImageSet, count: int, size: int, pixel_bytes: int) -> None:
    if (needed := count * pixel_bytes * size**2) > available_memory():
        problem = f"{count:,} images of {images.name} at {size} px need {size_text(needed)} of memory, and"
        raise advised(problem, f"{size_text(available_memory())} is free.", "Use {limit} or a smaller {input_size}.")


def _as_fractions(images: ImageSet, indices: Sequence[int], steps: Preprocessing, progress: bool) -> np.ndarray:
    """(N, H, W, C) floats, which the normalisation turns back into the inputs that they are."""
    if images.shape != (wanted := (len(steps.mean), steps.size, steps.size)):
        raise InputError(f"{images.name} has inputs of shape {images.shape}, but this training takes {wanted}.")
    _require_room(images, len(indices), steps.size, 4 * wanted[0])
    pixels = np.empty((len(indices), steps.size, steps.size, wanted[0]), np.float32)
    for place, index in enumerate(progress_bar(f"Reading {images.name}", indices, progress)):
        pixels[place] = images[index].transpose(1, 2, 0) * steps.std + steps.mean
    return pixels


def fitted_pixels(
    images: ImageSet, indices: Sequence[int], preprocessing: Preprocessing, progress: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """(N, H, W, 3) bytes, and the indices of the images that could be read. A fitting array is not copied.

    A set of floats gives fractions of white.
    """
    if images.shape is not None:
        return _as_fractions(images, indices, preprocessing, progress), np.asarray(indices, dtype=int)
    array = images.array
    chosen = np.asarray(indices, dtype=int)
    shape = *preprocessing.shape[1:], 3
    only_resizes = preprocessing.resize == preprocessing.size and preprocessing.processor is None
    if array is not None and only_resizes and (array.dtype, array.shape[1:]) == (np.uint8, shape):
        return (array if np.array_equal(chosen, np.arange(len(array))) else array[chosen]), chosen
    _require_room(images, len(chosen), max(shape[:2]), 3)
    pixels = np.empty((len(chosen), *shape), np.uint8)
    readable: list[int] = []
    for index in progress_bar(f"Reading {images.name}", chosen.tolist(), progress):
        try:
            pixels[len(readable)] = preprocessing.fit(images[index])
            readable.append(index)
        except InputError as error:
            if isinstance(error, UnreadableSetError) or error.setting:  # leaving this image out would not help
                raise
            warnings.warn(f"{error} It is left out.", stacklevel=3)
    return pixels[: len(readable)], np.array(readable, dtype=int)


def input_batches(
    model: Classifier, images: ImageSet, chosen: Sequence[int], for_tables: bool = False
) -> Iterator[tuple[Tensor, np.ndarray]]:
    """The readable ones of the chosen images as the model takes them, with their indices."""
    like, steps = next(model.parameters(), torch.empty(0)), model.preprocessing
    batch_size = batch_size_for(model.input_shape, like.is_cuda)
    if for_tables and like.is_cpu:  # the fast engine needs more images to pay for reading its weights
        batch_size = max(16, 4 * batch_size)
    for start in range(0, len(chosen), batch_size):
        readable = np.asarray(some := chosen[start : start + batch_size])
        if images.shape is None:
            pixels, readable = fitted_pixels(images, some, steps)
        batch = steps.normalise(pixels) if images.shape is None else np.stack([images[index] for index in some])
        if len(readable):
            yield torch.from_numpy(batch).to(like), readable


def each_batch(
    model: Classifier,
    images: ImageSet,
    chosen: Sequence[int],
    read: Callable[[Tensor], Mapping[str, Tensor | np.ndarray]],
    progress: bool,
) -> dict[str, np.ndarray]:
    """What `read` gives for the readable images, in true float32, and under "index" which images those are."""
    rows, device = defaultdict(list), next(model.parameters(), torch.empty(0)).device
    with Evaluation(model, device), progress_bar(images.name, len(chosen), progress) as bar:
        for batch, readable in input_batches(model, images, chosen, for_tables=True):
            try:
                found = read(batch)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise
                raise InputError(f"The model fails on {batch.shape[-1]} px images ({brief(error)}).") from error
            rows["index"].append(readable)
            for name, part in found.items():
                rows[name].append(part.to("cpu", copy=True).numpy() if isinstance(part, Tensor) else part)
                if not (finite := np.isfinite(rows[name][-1]).reshape(len(batch), -1).all(axis=1)).all():
                    who = "The model" if isinstance(part, Tensor) else f"The score {name}"
                    image = images.names[readable[finite.argmin()]]
                    raise InputError(f"{who} returns NaN or infinite values on {image} of {images.name}.")
            bar.update(len(readable))
    if not rows:
        raise InputError(f"None of the images of {images.name} can be read.")
    return {name: np.concatenate(parts) for name, parts in rows.items()}


def outputs(
    model: Classifier,
    images: ImageSet,
    function: Callable[[Tensor], Any],
    chosen: Sequence[int],
    progress: bool,
    engine: str = "auto",
) -> tuple[np.ndarray, np.ndarray]:
    """A function's rows for the readable images, and which images those are."""
    reader = RowReader(lambda batch: {"rows": as_rows(function(batch), len(batch))}, engine)
    found = each_batch(model, images, chosen, lambda batch: reader(batch, len(chosen)), progress)
    return found["rows"], found["index"]


def warn_of_enlarging(model: Classifier, images: ImageSet) -> None:
    side = images.side()
    if model.imagenet_weights and not images.shape and side is not None and side <= SMALL_IMAGE:
        warnings.warn(
            f"These are ImageNet weights, and {images.name} has {side} px images, which are enlarged to "
            f"{model.preprocessing.size} px. For a network trained on such images, give {spell('checkpoint')}.",
            stacklevel=3,
        )


def without_activation(model: Classifier, function: Model) -> Model:
    """One of the model's logit functions, before its final softmax or sigmoid if it has one."""
    like = next(model.parameters(), torch.empty(0))
    with Evaluation(model, like.device), LastActivation() as seen:
        found = first_logits(function, like.new_zeros(1, *model.input_shape))
    return reading_logits(function, seen, found)
