"""A model's outputs on whole sets."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..datasets.image_set import ImageSet
from ..engine.guard import Evaluation, logits_of
from ..errors import InputError, brief
from ..models.classifier import Classifier
from .pixels import fitted_pixels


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
    with (
        Evaluation(model, like.device),
        tqdm(desc=images.name, total=len(chosen), unit=" images", leave=False, disable=not progress) as bar,
    ):
        for start in range(0, len(chosen), batch_size):
            pixels, readable = fitted_pixels(images, chosen[start : start + batch_size], steps)
            rows["index"].append(readable)
            for name, function in functions.items() if len(readable) else ():
                try:
                    found = function(torch.from_numpy(steps.normalise(pixels)).to(like))
                except RuntimeError as error:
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
