"""What is known about a network. A record never changes: `dataclasses.replace` makes the next one."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from .preprocessing import Preprocessing

Switches = Mapping[str, bool | int]  # the settings of `assume` that changed a network


@dataclass(frozen=True, kw_only=True)
class TrainedAs:
    """How `train` made a checkpoint.

    Attributes:
        constants: Those of the method and of the optimiser.
        dataset, outliers: The names of the sets that it was trained on.
        unfinished_at: The number of epochs that were done, if more were planned.
    """

    method: str
    seed: int
    constants: Mapping[str, Any]
    dataset: str
    outliers: str | None
    uses_labels: bool
    unfinished_at: int | None = None

    def as_json(self) -> dict[str, Any]:
        fields = asdict(self)
        if self.unfinished_at is None:
            del fields["unfinished_at"]
        return fields


@dataclass(frozen=True, kw_only=True)
class Measured:
    """The figures that a shipped model carries.

    Attributes:
        fingerprint: That of the weights for which they hold.
        auroc: The AUROC of `score`, by the name of the OOD set.
        dataset: The name of the ID set.
    """

    fingerprint: str
    accuracy: float
    score: str
    auroc: Mapping[str, float]
    dataset: str

    def as_json(self) -> dict[str, Any]:
        return {"accuracy": self.accuracy, "score": self.score, "auroc": dict(self.auroc), "dataset": self.dataset}


@dataclass(frozen=True, kw_only=True)
class ModelRecord:
    """The description of a model. `Classifier` has a property for most fields, which explains them.

    Attributes:
        own_sources: The texts of the files that define a user's own model, for `migration`. None if a library built it.
        epoch: The number of epochs behind a checkpoint of `train`.
        float_shape: (C, H, W) of the floats that it is given in place of pictures, if any.
        chosen_logits: The logit function that the user asked for, if any.
    """

    # Its origin
    name: str
    variant: str
    weights: str
    imagenet_weights: bool = False
    own_sources: tuple[str, ...] | None = None
    switches: Switches = field(default_factory=dict)
    trained_as: TrainedAs | None = None
    epoch: int | None = None
    recorded_accuracy: float | None = None
    measured: Measured | None = None

    # Its input
    preprocessing: Preprocessing
    float_shape: tuple[int, ...] | None = None
    checks_statistics: bool | None = None

    # Its output
    classes: tuple[str, ...] | None = None
    multi_label: bool = False
    chosen_logits: str | None = None
    score: str = "msp"

    assumptions: Mapping[str, str] = field(default_factory=dict)

    def assuming(self, **assumptions: str) -> "ModelRecord":
        """Return a record that also has these assumptions, by their topics."""
        return replace(self, assumptions={**self.assumptions, **assumptions})

    def not_assuming(self, *topics: str) -> "ModelRecord":
        """Return a record without the assumptions on these topics."""
        remaining = {topic: text for topic, text in self.assumptions.items() if topic not in topics}
        return replace(self, assumptions=remaining)
