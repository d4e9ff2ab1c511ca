"""A digest of what a user's model and method compute in training, so that an edit anywhere in their code shows.

A model's identity cannot tell that: it is taken in evaluation mode, and knows nothing of the loss.
"""

import copy
import hashlib
from dataclasses import replace

import torch
from torch import nn

from ..engine.reference import Float64
from ..engine.response import made_up_images
from ..models.classifier import Classifier
from ..models.splitting import with_heads
from ..support.seeding import seeded
from . import distributed
from .batch import Batch
from .loop import outliers_per_image
from .method import Method, Stage
from .recipe import Recipe
from .settings import network_kinds

_IMAGES = 4


def runs_own_code(start: Classifier, kind: type[Method]) -> bool:
    """Return whether the model or the method is the user's."""
    return start.is_users or not kind.__module__.startswith(f"{__package__}.")


def loss_digest(start: Classifier, method: Method, recipe: Recipe, n_classes: int) -> str | None:
    """Return a digest of each stage's loss and gradients on a made-up batch, in its first and last epoch.

    It is taken on copies, in float64, and rounded, so that machines agree. It is None if the code cannot run like that.
    """
    batch = _made_up_batch(start, method, n_classes)
    try:
        with seeded(0), distributed.alone(), torch.enable_grad():
            start, method = copy.deepcopy((start, method))  # together, in case they share modules
            numbers = _losses_and_gradients(start, method, recipe, n_classes, batch)
    except Exception:  # the user's code can raise anything, and training itself will report it
        return None
    return hashlib.sha256(" ".join(f"{number:.4g}" for number in numbers).encode()).hexdigest()[:8]


def _made_up_batch(start: Classifier, method: Method, n_classes: int) -> Batch:
    size = start.preprocessing.size
    channels = len(start.preprocessing.mean)
    n_outliers = _IMAGES * outliers_per_image(method)
    pixels = made_up_images(_IMAGES + n_outliers, channels, size, size).sigmoid()
    return Batch(
        images=pixels[:_IMAGES],
        labels=torch.arange(_IMAGES) % n_classes,
        outliers=pixels[_IMAGES:],
        epoch=0,
        mean=torch.full((channels, 1, 1), 0.5, dtype=torch.float64),
        std=torch.full((channels, 1, 1), 0.25, dtype=torch.float64),
        generator=torch.Generator(),
    )


def _losses_and_gradients(
    start: Classifier, method: Method, recipe: Recipe, n_classes: int, batch: Batch
) -> list[float]:
    network = with_heads(start.cpu(), network_kinds()[method.network_kind], n_classes, new_head=True)
    method.setup(network)
    modules = nn.ModuleList([network, method.state]).double()
    numbers = []
    for stage in method.stages(network, recipe):
        for epoch in sorted({0, stage.recipe.epochs - 1}):
            generator = torch.Generator().manual_seed(0)
            numbers += _step(network, modules, stage, replace(batch, epoch=epoch, generator=generator))
    return numbers


def _step(network: nn.Module, modules: nn.Module, stage: Stage, batch: Batch) -> list[float]:
    """Return the loss, and the squared norm of its gradient in all the modules."""
    modules.train().zero_grad()
    with Float64():
        loss = stage.loss(network, batch)
    loss.backward()
    gradients = [parameter.grad for parameter in modules.parameters() if parameter.grad is not None]
    return [loss.item(), sum(gradient.square().sum().item() for gradient in gradients)]
