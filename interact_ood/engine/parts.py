"""What a layer does before and after its core. Neighbouring calls of the model fold into these."""

from dataclasses import dataclass, replace
from math import inf

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Activation:
    """A named curve, or the line clamped between two bounds."""

    curve: str = "line"
    slope: float = 0.0  # of leaky_relu
    low: float = -inf
    high: float = inf

    def apply(self, table: Tensor) -> None:
        if self.curve == "leaky_relu":
            F.leaky_relu_(table, self.slope)
        elif self.curve == "gelu_tanh":
            table.copy_(F.gelu(table, approximate="tanh"))
        elif self.curve != "line":
            table.copy_(getattr(F, self.curve)(table))
        elif self != IDENTITY:
            table.clamp_(self.low, self.high)


IDENTITY, RELU = Activation(), Activation(low=0.0)


@dataclass(frozen=True, eq=False)
class Opening:
    """relu(gain * x + shift) * gate, where x is some inputs side by side. All but x may be absent."""

    widths: tuple[int, ...]
    factors: tuple[Tensor, Tensor] | None = None  # the gain and the shift
    relu: bool = False
    gated: bool = False  # by one more input, which may have a single position

    @property
    def channels(self) -> int:
        return sum(self.widths)

    @property
    def n_inputs(self) -> int:
        return len(self.widths) + self.gated

    @property
    def only_joins(self) -> bool:
        return self.factors is None and not self.gated

    @property
    def plain(self) -> bool:
        return self.only_joins and len(self.widths) == 1


@dataclass(frozen=True, eq=False)
class Ending:
    """activation(scale * x + bias + skip_gain * skip), where skip is a layer's last input. Factors are float64."""

    scale: Tensor
    bias: Tensor
    skip_gain: Tensor | None = None
    activation: Activation = IDENTITY
    scales: bool = True  # false if the scale is known to be 1 and the bias 0

    @staticmethod
    def empty(channels: int, device: torch.device) -> "Ending":
        ones = torch.ones(channels, dtype=torch.float64, device=device)
        return Ending(ones, torch.zeros_like(ones), scales=False)

    @property
    def plain(self) -> bool:
        return not self.scales and self.skip_gain is None and self.activation == IDENTITY

    def then(self, other: "Ending") -> "Ending | None":
        """Both as one, if there is one."""
        if self.activation != IDENTITY or not (self.skip_gain is None or other.skip_gain is None):
            return None
        skip_gain = other.skip_gain if self.skip_gain is None else self.skip_gain * other.scale
        if not other.scales:
            return replace(self, skip_gain=skip_gain, activation=other.activation)
        return Ending(self.scale * other.scale, self.bias * other.scale + other.bias, skip_gain, other.activation)
