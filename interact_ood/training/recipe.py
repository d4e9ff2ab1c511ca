"""The optimiser and its schedule."""

from dataclasses import dataclass
from math import cos, inf, isfinite, pi

from ..errors import InputError, unknown

SCHEDULES = ("cosine", "step", "constant")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """SGD. The defaults are OpenOOD's. Points in time are fractions of all steps, so they follow `epochs`."""

    epochs: int = 100
    batch_size: int = 128  # over all processes
    lr: float = 0.1
    momentum: float = 0.9
    nesterov: bool = True
    weight_decay: float = 5e-4
    schedule: str = "cosine"
    final_lr: float = 1e-6  # of the cosine
    milestones: tuple[float, ...] = ()  # of the step schedule
    decay: float = 0.1  # at each milestone
    warmup: float = 0.0
    warmup_from: float = 0.1  # as a fraction of lr
    lars_trust: float = 0.0  # above 0, each tensor's step is scaled as in LARS
    freeze_batch_norm: bool = False

    def __post_init__(self) -> None:
        if self.schedule not in SCHEDULES:
            raise unknown("schedule", self.schedule, SCHEDULES)
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not (isfinite(value) and value >= 0):
                raise InputError(f"{name} must be 0 or more, not {value}.")
        require_positive(self, "epochs", "batch_size", "lr")
        if not all(0 <= moment < 1 for moment in (self.warmup, *self.milestones)):
            raise InputError("warmup and milestones are fractions of the training, from 0 to below 1.")

    def rate(self, progress: float) -> float:
        """The learning rate when that fraction of the steps is done."""
        if progress < self.warmup:
            return self.lr * (self.warmup_from + (1 - self.warmup_from) * progress / self.warmup)
        if self.schedule == "cosine":
            angle = pi * (progress - self.warmup) / (1 - self.warmup)
            final = min(self.final_lr, self.lr)
            return final + (self.lr - final) * (1 + cos(angle)) / 2
        passed = sum(progress >= milestone for milestone in self.milestones) if self.schedule == "step" else 0
        return self.lr * self.decay**passed


def require_positive(owner: object, *names: str) -> None:
    for name in names:
        if not getattr(owner, name) > 0:
            raise InputError(f"{name} must be above 0, not {getattr(owner, name)}.")


def require_within(owner: object, **ranges: tuple[float, float]) -> None:
    for name, (lowest, highest) in ranges.items():
        if not lowest <= getattr(owner, name) <= highest:
            allowed = f"at least {lowest}" if highest == inf else f"from {lowest} to {highest}"
            raise InputError(f"{name} must be {allowed}, not {getattr(owner, name)}.")


# The supplement of Cheng, Jiang and Li fixes SGD, epochs, lr, momentum and decay. The rest is our reading.
CHENG = vars(Recipe(epochs=100, lr=0.01, weight_decay=5e-4, nesterov=False))
