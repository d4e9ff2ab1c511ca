"""Layers as one product of gathered rows, or as none, in compiled code."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, product
from math import gcd
from typing import TYPE_CHECKING

import numpy as np

from ..chunks import Chunk
from ..convolution import Convolution
from ..cost import Levels, Work
from ..kernels import Chain, Kernel, Run
from ..parts import Ending
from ..tables import NOWHERE, row_counts, starts
from ..workspace import Workspace
from .ends import finish_of, start_of
from .filters import pack_filters, padded
from .records import records
from .row_loops import JOIN, TERM, Reads
from .row_runs import NO_ROWS, NO_WEIGHTS, row_run, rows_of_any
from .values import LANES

if TYPE_CHECKING:
    from ..layer import Layer

_PARTIAL_SUM = 24  # writing one and reading it costs as much as this many input channels


@dataclass
class Joined(Kernel):
    """A layer whose inputs, or the taps of its one input, lie side by side in a row."""

    layer: "Layer"
    masks: Sequence[np.ndarray]
    out_masks: np.ndarray

    def work(self, levels: Levels) -> Work:
        opening, conv, rows = self.layer.opening, self.layer.conv, levels.rows(self.out_masks)
        taps, channels = conv.taps if conv else 1, len(self.layer.ending.bias)
        filters = _bundle(conv) * conv.weight[0].numel() * padded(channels) if conv else 0
        terms = taps * len(opening.widths)
        read = levels.rows(self.masks[0]) if taps > 1 else rows
        floats = read * opening.channels + rows * channels * (1 + (self.layer.ending.skip_gain is not None))
        return Work(
            compiled_multiplies=rows * filters,
            compiled_sums=(3 if not conv or conv.groups == 1 else 8)
            * rows
            * taps
            * sum(padded(width) + LANES for width in opening.widths),
            copied=floats,
            weights=filters,
            prepared=filters,
            indices=rows * (terms + 1) / 2,
            floats=floats,
            calls=3,
        )

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        layer, conv, widths = self.layer, self.layer.conv, np.array(self.layer.opening.widths)
        parts, gates, skips = (self.masks[a:b] for a, b in pairwise([0, len(widths), layer.opening.n_inputs, None]))
        if conv is None or conv.in_place:
            numbers, columns = np.arange(len(widths)), starts(widths)[:-1]
            terms = records(TERM, numbers, numbers, 0, widths, columns, columns)
            rows = np.stack([chunk.matching(self.out_masks, masks) for masks in parts]).T
        else:
            terms, rows = _tap_terms(conv), chunk.gather(conv.sources, self.out_masks, parts[0])
        filters = conv.prepared("joined", lambda: _tap_filters(conv, workspace)) if conv else NO_WEIGHTS
        gate_rows, skip_rows = (rows_of_any(chunk, self.out_masks, masks) for masks in (gates, skips))
        reads = Reads(JOIN, terms, rows, NO_ROWS, gate_rows, skip_rows, NO_ROWS)
        ends = start_of(layer.opening), finish_of(layer.ending)
        return row_run(reads, int(terms["count"].sum()), *ends, workspace, epsilon=layer.epsilon, filters=filters)


def _bundle(conv: Convolution) -> int:
    """How many of its groups are taken for one, so that their outputs fill whole vectors."""
    return min(conv.groups, LANES // gcd(LANES, conv.out_channels // conv.groups))


def _tap_terms(conv: Convolution) -> np.ndarray:
    """Bundle by bundle, and within each tap by tap. Zeros fill up a last bundle that lacks some groups."""
    width = _bundle(conv) * conv.weight.shape[1]
    terms, column = [], 0
    for first, tap in product(range(0, conv.in_channels, width), range(conv.taps)):
        count = min(width, conv.in_channels - first)
        terms += [
            (0, tap, first, count, column, first),
            *[(0, NOWHERE, 0, width - count, column + count, 0)] * (count < width),
        ]
        column += width
    return np.array(terms, TERM)


def _tap_filters(conv: Convolution, workspace: Workspace) -> np.ndarray:
    """A kind for each bundle, in which a group's outputs have weights of zero for the other groups' inputs."""
    bundle, by_tap = _bundle(conv), conv.weight.flatten(2).transpose(1, 2).numpy()
    if bundle > 1:
        groups = by_tap.reshape(conv.groups, -1, conv.taps, 1, by_tap.shape[2])
        own = np.eye(bundle, dtype=np.float32)[np.arange(conv.groups) % bundle, None, None, :, None]
        by_tap = np.pad(groups * own, [(0, -conv.groups % bundle), *[(0, 0)] * 4])
    packed = pack_filters(by_tap.reshape(-1, bundle * conv.weight[0].numel(), 1), np.ones((1, 1)), workspace)
    return packed.reshape(-(-conv.groups // bundle), -1, packed.shape[2])


def _best_groups(rows: list[int], columns: np.ndarray) -> list[int]:
    """The bounds of the groups of parts that leave the least work. `rows` are those of each part and all before it."""
    best: list[tuple[float, list[int]]] = [(0, [0])]
    for end, count in enumerate(rows, start=1):
        options = enumerate(best)
        cost, bounds = min(
            (cost + count * (columns[end] - columns[at] + _PARTIAL_SUM), it) for at, (cost, it) in options
        )
        best.append((cost, [*bounds, end]))
    return best[-1][1]


def in_groups(layer: "Layer", masks: Sequence[np.ndarray]) -> list[Kernel]:
    """A 1x1 convolution of joined parts as a sum over groups of them. Early parts have few rows, so that saves work."""
    opening, conv, ending = layer.opening, layer.conv, layer.ending
    if conv is None or len(masks) != len(opening.widths) or len(masks) == 1:
        return []
    reached, columns = list(accumulate(masks, np.bitwise_or)), starts(np.array(opening.widths))
    bounds = _best_groups([int(row_counts(one).sum()) for one in reached], columns)
    links: list[tuple[Kernel, slice]] = []
    for first, end in pairwise(bounds):
        some, own = slice(columns[first], columns[end]), ending
        factors = opening.factors and (opening.factors[0][some], opening.factors[1][some])
        if end < len(masks):
            own = Ending.empty(conv.out_channels, ending.bias.device)
        part = replace(
            layer,
            opening=replace(opening, widths=opening.widths[first:end], factors=factors),
            conv=replace(conv, weight=conv.weight[:, some]),
            ending=replace(own, skip_gain=own.scale if first else None),
        )
        links.append((Joined(part, [*masks[first:end], *reached[:first][-1:]], reached[end - 1]), slice(first, end)))
    return [Chain(links, [reached[end - 1] for end in bounds[1:-1]], conv.out_channels)] if len(links) > 1 else []
