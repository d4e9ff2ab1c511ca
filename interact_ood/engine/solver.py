"""The logits of coalitions, by the fastest way that agrees with the unmodified model."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce
from math import inf
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from ..games.masking import Masking
from ..games.rewards import predicted_class
from ..support.activations import LastActivation, reading_logits
from ..support.errors import InputError, advised, brief, is_out_of_memory, require_known, spell
from ..support.guard import Ensemble, Evaluation, Model, first_logits, logits_of, require_float64, unwrap
from . import ENGINES
from .check import Check, check_places, require_finite, require_repeated
from .cost import machine_for
from .dense import Batch, MaskedImages, as_booleans, dense_batches
from .fast import NO_GAIN, Declined, Fast
from .probe import Probe
from .program import Program
from .race import Race
from .recording import Recording, Untraceable, record
from .workspace import Workspace

Progress = Callable[[float], Any]  # told how many more coalitions are done; a negative number takes some back
Result = TypeVar("Result")

ALWAYS_CHECKED = 10  # players from which the check in float64 is a small part of the work
_TURNS = WeakKeyDictionary[Any, Any]()  # a lock for each engine, whose memory one thread may use at a time
_SMALLEST_BUDGET = 1 << 18  # floats
_CHECKED_IMAGES = 64  # of a set, one in so many also goes through the unmodified model


@dataclass(frozen=True)
class Played:
    logits: np.ndarray  # (coalitions, classes)
    engine: str  # "fast" or "dense"
    fallback: str  # why the fast engine was not used although it was allowed


@dataclass(frozen=True)
class Solution(Played):
    check_coalitions: np.ndarray
    check_logits: np.ndarray  # theirs in float64; NaN if that was not run, or the model cannot run in it


class _Report:
    """Progress that can be taken back."""

    def __init__(self, progress: Progress = lambda done: None) -> None:
        self._progress, self._done = progress, 0.0

    def __call__(self, more: float) -> None:
        self._progress(more)
        self._done += more

    def undo(self) -> None:
        self(-self._done)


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
        self.sample = sample.detach().to(self.device, self.dtype)[None]
        self._fallback, self._repeatable, self._races = "", False, dict[int, Race]()
        require_float64(self.device)
        with Evaluation(self.model, self.device):
            with LastActivation() as seen, Recording(image := self.sample.clone()) as self._recording:
                outputs = first_logits(self.model, image)
            self._recording.close(outputs)
            self.forward = self.model if raw else reading_logits(self.model, seen, outputs)
            outputs = outputs if self.forward is self.model else seen.input.reshape(1, -1)
            self._sample_logits = outputs.to("cpu", self.dtype, copy=True)
        self.n_classes, self._probe = self._sample_logits.shape[1], Probe(self._recording)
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
        vars(self).pop("_fast", None)

    @cached_property
    def _ensemble(self) -> Ensemble:
        """A mean over views of the image is several games on one simpler network. Any other model is its only view."""
        ensemble, blank = getattr(self.model, "_ensemble", None), np.empty(self.sample.shape[2:])
        if isinstance(ensemble, Ensemble) and all(view(blank).shape == blank.shape for view, _ in ensemble.views):
            return ensemble
        return Ensemble(self.forward, [(np.asarray, slice(None))])

    @cached_property
    def _fast(self) -> Fast:
        network = self._ensemble.network
        recording = self._recording if network is self.model else record(network, self.sample)
        program = Program(recording, self.device, partial(record, network, torch.cat([self.sample, -self.sample])))
        if not program.steps:
            raise Untraceable("its first operation has no fast rule")
        return Fast(program, self._workspace, self.batch_size, self.max_batch, self._choice == "fast")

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
        """All coalitions. With `noise_floor`, the check in float64 is run even where it is a large part of the work."""
        checked = noise_floor or game.n_players >= ALWAYS_CHECKED
        return self._guarded(partial(self._solve, game, checked), progress)

    def play(self, game: Masking, coalitions: np.ndarray, progress: Progress = lambda done: None) -> Played:
        """Some coalitions, given as rows of booleans or as numbers."""
        return self._guarded(partial(self._play, game, as_booleans(coalitions, game.n_players)), progress)

    def dense_logits(self, game: Masking, coalitions: np.ndarray) -> np.ndarray:
        """The same from the unmodified model."""
        return self._guarded(partial(self._dense_list, game, as_booleans(coalitions, game.n_players)))

    def of_images(self, images: Tensor, batch_size: int, total: int) -> Tensor:
        """The outputs for one of the batches of a set. It has `total` images, and most batches have that size."""

        def work(report: _Report) -> Tensor:
            places = check_places(len(images), -(-len(images) // _CHECKED_IMAGES) + 1)[1 - len(images) :]
            check = partial(Check, self.forward, images[places], places, len(images), self.batch_size, False)
            logits, _ = self._tried(total, True, lambda: self._sum(len(images), fast(), report), check, report)
            if logits is not None:
                return torch.from_numpy(logits)
            return self._gathered(len(images), dense_batches(self.forward, images.clone(), self.batch_size), report)

        def fast() -> Iterator[tuple[Iterable[Batch], slice]]:
            self._require_compiled()
            for view, outputs in self._ensemble.views:
                yield self._fast.of_images(torch.from_numpy(view(images.numpy()).copy()), batch_size, total), outputs

        return self._guarded(work)

    def _guarded(self, work: Callable[[_Report], Result], progress: Progress = lambda done: None) -> Result:
        """With the model in evaluation mode, and again in smaller chunks if memory runs out."""
        report = _Report(progress)
        while True:
            try:
                with (
                    _TURNS.setdefault(self, threading.RLock()),
                    Evaluation(self.model, self.device),
                    self._workspace.threaded(),
                ):
                    return work(report)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if self.machine.budget <= _SMALLEST_BUDGET:
                    raise InputError(f"Even the smallest chunks do not fit on {self.device}: {brief(error)}.") from None
            # Outside the handler, whose traceback holds the tensors.
            report.undo()
            self._set_budget(self.machine.budget // 2)
            torch.cuda.empty_cache()

    def _dense(self, game: Masking, coalitions: np.ndarray) -> Iterator[Batch]:
        return dense_batches(self.forward, MaskedImages(game, coalitions, self.sample), self.batch_size)

    def _gathered(self, count: int, batches: Iterable[Batch], report: Progress, outputs: slice = slice(None)) -> Tensor:
        """They stay on the device until all is done."""
        logits = self.sample.new_empty(count, self.n_classes)
        for places, batch in batches:
            logits[places] = batch[:, outputs].to(logits.dtype)
            report(len(batch))
        return logits

    def _sum(self, count: int, views: Iterable[tuple[Iterable[Batch], slice]], report: Progress) -> np.ndarray:
        """The mean over the ensemble's views."""
        share = 1 / len(self._ensemble.views)
        parts = (self._gathered(count, one, lambda done: report(done * share), outputs) for one, outputs in views)
        return reduce(Tensor.add_, parts).mul_(share).cpu().numpy()

    def _solve(self, game: Masking, checked: bool, report: _Report) -> Solution:
        count, views = 1 << game.n_players, self._ensemble.views
        places = check_places(count)
        images = MaskedImages(game, places, self.sample)
        check = cache(partial(Check, self.forward, images, places, count, self.batch_size, True))
        if checked:
            check()  # a model that cannot be explained is refused before the long work

        def batches() -> Iterator[tuple[Iterable[Batch], slice]]:
            games = [(game.rearranged(view), outputs) for view, outputs in views]
            return ((self._fast.executor(one).batches(one), outputs) for one, outputs in games)

        def fast() -> np.ndarray:
            if self._choice == "auto" and self.device.type != "cpu" and not self._wins_race(game):
                raise Declined("the model's own code was timed as quicker on this device")
            return self._sum(count, batches(), report)

        logits, fallback = self._tried(count, checked, fast, check, report)
        if logits is not None:
            return Solution(logits, "fast", "", places, check().exact)
        logits = self._gathered(count, self._dense(game, np.arange(count)), report).cpu().numpy()
        require_finite(logits)
        if checked := bool(check.cache_info().currsize):
            check().require_repeatable(logits)
        elif not self._repeatable:
            require_repeated(logits, self.logits_of_one(game.present))
        self._repeatable = True
        exact = check().exact if checked else np.full((len(places), self.n_classes), np.nan)
        return Solution(logits, "dense", fallback, places, exact)

    def _wins_race(self, game: Masking) -> bool:
        """For the first view, with its share of the dense engine's work."""
        count, views = 1 << game.n_players, self._ensemble.views
        if count not in self._races:
            images = MaskedImages(game, np.arange(count), self.sample)
            dense = partial(dense_batches, self._ensemble.network, images, self.batch_size)
            self._races[count] = Race(dense, count, self._probe.convolutions / len(views) * self.machine.set_up, self.device)

        def plan() -> None:
            self._fast.forget()
            self._fast.executor(game)

        players = game.players.tobytes() if len(views) == 1 else os.urandom(1)
        return self._races[count].fast_wins(players, plan, lambda: self._fast.executor(game).batches(game))

    def _require_compiled(self) -> None:
        if not self._workspace.compiled:
            raise Declined("the fast engine takes lists of coalitions or images only in float32 on the CPU")

    def _play(self, game: Masking, present: np.ndarray, report: _Report) -> Played:
        def fast() -> Iterator[tuple[Iterable[Batch], slice]]:
            self._require_compiled()
            for view, outputs in self._ensemble.views:
                yield self._fast.of_coalitions(game.rearranged(view), present), outputs

        def check() -> Check:
            images = MaskedImages(game, present[places := check_places(len(present))], self.sample)
            return Check(self.forward, images, places, len(present), self.batch_size, False)

        logits, fallback = self._tried(len(present), True, lambda: self._sum(len(present), fast(), report), check, report)
        if logits is None:
            return Played(self._dense_list(game, present, report), "dense", fallback)
        return Played(logits, "fast", "")

    def _dense_list(self, game: Masking, present: np.ndarray, report: Progress) -> np.ndarray:
        def run(rows: np.ndarray, report: Progress) -> np.ndarray:
            require_finite(logits := self._gathered(len(rows), self._dense(game, rows), report).cpu().numpy())
            return logits

        logits = run(present, report)
        if not self._repeatable:
            ends = np.repeat([[False], [True]], game.n_players, axis=1)
            played = logits[:2] if np.array_equal(present[:2], ends) else run(ends, _Report())
            require_repeated(played, self.logits_of_one(game.present))
            self._repeatable = True
        return logits

    def _tried(
        self, passes: int, checked_anyway: bool, fast: Callable[[], np.ndarray], check: Callable[[], Check], report: _Report
    ) -> tuple[np.ndarray | None, str]:
        """The fast engine's logits, or else the reason why there are none."""
        if self._choice == "dense":
            return None, ""
        reason = self._fallback
        if not reason and self._choice == "auto" and not self._probe.tables_may_pay(passes, self.machine, checked_anyway):
            reason = NO_GAIN if self._probe.convolutions else "no 2-D convolution of the model is visible"
        try:
            if not reason:
                if check().agrees(logits := fast()):
                    return logits, ""
                self._fallback = "the fast engine's logits differed from the unmodified model's"
        except Declined as error:
            reason = str(error)
        except Untraceable as error:
            self._fallback = f"the model cannot be traced ({error})"
        except InputError:
            raise
        except Exception as error:  # a kernel that this device lacks, or calls that hold only for the recorded batch
            if is_out_of_memory(error) or os.environ.get("DEBUG_ENGINE"):
                raise
            self._fallback = f"the fast engine failed ({brief(error)})"
        report.undo()
        if not reason:  # for good, so its memory is given back
            reason = self._fallback
            self._set_budget(self.machine.budget)
        if self._choice == "fast":
            raise advised(f"The fast engine cannot be used: {reason}.", "Use {engine} instead.", engine="auto")
        return None, reason
