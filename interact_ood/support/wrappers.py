"""Take a model out of the wrappers that only change how it is run."""

import copy
from typing import Any

from torch import nn

from .model_outputs import Model


def without_wrappers(model: Any) -> Any:
    """Return what is inside `DataParallel`, `DistributedDataParallel` and `torch.compile`, or else the object."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return without_wrappers(model.module)
    if isinstance(model, nn.Module) and isinstance(getattr(model, "_orig_mod", None), nn.Module):
        return without_wrappers(model.get_submodule("_orig_mod"))  # torch.compile
    return model


def unwrapped_float32(model: Model) -> Model:
    """Return the model without wrappers. One with narrower floats than float32 is copied and widened."""
    model = without_wrappers(model)
    if isinstance(model, nn.Module) and _has_narrow_floats(model):
        return copy.deepcopy(model).float()
    return model


def _has_narrow_floats(module: nn.Module) -> bool:
    return any(parameter.is_floating_point() and parameter.itemsize < 4 for parameter in module.parameters())
