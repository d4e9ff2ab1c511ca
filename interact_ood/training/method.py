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
    """Some epochs with one loss.

    Attributes:
        loss: A function of the method's own kind of network and a batch.
        trained: The modules that learn. The rest stay frozen in evaluation mode.
        finish_epoch: What to do after each epoch, before the checkpoint is written.
    """

    name: str
    recipe: Recipe
    loss: Callable[[Any, Batch], Tensor]
    trained: list[nn.Module]
    finish_epoch: Callable[[], None] = lambda: None


@dataclass_transform(kw_only_default=True)
class Method:
    """The base class for a training method of your own.

    Subclass it, declare its constants as annotated attributes, and write `loss`.

    Constants can then be overridden by name, and are recorded in the checkpoint. An annotation such as pydantic's
    `PositiveFloat` also bounds one.

    Attributes:
        name: For outputs; by default the class's name in lower case.
        needs_outliers: Whether batches have `outliers`.
        needs_features: Whether the loss uses `network.features` or `network.head` alone.
        needs_trained_start: Whether it is meant for fine-tuning, so that training from scratch gets a warning.
        uses_labels: Whether the labels may influence the features. If not, they are not used to choose the images
            either.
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
    # `needs_outliers` from the table in traits.py.
    look: ClassVar[tuple[str, str] | None] = None  # its colour and marker in every figure
    epoch_cost: ClassVar[float] = 1  # in epochs of ce, for a study's plan
    role: ClassVar[str] = "detector"  # which claims it enters; or "ablation", or "representation" if it is probed
    penalises: ClassVar[str] = ""  # of an ablation: "high" or "low" orders
    network_class: ClassVar[type[Network]] = Network  # its heads and logit functions
    network_kind: ClassVar[str] = "plain"  # that class's key in NETWORK_KINDS; by default the method's name

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name") or cls.__name__.lower()
        if "network_class" in vars(cls):
            cls.network_kind = vars(cls).get("network_kind", cls.name)
        dataclass(kw_only=True, eq=False)(cls)

    @classmethod
    def official(cls, n_classes: int, fine_tuning: bool) -> dict[str, Any]:
        """Return where the published recipe departs from the defaults of the constants and of the optimiser."""
        return {}

    @property
    def constants(self) -> dict[str, Any]:
        """The values of the constants that the class declares, by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    @property
    def state(self) -> nn.Module:
        """A module for what else the method learns or remembers."""
        return vars(self).setdefault("_state", nn.Module())

    def setup(self, network: Any) -> None:
        """Check constants, or add modules and buffers to `state`. It is called once before training."""

    def loss(self, network: Any, batch: Batch) -> Tensor:
        """Return the mean loss of a batch. `network(images)` is `network.head(network.features(images))`."""
        raise NotImplementedError

    def stages(self, network: Any, recipe: Recipe) -> list[Stage]:
        """Return the parts of the training, in order. By default there is one, in which everything learns."""
        return [Stage("training", recipe, self.loss, [network, self.state])]
