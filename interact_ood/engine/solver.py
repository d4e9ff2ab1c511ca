"""The logits of all coalitions, by the fastest way that agrees with the unmodified model."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from ..games.masking import Masking
from ..games.rewards import predicted_class
from ..support.activations import LastActivation, reading_logits
from ..support.errors import InputError, brief, is_out_of_memory, require_known, spell
from ..support.guard import Ensemble, Evaluation, Model, first_logits, logits_of, require_float64, unwrap
from . import ENGINES
from .check import Check, check_coalitions, require_finite, require_repeated
from .cost import machine_for
from .dense import Batch, MaskedImages, dense_batches
from .executor import Executor
from .plan import Plan, make_plan
from .probe import Probe
from .program import Program
from .tracing import Untraceable, trace, without_final_activation
from .workspace import Workspace

Progress = Callable[[float], Any]  # told how many more coalitions are done; a negative number takes some back

ALWAYS_CHECKED = 10  # players from which the check in float64 is a small part of the work
_NO_GAIN = "the fast engine would save no time on this model with these players"
_TURNS = WeakKeyDictionary[Any, Any]()  # a lock for each engine, whose memory one thread may use at a time
_SMALLEST_BUDGET = 1 << 18  # floats


@dataclass(frozen=True)
class Solution:
    logits: np.ndarray  # (2**n, classes)
    engine: str  # "fast" or "dense"
    fallback: str  # why the fast engine was not used although it was allowed
    check_coalitions: np.ndarray
    check_logits: np.ndarray  # theirs in float64; NaN if that was not run, or the model cannot run in it


class Engine:
    """Solves games for one model and image shape, reusing the graph, transformed weights and memory.

    The model runs where its weights are, or for a function where `sample` is, and must not change meanwhile.
    `memory` is the budget in GiB. Unless its `raw` outputs are wanted, a final softmax or sigmoid is left out.
    """

    def __init__(
        self,
        model: Model,
        sample: Tensor,
        engine: str = "auto",
        max_batch: int = 1024,
        memory: float | None = None,
        raw: bool = False,
    ) -> None:
        require_known("engine", engine, ENGINES)
        if memory is not None and not 0 < memory < inf:
            raise InputError(f"{spell('memory')} is a number of GiB above 0, not {memory}.", setting="memory")
        self.model, self.max_batch, self._dense_only = unwrap(model), max_batch, engine == "dense"
        weights = [*self.model.parameters(), *self.model.buffers()] if isinstance(self.model, nn.Module) else []
        like = next((tensor for tensor in weights if tensor.is_floating_point()), sample)
        self.device, self.dtype = like.device, torch.promote_types(like.dtype, torch.float32)
        self.sample = sample.detach().to(self.device, self.dtype)[None]
        self._fallback, self._repeatable = "", False
        require_float64(self.device)
        with Evaluation(self.model, self.device):
            with Probe() as self._probe, LastActivation() as seen:
                outputs = first_logits(self.model, self.sample.clone())
            self.forward = self.model if raw else reading_logits(self.model, seen, outputs)
            outputs = outputs if self.forward is self.model else seen.input.reshape(1, -1)
            self._sample_logits = outputs.to("cpu", self.dtype, copy=True)
        self.n_classes = self._sample_logits.shape[1]
        # Small batches stay in cache, but large weights need enough images to pay for reading them.
        self.machine = machine = machine_for(self.device)
        self._batch_floats = max(machine.block_floats, sum(tensor.numel() for tensor in weights) // 8)
        self._set_budget((4 * machine.budget if memory is None else int(memory * 2**30)) // self.dtype.itemsize)

    def _set_budget(self, floats: int) -> None:
        self.machine = replace(
            self.machine, budget=floats, block_floats=min(self.machine.block_floats, floats // 16 + 1)
        )
        self._batch_floats = min(self._batch_floats, floats // 16)
        fitting = max(1, self._batch_floats // max(self._probe.largest, self.sample.numel()))
        self.batch_size = min(self.max_batch, 1 << fitting.bit_length() - 1)
        self._workspace = Workspace(self.sample, self.machine)

    @cached_property
    def _graph(self) -> tuple[Program, Ensemble] | None:
        """A mean over views of the image is several games on one simpler network. Any other model is its only view."""
        ensemble, blank = getattr(self.model, "_ensemble", None), np.empty(self.sample.shape[2:])
        if not isinstance(ensemble, Ensemble) or any(view(blank).shape != blank.shape for view, _ in ensemble.views):
            ensemble = Ensemble(self.model, [(np.asarray, slice(None))])
        try:
            graph = trace(ensemble.network)
            program = Program(graph if self.forward is self.model else without_final_activation(graph), self.sample)
        except Untraceable as reason:
            self._fallback = str(reason)
        except Exception as error:  # the graph is not the model: it need not even run
            self._fallback = f"the traced graph does not run ({brief(error)})"
        else:
            if program.steps and all(cut.live for cut in program.cuts):
                return program, ensemble
            self._fallback = "the model's first operation has a hook, or no fast rule"
        return None

    def logits_of_one(self, image: np.ndarray) -> np.ndarray:
        batch = torch.tensor(image[None]).to(self.sample)
        if torch.equal(batch, self.sample):
            return self._sample_logits[0].numpy()
        with Evaluation(self.model, self.device):
            return logits_of(self.forward(batch), 1)[0].to("cpu", self.dtype).numpy()

    def predict(self, image: np.ndarray, game: Masking, of_all: np.ndarray) -> int:
        """The class of the whole (C, H, W) image. Its logits are those `of_all`, unless the background is masked."""
        logits = of_all if np.array_equal(image, game.present) else self.logits_of_one(image)
        return int(predicted_class(logits))

    def solve(self, game: Masking, progress: Progress = lambda done: None, noise_floor: bool = False) -> Solution:
        """With `noise_floor`, the check in float64 is run even where it is a large part of the work."""
        done = 0.0

        def report(more: float | None) -> None:
            """None takes back all that was reported."""
            nonlocal done
            progress(-done if more is None else more)
            done = 0 if more is None else done + more

        checked = noise_floor or game.n_players >= ALWAYS_CHECKED
        return self._guarded(lambda: self._solve(game, report, checked), lambda: report(None))

    def logits(self, game: Masking, coalitions: np.ndarray, progress: Progress = lambda done: None) -> np.ndarray:
        """Of some coalitions, given as rows of booleans or as numbers, from the unmodified model."""

        def run(rows: np.ndarray) -> np.ndarray:
            batches = dense_batches(self.forward, MaskedImages(game, self.sample), rows, self.batch_size)
            parts = []
            for _, batch in batches:
                parts.append(batch.to(self.dtype, copy=True))  # a model may reuse its output
                progress(len(batch) * (rows is coalitions))
            logits = torch.cat(parts).cpu().numpy()
            require_finite(logits)
            return logits

        logits = self._guarded(lambda: run(coalitions))
        if not self._repeatable:
            ends = np.repeat([[False], [True]], game.n_players, axis=1)
            played = logits[:2] if np.array_equal(coalitions[:2], ends) else self._guarded(lambda: run(ends))
            require_repeated(played, self.logits_of_one(game.present))
            self._repeatable = True
        return logits

    def _guarded(self, work: Callable[[], Any], undo: Callable[[], None] = lambda: None) -> Any:
        """With the model in evaluation mode, and again in smaller chunks if memory runs out."""
        while True:
            try:
                with (
                    _TURNS.setdefault(self, threading.RLock()),
                    Evaluation(self.model, self.device),
                    self._workspace.threaded(),
                ):
                    return work()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if self.machine.budget <= _SMALLEST_BUDGET:
                    raise InputError(f"Even the smallest chunks do not fit on {self.device}: {brief(error)}.") from None
            # Outside the handler, whose traceback holds the tensors.
            undo()
            self._set_budget(self.machine.budget // 2)
            torch.cuda.empty_cache()

    def _solve(self, game: Masking, report: Callable[[float | None], None], checked: bool) -> Solution:
        images, coalitions = MaskedImages(game, self.sample), check_coalitions(game.n_players)
        check = Check(self.forward, images, game.n_players, self.batch_size) if checked else None
        logits, fallback = self._fast(game, report, checked)
        if logits is not None:
            check = check or Check(self.forward, images, game.n_players, self.batch_size)
            if check.agrees(logits):
                return Solution(logits, "fast", "", coalitions, check.exact)
            fallback = self._give_up("the fast engine's logits differed from the unmodified model's")
            report(None)

        batches = dense_batches(self.forward, images, np.arange(1 << game.n_players), self.batch_size)
        logits = self._collect(game, [(batches, slice(None))], report)
        require_finite(logits)
        if check is not None:
            check.require_repeatable(logits)
        elif not self._repeatable:
            require_repeated(logits, self.logits_of_one(game.present))
        self._repeatable = True
        exact = np.full((len(coalitions), self.n_classes), np.nan) if check is None else check.exact
        return Solution(logits, "dense", fallback, coalitions, exact)

    def _collect(self, game: Masking, views: list[tuple[Iterable[Batch], slice]], report: Progress) -> np.ndarray:
        """The mean over views of each one's outputs. It stays on the device until all is done."""
        logits = self.sample.new_zeros(1 << game.n_players, self.n_classes)
        for batches, outputs in views:
            for coalitions, batch in batches:
                part = batch[:, outputs].to(logits)
                logits.index_add_(0, self._workspace.index(coalitions), part, alpha=1 / len(views))
                report(len(coalitions) / len(views))
        return logits.cpu().numpy()

    def _give_up(self, reason: str) -> str:
        self._graph, self._fallback, self._workspace = None, reason, Workspace(self.sample, self.machine)
        return reason

    def _fast(
        self, game: Masking, report: Callable[[float | None], None], checked: bool
    ) -> tuple[np.ndarray | None, str]:
        """The fast engine's logits, or else the reason why there are none."""
        if self._dense_only:
            return None, ""
        if not self._probe.tables_may_pay(game.n_players, self.machine, checked):
            return None, _NO_GAIN if self._probe.convolutions else "no 2-D convolution of the model is visible"
        if self._graph is None:
            return None, self._fallback
        program, (_, views) = self._graph
        games = [game.rearranged(view) for view, _ in views]
        plans = [make_plan(program, one.player_bits, one.n_players, self.machine) for one in games]
        if not any(plan.kernels for plan in plans):
            return None, _NO_GAIN

        def batches(plan: Plan, one: Masking) -> Iterable[Batch]:
            yield from Executor(program, plan, self._workspace, self.batch_size, self.max_batch).batches(one)

        try:
            parts = zip(map(batches, plans, games), (outputs for _, outputs in views), strict=True)
            return self._collect(game, list(parts), report), ""
        except RuntimeError as error:  # such as a kernel that this device lacks
            if is_out_of_memory(error):
                raise
            report(None)
            return None, self._give_up(f"the fast engine failed ({brief(error)})")
