"""An exact or a sampled result under another reward or class, from the logits that it holds."""

from dataclasses import Field, replace
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from ..games.rewards import REWARDS, LogitKind, check_outputs, reward_for_head, reward_values
from ..support.errors import InputError, NotLogitsError, input_error, spell


class Rewarded(Protocol):
    """The fields that both kinds of result have for their reward."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def logits(self) -> np.ndarray | None: ...

    @property
    def logit_kind(self) -> LogitKind: ...

    @property
    def reward(self) -> str: ...

    @property
    def target(self) -> int: ...


SameResult = TypeVar("SameResult", bound=Rewarded)


def reward_of_class(result: Rewarded) -> str:
    """Return the reward in words, with its class unless it is a score."""
    if result.reward in REWARDS:
        return f"{result.reward} for class {result.target}"
    return result.reward


def rescored(result: SameResult, reward: str, target: int | None) -> SameResult:
    """Return what a new game with this reward and class would give, or refuse if the logits cannot tell."""
    if reward != result.reward and result.reward in REWARDS:
        reward = _name_in_new_game(result, reward)
    return under_reward(result, reward, result.target if target is None else target)


def _name_in_new_game(result: Rewarded, reward: str) -> str:
    """Return the reward that a new game would compute when asked for `reward`, if the result's logits can give it."""
    if reward in result.logit_kind.unavailable:
        raise NotLogitsError(
            f"This model's {reward} is read from other outputs than its {result.reward}, and the game kept only those. "
            f"Compute it again with {spell('reward', reward)}.",
            setting="reward",
        )
    n_outputs = 2 if result.logits is None else result.logits.shape[1]  # a compact run does not tell
    return reward_for_head(reward, n_outputs, result.logit_kind.multi_label)


def under_reward(result: SameResult, reward: str, target: int) -> SameResult:
    """Apply the formula of this name to logits that are known to be the ones that it reads."""
    if reward == result.reward and target == result.target:
        return result
    if result.reward not in REWARDS:
        if reward == result.reward:
            return replace(result, target=target)
        problem = f"This game kept the score {result.reward}, and not the logits that another reward needs."
        raise input_error(problem, "Compute it again with that {reward}.")
    if result.logits is None:
        raise InputError(
            f"This run is compact: it kept the {result.reward} of its classes, not the logits that another "
            f"reward or class needs. Compute it again without {spell('compact')}.",
            setting="compact",
        )
    check_outputs(result.logits, reward, signed=result.reward != "logit")  # any other was checked when it was computed
    return replace(result, values=reward_values(result.logits, reward, target), reward=reward, target=target)
