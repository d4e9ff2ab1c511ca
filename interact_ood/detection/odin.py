"""ODIN (Liang et al., 2018): the top probability at a high temperature, after a small step that raises it."""

import torch
from torch import Tensor

from ..support.model_outputs import Model, logits_of

TEMPERATURE = 1000
STEP = 0.0014  # in pixels from 0 to 1


class Odin:
    """A function from images to minus that probability.

    `read` gives logits, and `std` has the standard deviation by which each channel was normalised.
    """

    def __init__(self, read: Model, std: list[float], multi_label: bool) -> None:
        self._read = read
        self._std = std
        self._multi_label = multi_label

    def _top_log_odds(self, images: Tensor) -> Tensor:
        logits = logits_of(self._read(images), len(images)).double() / TEMPERATURE
        if self._multi_label:
            return logits.amax(dim=1)
        if logits.shape[1] == 1:
            return logits[:, 0].abs()
        ranked = logits.sort(dim=1, descending=True).values
        return ranked[:, 0] - ranked[:, 1:].logsumexp(dim=1)

    def __call__(self, images: Tensor) -> Tensor:
        with torch.enable_grad():
            start = images.detach().requires_grad_()
            # The log-odds rise along with the probability, but their gradient does not vanish where that is near 1.
            (gradient,) = torch.autograd.grad(TEMPERATURE * self._top_log_odds(start.clone()).sum(), start)
        steps = STEP / images.new_tensor(self._std)[:, None, None]
        return -self._top_log_odds(images + steps * gradient.sign()).sigmoid()
