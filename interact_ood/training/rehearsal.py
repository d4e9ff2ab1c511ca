"""A digest of what a user's model and method compute in training, so that an edit anywhere in their code shows."""

import copy
import hashlib

import torch

from ..engine.reference import Float64
from ..engine.response import made_up_images
from ..models.classifier import Classifier
from ..models.splitting import with_heads
from ..support.guard import seeded
from . import distributed
from .batch import Batch
from .method import Method, Stage
from .recipe import Recipe
from .settings import network_kinds

_IMAGES = 4


def runs_own_code(start: Classifier, kind: type[Method]) -> bool:
    return start.is_users or not kind.__module__.startswith(f"{__package__}.")


def rehearsal(start: Classifier, method: Method, recipe: Recipe, n_classes: int) -> str | None:
    """Of each stage's loss and gradients on a made-up batch, in its first and last epoch. Nothing given is changed.

    It is taken in float64 and rounded, so that machines agree. None if the code cannot run like that.
    """
    size, channels = start.preprocessing.size, len(start.preprocessing.mean)
    n_outliers = _IMAGES * getattr(method, "outliers_per_image", 2) * method.needs_outliers
    pixels = made_up_images(_IMAGES + n_outliers, channels, size, size).sigmoid()
    half, labels = torch.full((channels, 1, 1), 0.5).double(), torch.arange(_IMAGES) % n_classes
    try:
        with seeded(0), distributed.alone(), torch.enable_grad():
            start, method = copy.deepcopy((start, method))
            network = with_heads(start.cpu(), network_kinds()[method.network_kind], n_classes, new_head=True)
            method.setup(network)
            whole = torch.nn.ModuleList([network, method.state]).double()
            numbers = []
            for stage in method.stages(network, recipe):
                for epoch in sorted({0, stage.recipe.epochs - 1}):
                    generator = torch.Generator().manual_seed(0)
                    batch = Batch(pixels[:_IMAGES], labels, pixels[_IMAGES:], epoch, half, half / 2, generator)
                    numbers += _step(whole, stage, batch)
    except Exception:  # the user's code can raise anything, and training itself will report it
        return None
    return hashlib.sha256(" ".join(f"{number:.4g}" for number in numbers).encode()).hexdigest()[:8]


def _step(whole: torch.nn.ModuleList, stage: Stage, batch: Batch) -> list[float]:
    whole.train().zero_grad()
    with Float64():
        loss = stage.loss(whole[0], batch)
    loss.backward()
    gradients = [parameter.grad for parameter in whole.parameters() if parameter.grad is not None]
    return [loss.item(), sum(gradient.square().sum().item() for gradient in gradients)]
