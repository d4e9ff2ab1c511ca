"""The fast engine's attempt at some work: its logits if they agree with the unmodified model, or else the reason."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..games.masking import Masking
from ..support.errors import advised, brief, is_out_of_memory
from ..support.guard import Ensemble
from .audit import record_audited
from .check import CHECKS, PASSES_IN_FLOAT64, Check
from .dense import Batch, MaskedImages, collected, dense_batches
from .executors import NO_GAIN, Declined, Executors
from .probe import Probe
from .program import Program
from .progress import Tally
from .race import Race
from .recording import Recording, Untraceable, record
from .workspace import Workspace

View = Callable[[np.ndarray], np.ndarray]


class Attempt(NamedTuple):
    logits: np.ndarray | None
    reason: str = ""


@dataclass
class Fast:
    """For a model that is the mean over an ensemble's views, which may be just one.

    Attributes:
        recording: Of the ensemble's network on the workspace's sample, if one is at hand.
        forced: Whether to run even where that saves no time, and to raise an error in place of a reason.
    """

    ensemble: Ensemble
    recording: Recording | None
    probe: Probe
    workspace: Workspace
    batch_size: int
    max_batch: int
    forced: bool
    _given_up: str = ""
    _races: dict[int, Race] = field(default_factory=dict)

    @cached_property
    def _executors(self) -> Executors:
        network, sample = self.ensemble.network, self.workspace.like
        recording = self.recording or record(network, sample)
        # The ramp makes the second image differ even from a blank one.
        ramp = torch.linspace(-1, 1, sample.numel(), dtype=sample.dtype, device=sample.device).view(sample.shape)
        two_images = torch.cat([sample, ramp - sample])
        program = Program(recording, sample.device, partial(record_audited, network, two_images))
        return Executors(program, self.workspace, self.batch_size, self.max_batch, self.forced)

    def of_subsets(self, game: Masking, check: Callable[[], Check], checked_anyway: bool, tally: Tally) -> Attempt:
        check_passes = 0 if checked_anyway else PASSES_IN_FLOAT64

        def batches(view: View) -> Iterable[Batch]:
            return self._executors.for_subsets(seen := game.rearranged(view), check_passes).batches(seen)

        def work() -> np.ndarray:
            if not (self.forced or self.workspace.like.is_cpu or self._wins_race(game)):
                raise Declined("the model's own code is quicker on this device")
            return self._mean(batches, 1 << game.n_players, tally)

        return self._attempt(work, 1 << game.n_players, check, check_passes, tally)

    def of_coalitions(self, game: Masking, present: np.ndarray, check: Callable[[], Check], tally: Tally) -> Attempt:
        def batches(view: View) -> Iterable[Batch]:
            return self._executors.of_coalitions(game.rearranged(view), present)

        return self._of_samples(batches, len(present), len(present), check, tally)

    def of_images(self, images: Tensor, batch_size: int, total: int, check: Callable[[], Check]) -> Attempt:
        def batches(view: View) -> Iterable[Batch]:
            return self._executors.of_images(torch.from_numpy(view(images.numpy()).copy()), batch_size, total)

        return self._of_samples(batches, len(images), total, check, Tally())

    def _of_samples(
        self,
        batches: Callable[[View], Iterable[Batch]],
        count: int,
        total: int,
        check: Callable[[], Check],
        tally: Tally,
    ) -> Attempt:
        if not self.workspace.compiled:
            return self._declined("it takes sampled games and sets of images only in float32 on the CPU")
        return self._attempt(partial(self._mean, batches, count, tally), total, check, CHECKS, tally)

    def _mean(self, batches: Callable[[View], Iterable[Batch]], count: int, tally: Tally) -> np.ndarray:
        share, total = 1 / len(self.ensemble.views), self.workspace.like.new_zeros(())
        for view, outputs in self.ensemble.views:
            some = ((places, logits[:, outputs]) for places, logits in batches(view))
            total = collected(some, count, total.dtype, lambda done: tally(done * share)).add_(total)
        return total.mul_(share).cpu().numpy()

    def _wins_race(self, game: Masking) -> bool:
        """On one view. Several take turns with their plans, so that none is reused."""
        count, sample, n_views = 1 << game.n_players, self.workspace.like, len(self.ensemble.views)
        if count not in self._races:
            images = MaskedImages(game, np.arange(count), sample)
            dense = partial(dense_batches, self.ensemble.network, images, self.batch_size)
            planning = self.probe.convolutions / n_views * self.workspace.machine.set_up
            self._races[count] = Race(dense, count, planning, sample.device)
        return self._races[count].fast_wins(
            game.players.tobytes() if n_views == 1 else None,
            lambda: self._executors.for_subsets(game, anew=True),
            lambda: self._executors.for_subsets(game).batches(game),
        )

    def _attempt(
        self,
        work: Callable[[], np.ndarray],
        passes: int,
        check: Callable[[], Check],
        check_passes: int,
        tally: Tally,
    ) -> Attempt:
        if self._given_up:
            return self._declined(self._given_up)
        if not (self.forced or self.probe.tables_may_pay(passes, check_passes, self.workspace.machine)):
            return Attempt(None, NO_GAIN if self.probe.convolutions else "no 2-D convolution of the model is visible")
        try:
            logits = work()
        except Declined as reason:
            tally.undo()
            return self._declined(str(reason))
        except Untraceable as reason:
            self._given_up = f"the model cannot be followed ({reason})"
        except Exception as error:  # a kernel that this device lacks, or calls that hold only for the recorded batch
            if is_out_of_memory(error):
                raise
            self._given_up = f"the fast engine failed ({brief(error)})"
        else:
            if check().agrees(logits):
                return Attempt(logits)
            self._given_up = (
                "the fast engine's logits differed from the unmodified model's, as they do if that is random"
            )
        tally.undo()
        vars(self).pop("_executors", None)
        self.workspace.release()
        return self._declined(self._given_up)

    def _declined(self, reason: str) -> Attempt:
        if self.forced:
            raise advised(f"The fast engine cannot be used: {reason}.", "Use {engine} instead.", engine="auto")
        return Attempt(None, reason)
