"""The unmodified model on one batch of masked images after another."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..games.masking import Masking
from ..support.guard import Model, logits_of

Batch = tuple[np.ndarray, Tensor]  # coalitions and their logits


class MaskedImages:
    """Makes the images of any coalitions, with the dtype and device of `like`."""

    def __init__(self, game: Masking, like: Tensor) -> None:
        self._present, self._absent = (torch.from_numpy(image).to(like) for image in (game.present, game.absent))
        self._players, self._n_players = torch.from_numpy(game.players).to(like.device, torch.int64), game.n_players

    def __call__(self, coalitions: np.ndarray) -> Tensor:
        """Coalitions are rows of booleans, or numbers whose bit i is player i."""
        rows = coalitions if coalitions.ndim == 2 else coalitions[:, None] >> np.arange(self._n_players) & 1 == 1
        # The background's -1 picks the last player, to no effect: both pictures agree there.
        shown = torch.from_numpy(rows).to(self._players.device, non_blocking=True)[:, None, self._players]
        return torch.where(shown, self._present, self._absent).contiguous()


def dense_batches(model: Model, images: MaskedImages, coalitions: np.ndarray, batch_size: int) -> Iterator[Batch]:
    for start in range(0, len(coalitions), batch_size):
        batch = coalitions[start : start + batch_size]
        yield batch, logits_of(model(images(batch)), len(batch))
