"""What the stored games of one model on one second set come to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...attribution.cues.run import CueRun, SetGames
from ...detection.metrics import auroc, proportion
from ...reports.intervals import Estimate
from .games import auroc_game, flagged_game
from .gaps import Gap, gaps_of
from .split import Gains, Split


@dataclass(frozen=True)
class SetResult:
    """One model on one second set."""

    model: str
    run: CueRun
    games: SetGames

    @property
    def set(self) -> str:
        return self.games.name

    @property
    def id_set(self) -> str:
        return self.run.header.description.dataset

    @property
    def is_shifted(self) -> bool:
        """Whether the second set has new ID images, so that whatever is flagged of it is a false alarm."""
        return self.set in self.run.view.shifted

    @property
    def scores(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of the unedited images of the ID set, and of the second set."""
        unedited = self.games.values[:, -1]
        return unedited[self.games.is_id], unedited[~self.games.is_id]

    @cached_property
    def gaps(self) -> dict[str, Gap]:
        return gaps_of(self.run.cues, self.games)

    def _split(self, rows: np.ndarray) -> Split:
        return Split(rows[None], self.gaps, min(map(len, self.scores)))

    @cached_property
    def of_auroc(self) -> Split:
        return self._split(auroc_game(self.games))

    @cached_property
    def of_flagged(self) -> Split:
        return self._split(flagged_game(self.games, self.run.view.threshold))

    @property
    def main(self) -> Split:
        """The game that answers the user's question about this set."""
        return self.of_flagged if self.is_shifted else self.of_auroc

    @property
    def auroc(self) -> Estimate:
        """The AUROC with the interval that `evaluate` gives it."""
        return auroc(*self.scores)

    @property
    def flagged(self) -> list[Estimate]:
        """The share that is flagged of the ID set, and of the second set."""
        return [proportion(int((side < self.run.view.threshold).sum()), len(side)) for side in self.scores]


def by_set(results: Sequence[SetResult]) -> dict[str, list[SetResult]]:
    gathered: dict[str, list[SetResult]] = {}
    for result in results:
        gathered.setdefault(result.set, []).append(result)
    return gathered


def are_paired(results: Sequence[SetResult]) -> bool:
    """Tell whether several models have the same cues, and the same images in the same groups."""
    first, *others = results
    players = first.run.header.work.players
    return all(
        other.run.header.work.players == players and np.array_equal(other.games.keys, first.games.keys)
        for other in others
    )


def gains_by_set(results: Sequence[SetResult]) -> dict[str, Gains]:
    """Return the gains in AUROC on each OOD set on which several models can be compared."""
    return {
        name: Gains({result.model: result.of_auroc for result in of_set})
        for name, of_set in by_set(results).items()
        if len(of_set) > 1 and are_paired(of_set) and not of_set[0].is_shifted
    }
