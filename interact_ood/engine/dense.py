"""The unmodified model on one batch of masked images after another."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..games.masking import Game
from .guard import Model, logits_of

Batch = tuple[np.ndarray, Tensor]  # coalitions and their logits


class MaskedImages:
    """Makes the images of any coalitions, with the dtype and device of `like`."""

    def __init__(self, game: Game, like: Tensor) -> None:
        self._present, self._absent = (torch.from_numpy(image).to(like) for image in (game.present, game.absent))
        self._bits = torch.from_numpy(game.player_bits).to(like.device)

    def __call__(self, coalitions: np.ndarray) -> Tensor:
        wanted = torch.from_numpy(coalitions).to(self._bits.device, non_blocking=True).view(-1, 1, 1, 1)
        return torch.where(wanted & self._bits != 0, self._present, self._absent).contiguous()


def dense_batches(model: Model, images: MaskedImages, coalitions: np.ndarray, batch_size: int) -> Iterator[Batch]:
    for start in range(0, len(coalitions), batch_size):
        batch = coalitions[start : start + batch_size]
        yield batch, logits_of(model(images(batch)), len(batch))
