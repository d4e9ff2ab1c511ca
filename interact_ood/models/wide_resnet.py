"""Wide residual networks for 32x32 images (Zagoruyko and Komodakis, 2016)."""

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn import functional as F

from .resnet import conv3x3


class WideBlock(nn.Module):
    def __init__(self, in_channels: int, channels: int, stride: int, dropout: float) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(in_channels)
        self.conv1 = conv3x3(in_channels, channels, stride)
        self.bn2 = nn.BatchNorm2d(channels)
        self.conv2 = conv3x3(channels, channels)
        self.dropout = nn.Dropout(dropout)
        self.shortcut = nn.Conv2d(in_channels, channels, 1, stride, bias=False) if in_channels != channels else None

    def forward(self, x: Tensor) -> Tensor:
        activated = F.relu(self.bn1(x))
        hidden = F.relu(self.bn2(self.conv1(activated)))
        residual = self.conv2(self.dropout(hidden))
        # A projection reads the activated input, an identity the raw one.
        skipped = x if self.shortcut is None else self.shortcut(activated)
        return residual + skipped


def wide_resnet_trunk(blocks: int, widening: int, dropout: float = 0.3) -> nn.Sequential:
    """Return the layers from images to pooled features. Each of three stages has that many `blocks`."""
    layers: OrderedDict[str, nn.Module] = OrderedDict(conv1=conv3x3(3, 16))
    in_channels = 16
    for stage, stride in enumerate((1, 2, 2)):
        channels = 16 * widening * 2**stage
        first = WideBlock(in_channels, channels, stride, dropout)
        others = [WideBlock(channels, channels, 1, dropout) for _ in range(blocks - 1)]
        layers[f"layer{stage + 1}"] = nn.Sequential(first, *others)
        in_channels = channels
    layers.update(bn1=nn.BatchNorm2d(in_channels), relu=nn.ReLU(), pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten())
    return nn.Sequential(layers)
