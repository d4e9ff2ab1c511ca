"""The logits of all coalitions, by the fastest way that agrees with the unmodified model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..errors import InputError, brief, unknown
from ..games.masking import Game
from . import ENGINES
from .check import Check
from .cost import machine_for
from .dense import MaskedImages, dense_batches
from .executor import Executor
from .guard import Evaluation, Model, logits_of, unwrap
from .kernels import Workspace
from .plan import make_plan
from .program import Program
from .tracing import Untraceable, trace

Progress = Callable[[float], Any]  # told how many more coalitions are done; a negative number takes some back


@dataclass(frozen=True)
class Solution:
    logits: np.ndarray  # (2**n, classes)
    engine: str  # "fast" or "dense"
    fallback: str  # why the fast engine was not used although it was allowed
    check_coalitions: np.ndarray
    check_logits: np.ndarray  # theirs in float64; NaN if the model cannot run in it


class _LargestTensor(TorchFunctionMode):
    size = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and result.shape[:1] == (1,):
            self.size = max(self.size, result.numel())
        return result


class Engine:
    """Solves games for one model and image shape, reusing the graph, transformed weights and memory.

    The model runs where its weights are, or for a function where `sample` is, and must not change meanwhile.
    """

    def __init__(self, model: Model, sample: Tensor, engine: str = "auto", max_batch: int = 1024) -> None:
        if engine not in ENGINES:
            raise unknown("engine", engine, ENGINES)
        self.model = unwrap(model)
        weights = [*self.model.parameters(), *self.model.buffers()] if isinstance(self.model, nn.Module) else []
        like = next((tensor for tensor in weights if tensor.is_floating_point()), sample)
        self.device, self.dtype = like.device, torch.promote_types(like.dtype, torch.float32)
        self.machine = machine_for(self.device)
        self._program: Program | None = None
        self._fallback = ""
        with Evaluation(self.model, self.device):
            self._like = sample.detach().to(self.device, self.dtype)[None]
            try:
                with _LargestTensor() as largest:
                    output = self.model(self._like.clone())
            except RuntimeError as error:
                raise InputError(
                    f"The model fails on an image of shape {tuple(sample.shape)} ({brief(error)}). "
                    "Check the input size and the number of channels."
                ) from error
            self.n_classes = logits_of(output, 1).shape[1]
            self.max_batch = max_batch
            self.batch_size = min(max_batch, max(1, self.machine.block_floats // max(largest.size, sample.numel())))
            if engine == "auto":
                self._find_program()
        self._workspace = Workspace(self._like, self.machine)

    def _find_program(self) -> None:
        # A model that averages over quarter turns of a square image is four games on one simpler network.
        joint = getattr(self.model, "rotation_network", None) if self._like.shape[2] == self._like.shape[3] else None
        self._turns = 1 if joint is None else 4
        try:
            program = Program(trace(self.model if joint is None else joint), self._like)
        except Untraceable as reason:
            self._fallback = str(reason)
        except Exception as error:  # the graph is not the model: it need not even run
            self._fallback = f"the traced graph does not run ({brief(error)})"
        else:
            if program.steps and all(cut.live for cut in program.cuts):
                self._program = program
            else:
                self._fallback = "the model's first operation has a hook, or no fast rule"

    def predict(self, image: np.ndarray) -> int:
        """The unmodified model's class for one (C, H, W) input."""
        with Evaluation(self.model, self.device):
            return int(logits_of(self.model(torch.tensor(image[None]).to(self._like)), 1).argmax())

    def solve(self, game: Game, progress: Progress = lambda done: None) -> Solution:
        with Evaluation(self.model, self.device):
            images = MaskedImages(game, self._like)
            check = Check(self.model, images, game.n_players, self.batch_size)
            logits, fallback = self._fast(game, check, progress)
            if logits is not None:
                return Solution(logits, "fast", "", check.coalitions, check.exact)

            logits = self._empty_logits(game)
            for coalitions, batch in dense_batches(self.model, images, np.arange(len(logits)), self.batch_size):
                logits[coalitions] = batch.to(self.dtype).cpu().numpy()
                progress(len(coalitions))
            check.require_repeatable(logits)
            return Solution(logits, "dense", fallback, check.coalitions, check.exact)

    def _empty_logits(self, game: Game) -> np.ndarray:
        return torch.zeros(1 << game.n_players, self.n_classes, dtype=self.dtype).numpy()

    def _fast(self, game: Game, check: Check, progress: Progress) -> tuple[np.ndarray | None, str]:
        """The fast engine's logits if they pass the check, or else the reason why there are none."""
        if self._program is None:
            return None, self._fallback
        games = [game.rotated(turns) for turns in range(self._turns)]
        plans = [make_plan(self._program, one.player_bits, one.n_players, self.machine) for one in games]
        if not any(plan.kernels for plan in plans):
            return None, "the fast engine would save no time on this model with these players"
        logits, done = self._empty_logits(game), 0.0
        try:
            for turns, (one, plan) in enumerate(zip(games, plans, strict=True)):
                executor = Executor(self._program, plan, self._workspace, self.batch_size, self.max_batch)
                for coalitions, batch in executor.batches(one):
                    part = batch.chunk(self._turns, dim=1)[turns].to(self.dtype).cpu().numpy()
                    logits[coalitions] += part / self._turns
                    done += len(coalitions) / self._turns
                    progress(len(coalitions) / self._turns)
        except RuntimeError as error:  # a kernel that this device lacks, or too little memory
            self._fallback = f"the fast engine failed ({brief(error)})"
        else:
            if check.agrees(logits):
                return logits, ""
            self._fallback = "the fast engine's logits differed from the unmodified model's"
        progress(-done)
        self._program, self._workspace = None, Workspace(self._like, self.machine)
        return None, self._fallback
