"""DenseNet-BC for 32x32 images (Huang, Liu, van der Maaten and Weinberger, 2017)."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .resnet import conv3x3


class DenseLayer(nn.Module):
    def __init__(self, in_channels: int, growth: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(in_channels)
        self.conv1 = nn.Conv2d(in_channels, 4 * growth, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(4 * growth)
        self.conv2 = conv3x3(4 * growth, growth)

    def forward(self, x: Tensor) -> Tensor:
        narrowed = self.conv1(F.relu(self.bn1(x)))
        added = self.conv2(F.relu(self.bn2(narrowed)))
        return torch.cat([x, added], 1)


def _transition(channels: int) -> nn.Sequential:
    """Return the layers that halve the channels, the height and the width."""
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        bn1=nn.BatchNorm2d(channels),
        relu=nn.ReLU(),
        conv1=nn.Conv2d(channels, channels // 2, 1, bias=False),
        pool=nn.AvgPool2d(2),
    )
    return nn.Sequential(layers)


def densenet_trunk(depth: int, growth: int) -> tuple[nn.Sequential, int]:
    """Return the layers from images to pooled features, and the number of those. Each stage has `depth` layers."""
    channels = 2 * growth
    layers: OrderedDict[str, nn.Module] = OrderedDict(conv1=conv3x3(3, channels))
    for stage in (1, 2, 3):
        dense_layers = [DenseLayer(channels + index * growth, growth) for index in range(depth)]
        layers[f"layer{stage}"] = nn.Sequential(*dense_layers)
        channels += depth * growth
        if stage < 3:
            layers[f"trans{stage}"] = _transition(channels)
            channels //= 2
    layers.update(bn1=nn.BatchNorm2d(channels), relu=nn.ReLU(), pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten())
    return nn.Sequential(layers), channels
