"""Make torch compute in true float32, and check that a device has float64."""

from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Any, Protocol

import torch

from .errors import input_error
from .shared_changes import shared_change


class _Kernels(Protocol):
    """One kind of operation of one of torch's backends."""

    fp32_precision: str


def require_float64(device: torch.device) -> None:
    try:
        torch.zeros(1, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError) as error:
        problem = f"The device {device} cannot compute in float64, which this needs."
        raise input_error(problem, "Move the model, or use {device}.", device="cpu") from error


def true_float32() -> AbstractContextManager[None]:
    """Return a context in which products of float32 are not rounded to TF32 or bfloat16."""
    return shared_change("products", _turn_off_rounded_products)


def _turn_off_rounded_products(undo: ExitStack) -> None:
    # Torch has old and new switches for this, and refuses to read the old ones while the two disagree.
    all_kernels = _all_kernels()
    for kernels in all_kernels:
        undo.callback(_set_precision, kernels, kernels.fp32_precision)
    _turn_off_old_switches(undo)
    for kernels in all_kernels:
        if kernels.fp32_precision not in ("ieee", "none"):
            kernels.fp32_precision = "ieee"


def _all_kernels() -> list[_Kernels]:
    backends: Any = torch.backends  # torch does not declare these attributes
    return [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul, backends.mkldnn.conv]


def _turn_off_old_switches(undo: ExitStack) -> None:
    # Reading one raises if the caller has made it disagree with the new ones already.
    with suppress(RuntimeError):
        if torch.backends.cudnn.allow_tf32:
            undo.callback(setattr, torch.backends.cudnn, "allow_tf32", True)
            torch.backends.cudnn.allow_tf32 = False
    with suppress(RuntimeError):
        precision = torch.get_float32_matmul_precision()
        if precision != "highest":
            undo.callback(torch.set_float32_matmul_precision, precision)
            torch.set_float32_matmul_precision("highest")


def _set_precision(kernels: _Kernels, precision: str) -> None:
    if kernels.fp32_precision != precision:
        kernels.fp32_precision = precision
