"""The forms in which a user can give a score: a name, `file.py:name`, a `Score`, a function or a detector."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..games.rewards import REWARDS
from ..models.classifier import Classifier
from ..support.errors import InputError, spell, unknown_name_error
from ..support.user_code import import_named
from . import FITTED_SCORES, SCORES
from .named import gen_score
from .score import BoundScore, Score, name_of

ScoreLike = str | Score | Callable[[Tensor], Any]

# Of the table of every image's scores.
_OTHER_COLUMNS = ("model", "set", "index", "name", "label", "label_name", "predicted", "predicted_name", "group")
_TAKEN_NAMES = (*SCORES, *REWARDS, *_OTHER_COLUMNS)


def is_detector(score: object) -> bool:
    """Tell whether it is a detector of pytorch-ood, without the second that it takes to import that."""
    ancestors = [(kind.__module__, kind.__name__) for kind in type(score).__mro__]
    return ("pytorch_ood.api", "Detector") in ancestors


def _imported_score(reference: str) -> ScoreLike:
    with import_named(reference, "a Score, a function of images or a pytorch-ood detector") as score:
        if isinstance(score, type):
            raise TypeError("it is a class")
        if not callable(score):
            raise TypeError(f"it is {repr(score)[:60]}")
    if is_detector(score):
        return score
    variable_name = reference.rpartition(":")[2]
    if not isinstance(score, Score):
        return Score(score, name=variable_name)
    has_own_name = score.name != name_of(score.function)
    return score if has_own_name else replace(score, name=variable_name)


def resolve_score(score: Any, setting: str = "score", also: Sequence[str] = ()) -> Any:
    """Check a score, and import it if it is given as `file.py:name`. `also` are other names that the setting takes."""
    if isinstance(score, str):
        if ":" in score:
            return _imported_score(score)
        names = list(dict.fromkeys([*also, *SCORES]))
        if score not in names:
            raise unknown_name_error(
                setting, score, names, f"Choose from: {', '.join(names)}; or name your own as file.py:name."
            )
    elif isinstance(score, type) or not callable(score):
        kind = f"the class {score.__name__}" if isinstance(score, type) else f"a {type(score).__name__}"
        allowed = "a name, a Score, a function of images or a pytorch-ood detector"
        raise InputError(f"{spell(setting)} takes {allowed}, not {kind}.", setting=setting)
    return score


def resolve_scores(scores: ScoreLike | Sequence[ScoreLike]) -> list[ScoreLike]:
    """Resolve one score or several, and drop repeats."""
    candidates = scores if isinstance(scores, list | tuple) else [scores]
    distinct = {score if isinstance(score, str) else id(score): score for score in candidates}
    return [resolve_score(score) for score in distinct.values()]


def may_need_training(score: Any, model: Classifier) -> bool:
    if isinstance(score, str):
        name = model.score if score == "own" else score
        return name in FITTED_SCORES
    return is_detector(score) and score.requires_fit


def users_score(score: Score | Callable[[Tensor], Any]) -> BoundScore:
    """Make a user's `Score` or function ready, under a name that no built-in score has."""
    if not isinstance(score, Score):
        score = Score(score)
    name = f"{score.name} (yours)" if score.name in _TAKEN_NAMES else score.name
    return BoundScore(score.function, score.of, score.higher, name, score.fitted_on)


def score_of_stored_logits(
    requested: ScoreLike, multi_label: bool
) -> tuple[str, Callable[[np.ndarray], np.ndarray] | None]:
    """Return a score's name, and its function of an array of logits.

    The function is None if the score needs more than logits, and for the scores that are rewards too.
    """
    score = resolve_score(requested)
    if isinstance(score, str):
        if score != "gen":
            return score, None
        bound = gen_score(multi_label)
    elif is_detector(score):
        from .foreign import score_of_logits_alone

        bound = users_score(score_of_logits_alone(score) or score)
    else:
        bound = users_score(score)
    if bound.of != "logits":
        return bound.name, None
    return bound.name, partial(bound.of_rows, like=torch.empty(0))
