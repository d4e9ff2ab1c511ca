"""Solve many small games at once. One of them alone would not fill a batch."""

from collections.abc import Iterable

import numpy as np

from ..detection.rows import batch_size_for
from .perturbation import Perturbation
from .reward import Reward

_FEWEST_IN_A_BATCH = 16  # with which the fast engine pays for reading its weights


def values_of_games(reward: Reward, perturbations: Iterable[Perturbation], total: int) -> np.ndarray:
    """Return the (games, 2^n) scores of all coalitions. A perturbation is dropped once its inputs have been taken.

    `total` is about how many inputs the reward gets in all calls together, which decides whether planning pays.
    """
    sample = reward.engine.sample
    batch_size = max(_FEWEST_IN_A_BATCH, 4 * batch_size_for(sample.shape[1:], sample.is_cuda))
    waiting: list[np.ndarray] = []
    outputs = []
    places = []
    n_inputs = 0

    def run_waiting() -> None:
        outputs.append(reward.outputs_of_batch(np.stack(waiting), batch_size, total))
        waiting.clear()

    for perturbation in perturbations:
        inputs, input_of_coalition = perturbation.distinct_inputs()
        places.append(n_inputs + input_of_coalition)
        n_inputs += len(inputs)
        for model_input in inputs:
            waiting.append(model_input)
            if len(waiting) == batch_size:
                run_waiting()
    if waiting:
        run_waiting()
    return reward.of_outputs(np.concatenate(outputs), target=0)[np.array(places)]
