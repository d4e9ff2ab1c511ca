"""What a layer consists of. Neighbouring calls of the model fold into what it does before and after its core."""

from dataclasses import dataclass, replace
from math import inf

import torch
from torch import Tensor
from torch.nn import functional as F

from .convolution import Convolution


@dataclass(frozen=True)
class Activation:
    """A named curve, or the line clamped between two bounds."""

    curve: str = "line"
    slope: float = 0.0  # of leaky_relu
    low: float = -inf
    high: float = inf

    def apply(self, table: Tensor) -> None:
        """Change the table in place, with torch's own kernels."""
        if self.curve == "leaky_relu":
            F.leaky_relu_(table, self.slope)
        elif self.curve == "gelu_tanh":
            table.copy_(F.gelu(table, approximate="tanh"))
        elif self.curve != "line":
            table.copy_(getattr(F, self.curve)(table))
        elif self != IDENTITY:
            table.clamp_(self.low, self.high)


IDENTITY = Activation()
RELU = Activation(low=0.0)


@dataclass(frozen=True, eq=False)
class Opening:
    """relu(gain * x + shift) * gate, where x is some inputs side by side. All but x may be absent."""

    widths: tuple[int, ...]  # the channels of each of those inputs
    factors: tuple[Tensor, Tensor] | None = None  # the gain and the shift
    relu: bool = False
    gated: bool = False  # by one more input, which may have a single position

    @property
    def channels(self) -> int:
        return sum(self.widths)

    @property
    def n_inputs(self) -> int:
        return len(self.widths) + 1 if self.gated else len(self.widths)

    @property
    def only_joins(self) -> bool:
        return self.factors is None and not self.gated

    @property
    def plain(self) -> bool:
        """Whether it does nothing."""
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
        """Return the ending that does nothing."""
        ones = torch.ones(channels, dtype=torch.float64, device=device)
        return Ending(ones, torch.zeros_like(ones), scales=False)

    @property
    def channels(self) -> int:
        return len(self.bias)

    @property
    def has_skip(self) -> bool:
        return self.skip_gain is not None

    @property
    def plain(self) -> bool:
        """Whether it does nothing."""
        return not self.scales and not self.has_skip and self.activation == IDENTITY

    def then(self, other: "Ending") -> "Ending | None":
        """Return one ending that does this one and then the other, if there is one."""
        if self.activation != IDENTITY or (self.has_skip and other.has_skip):
            return None
        skip_gain = other.skip_gain if self.skip_gain is None else self.skip_gain * other.scale
        if not other.scales:
            return replace(self, skip_gain=skip_gain, activation=other.activation)
        scale = self.scale * other.scale
        bias = self.bias * other.scale + other.bias
        return Ending(scale, bias, skip_gain, other.activation)


@dataclass(eq=False)
class LayerParts:
    """An opening, a core and an ending: all that a kernel needs to know of a layer.

    The core is a convolution, LayerNorm over the channels with this `epsilon`, or neither.
    """

    opening: Opening
    ending: Ending
    conv: Convolution | None = None
    epsilon: float | None = None

    @property
    def has_core(self) -> bool:
        return self.conv is not None or self.epsilon is not None
