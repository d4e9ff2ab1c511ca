"""Compare the responses of models: a few numbers from their outputs for made-up images."""

from collections.abc import Sequence

import numpy as np

Response = Sequence[float] | None

_ROUNDING = 2e-4  # of a response's largest number


def same_response(first: Response, second: Response) -> bool:
    """Return whether two responses agree up to rounding. One that is not known contradicts nothing."""
    if not first or not second:
        return True
    if len(first) != len(second):
        return False
    difference = np.abs(np.subtract(first, second)).max()
    return bool(difference <= _ROUNDING * np.abs(first).max())
