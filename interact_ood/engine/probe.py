"""One pass of the unmodified model, watched to learn how large it is."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .cost import Machine

_SAVED = 0.6  # a cautious share of the convolutions' time that tables save
_CHECK_PASSES = 50  # what the check in float64 costs, in passes


class Probe(TorchFunctionMode):
    largest = 0  # floats of an activation
    convolutions = multiplies = outputs = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and result.shape[:1] == (1,):
            self.largest = max(self.largest, result.numel())
            if func is torch.conv2d:
                weight = args[1] if len(args) > 1 else kwargs["weight"]
                self.convolutions += 1
                self.outputs += result.numel()
                self.multiplies += result.numel() * weight.shape[1:].numel()
        return result

    def tables_may_pay(self, n_players: int, machine: Machine, checked_anyway: bool) -> bool:
        """Whether the fast engine could win back its tracing, planning and check. Judged before any of them."""
        products = self.multiplies * machine.dense_multiply
        saved = _SAVED * 2**n_players * (products + self.outputs * machine.dense_move)
        return saved > self.convolutions * machine.set_up + (0 if checked_anyway else _CHECK_PASSES * products)
