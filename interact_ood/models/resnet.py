"""Residual networks for 32x32 images (He, Zhang, Ren and Sun, 2016)."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F


def conv3x3(in_channels: int, out_channels: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv


class PaddedShortcut(nn.Module):
    """The paper's option A, without weights: every second position, between two runs of zero channels."""

    def __init__(self, extra_channels: int) -> None:
        super().__init__()
        self.side = extra_channels // 2

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.side, self.side))


class Block(nn.Module):
    def __init__(self, in_channels: int, channels: int, projection: bool) -> None:
        super().__init__()
        stride = 1 if in_channels == channels else 2
        self.conv1, self.bn1 = conv3x3(in_channels, channels, stride), nn.BatchNorm2d(channels)
        self.conv2, self.bn2 = conv3x3(channels, channels), nn.BatchNorm2d(channels)
        self.shortcut: nn.Module = nn.Identity()
        if stride == 2 and projection:
            conv = nn.Conv2d(in_channels, channels, 1, stride, bias=False)
            self.shortcut = nn.Sequential(conv, nn.BatchNorm2d(channels))
        elif stride == 2:
            self.shortcut = PaddedShortcut(channels - in_channels)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        return F.relu(residual + self.shortcut(x))


def resnet_trunk(blocks: Sequence[int], width: int, projection: bool) -> nn.Sequential:
    """Images to pooled features. Each stage after the first halves the map and doubles the channels."""
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=conv3x3(3, width), bn1=nn.BatchNorm2d(width), relu=nn.ReLU()
    )
    for stage, count in enumerate(blocks):
        channels = width << stage
        inputs = [max(width, channels // 2)] + [channels] * (count - 1)
        layers[f"layer{stage + 1}"] = nn.Sequential(*(Block(size, channels, projection) for size in inputs))
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten())
    return nn.Sequential(layers)
