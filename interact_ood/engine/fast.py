"""The fast engine's attempt at some work: its logits if they agree with the unmodified model, or else the reason."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..games.masking import Masking
from ..support.errors import brief, input_error, is_out_of_memory
from ..support.model_outputs import Ensemble
from .check import CHECKS, PASSES_IN_FLOAT64, Check
from .dense import Batch, MaskedImages, collect_logits, dense_batches
from .planning.probe import Probe
from .planning.program import Program
from .progress import Tally
from .recording.audit import record_audited
from .recording.calls import Untraceable
from .recording.recorder import Recording, record
from .running.executors import NO_GAIN, Declined, Executors
from .running.race import Race
from .tables.workspace import Workspace

View = Callable[[np.ndarray], np.ndarray]  # rearranges the pixels of an image
BatchesOfView = Callable[[View], Iterable[Batch]]
MakeCheck = Callable[[], Check]

_DISAGREED = "the fast engine's logits differed from the unmodified model's, as they do if that is random"


class Attempt(NamedTuple):
    logits: np.ndarray | None
    reason: str = ""  # why there are none


@dataclass
class FastEngine:
    """The fast engine for a model that is the mean over an ensemble's views, which may be just one.

    Attributes:
        recording: A pass of the ensemble's network on the workspace's sample, if one is at hand.
        forced: Whether to run even where that saves no time, and to raise an error in place of a reason.
    """

    ensemble: Ensemble
    recording: Recording | None
    probe: Probe
    workspace: Workspace
    batch_size: int
    max_batch: int
    forced: bool
    _given_up: str = ""  # why no further attempt is made
    _races: dict[int, Race] = field(default_factory=dict)  # by the number of coalitions
    _kept_executors: Executors | None = None

    def of_subsets(self, masking: Masking, check: MakeCheck, checked_anyway: bool, tally: Tally) -> Attempt:
        """Try all coalitions. A check that is made anyway does not count against the time saved."""
        check_passes = 0 if checked_anyway else PASSES_IN_FLOAT64
        count = 1 << masking.n_players

        def batches(view: View) -> Iterable[Batch]:
            rearranged = masking.rearranged(view)
            return self._executors().for_subsets(rearranged, check_passes).batches(rearranged)

        def work() -> np.ndarray:
            if not (self.forced or self.workspace.like.is_cpu or self._wins_race(masking)):
                raise Declined("the model's own code is quicker on this device")
            return self._mean_over_views(batches, count, tally)

        return self._attempt(work, count, check, check_passes, tally)

    def of_coalitions(self, masking: Masking, present: np.ndarray, check: MakeCheck, tally: Tally) -> Attempt:
        """Try a list of coalitions, given as rows of booleans."""

        def batches(view: View) -> Iterable[Batch]:
            return self._executors().of_coalitions(masking.rearranged(view), present)

        return self._of_samples(batches, len(present), len(present), check, tally)

    def of_images(self, images: Tensor, batch_size: int, total: int, check: MakeCheck) -> Attempt:
        """Try one batch of a set of `total` images."""

        def batches(view: View) -> Iterable[Batch]:
            rearranged = torch.from_numpy(view(images.numpy()).copy())
            return self._executors().of_images(rearranged, batch_size, total)

        return self._of_samples(batches, len(images), total, check, Tally())

    def _executors(self) -> Executors:
        if self._kept_executors is None:
            program = self._make_program()
            self._kept_executors = Executors(program, self.workspace, self.batch_size, self.max_batch, self.forced)
        return self._kept_executors

    def _make_program(self) -> Program:
        network = self.ensemble.network
        sample = self.workspace.like
        recording = self.recording or record(network, sample)
        # The ramp makes the second image differ even from a blank one.
        ramp = torch.linspace(-1, 1, sample.numel(), dtype=sample.dtype, device=sample.device).view(sample.shape)
        two_images = torch.cat([sample, ramp - sample])
        program = Program(recording, sample.device, partial(record_audited, network, two_images))
        if self.workspace.compiled:
            program.estimate_zeros(sample)
        return program

    def _of_samples(self, batches: BatchesOfView, count: int, total: int, check: MakeCheck, tally: Tally) -> Attempt:
        if not self.workspace.compiled:
            return self._decline("it takes sampled games and sets of images only in float32 on the CPU")
        work = partial(self._mean_over_views, batches, count, tally)
        return self._attempt(work, total, check, CHECKS, tally)

    def _mean_over_views(self, batches: BatchesOfView, count: int, tally: Tally) -> np.ndarray:
        share = 1 / len(self.ensemble.views)
        total = self.workspace.like.new_zeros(())
        for view, outputs in self.ensemble.views:
            wanted = ((places, logits[:, outputs]) for places, logits in batches(view))
            total = collect_logits(wanted, count, total.dtype, lambda done: tally(done * share)).add_(total)
        return total.mul_(share).cpu().numpy()

    def _wins_race(self, masking: Masking) -> bool:
        """Return whether the fast engine is the quicker on one view."""
        count = 1 << masking.n_players
        sample = self.workspace.like
        n_views = len(self.ensemble.views)
        if count not in self._races:
            images = MaskedImages(masking, np.arange(count), sample)
            dense = partial(dense_batches, self.ensemble.network, images, self.batch_size)
            planning = self.probe.convolutions / n_views * self.workspace.machine.set_up
            self._races[count] = Race(dense, count, planning, sample.device)
        # Several views take turns with their plans, so that none is reused.
        players = masking.players.tobytes() if n_views == 1 else None
        return self._races[count].fast_wins(
            players,
            plan=lambda: self._executors().for_subsets(masking, anew=True),
            fast=lambda: self._executors().for_subsets(masking).batches(masking),
        )

    def _attempt(
        self, work: Callable[[], np.ndarray], passes: int, check: MakeCheck, check_passes: int, tally: Tally
    ) -> Attempt:
        if self._given_up:
            return self._decline(self._given_up)
        if not self.forced and not self.probe.tables_may_pay(passes, check_passes, self.workspace.machine):
            return Attempt(None, NO_GAIN if self.probe.convolutions else "no 2-D convolution of the model is visible")
        try:
            logits = work()
        except Declined as reason:
            tally.undo()
            return self._decline(str(reason))
        except Untraceable as reason:
            self._given_up = f"the model cannot be followed ({reason})"
        except Exception as error:  # a kernel that this device lacks, or calls that hold only for the recorded batch
            if is_out_of_memory(error):
                raise
            self._given_up = f"the fast engine failed ({brief(error)})"
        else:
            if check().agrees(logits):
                return Attempt(logits)
            self._given_up = _DISAGREED
        tally.undo()
        self._kept_executors = None
        self.workspace.release()
        return self._decline(self._given_up)

    def _decline(self, reason: str) -> Attempt:
        if self.forced:
            raise input_error(f"The fast engine cannot be used: {reason}.", "Use {engine} instead.", engine="auto")
        return Attempt(None, reason)
