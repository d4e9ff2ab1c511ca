"""A trunk with a head. Training methods derive networks with other heads from it."""

from torch import Tensor, nn

from ..support.guard import Ensemble
from . import BOTTLENECK_RESNETS, CIFAR_RESNETS, DENSENETS, WIDE_RESNETS
from .densenet import densenet_trunk
from .resnet import resnet_trunk
from .wide_resnet import wide_resnet_trunk


def build_trunk(name: str, projection: bool | None = None) -> tuple[nn.Sequential, int]:
    """A named trunk and its number of features. By default only the 64-channel ResNets project shortcuts."""
    if name in DENSENETS:
        return densenet_trunk(*DENSENETS[name])
    if name in WIDE_RESNETS:
        depth, widen = WIDE_RESNETS[name]
        return wide_resnet_trunk(depth, widen), 64 * widen
    if name in BOTTLENECK_RESNETS:
        return resnet_trunk(BOTTLENECK_RESNETS[name], 64, True, bottleneck=True), 2048
    blocks, width = CIFAR_RESNETS[name]
    return resnet_trunk(blocks, width, width == 64 if projection is None else projection), width << len(blocks) - 1


class Encoder(nn.Module):
    """A trunk with no classifier, as contrastive training leaves it."""

    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        self.trunk = trunk

    def features(self, images: Tensor) -> Tensor:
        return self.trunk(images)


class Network(Encoder):
    """Attributes:
    label: What its description says of its heads.
    telltale: A tensor by which other people's checkpoints of it are recognised.
    logit_functions: If it has several, the default first, `forward` takes the name of one as its second argument.
    scoring_function: The one that its method's OOD scores read, if that is not the one in use.
    fine_tuned: Whether its trunk was trained under other heads before these.
    """

    label = telltale = scoring_function = ""
    fine_tuned = False
    logit_functions: tuple[str, ...] = ("logits",)

    def __init__(self, trunk: nn.Module, n_features: int, n_classes: int) -> None:
        super().__init__(trunk)
        self.n_features, self.n_classes = n_features, n_classes
        self.head: nn.Module = nn.Linear(n_features, n_classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))

    def ensemble(self, logits: str) -> Ensemble | None:
        """The parts of a logit function that is a mean over views of the image. The fast engine follows those."""
        return None
