"""Decide whether a plan is worth running, and keep its executor for as long as the players stay the same."""

from collections.abc import Callable, Hashable, Iterator
from math import prod
from typing import Any

import numpy as np
from torch import Tensor

from ..games.masking import Masking
from ..support.errors import spell
from .check import CHECKS
from .chunks import Bands, players_to_differ
from .dense import Batch
from .executor import Executor
from .plan import Plan, make_batch_plan, make_plan
from .program import Program
from .sample_executor import SampleExecutor
from .workspace import Workspace

NO_GAIN = "the fast engine would save no time on this model with these players"
_LEAST_GAIN = 1.15  # estimates are not better than this
_AT_ANY_COST = 1e6
_MOST_SAMPLES = 256  # in a chunk
_SHARING_SECONDS = 4e-3  # what a step must take for each chunk, for shared rows to repay finding them


class Declined(Exception):
    """The fast engine does not take this game; the message says why."""


class Executors:
    """Unless it is `forced`, it declines what the model's own code does as quickly.

    That code gets batches of `batch_size`, or up to `max_batch` of pooled features.
    """

    def __init__(self, program: Program, workspace: Workspace, batch_size: int, max_batch: int, forced: bool) -> None:
        self._program, self._workspace, self._forced = program, workspace, forced
        self._batch_size, self._max_batch = batch_size, max_batch
        self._last: tuple[Hashable, Any] = None, None

    def _worthwhile(self, make: Callable[[float], Plan], count: int, check_passes: int) -> tuple[Plan, int]:
        """A plan for so many images and their check, and the size of the batches that follow it."""
        program, machine = self._program, self._workspace.machine
        plan, one_pass = make(machine.eagerness), program.rest[0].seconds(machine)
        if not plan.kernels or _LEAST_GAIN * plan.seconds > (machine.eagerness * count - check_passes) * one_pass:
            if not self._forced:
                raise Declined(NO_GAIN)
            if not (plan := make(_AT_ANY_COST)).kernels:
                raise Declined(f"no table fits the budget: raise {spell('memory')}")
        program.tail(len(plan.kernels))  # which may find that the model cannot be followed
        pooled = all(prod(program.shapes[value][1:]) == 1 for value in program.cuts[len(plan.kernels)].values)
        return plan, self._max_batch if pooled else self._batch_size

    def _reused(self, key: Hashable, make: Callable[[], Any], anew: bool = False) -> Any:
        if anew or self._last[0] != key:
            self._last = None, None  # first, so that two sets of indices are never held
            try:
                self._last = key, make()
            except Declined as reason:
                self._last = key, str(reason)
        if isinstance(self._last[1], str):
            raise Declined(self._last[1])
        return self._last[1]

    def for_subsets(self, game: Masking, check_passes: int = 0, anew: bool = False) -> Executor:
        def make() -> Executor:
            bits, n_players, program, workspace = game.player_bits, game.n_players, self._program, self._workspace
            plan, batch_size = self._worthwhile(
                lambda e: make_plan(program, bits, n_players, workspace, e), 2**n_players, check_passes
            )
            return Executor(program, plan, workspace, batch_size)

        return self._reused(game.players.tobytes(), make, anew)

    def _chunk_size(self, count: int) -> int:
        """As large as fits, and equal for all chunks."""
        shapes, live = self._program.shapes, self._program.live
        floats = max(
            sum(prod(shapes[value]) for value in {*values, index}) for index, values in enumerate(live[:-1], 1)
        )
        most = max(1, min(_MOST_SAMPLES, self._workspace.machine.budget // (4 * floats)))
        return -(-count // -(-count // most))

    def _for_samples(self, size: int, total: int, bands: Bands | None) -> SampleExecutor:
        program, workspace = self._program, self._workspace
        masks = bands.masks if bands else np.ones(program.shapes[0][1:], np.int64)
        plan, batch_size = self._worthwhile(
            lambda e: make_batch_plan(program, masks, size, total, workspace, e), total, CHECKS
        )
        worth_sharing = self._forced or plan.seconds * size / total > _SHARING_SECONDS * len(plan.kernels)
        return SampleExecutor(program, plan, workspace, batch_size, bands if worth_sharing else None)

    def of_coalitions(self, game: Masking, present: np.ndarray) -> Iterator[Batch]:
        size = self._chunk_size(len(present))

        def make() -> SampleExecutor:
            return self._for_samples(size, len(present), Bands(game.players, players_to_differ(present[-size:])))

        yield from self._reused((game.players.tobytes(), size), make).of_coalitions(game, present)

    def of_images(self, images: Tensor, batch_size: int, total: int) -> Iterator[Batch]:
        """They are one of many batches of about that size, with `total` images in all."""
        size = self._chunk_size(batch_size)
        yield from self._reused(size, lambda: self._for_samples(size, total, None)).of_images(images)
