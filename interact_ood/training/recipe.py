"""The optimiser and its schedule."""

from dataclasses import dataclass
from math import cos, pi
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

Moment = Annotated[float, Field(ge=0, lt=1)]  # a fraction of all steps


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The constants of SGD, with OpenOOD's defaults. A moment is a fraction of the run, so it follows `epochs`."""

    epochs: PositiveInt = 100
    batch_size: PositiveInt = 128  # over all processes
    lr: PositiveFloat = 0.1
    momentum: NonNegativeFloat = 0.9
    nesterov: bool = True
    weight_decay: NonNegativeFloat = 5e-4
    schedule: Literal["cosine", "step", "constant"] = "cosine"
    final_lr: NonNegativeFloat = 1e-6  # of the cosine
    milestones: tuple[Moment, ...] = ()  # of the step schedule
    decay: NonNegativeFloat = 0.1  # at each milestone
    warmup: Moment = 0.0
    warmup_from: NonNegativeFloat = 0.1  # as a fraction of lr
    lars_trust: NonNegativeFloat = 0.0  # above 0, each tensor's step is scaled as in LARS
    freeze_batch_norm: bool = False

    def rate(self, progress: float) -> float:
        """Return the learning rate when that fraction of the steps is done."""
        if progress < self.warmup:
            return self.lr * (self.warmup_from + (1 - self.warmup_from) * progress / self.warmup)
        if self.schedule == "cosine":
            angle = pi * (progress - self.warmup) / (1 - self.warmup)
            final = min(self.final_lr, self.lr)
            return final + (self.lr - final) * (1 + cos(angle)) / 2
        if self.schedule == "step":
            n_passed = sum(progress >= milestone for milestone in self.milestones)
            return self.lr * self.decay**n_passed
        return self.lr


# The supplement of Cheng, Jiang and Li fixes SGD, epochs, lr, momentum and decay. The rest is our reading.
CHENG = vars(Recipe(epochs=100, lr=0.01, weight_decay=5e-4, nesterov=False))
