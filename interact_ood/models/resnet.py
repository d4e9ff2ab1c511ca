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


class Bottleneck(nn.Module):
    def __init__(self, in_channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(in_channels, width, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = conv3x3(width, width, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = nn.Conv2d(width, 4 * width, 1, bias=False), nn.BatchNorm2d(4 * width)
        self.shortcut: nn.Module = nn.Identity()
        if in_channels != 4 * width:
            self.shortcut = nn.Sequential(
                nn.Conv2d(in_channels, 4 * width, 1, stride, bias=False), nn.BatchNorm2d(4 * width)
            )

    def forward(self, x: Tensor) -> Tensor:
        narrow = F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))))
        return F.relu(self.bn3(self.conv3(narrow)) + self.shortcut(x))


def resnet_trunk(blocks: Sequence[int], width: int, projection: bool, bottleneck: bool = False) -> nn.Sequential:
    """Images to pooled features. Each stage after the first halves the map and doubles the channels."""
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=conv3x3(3, width), bn1=nn.BatchNorm2d(width), relu=nn.ReLU()
    )
    for stage, count in enumerate(blocks):
        channels = width << stage
        stage_blocks: list[nn.Module]
        if bottleneck:
            stage_blocks = [Bottleneck(2 * channels, channels, 2) if stage else Bottleneck(width, width, 1)]
            stage_blocks += [Bottleneck(4 * channels, channels, 1) for _ in range(count - 1)]
        else:
            inputs = [max(width, channels // 2)] + [channels] * (count - 1)
            stage_blocks = [Block(size, channels, projection) for size in inputs]
        layers[f"layer{stage + 1}"] = nn.Sequential(*stage_blocks)
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten())
    return nn.Sequential(layers)
