"""Architectures, checkpoints and pretrained weights. Importing this package does not import torch.

A model is a `Classifier` (classifier.py): a network, and one frozen `ModelRecord` (record.py) of what is known about
it. `load_model` (loading.py) makes one in two steps. First it is built from a name, a module or other people's weights
(building.py), or restored from a checkpoint of `train` (restoring.py). Then the user's options give it a new record.
"""

# name: (blocks in each stage, channels of the first)
CIFAR_RESNETS = {
    "resnet18": ((2, 2, 2, 2), 64),
    "resnet34": ((3, 4, 6, 3), 64),
    **{f"resnet{6 * blocks + 2}": ((blocks,) * 3, 16) for blocks in (1, 2, 3, 4, 5, 6, 7, 9, 18)},
}
# name: bottleneck blocks in each stage. Only a checkpoint selects these: the names alone are torchvision's.
BOTTLENECK_RESNETS = {"resnet50": (3, 4, 6, 3), "resnet101": (3, 4, 23, 3), "resnet152": (3, 8, 36, 3)}
# name: (blocks in each stage, widening)
WIDE_RESNETS = {"wrn40-2": (6, 2)}
# name: (layers in each stage, channels that each adds)
DENSENETS = {"densenet100": (16, 12)}
CIFAR_MODELS = (*CIFAR_RESNETS, *WIDE_RESNETS, *DENSENETS)

DEFAULT_MODEL = "resnet18"
