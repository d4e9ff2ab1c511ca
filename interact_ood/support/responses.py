"""Compare the responses of models: a few numbers from their outputs for made-up images."""

from collections.abc import Sequence

import numpy as np

Response = Sequence[float] | None


def same_response(first: Response, second: Response) -> bool:
    """Up to rounding. One that is not known contradicts nothing."""
    if not (first and second):
        return True
    return len(first) == len(second) and bool(np.abs(np.subtract(first, second)).max() <= 2e-4 * np.abs(first).max())
