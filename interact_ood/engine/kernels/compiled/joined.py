"""Layers as one product of gathered rows, or as none, in compiled code."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from math import gcd

import numpy as np

from ...tables.chunks import Chunk
from ...tables.cost import Work
from ...tables.levels import Levels
from ...tables.rows import NOWHERE, divide_up, row_counts, starts
from ...tables.workspace import Workspace
from ..base import Chain, Kernel, Link, Run
from ..convolution import Convolution
from ..parts import Ending, LayerParts
from .ends import finish_of, start_of
from .filters import pack_filters, padded
from .records import records
from .row_loops import JOIN, TERM, Reads
from .row_runs import NO_WEIGHTS, optional_rows, row_run
from .values import LANES

_PARTIAL_SUM = 24  # writing one and reading it costs as much as this many input channels


@dataclass
class Joined(Kernel):
    """A layer whose inputs, or the taps of its one input, lie side by side in a row."""

    layer: LayerParts
    masks: Sequence[np.ndarray]
    out_masks: np.ndarray

    def work(self, levels: Levels) -> Work:
        opening = self.layer.opening
        ending = self.layer.ending
        conv = self.layer.conv
        rows = levels.rows(self.out_masks)
        taps = conv.taps if conv else 1
        filter_floats = _bundle(conv) * conv.weight[0].numel() * padded(ending.channels) if conv else 0
        rows_read = levels.rows(self.masks[0]) if taps > 1 else rows
        out_tables = 2 if ending.has_skip else 1
        floats = rows_read * opening.channels + rows * ending.channels * out_tables
        gathered_width = sum(padded(width) + LANES for width in opening.widths)
        gathering_cost = 8 if conv and conv.groups > 1 else 3
        n_terms = taps * len(opening.widths)
        return Work(
            compiled_multiplies=rows * filter_floats,
            compiled_sums=gathering_cost * rows * taps * gathered_width,
            copied=floats,
            weights=filter_floats,
            prepared=filter_floats,
            indices=rows * (n_terms + 1) / 2,
            floats=floats,
            calls=3,
        )

    def build(self, chunk: Chunk, workspace: Workspace) -> Run:
        layer = self.layer
        conv = layer.conv
        reads = self._reads(chunk)
        width = int(reads.terms["count"].sum())
        filters = joined_filters(conv, workspace) if conv else NO_WEIGHTS
        start = start_of(layer.opening)
        finish = finish_of(layer.ending)
        return row_run(reads, width, start, finish, workspace, epsilon=layer.epsilon, filters=filters)

    def _reads(self, chunk: Chunk) -> Reads:
        opening = self.layer.opening
        conv = self.layer.conv
        part_masks = self.masks[: len(opening.widths)]
        gate_masks = self.masks[len(opening.widths) : opening.n_inputs]
        skip_masks = self.masks[opening.n_inputs :]
        if conv is None or conv.in_place:
            terms = _part_terms(np.array(opening.widths))
            rows = np.stack([chunk.matching(self.out_masks, masks) for masks in part_masks]).T
        else:
            terms = _tap_terms(conv)
            rows = chunk.gather(conv.sources, self.out_masks, part_masks[0])
        gate_rows = optional_rows(chunk, self.out_masks, gate_masks)
        skip_rows = optional_rows(chunk, self.out_masks, skip_masks)
        return Reads(JOIN, terms, rows, gate_rows=gate_rows, skip_rows=skip_rows)


def _bundle(conv: Convolution) -> int:
    """Return how many of the convolution's groups are taken for one, so that their outputs fill whole vectors."""
    outputs_per_group = conv.out_channels // conv.groups
    return min(conv.groups, LANES // gcd(LANES, outputs_per_group))


def _part_terms(widths: np.ndarray) -> np.ndarray:
    """Return the terms that lay inputs with these channels side by side."""
    numbers = np.arange(len(widths))
    columns = starts(widths)[:-1]
    return records(TERM, table=numbers, tap=numbers, first=0, count=widths, column=columns, channel=columns)


def _tap_terms(conv: Convolution) -> np.ndarray:
    """Return the terms of a convolution: bundle by bundle, and within each tap by tap."""
    width = _bundle(conv) * conv.weight.shape[1]
    terms = []
    column = 0
    for first in range(0, conv.in_channels, width):
        count = min(width, conv.in_channels - first)
        for tap in range(conv.taps):
            terms.append((0, tap, first, count, column, first))
            if count < width:  # zeros fill up a last bundle that lacks some groups
                terms.append((0, NOWHERE, 0, width - count, column + count, 0))
            column += width
    return np.array(terms, TERM)


def joined_filters(conv: Convolution, workspace: Workspace) -> np.ndarray:
    """Return the filters for a gathered row."""
    return conv.prepared("joined", lambda: _tap_filters(conv, workspace))


def _tap_filters(conv: Convolution, workspace: Workspace) -> np.ndarray:
    """Return a kind of filters for each bundle. A group's outputs have weights of zero for the other groups' inputs."""
    bundle = _bundle(conv)
    by_tap = conv.weight.flatten(2).transpose(1, 2).numpy()  # (outputs, taps, inputs of a group)
    if bundle > 1:
        by_group = by_tap.reshape(conv.groups, -1, conv.taps, 1, by_tap.shape[2])
        own_inputs = np.eye(bundle, dtype=np.float32)[np.arange(conv.groups) % bundle, None, None, :, None]
        missing_groups = -conv.groups % bundle
        by_tap = np.pad(by_group * own_inputs, [(0, missing_groups), (0, 0), (0, 0), (0, 0), (0, 0)])
    as_one_tap = by_tap.reshape(-1, bundle * conv.weight[0].numel(), 1)
    packed = pack_filters(as_one_tap, np.ones((1, 1)), workspace)
    return packed.reshape(divide_up(conv.groups, bundle), -1, packed.shape[2])


def _best_groups(rows: list[int], columns: np.ndarray) -> list[int]:
    """Return the bounds of the groups of parts that leave the least work.

    `rows` are those of a table that depends on a part and all before it. `columns` is where each part starts.
    """
    best: list[tuple[float, list[int]]] = [(0, [0])]  # for each number of parts, the least cost and its bounds
    for end, n_rows in enumerate(rows, start=1):
        options = []
        for first, (earlier_cost, earlier_bounds) in enumerate(best):
            own_cost = n_rows * (columns[end] - columns[first] + _PARTIAL_SUM)
            options.append((earlier_cost + own_cost, earlier_bounds))
        cost, bounds = min(options)
        best.append((cost, [*bounds, end]))
    _, bounds = best[-1]
    return bounds


def _group_layer(layer: LayerParts, conv: Convolution, first: int, end: int) -> LayerParts:
    """Return the layer for the parts from `first` to `end`. The sum of the earlier groups is its skip connection."""
    widths = layer.opening.widths
    channels = slice(sum(widths[:first]), sum(widths[:end]))
    opening = replace(layer.opening, widths=widths[first:end])
    if opening.factors:
        gain, shift = opening.factors
        opening = replace(opening, factors=(gain[channels], shift[channels]))
    is_last = end == len(widths)
    ending = layer.ending if is_last else Ending.empty(conv.out_channels, layer.ending.bias.device)
    ending = replace(ending, skip_gain=ending.scale if first else None)
    return LayerParts(opening, ending, replace(conv, weight=conv.weight[:, channels]))


def in_groups(layer: LayerParts, masks: Sequence[np.ndarray], kind: type[Joined]) -> list[Kernel]:
    """Return a 1x1 convolution of joined parts as a sum over groups of them, if it is one and that saves work.

    It can, since early parts have few rows. Each group has a kernel of this `kind`.
    """
    conv = layer.conv
    if conv is None or len(masks) != len(layer.opening.widths) or len(masks) == 1:
        return []
    reached = list(accumulate(masks, np.bitwise_or))  # by each part and all before it
    rows = [int(row_counts(sum_masks).sum()) for sum_masks in reached]
    bounds = _best_groups(rows, starts(np.array(layer.opening.widths)))
    if len(bounds) == 2:
        return []
    links = []
    for first, end in pairwise(bounds):
        in_masks = list(masks[first:end])
        if first:
            in_masks.append(reached[first - 1])
        kernel = kind(_group_layer(layer, conv, first, end), in_masks, reached[end - 1])
        links.append(Link(kernel, slice(first, end)))
    between = [reached[end - 1] for end in bounds[1:-1]]
    return [Chain(links, between, conv.out_channels)]
