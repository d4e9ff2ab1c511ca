"""The logits of coalitions, by the fastest way that agrees with the unmodified model."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from math import inf
from typing import Any, TypeVar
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
from .check import Check, check_places, require_finite, require_repeated
from .cost import machine_for
from .dense import MaskedImages, as_booleans, collected, dense_batches, ordinary_batch
from .fast import Attempt, Fast
from .probe import Probe
from .progress import Progress, Tally
from .recording import Recording
from .workspace import Workspace

Result = TypeVar("Result")

ALWAYS_CHECKED = 10  # players from which the check in float64 is a small part of the work
_TURNS = WeakKeyDictionary[Any, Any]()  # a lock for each engine, whose memory one thread may use at a time
_NONE = Attempt(None)
_SMALLEST_BUDGET = 1 << 18  # floats
_CHECKED_IMAGES = 256  # of a set, one in so many also goes through the unmodified model


@dataclass(frozen=True)
class Played:
    logits: np.ndarray  # (coalitions, classes)
    engine: str  # "fast" or "dense"
    fallback: str  # why the fast engine was not used although it was allowed


@dataclass(frozen=True)
class Solution(Played):
    check_coalitions: np.ndarray
    check_logits: np.ndarray  # theirs in float64; NaN if that was not run, or the model cannot run in it


class Engine:
    """Solves games for one model and image shape, reusing the program, transformed weights, plans and memory.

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
        self.model, self.max_batch, self._choice = unwrap(model), max_batch, engine
        weights = [*self.model.parameters(), *self.model.buffers()] if isinstance(self.model, nn.Module) else []
        like = next((tensor for tensor in weights if tensor.is_floating_point()), sample)
        self.device, self.dtype = like.device, torch.promote_types(like.dtype, torch.float32)
        self.sample = ordinary_batch(sample.detach().to(self.device, self.dtype)[None])
        self._repeatable = False
        require_float64(self.device)
        with Evaluation(self.model, self.device):
            with LastActivation() as seen, Recording(image := self.sample.clone()) as recording:
                outputs = first_logits(self.model, image)
            recording.close(outputs)
            self.forward = self.model if raw else reading_logits(self.model, seen, outputs)
            outputs = outputs if self.forward is self.model else seen.input.reshape(1, -1)
            self._sample_logits = outputs.to("cpu", self.dtype, copy=True)
        self.n_classes, self._probe = self._sample_logits.shape[1], Probe(recording)
        self._recording: Recording | None = recording
        # Small batches stay in cache, but large weights need enough images to pay for reading them.
        # Beyond twice the usual size, every tensor is fresh memory from the system, which costs more than that saves.
        self.machine = machine = machine_for(self.device)
        wanted = sum(tensor.numel() for tensor in weights) // 5
        self._batch_floats = min(max(machine.batch_floats, wanted), 2 * machine.batch_floats)
        self._set_budget((4 * machine.budget if memory is None else int(memory * 2**30)) // self.dtype.itemsize)

    def _set_budget(self, floats: int) -> None:
        self.machine = replace(
            self.machine, budget=floats, block_floats=min(self.machine.block_floats, floats // 16 + 1)
        )
        self._batch_floats = min(self._batch_floats, floats // 16)
        fitting = max(1, self._batch_floats // max(self._probe.largest, self.sample.numel()))
        self.batch_size = min(self.max_batch, self.machine.batch_images, 1 << fitting.bit_length() - 1)
        vars(self).pop("_fast", None)

    def __getstate__(self) -> dict[str, Any]:
        """Without what is made again on use, and cannot be copied or pickled."""
        return {name: value for name, value in vars(self).items() if name != "_fast"} | {"_recording": None}

    @cached_property
    def _fast(self) -> Fast:
        """A mean over views of the image is several games on one simpler network. Any other model is its only view."""
        ensemble, blank = getattr(self.model, "ensemble", None), np.empty(self.sample.shape[2:])
        if not isinstance(ensemble, Ensemble) or any(view(blank).shape != blank.shape for view, _ in ensemble.views):
            ensemble = Ensemble(self.forward, [(np.asarray, slice(None))])
        recording, workspace = (
            self._recording if ensemble.network is self.model else None,
            Workspace(self.sample, self.machine),
        )
        return Fast(
            ensemble, recording, self._probe, workspace, self.batch_size, self.max_batch, self._choice == "fast"
        )

    def logits_of_one(self, image: np.ndarray) -> np.ndarray:
        batch = ordinary_batch(torch.tensor(image[None]).to(self.sample))
        if torch.equal(batch, self.sample):
            return self._sample_logits[0].numpy()
        with Evaluation(self.model, self.device):
            return logits_of(self.forward(batch), 1)[0].to("cpu", self.dtype).numpy()

    def predict(self, image: np.ndarray, game: Masking, of_all: np.ndarray) -> int:
        """The class of the whole (C, H, W) image. Its logits are those `of_all`, unless the background is masked."""
        logits = of_all if np.array_equal(image, game.present) else self.logits_of_one(image)
        return int(predicted_class(logits))

    def solve(self, game: Masking, progress: Progress = lambda done: None, noise_floor: bool = False) -> Solution:
        """All coalitions. With `noise_floor`, the check in float64 is run even where it is a large part of the work."""
        checked = noise_floor or game.n_players >= ALWAYS_CHECKED
        return self._guarded(partial(self._solve, game, checked), progress)

    def play(self, game: Masking, coalitions: np.ndarray, progress: Progress = lambda done: None) -> Played:
        """Some coalitions, given as rows of booleans or as numbers."""
        return self._guarded(partial(self._play, game, as_booleans(coalitions, game.n_players)), progress)

    def dense_logits(self, game: Masking, coalitions: np.ndarray) -> np.ndarray:
        """The same from the unmodified model."""
        return self._guarded(partial(self._dense_list, game, as_booleans(coalitions, game.n_players)))

    def of_images(self, images: Tensor, batch_size: int, total: int) -> Tensor | None:
        """The fast engine's outputs, if it takes them, for one batch of a set of `total`. Most have `batch_size`."""
        places = np.arange(min(len(images), _CHECKED_IMAGES) // 2, len(images), _CHECKED_IMAGES)
        check = partial(Check, self.forward, images[places], places, self.batch_size, False)
        logits, _ = self._guarded(lambda _: self._fast.of_images(images, batch_size, total, check))
        return None if logits is None else torch.from_numpy(logits)

    def _guarded(self, work: Callable[[Tally], Result], progress: Progress = lambda done: None) -> Result:
        """With the model in evaluation mode, and again in smaller chunks if memory runs out."""
        tally = Tally(progress)
        while True:
            try:
                with (
                    _TURNS.setdefault(self, threading.RLock()),
                    Evaluation(self.model, self.device),
                    self._fast.workspace.threaded(),
                ):
                    return work(tally)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if self.machine.budget <= _SMALLEST_BUDGET:
                    raise InputError(f"Even the smallest chunks do not fit on {self.device}: {brief(error)}.") from None
            # Outside the handler, whose traceback holds the tensors.
            tally.undo()
            self._set_budget(self.machine.budget // 2)
            torch.cuda.empty_cache()

    def _dense(self, game: Masking, coalitions: np.ndarray, tally: Tally) -> np.ndarray:
        batches = dense_batches(self.forward, MaskedImages(game, coalitions, self.sample), self.batch_size)
        logits = collected(batches, len(coalitions), self.dtype, tally).cpu().numpy()
        require_finite(logits)
        return logits

    def _check(self, game: Masking, coalitions: np.ndarray, in_float64: bool) -> Check:
        images = MaskedImages(game, coalitions[places := check_places(len(coalitions))], self.sample)
        return Check(self.forward, images, places, self.batch_size, in_float64)

    def _solve(self, game: Masking, checked: bool, tally: Tally) -> Solution:
        coalitions = np.arange(1 << game.n_players)
        check, places = cache(partial(self._check, game, coalitions, True)), check_places(len(coalitions))
        if checked:
            check()  # a model that cannot be explained is refused before the long work
        logits, fallback = _NONE if self._choice == "dense" else self._fast.of_subsets(game, check, checked, tally)
        if logits is not None:
            return Solution(logits, "fast", "", places, check().exact)
        logits = self._dense(game, coalitions, tally)
        if checked := bool(check.cache_info().currsize):
            check().require_repeatable(logits)
        elif not self._repeatable:
            require_repeated(logits, self.logits_of_one(game.present))
        self._repeatable = True
        exact = check().exact if checked else np.full((len(places), self.n_classes), np.nan)
        return Solution(logits, "dense", fallback, places, exact)

    def _play(self, game: Masking, present: np.ndarray, tally: Tally) -> Played:
        check = partial(self._check, game, present, False)
        logits, fallback = _NONE if self._choice == "dense" else self._fast.of_coalitions(game, present, check, tally)
        if logits is None:
            return Played(self._dense_list(game, present, tally), "dense", fallback)
        return Played(logits, "fast", "")

    def _dense_list(self, game: Masking, present: np.ndarray, tally: Tally) -> np.ndarray:
        logits = self._dense(game, present, tally)
        if not self._repeatable:
            ends = np.repeat([[False], [True]], game.n_players, axis=1)
            played = logits[:2] if np.array_equal(present[:2], ends) else self._dense(game, ends, Tally())
            require_repeated(played, self.logits_of_one(game.present))
            self._repeatable = True
        return logits
