"""The unmodified model on one batch of masked images after another."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from ..games.masking import Masking
from ..support.model_outputs import Model, logits_of
from .progress import Progress

Batch = tuple[Tensor | slice, Tensor]  # the places of some coalitions among those asked for, and their logits


def ordinary_batch(images: Tensor) -> Tensor:
    """Return a copy with the strides of a new tensor, which a model may rely on for `view`, and may write into.

    `contiguous` is not enough: it keeps any stride of an axis of length 1, so that a batch with one channel or one
    pixel can still look channels-last to a convolution.
    """
    return images.clone(memory_format=torch.contiguous_format)


def as_booleans(coalitions: np.ndarray, n_players: int) -> np.ndarray:
    """Return coalitions as rows of booleans. They may be given as those, or as numbers whose bit i is player i."""
    if coalitions.ndim == 2:
        return np.ascontiguousarray(coalitions)
    octets = coalitions.astype("<u8")[:, None].view(np.uint8)
    return np.unpackbits(octets, axis=1, count=n_players, bitorder="little").view(bool)


class MaskedImages:
    """The images of a list of coalitions, with the dtype and device of `like`. They are made as they are indexed."""

    def __init__(self, masking: Masking, coalitions: np.ndarray, like: Tensor) -> None:
        pictures = torch.from_numpy(np.stack([masking.present, masking.absent])).to(like.dtype)
        # The background takes the last player, to no effect: both pictures agree there.
        players = torch.from_numpy(masking.players).long().contiguous() % masking.n_players
        rows = torch.tensor(as_booleans(coalitions, masking.n_players))
        self._pictures = pictures.to(like.device, non_blocking=True)
        self._players = players.to(like.device, non_blocking=True)
        self._rows = rows.to(like.device, non_blocking=True)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, places: slice) -> Tensor:
        rows = self._rows[places].to(self._pictures.dtype)
        player_of_pixel = self._players.view(1, -1).expand(len(rows), -1)
        shown = rows.gather(1, player_of_pixel).view(-1, 1, *self._players.shape)
        present, absent = self._pictures
        # Exact for weights of 0 and 1, and ten times as quick as `where`.
        return torch.lerp(absent, present, shown)


def dense_batches(model: Model, images: MaskedImages | Tensor, batch_size: int) -> Iterator[Batch]:
    for start in range(0, len(images), batch_size):
        places = slice(start, start + batch_size)
        batch = ordinary_batch(images[places])
        yield places, logits_of(model(batch), len(batch))


def collect_logits(batches: Iterable[Batch], count: int, dtype: torch.dtype, progress: Progress) -> Tensor:
    """Return the logits of all `count` coalitions. They stay on their device until all is done."""
    logits = torch.empty(0)
    for places, batch in batches:
        if not len(logits):
            logits = batch.new_empty(count, batch.shape[1], dtype=dtype)
        logits[places] = batch.to(dtype)
        progress(len(batch))
    return logits
