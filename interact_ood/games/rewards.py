"""Rewards and OOD scores: functions of logits (..., classes) and a class. Higher is more in-distribution."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..support.errors import NotLogitsError, input_error, require_known, spell


def _log_sum_exp(logits: np.ndarray) -> np.ndarray:
    peak = logits.max(axis=-1)
    shifted = logits - peak[..., None]
    return peak + np.log(np.exp(shifted, out=shifted).sum(axis=-1))


# Of logits z and class y. The log-odds, log(p / (1 - p)), is taken from the logits because probabilities saturate.
REWARDS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "log-odds": lambda z, y: z[..., y] - _log_sum_exp(np.delete(z, y, axis=-1)),
    "logit": lambda z, y: z[..., y],
    "centred-logit": lambda z, y: z[..., y] - z.mean(axis=-1),
    "probability": lambda z, y: np.exp(z[..., y] - _log_sum_exp(z)),
    "energy": lambda z, y: _log_sum_exp(z),
    "max-logit": lambda z, y: z.max(axis=-1),
    "msp": lambda z, y: np.exp(z.max(axis=-1) - _log_sum_exp(z)),
    "sigmoid": lambda z, y: np.exp(-np.logaddexp(0, -z[..., y])),
    "centred-energy": lambda z, y: _log_sum_exp(z) - z.mean(axis=-1),
    "centred-max-logit": lambda z, y: z.max(axis=-1) - z.mean(axis=-1),
}
OOD_SCORES = ("energy", "max-logit", "msp", "centred-energy", "centred-max-logit")  # these ignore the class

# With a lone logit against 0, these would rank the images by class 1 alone.
_FOR_ONE_LOGIT = {"energy": "centred-energy", "max-logit": "centred-max-logit"}
# Where each class has a sigmoid of its own, its logit is its log-odds.
_FOR_MULTI_LABEL = {"log-odds": "logit", "probability": "sigmoid", "msp": "max-logit"}

_TELLING = 16  # outputs, of which some would be negative if they were logits
_BLOCK = 1 << 20  # logits converted to float64 at a time


@dataclass(frozen=True)
class LogitKind:
    """What must be known of a game's logits to derive another reward from them.

    Attributes:
        multi_label: Whether each class has a sigmoid of its own.
        unavailable: The rewards that a game would read from other outputs of the same model.
    """

    multi_label: bool = False
    unavailable: tuple[str, ...] = ()


ORDINARY_LOGITS = LogitKind()


def ignores_class(reward: str) -> bool:
    """Tell whether a reward is the same for every class. A name that is not among `REWARDS` is a score's."""
    return reward in OOD_SCORES or reward not in REWARDS


def reward_for_head(reward: str, n_outputs: int, multi_label: bool) -> str:
    """Return the reward that means for this head what `reward` means for a softmax over several logits."""
    if n_outputs == 1:
        return _FOR_ONE_LOGIT.get(reward, reward)
    return _FOR_MULTI_LABEL.get(reward, reward) if multi_label else reward


def reward_words(reward: str, target: int) -> str:
    return f"{reward} of class {target}" if reward in REWARDS else f"score {reward}"


def class_count(n_outputs: int) -> int:
    """Return the number of classes. As in binary cross-entropy, a lone logit is class 1's, against 0 for class 0."""
    return max(2, n_outputs)


def predicted_class(logits: np.ndarray) -> np.ndarray:
    if logits.shape[-1] == 1:
        return (logits[..., 0] > 0).astype(int)
    return logits.argmax(axis=-1)


def warn_of_lone_output(n_outputs: int, reward: str) -> None:
    if n_outputs == 1 and reward != "logit":
        warnings.warn(
            "The model has one output, which is read as the logit of class 1 against class 0. If it is a score, "
            f"explain it with {spell('reward', 'logit')}.",
            stacklevel=4,
        )


def check_class(target: int, n_outputs: int) -> None:
    count = class_count(n_outputs)
    if not 0 <= target < count:
        problem = f"There is no class {target}: the model's classes are 0 to {count - 1}."
        raise input_error(problem, "Give one of those as {target}.")


def reward_values(logits: np.ndarray, reward: str, target: int) -> np.ndarray:
    """Return the float64 reward of each row of logits. The reward "logit" of a lone output is that output."""
    require_known("reward", reward, REWARDS)
    n_rows, n_classes = logits.shape
    check_class(target, n_classes)
    if n_classes == 1 and reward == "logit":
        target = 1
    if n_classes == 1 and reward == "sigmoid":
        reward = "probability"
    values = np.empty(n_rows)
    step = max(1, _BLOCK // n_classes)
    for start in range(0, n_rows, step):
        block = logits[start : start + step].astype(np.float64, copy=False)
        if n_classes == 1:
            block = np.pad(block, ((0, 0), (1, 0)))
        values[start : start + step] = REWARDS[reward](block, target)
    return values


def _add_up_to_a_whole(outputs: np.ndarray) -> bool:
    """Tell whether the rows are shares of 1, or percentages."""
    sums = outputs.sum(axis=1)
    return outputs.min() >= 0 and any(np.allclose(sums, whole, rtol=1e-3) for whole in (1, 100))


def check_outputs(outputs: np.ndarray, reward: str, signed: bool = False) -> None:
    """Refuse outputs whose values show that they are no logits. A final activation can hide, as in a scripted model.

    One image's logits can all be positive by chance. `signed` says that the model gives negative ones elsewhere.
    """
    rows = outputs[:: 1 + len(outputs) // 256].astype(np.float64)
    is_lone = rows.shape[1] == 1
    if is_lone and reward in _FOR_ONE_LOGIT:
        raise NotLogitsError(
            f"With one logit, the {reward} ranks the images by class 1 alone. "
            f"Use {spell('reward', _FOR_ONE_LOGIT[reward])}."
        )
    if reward == "logit":
        return
    if is_lone and not 0 <= rows.min() <= rows.max() <= 1:
        return
    if not is_lone and _add_up_to_a_whole(rows):
        raise NotLogitsError(
            "The model's outputs are positive and add up to a whole, so they are probabilities, and the logits behind "
            f"them cannot be read. Take its softmax out, or explain an output with {spell('reward', 'logit')}."
        )
    is_telling = rows.size >= _TELLING and np.ptp(rows, axis=0).any()
    if is_telling and not signed and rows.min() >= 0:
        warnings.warn(
            "None of the model's outputs is negative, as after a ReLU or a softplus, and they are read as logits. "
            "If it ends in an activation, take that out, or explain the output itself with "
            f"{spell('reward', 'logit')}.",
            stacklevel=2,
        )
    elif reward in ("energy", "max-logit") and np.abs(_log_sum_exp(rows)).max() < 1e-4:
        raise NotLogitsError(
            f"The model's outputs are log-probabilities, which have no {reward}: take its log-softmax out."
        )
