"""Estimate how many of each convolution's inputs are zero, from one pass over a made-up image.

The image is always the same, so a plan and its rounding do not depend on which of the user's images came first.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from ..kernels.base import Operation
from ..kernels.compiled.products import BLOCK_ROWS
from ..kernels.convolution import LiveShares
from ..kernels.layer import Layer
from ..recording.calls import Node
from ..response import made_up_images
from .sites import Site

_BLOCKS = 16  # of positions that are looked at
_EFFECTIVE_ROWS = 1.25  # a block of neighbouring coalitions is live as often as so many independent rows


def _live_shares(activation: Tensor, axis: int) -> LiveShares:
    rows = activation.movedim(axis, -1).flatten(0, -2).numpy()
    positions = np.random.default_rng(0).integers(len(rows), size=(_BLOCKS, BLOCK_ROWS))
    is_live = rows[positions] != 0
    by_channel = is_live.mean(axis=(0, 1))
    alike = 1 - (1 - by_channel) ** _EFFECTIVE_ROWS
    return LiveShares(float(alike.mean()), float(is_live.any(axis=1).mean()))


def note_live_shares(sites: Sequence[tuple[Site, Operation | None]], image: Node, like: Tensor) -> None:
    """Make the calls in turn, and set the shares of each convolution among their operations."""
    last_reader = {node: site for site, _ in sites for node in site.call.inputs}
    tensors = {image: made_up_images(*image.shape).to(like)}
    for site, operation in sites:
        inputs = [tensors[node] for node in site.call.inputs]
        if isinstance(operation, Layer) and operation.conv:
            operation.conv.live = _live_shares(inputs[0], site.axis)
        tensors[site.output] = site.on(*inputs)
        if site.call.written:
            tensors[site.call.written] = tensors[site.output]
        for node in site.call.inputs:
            if last_reader[node] is site:
                del tensors[node]
