"""A model's inputs and outputs on whole sets."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..datasets.image_set import ImageSet
from ..models.classifier import Classifier
from ..models.preprocessing import SMALL_IMAGE, Preprocessing
from ..support.activations import LastActivation, reading_logits
from ..support.errors import InputError, advised, brief, is_out_of_memory, size_text, spell
from ..support.guard import Evaluation, Model, first_logits, logits_of
from ..support.memory import available_memory
from ..support.progress import progress_bar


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
        problem = f"{len(chosen):,} images of {images.name} at {size} px need {size_text(needed)} of memory, and"
        raise advised(problem, f"{size_text(available_memory())} is free.", "Use {limit} or a smaller {input_size}.")
    pixels, readable = np.empty((len(chosen), size, size, 3), np.uint8), list[int]()
    for index in progress_bar(f"Reading {images.name}", chosen.tolist(), progress):
        try:
            pixels[len(readable)] = preprocessing.fit(images[index])
            readable.append(index)
        except InputError as error:
            warnings.warn(f"{error} It is left out.", stacklevel=3)
    return pixels[: len(readable)], np.array(readable, dtype=int)


def outputs(
    model: Classifier,
    images: ImageSet,
    functions: Mapping[str, Callable[[Tensor], Any]],
    limit: int | None,
    progress: bool,
) -> dict[str, np.ndarray]:
    """Each function's rows for the readable images, in true float32, and under "index" which images those are."""
    like, steps = next(model.parameters(), torch.empty(0)), model.preprocessing
    batch_size = max(1, (1 << (20 if like.is_cuda else 16)) // steps.size**2)
    chosen, rows = sorted(images.select(limit)), {name: list[np.ndarray]() for name in (*functions, "index")}
    with Evaluation(model, like.device), progress_bar(images.name, len(chosen), progress) as bar:
        for start in range(0, len(chosen), batch_size):
            pixels, readable = fitted_pixels(images, chosen[start : start + batch_size], steps)
            rows["index"].append(readable)
            for name, function in functions.items() if len(readable) else ():
                try:
                    found = function(torch.from_numpy(steps.normalise(pixels)).to(like))
                except RuntimeError as error:
                    if is_out_of_memory(error):
                        raise
                    raise InputError(f"The model fails on {steps.size} px images ({brief(error)}).") from error
                flat = (
                    found.flatten(1) if isinstance(found, Tensor) and found.ndim > 1 else logits_of(found, len(pixels))
                )
                rows[name].append(flat.to("cpu", torch.promote_types(flat.dtype, torch.float32), copy=True).numpy())
                if not (finite := np.isfinite(rows[name][-1]).all(axis=1)).all():
                    image = images.names[readable[finite.argmin()]]
                    raise InputError(f"The model returns NaN or infinite values on {image} of {images.name}.")
            bar.update(len(chosen[start : start + batch_size]))
    if not sum(map(len, rows["index"])):
        raise InputError(f"None of the images of {images.name} can be read.")
    return {name: np.concatenate(parts) for name, parts in rows.items()}


def warn_of_enlarging(model: Classifier, images: ImageSet) -> None:
    side = images.side()
    if model.imagenet_weights and side is not None and side <= SMALL_IMAGE:
        warnings.warn(
            f"These are ImageNet weights, and {images.name} has {side} px images, which are enlarged to "
            f"{model.preprocessing.size} px. For a network trained on such images, give {spell('checkpoint')}.",
            stacklevel=3,
        )


def without_activation(model: Classifier, function: Model) -> Model:
    """One of the model's logit functions, before its final softmax or sigmoid if it has one."""
    like, steps = next(model.parameters(), torch.empty(0)), model.preprocessing
    with Evaluation(model, like.device), LastActivation() as seen:
        found = first_logits(function, like.new_zeros(1, len(steps.mean), steps.size, steps.size))
    return reading_logits(function, seen, found)
