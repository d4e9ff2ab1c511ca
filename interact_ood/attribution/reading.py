"""How a game's rewards are read from a model: from its logits, or by a score."""

from dataclasses import replace
from functools import cached_property, partial
from inspect import ismethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..datasets.image_set import NO_LABEL
from ..detection.binding import loaded
from ..detection.score import BoundScore
from ..engine.response import made_up_images
from ..engine.solver import Engine, Played, Solution
from ..games.masking import Masking
from ..games.rewards import (
    OOD_SCORES,
    REWARDS,
    LogitKind,
    check_outputs,
    predicted_class,
    reward_for_head,
    reward_values,
)
from ..models.classifier import Classifier, Features
from ..support.activations import LastActivation, is_multi_label, require_no_hidden_sigmoid
from ..support.errors import InputError, NotFiniteError
from ..support.guard import Evaluation, Model, first_logits, without_wrappers
from .explanation import Explanation
from .sampled import SampledExplanation

Reward = str | BoundScore

_SCORE_ROUNDING = 1e-5  # of its size: by so much a GPU may change a score from call to call


def loaded_reward(reward: Any) -> Any:
    return loaded(reward, "reward", list(REWARDS))


def is_of_logits(reward: Any) -> bool:
    """Whether it is one of the `REWARDS`, which can be had again from stored logits."""
    return isinstance(reward, str) and reward in REWARDS


def logits_read(model: Classifier, reward: Reward) -> str:
    """The logit function behind a game's logits. An OOD score reads the one that the model detects by."""
    return model.scoring_function if isinstance(reward, str) and reward in OOD_SCORES else model.logit_function


class _OtherLogits(nn.Module):
    def __init__(self, model: Classifier, name: str) -> None:
        super().__init__()
        self.model, self.name = model, name

    def forward(self, images: Tensor) -> Any:
        return self.model(images, self.name)


def _scores_as_outputs(score: BoundScore, images: Tensor) -> Tensor:
    return torch.from_numpy(score(images)).to(images)[:, None]


def _other_source(model: Any, reward: Reward) -> Model | None:
    """What gives the rows that the reward reads. None if the model's plain outputs are those."""
    if isinstance(reward, BoundScore) and reward.of == "images":
        return partial(_scores_as_outputs, reward)
    if not isinstance(model, Classifier):
        return None
    if isinstance(reward, BoundScore) and reward.of == "features":
        return None if model.is_backbone else Features(model)
    logits = logits_read(model, reward) if isinstance(reward, str) else reward.logits
    return None if logits in ("", model.logit_function) else _OtherLogits(model, logits)


def _behind_wrappers(model: Any) -> Any:
    is_forward = ismethod(model) and model.__name__ == "forward"
    return without_wrappers(model.__self__ if is_forward else model)


class Reading:
    """Its `engine` gives a row for each coalition: logits, features, or a score of images. `values` reads those.

    The other arguments are those of an `Engine`.
    """

    def __init__(self, model: Any, sample: Tensor, reward: Reward, engine: str, memory: float | None) -> None:
        self.score = None if isinstance(reward, str) else reward
        self.name = reward if isinstance(reward, str) else reward.name
        built = partial(Engine, engine=engine, memory=memory)
        inner = _behind_wrappers(model)
        headless = self.score is not None and isinstance(inner, Classifier) and inner.is_backbone
        # This one gives the prediction, if there is one.
        self.plain = built(Features(inner) if headless else model, sample, raw=headless or reward == "logit")
        self.n_classes = 0 if headless else self.plain.n_classes
        self.engine = self.plain
        reads_logits = self.score is None or self.score.of == "logits"
        source = _other_source(inner, reward)
        if source is not None:
            self.engine = built(source, self.plain.sample[0], raw=not reads_logits)
        if reads_logits and reward != "logit":
            self._require_logits()
        if self.score is not None:
            self._require_repeatable(self.score)
        self.multi_label = self.score is None and is_multi_label(inner, self.engine.forward, self.n_classes)
        if self.score is None:
            self.name = reward_for_head(self.name, self.n_classes, self.multi_label)
        self.logit_kind = LogitKind(self.multi_label, self._unavailable(inner, reward))

    def _unavailable(self, model: Any, reward: Reward) -> tuple[str, ...]:
        """Return the rewards that read other outputs of the model than this one does."""
        if self.score is not None:
            return ()
        others = set()
        if isinstance(model, Classifier):
            others |= {name for name in REWARDS if logits_read(model, name) != logits_read(model, reward)}
        if self.engine.forward is not self.engine.model:  # a final activation is left out
            others.add("logit")
        elif reward == "logit" and self._ends_in_activation():
            others |= REWARDS.keys() - {"logit"}
        return tuple(sorted(others))

    def _ends_in_activation(self) -> bool:
        """Tell whether the model ends in an activation other than a log-softmax, which changes no probability."""
        engine = self.engine
        outputs = engine.logits_of_one(engine.sample[0].cpu().numpy())
        if outputs.max() > 1 or outputs.min() < 0 < outputs.max():  # no activation gives these, which saves a pass
            return False
        with Evaluation(engine.model, engine.device), LastActivation() as seen:
            last = first_logits(engine.model, engine.sample.clone())
        return seen.gave(last) and seen.name != "log-softmax"

    def _require_repeatable(self, score: BoundScore) -> None:
        """Refuse a random score, for which the engine would blame the model."""
        engine = self.engine
        if score.of == "images":
            images = made_up_images(2, *engine.sample.shape[1:]).to(engine.sample)
            with Evaluation(score, engine.device):
                first, second = (score(images.clone()) for _ in range(2))
        else:
            rows = engine.logits_of_one(engine.sample[0].cpu().numpy())[None]
            first, second = (self._scores(rows) for _ in range(2))
        if not np.allclose(first, second, rtol=_SCORE_ROUNDING, atol=0, equal_nan=True):
            raise InputError(
                f"The score {score.name} is random: it gives other numbers for the same image, as Monte Carlo dropout "
                "does, so its interactions would be noise. Explain a score that repeats itself, such as energy.",
                setting="reward",
            )

    def _require_logits(self) -> None:
        engine = self.engine
        outputs = engine.logits_of_one(engine.sample[0].cpu().numpy())
        if outputs.min() >= 0 and outputs.max() <= 1:
            with Evaluation(engine.model, engine.device):
                require_no_hidden_sigmoid(engine.forward, made_up_images(2, *engine.sample.shape[1:]).to(engine.sample))

    def values(self, rows: np.ndarray, target: int) -> np.ndarray:
        if self.score is None:
            check_outputs(rows, self.name, rows.min() < 0 or self._signed)
            return reward_values(rows, self.name, target)
        if self.score.of == "logits":
            formula = reward_for_head(self.score.formula or "log-odds", rows.shape[1], multi_label=False)
            check_outputs(rows, formula, rows.min() < 0 or self._signed)
        if not np.isfinite(values := self._scores(rows)).all():
            raise NotFiniteError(f"The score {self.name} is NaN or infinite for some coalitions. Try another baseline.")
        return values

    def _made_up_rows(self) -> np.ndarray:
        images = made_up_images(4, *self.engine.sample.shape[1:]).numpy()
        return np.stack([self.engine.logits_of_one(image) for image in images])

    @cached_property
    def _signed(self) -> bool:
        return self.name == "logit" or bool(self._made_up_rows().min() < 0)

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        assert self.score is not None
        if self.score.of == "images" or not np.isfinite(rows).all():
            return rows[:, 0].astype(np.float64)
        with Evaluation(self.score, self.engine.device):
            return self.score.of_rows(rows, self.engine.sample)

    def predict(self, image: np.ndarray, game: Masking | None = None, of_all: np.ndarray | None = None) -> int:
        """The class of the whole image, or -1 without a classifier. `of_all` is the row of the full coalition."""
        if not self.n_classes:
            return NO_LABEL
        if game is not None and of_all is not None and self.engine is self.plain:
            return self.engine.predict(image, game, of_all)
        return int(predicted_class(self.plain.logits_of_one(image)))

    @cached_property
    def score_response(self) -> list[float] | None:
        """Tells one score from another by what it does."""
        found = self._scores(self._made_up_rows())
        return found.tolist() if np.isfinite(found).all() else None

    def exact(
        self, solution: Solution, players: np.ndarray, picture: np.ndarray, target: int, predicted: int
    ) -> Explanation:
        about: dict[str, Any] = {"reward": self.name, "target": target, "predicted": predicted, **vars(solution)}
        about["logit_kind"] = self.logit_kind
        result = Explanation(self.values(solution.logits, target), players=players, image=picture, **about)
        if self.score is None:
            return result
        return replace(result, logits=None, check_logits=self._scores(solution.check_logits)[:, None])

    def sampled(
        self,
        coalitions: np.ndarray,
        played: Played,
        keep: float,
        players: np.ndarray,
        picture: np.ndarray,
        target: int,
        predicted: int,
    ) -> SampledExplanation:
        values, logits = self.values(played.logits, target), played.logits if self.score is None else None
        about = self.name, target, predicted, played.engine, played.fallback, self.logit_kind
        return SampledExplanation(coalitions, values, logits, float(keep), players, picture, *about)
