"""Residual networks for 32x32 images (He, Zhang, Ren and Sun, 2016)."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F


def conv3x3(in_channels: int, out_channels: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv


def _projection_shortcut(in_channels: int, out_channels: int, stride: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(in_channels, out_channels, 1, stride, bias=False), nn.BatchNorm2d(out_channels))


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
        self.conv1 = conv3x3(in_channels, channels, stride)
        self.bn1 = nn.BatchNorm2d(channels)
        self.conv2 = conv3x3(channels, channels)
        self.bn2 = nn.BatchNorm2d(channels)
        self.shortcut: nn.Module
        if stride == 1:
            self.shortcut = nn.Identity()
        elif projection:
            self.shortcut = _projection_shortcut(in_channels, channels, stride)
        else:
            self.shortcut = PaddedShortcut(channels - in_channels)

    def forward(self, x: Tensor) -> Tensor:
        hidden = F.relu(self.bn1(self.conv1(x)))
        residual = self.bn2(self.conv2(hidden))
        return F.relu(residual + self.shortcut(x))


class Bottleneck(nn.Module):
    def __init__(self, in_channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, width, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = conv3x3(width, width, stride)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3 = nn.Conv2d(width, 4 * width, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(4 * width)
        self.shortcut: nn.Module = nn.Identity()
        if in_channels != 4 * width:
            self.shortcut = _projection_shortcut(in_channels, 4 * width, stride)

    def forward(self, x: Tensor) -> Tensor:
        hidden = F.relu(self.bn1(self.conv1(x)))
        hidden = F.relu(self.bn2(self.conv2(hidden)))
        residual = self.bn3(self.conv3(hidden))
        return F.relu(residual + self.shortcut(x))


def resnet_trunk(blocks: Sequence[int], width: int, projection: bool, bottleneck: bool = False) -> nn.Sequential:
    """Return the layers from images to pooled features. Each later stage halves the map and doubles the channels."""
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=conv3x3(3, width), bn1=nn.BatchNorm2d(width), relu=nn.ReLU()
    )
    in_channels = width
    for stage, n_blocks in enumerate(blocks):
        channels = width * 2**stage
        stage_blocks = nn.Sequential()
        for index in range(n_blocks):
            if bottleneck:
                stride = 2 if stage > 0 and index == 0 else 1
                stage_blocks.append(Bottleneck(in_channels, channels, stride))
                in_channels = 4 * channels
            else:
                stage_blocks.append(Block(in_channels, channels, projection))
                in_channels = channels
        layers[f"layer{stage + 1}"] = stage_blocks
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten())
    return nn.Sequential(layers)
