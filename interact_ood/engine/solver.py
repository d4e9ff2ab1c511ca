"""The logits of coalitions, by the fastest way that agrees with the unmodified model."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from math import inf
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from ..games.masking import Masking
from ..games.rewards import predicted_class
from ..support.activations import LastActivation, without_last_activation
from ..support.errors import InputError, brief, input_error, is_out_of_memory, require_known, spell
from ..support.evaluation_mode import Evaluation
from ..support.model_outputs import Ensemble, Model, first_logits, logits_of
from ..support.precision import require_float64
from ..support.wrappers import unwrapped_float32
from . import ENGINES
from .check import Check, check_places, require_finite, require_repeated
from .dense import MaskedImages, as_booleans, collect_logits, dense_batches, ordinary_batch
from .fast import FastEngine
from .planning.probe import Probe
from .progress import Progress, Tally, no_progress
from .recording.recorder import Recording
from .tables.cost import machine_for
from .tables.workspace import Workspace

Result = TypeVar("Result")

ALWAYS_CHECKED = 10  # players from which the check in float64 is a small part of the work
_SMALLEST_BUDGET = 1 << 18  # floats
_CHECKED_IMAGES = 256  # of a set, one in so many also goes through the unmodified model
# One thread at a time may use an engine's memory. The locks are kept here, since an engine must survive pickling.
_LOCKS: "WeakKeyDictionary[Engine, threading.RLock]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Played:
    """The logits of some coalitions, and which engine gave them."""

    logits: np.ndarray  # (coalitions, classes)
    engine: str  # "fast" or "dense"
    fallback: str  # why the fast engine was not used although it was allowed


@dataclass(frozen=True)
class Solution(Played):
    """The logits of all coalitions, and those of the checked ones in float64."""

    check_coalitions: np.ndarray
    check_logits: np.ndarray  # NaN if the check was not run, or the model cannot run in float64


def _weights(model: Model) -> list[Tensor]:
    if not isinstance(model, nn.Module):
        return []
    return [*model.parameters(), *model.buffers()]


def _first_pass(model: Model, sample: Tensor) -> tuple[Tensor, LastActivation, Recording]:
    """Return the model's outputs for the sample, with what was seen of that pass."""
    image = sample.clone()
    recording = Recording(image)
    try:
        with LastActivation() as last_activation, recording:
            outputs = first_logits(model, image)
    except InputError as error:
        # The recording may be the cause, as for `swap_tensors`. If it is not, the same error is raised below.
        recording.note_flaw(f"it fails while its calls are recorded: {brief(error.__cause__ or error)}")
    else:
        recording.close(outputs)
        return outputs, last_activation, recording
    recording.close(image)
    with LastActivation() as last_activation:
        outputs = first_logits(model, sample.clone())
    return outputs, last_activation, recording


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
        self.model = unwrapped_float32(model)
        self.max_batch = max_batch
        self._choice = engine
        self._known_repeatable = False

        weights = _weights(self.model)
        like = next((tensor for tensor in weights if tensor.is_floating_point()), sample)
        self.device = like.device
        self.dtype = torch.promote_types(like.dtype, torch.float32)
        self.sample = ordinary_batch(sample.detach().to(self.device, self.dtype)[None])
        require_float64(self.device)

        with Evaluation(self.model, self.device):
            outputs, last_activation, recording = _first_pass(self.model, self.sample)
            self.forward = self.model if raw else without_last_activation(self.model, last_activation, outputs)
            if self.forward is not self.model:
                outputs = last_activation.input.reshape(1, -1)
            self._sample_logits = outputs.to("cpu", self.dtype, copy=True)
        self.n_classes = self._sample_logits.shape[1]
        self._probe = Probe(recording)
        self._recording: Recording | None = recording

        self.machine = machine_for(self.device)
        # Small batches stay in cache, but large weights need enough images to pay for reading them.
        # Beyond twice the usual size, every tensor is fresh memory from the system, which costs more than that saves.
        usual_floats = self.machine.batch_floats
        wanted_floats = sum(tensor.numel() for tensor in weights) // 5
        self._batch_floats = min(max(usual_floats, wanted_floats), 2 * usual_floats)
        budget_bytes = 4 * self.machine.budget if memory is None else int(memory * 2**30)
        self._set_budget(budget_bytes // self.dtype.itemsize)

    def __getstate__(self) -> dict[str, object]:
        """Leave out what cannot be copied or pickled. It is made again on use."""
        return vars(self) | {"_kept_fast": None, "_recording": None}

    def logits_of_one(self, image: np.ndarray) -> np.ndarray:
        """Return the unmodified model's logits of one (C, H, W) image."""
        batch = ordinary_batch(torch.tensor(image[None]).to(self.sample))
        if torch.equal(batch, self.sample):
            return self._sample_logits[0].numpy()
        with Evaluation(self.model, self.device):
            return logits_of(self.forward(batch), 1)[0].to("cpu", self.dtype).numpy()

    def predict(self, image: np.ndarray, game: Masking, of_all: np.ndarray) -> int:
        """Return the class of the whole image. Its logits are those `of_all` players, unless a background is masked."""
        logits = of_all if np.array_equal(image, game.present) else self.logits_of_one(image)
        return int(predicted_class(logits))

    def solve(self, game: Masking, progress: Progress = no_progress, noise_floor: bool = False) -> Solution:
        """Return the logits of all coalitions.

        With `noise_floor`, the check in float64 is run even where it is a large part of the work.
        """
        checked_anyway = noise_floor or game.n_players >= ALWAYS_CHECKED
        return self._guarded(partial(self._solve, game, checked_anyway), progress)

    def play(self, game: Masking, coalitions: np.ndarray, progress: Progress = no_progress) -> Played:
        """Return the logits of some coalitions, given as rows of booleans or as numbers."""
        present = as_booleans(coalitions, game.n_players)
        return self._guarded(partial(self._play, game, present), progress)

    def dense_logits(self, game: Masking, coalitions: np.ndarray) -> np.ndarray:
        """Return the unmodified model's logits of some coalitions, given as rows of booleans or as numbers."""
        present = as_booleans(coalitions, game.n_players)
        return self._guarded(partial(self._play_densely, game, present))

    def of_images(self, images: Tensor, batch_size: int, total: int) -> Tensor | None:
        """Return the fast engine's outputs for one batch of images, or None if it does not take them.

        The batch is part of a set of `total` images, most of whose batches have `batch_size`.
        """
        first_place = min(len(images), _CHECKED_IMAGES) // 2
        places = np.arange(first_place, len(images), _CHECKED_IMAGES)
        check = partial(Check, self.forward, images[places], places, self.batch_size, False)
        attempt = self._guarded(lambda _: self._fast().of_images(images, batch_size, total, check))
        return None if attempt.logits is None else torch.from_numpy(attempt.logits)

    def _set_budget(self, floats: int) -> None:
        block_floats = min(self.machine.block_floats, floats // 16 + 1)
        self.machine = replace(self.machine, budget=floats, block_floats=block_floats)
        self._batch_floats = min(self._batch_floats, floats // 16)
        image_floats = max(self._probe.largest, self.sample.numel())
        fitting_images = max(1, self._batch_floats // image_floats)
        power_of_two = 1 << (fitting_images.bit_length() - 1)
        self.batch_size = min(self.max_batch, self.machine.batch_images, power_of_two)
        self._kept_fast: FastEngine | None = None

    def _ensemble(self) -> Ensemble:
        """Return the model as a mean over views, which is several games on one simpler network. Most have one view."""
        ensemble = getattr(self.model, "ensemble", None)
        blank = np.empty(self.sample.shape[2:])
        if isinstance(ensemble, Ensemble) and all(view(blank).shape == blank.shape for view, _ in ensemble.views):
            return ensemble
        return Ensemble(self.forward, [(np.asarray, slice(None))])

    def _fast(self) -> FastEngine:
        if self._kept_fast is None:
            ensemble = self._ensemble()
            self._kept_fast = FastEngine(
                ensemble,
                recording=self._recording if ensemble.network is self.model else None,
                probe=self._probe,
                workspace=Workspace(self.sample, self.machine),
                batch_size=self.batch_size,
                max_batch=self.max_batch,
                forced=self._choice == "fast",
            )
        return self._kept_fast

    def _guarded(self, work: Callable[[Tally], Result], progress: Progress = no_progress) -> Result:
        """Do the work with the model in evaluation mode, and again in smaller chunks if memory runs out."""
        tally = Tally(progress)
        lock = _LOCKS.setdefault(self, threading.RLock())
        while True:
            try:
                with lock, Evaluation(self.model, self.device), self._fast().workspace.threaded():
                    return work(tally)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if self.machine.budget <= _SMALLEST_BUDGET and self.batch_size == 1:
                    problem = (
                        f"Even the smallest chunks of work do not fit in the memory of {self.device} ({brief(error)})."
                    )
                    raise input_error(problem, "Use a smaller {input_size}, or another {device}.") from None
            # Outside the handler, whose traceback holds the tensors.
            tally.undo()
            self._set_budget(self.machine.budget // 2)
            torch.cuda.empty_cache()

    def _run_densely(self, masking: Masking, coalitions: np.ndarray, tally: Tally) -> np.ndarray:
        images = MaskedImages(masking, coalitions, self.sample)
        batches = dense_batches(self.forward, images, self.batch_size)
        logits = collect_logits(batches, len(coalitions), self.dtype, tally).cpu().numpy()
        require_finite(logits)
        return logits

    def _check(self, masking: Masking, coalitions: np.ndarray, in_float64: bool) -> Check:
        places = check_places(len(coalitions))
        images = MaskedImages(masking, coalitions[places], self.sample)
        return Check(self.forward, images, places, self.batch_size, in_float64)

    def _solve(self, masking: Masking, checked_anyway: bool, tally: Tally) -> Solution:
        coalitions = np.arange(1 << masking.n_players)
        places = check_places(len(coalitions))
        check = cache(partial(self._check, masking, coalitions, in_float64=True))
        if checked_anyway:
            check()  # a model that cannot be explained is refused before the long work

        fallback = ""
        if self._choice != "dense":
            attempt = self._fast().of_subsets(masking, check, checked_anyway, tally)
            if attempt.logits is not None:
                return Solution(attempt.logits, "fast", "", places, check().exact)
            fallback = attempt.reason

        logits = self._run_densely(masking, coalitions, tally)
        check_was_made = check.cache_info().currsize > 0
        if check_was_made:
            check().require_repeatable(logits)
            exact = check().exact
        else:
            if not self._known_repeatable:
                require_repeated(logits, self.logits_of_one(masking.present))
            exact = np.full((len(places), self.n_classes), np.nan)
        self._known_repeatable = True
        return Solution(logits, "dense", fallback, places, exact)

    def _play(self, masking: Masking, present: np.ndarray, tally: Tally) -> Played:
        fallback = ""
        if self._choice != "dense":
            check = partial(self._check, masking, present, in_float64=False)
            attempt = self._fast().of_coalitions(masking, present, check, tally)
            if attempt.logits is not None:
                return Played(attempt.logits, "fast", "")
            fallback = attempt.reason
        return Played(self._play_densely(masking, present, tally), "dense", fallback)

    def _play_densely(self, masking: Masking, present: np.ndarray, tally: Tally) -> np.ndarray:
        logits = self._run_densely(masking, present, tally)
        if not self._known_repeatable:
            none_and_all = np.repeat([[False], [True]], masking.n_players, axis=1)
            if np.array_equal(present[:2], none_and_all):
                end_logits = logits[:2]
            else:
                end_logits = self._run_densely(masking, none_and_all, Tally())
            require_repeated(end_logits, self.logits_of_one(masking.present))
            self._known_repeatable = True
        return logits
