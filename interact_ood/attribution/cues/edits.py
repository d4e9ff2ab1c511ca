"""The perturbation whose players are cues."""

from collections.abc import Sequence

import numpy as np

from ..perturbation import Perturbation
from .cue import Cue, Range, edited
from .matching import is_moved
from .pixels import PixelSpace


class CueEdits(Perturbation):
    """One image, in which each absent cue takes the value that the matching of its group has given it.

    Many coalitions share a version of the image, since a cue is often matched by editing only the other side.

    Args:
        plan: This image's row of each array of `plan_edits`.

    Attributes:
        versions: (V, C, H, W): the distinct versions of the image, in pixels. The first is the image itself.
        version_of: The version of each coalition.
    """

    def __init__(
        self, image: np.ndarray, cues: Sequence[Cue], plan: Sequence[np.ndarray], pixel_range: Range, space: PixelSpace
    ) -> None:
        self.n_players = len(cues)
        self.versions = image[None]
        self.version_of = np.zeros(1, np.intp)
        self._space = space
        for cue, wanted in zip(cues, plan, strict=True):
            when_absent = self._add_versions(cue, wanted, pixel_range)
            self.version_of = np.concatenate([when_absent, self.version_of])

    def _add_versions(self, cue: Cue, wanted: np.ndarray, pixel_range: Range) -> np.ndarray:
        """Edit one more cue in each coalition so far, and return the versions that this gives them."""
        result = self.version_of.copy()
        steps = np.rint(wanted.reshape(len(wanted), -1) / cue.tolerance).tolist()
        first_with_edit: dict[tuple[float, ...], int] = {}
        for coalition in np.flatnonzero(is_moved(wanted)).tolist():
            edit = (self.version_of[coalition], *steps[coalition])
            if edit in first_with_edit:
                result[coalition] = result[first_with_edit[edit]]
            else:
                result[coalition] = len(self.versions) + len(first_with_edit)
                first_with_edit[edit] = coalition
        if first_with_edit:
            firsts = list(first_with_edit.values())
            new_versions = edited(cue, self.versions[self.version_of[firsts]], wanted[firsts], pixel_range)
            self.versions = np.concatenate([self.versions, new_versions])
        return result

    def inputs(self, coalitions: np.ndarray) -> np.ndarray:
        numbers = coalitions @ (1 << np.arange(self.n_players))
        return self._space.inputs(self.versions[self.version_of[numbers]])

    def distinct_inputs(self) -> tuple[np.ndarray, np.ndarray]:
        return self._space.inputs(self.versions), self.version_of
