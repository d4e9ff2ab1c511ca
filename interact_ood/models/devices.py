"""The device that a model runs on."""

import torch

from ..support.errors import brief, input_error


def _default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def find_device(device: str | torch.device | None) -> torch.device:
    """Return the device with its index, or refuse one that cannot be used. The default is CUDA, if there is one."""
    try:
        wanted = torch.device(device or _default_device())
        if wanted.type == "cuda" and wanted.index is None:
            return torch.device("cuda", torch.cuda.current_device())
        return torch.empty(0, device=wanted).device
    except (AssertionError, RuntimeError) as error:
        raise input_error(
            f"Cannot use the device {device!r} ({brief(error)}).", "Try {device}.", device="cpu"
        ) from error


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
