"""What `why` has found, as the text, the figure and the page all need it."""

from dataclasses import dataclass

import numpy as np

from .cases import Case


@dataclass(frozen=True, eq=False)
class Examination:
    """The cases, among the scores of all images.

    Attributes:
        by_set: The scores of each set, the ID set's first.
        score_name: What those numbers are, in words.
        masked_by: The baseline, in words.
    """

    cases: list[Case]
    by_set: dict[str, np.ndarray]
    threshold: float
    score_name: str
    masked_by: str

    @property
    def inside(self) -> np.ndarray:
        """The scores of the ID images."""
        return next(iter(self.by_set.values()))

    @property
    def number_format(self) -> str:
        """A format with three digits of the ID scores' spread, which for some scores is tiny beside their size."""
        low, high = np.quantile(self.inside, [0.1, 0.9])
        spread = float(high - low) or float(np.abs(self.inside).max()) or 1
        decimals = max(0, 2 - int(np.floor(np.log10(spread))))
        return f".{decimals}f"

    def score_text(self, score: float | None) -> str:
        return format(score, self.number_format)
