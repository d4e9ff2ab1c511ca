"""Decide whether a plan is worth running, and keep its executor for as long as the players stay the same."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from math import prod
from typing import TypeVar, cast

import numpy as np
from torch import Tensor

from ...games.masking import Masking
from ...support.errors import spell
from ..check import CHECKS
from ..dense import Batch
from ..planning.plan import Plan, make_batch_plan, make_plan
from ..planning.program import Program
from ..planning.steps import IMAGE
from ..tables.rows import divide_up
from ..tables.samples import Bands, players_to_differ
from ..tables.workspace import Workspace
from .executor import Executor
from .sample_executor import SampleExecutor

AnyExecutor = TypeVar("AnyExecutor", Executor, SampleExecutor)

NO_GAIN = "the fast engine would save no time on this model with these players"
_LEAST_GAIN = 1.15  # estimates are not better than this
_AT_ANY_COST = 1e6  # an eagerness under which a plan leaves as little as it can to the model
_MOST_SAMPLES = 256  # in a chunk
_SHARING_SECONDS = 4e-3  # what a step must take for each chunk, for shared rows to repay finding them


class Declined(Exception):
    """The fast engine does not take this game; the message says why."""


class Executors:
    """Makes the executors of one program. Unless it is `forced`, it declines what the model's own code does as quickly.

    That code gets batches of `batch_size`, or up to `max_batch` of pooled features.
    """

    def __init__(self, program: Program, workspace: Workspace, batch_size: int, max_batch: int, forced: bool) -> None:
        self._program = program
        self._workspace = workspace
        self._batch_size = batch_size
        self._max_batch = max_batch
        self._forced = forced
        self._last_key: Hashable = None
        self._last_outcome: Executor | SampleExecutor | str | None = None  # a text is why that work was declined

    def for_subsets(self, masking: Masking, check_passes: int = 0, anew: bool = False) -> Executor:
        """Return an executor for all coalitions of these players."""

        def make() -> Executor:
            plan_for = partial(make_plan, self._program, masking.player_bits, masking.n_players, self._workspace)
            plan = self._worthwhile_plan(plan_for, 2**masking.n_players, check_passes)
            return Executor(self._program, plan, self._workspace, self._batch_size_after(plan))

        return self._reuse_or_make(masking.players.tobytes(), make, anew)

    def of_coalitions(self, masking: Masking, present: np.ndarray) -> Iterator[Batch]:
        """Yield the logits of a list of coalitions."""
        size = self._chunk_size(len(present))

        def make() -> SampleExecutor:
            bands = Bands(masking.players, many=players_to_differ(present[-size:]))
            return self._for_samples(size, len(present), bands)

        executor = self._reuse_or_make((masking.players.tobytes(), size), make)
        yield from executor.of_coalitions(masking, present)

    def of_images(self, images: Tensor, batch_size: int, total: int) -> Iterator[Batch]:
        """Yield the logits of one of many batches of about that size, with `total` images in all."""
        size = self._chunk_size(batch_size)
        executor = self._reuse_or_make(size, lambda: self._for_samples(size, total, bands=None))
        yield from executor.of_images(images)

    def _reuse_or_make(self, key: Hashable, make: Callable[[], AnyExecutor], anew: bool = False) -> AnyExecutor:
        if anew or key != self._last_key:
            self._last_key = None
            self._last_outcome = None  # first, so that two sets of indices are never held
            try:
                self._last_outcome = make()
            except Declined as reason:
                self._last_outcome = str(reason)
            self._last_key = key
        if isinstance(self._last_outcome, str):
            raise Declined(self._last_outcome)
        return cast(AnyExecutor, self._last_outcome)

    def _worthwhile_plan(self, plan_for: Callable[[float], Plan], count: int, check_passes: int) -> Plan:
        """Return a plan for so many images and their check. `plan_for` takes the eagerness."""
        machine = self._workspace.machine
        plan = plan_for(machine.eagerness)
        one_pass = self._program.rest[0].seconds(machine)
        seconds_to_beat = (machine.eagerness * count - check_passes) * one_pass
        if not plan.kernels or _LEAST_GAIN * plan.seconds > seconds_to_beat:
            if not self._forced:
                raise Declined(NO_GAIN)
            plan = plan_for(_AT_ANY_COST)
            if not plan.kernels:
                raise Declined(f"no table fits the budget: raise {spell('memory')}")
        self._program.tail(len(plan.kernels))  # which may find that the model cannot be followed
        return plan

    def _batch_size_after(self, plan: Plan) -> int:
        handed_over = self._program.cuts[len(plan.kernels)].values
        is_pooled = all(self._program.shapes[value][1:] == (1, 1) for value in handed_over)
        return self._max_batch if is_pooled else self._batch_size

    def _chunk_size(self, count: int) -> int:
        """Return a number of samples that is as large as fits, and equal for all chunks."""
        sample_floats = 0
        for result, live in enumerate(self._program.live[:-1], start=1):
            step_floats = sum(prod(self._program.shapes[value]) for value in {*live, result})
            sample_floats = max(sample_floats, step_floats)
        fitting = self._workspace.machine.budget // (4 * sample_floats)
        n_chunks = divide_up(count, max(1, min(_MOST_SAMPLES, fitting)))
        return divide_up(count, n_chunks)

    def _for_samples(self, size: int, total: int, bands: Bands | None) -> SampleExecutor:
        masks = bands.masks if bands else np.ones(self._program.shapes[IMAGE][1:], np.int64)
        plan_for = partial(make_batch_plan, self._program, masks, size, total, self._workspace)
        plan = self._worthwhile_plan(plan_for, total, CHECKS)
        chunk_seconds = plan.seconds * size / total
        worth_sharing = self._forced or chunk_seconds > _SHARING_SECONDS * len(plan.kernels)
        batch_size = self._batch_size_after(plan)
        return SampleExecutor(self._program, plan, self._workspace, batch_size, bands if worth_sharing else None)
