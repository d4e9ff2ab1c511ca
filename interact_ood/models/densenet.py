"""DenseNet-BC for 32x32 images (Huang, Liu, van der Maaten and Weinberger, 2017)."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .resnet import conv3x3


class DenseLayer(nn.Module):
    def __init__(self, in_channels: int, growth: int) -> None:
        super().__init__()
        self.bn1, self.conv1 = nn.BatchNorm2d(in_channels), nn.Conv2d(in_channels, 4 * growth, 1, bias=False)
        self.bn2, self.conv2 = nn.BatchNorm2d(4 * growth), conv3x3(4 * growth, growth)

    def forward(self, x: Tensor) -> Tensor:
        narrowed = self.conv1(F.relu(self.bn1(x)))
        return torch.cat([x, self.conv2(F.relu(self.bn2(narrowed)))], 1)


def _halving(channels: int) -> nn.Sequential:
    """Of the channels, the height and the width."""
    narrow = nn.Conv2d(channels, channels // 2, 1, bias=False)
    return nn.Sequential(OrderedDict(bn1=nn.BatchNorm2d(channels), relu=nn.ReLU(), conv1=narrow, pool=nn.AvgPool2d(2)))


def densenet_trunk(depth: int, growth: int) -> tuple[nn.Sequential, int]:
    """Images to pooled features, and how many those are. `depth` is the number of layers in each of three stages."""
    channels = 2 * growth
    layers: OrderedDict[str, nn.Module] = OrderedDict(conv1=conv3x3(3, channels))
    for stage in (1, 2, 3):
        layers[f"layer{stage}"] = nn.Sequential(*(DenseLayer(channels + i * growth, growth) for i in range(depth)))
        channels += depth * growth
        if stage < 3:
            layers[f"trans{stage}"], channels = _halving(channels), channels // 2
    layers.update(bn1=nn.BatchNorm2d(channels), relu=nn.ReLU(), pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten())
    return nn.Sequential(layers), channels
