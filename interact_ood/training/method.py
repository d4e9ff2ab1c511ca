"""What a training method is."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, dataclass_transform

from torch import Tensor, nn

from ..models.networks import Network
from .batch import Batch
from .recipe import Recipe


@dataclass(frozen=True)
class Stage:
    """Epochs of one loss. `trained` are the modules that learn; the rest stay frozen in evaluation mode."""

    name: str
    recipe: Recipe
    loss: Callable[[Any, Batch], Tensor]
    trained: list[nn.Module]
    finish_epoch: Callable[[], None] = lambda: None


@dataclass_transform(kw_only_default=True)
class Method:
    """A way to train. Subclass it, declare its constants as annotated attributes, and write `loss`.

    Constants can then be overridden by name, and are recorded in the checkpoint. An annotation such as pydantic's
    `PositiveFloat` also bounds one.

    Attributes:
        name: For outputs; by default the class's name in lower case.
        needs_outliers: Whether batches have `outliers`.
        needs_features: Whether the loss uses `network.features` or `network.head` alone.
        uses_labels: Whether labels may shape the trunk. If not, they do not choose the images either.
        score: Its own OOD score: "msp", "energy", "max-logit" or "knn".
        state: A module for what else it learns or remembers. That is trained, and saved for resuming.
    """

    name: ClassVar[str] = ""
    needs_outliers: ClassVar[bool] = False
    needs_features: ClassVar[bool] = False
    needs_trained_start: ClassVar[bool] = False
    uses_labels: ClassVar[bool] = True
    score: ClassVar[str] = "msp"
    tuned_with_recipe: ClassVar[tuple[str, ...]] = ()  # constants whose official values suit no other optimiser
    # These are for the package's own methods. Commands that import no torch read the first four, `uses_labels` and
    # `needs_outliers` from the source, so write those as literals.
    look: ClassVar[tuple[str, str] | None] = None  # its colour and marker in every figure
    epoch_cost: ClassVar[float] = 1  # in epochs of ce, for a study's plan
    role: ClassVar[str] = "detector"  # which claims it enters; or "ablation", or "representation" if it is probed
    penalises: ClassVar[str] = ""  # of an ablation: "high" or "low" orders
    network_class: ClassVar[type[Network]] = Network  # its heads and logit functions
    network_kind: ClassVar[str] = "plain"  # what checkpoints call that class; by default the method's name

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name") or cls.__name__.lower()
        if "network_class" in vars(cls):
            cls.network_kind = vars(cls).get("network_kind", cls.name)
        dataclass(kw_only=True, eq=False)(cls)

    @classmethod
    def official(cls, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
        """Where the published recipe departs from the defaults of the constants and of the optimiser."""
        return {}

    @property
    def constants(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    @property
    def state(self) -> nn.Module:
        return vars(self).setdefault("_state", nn.Module())

    def setup(self, network: Any) -> None:
        """Called once before training, to check constants or to add modules and buffers to `state`."""

    def loss(self, network: Any, batch: Batch) -> Tensor:
        """The mean loss of a batch. `network(images)` is `network.head(network.features(images))`."""
        raise NotImplementedError

    def stages(self, network: Network, recipe: Recipe) -> list[Stage]:
        return [Stage("training", recipe, self.loss, [network, self.state])]
