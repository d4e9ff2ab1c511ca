"""A reward: a model together with a function of its logits, or with a score. Inputs go in, and numbers come out."""

from collections.abc import Callable
from functools import cached_property, partial
from inspect import ismethod

import numpy as np
import torch
from torch import Tensor, nn

from ..datasets.image_set import NO_LABEL
from ..detection.binding import Binder
from ..detection.resolving import ScoreLike, resolve_score
from ..detection.score import BoundScore
from ..engine.dense import ordinary_batch
from ..engine.reference import float64_logits
from ..engine.response import made_up_images, response
from ..engine.solver import Engine
from ..games.rewards import (
    OOD_SCORES,
    REWARDS,
    LogitKind,
    check_outputs,
    predicted_class,
    reward_for_head,
    reward_values,
)
from ..models.classifier import Classifier, Features, require_a_classifying_head
from ..support.activations import LastActivation, is_multi_label, require_no_hidden_sigmoid
from ..support.errors import InputError, NotFiniteError, spell
from ..support.evaluation_mode import Evaluation
from ..support.model_outputs import Model, first_logits, logits_of
from ..support.wrappers import without_wrappers

RewardFunction = str | BoundScore  # the name of one of the `REWARDS`, or a score that is ready for the model

_SCORE_ROUNDING = 1e-5  # of its size: by so much a GPU may change a score from call to call


def resolve_reward(reward: ScoreLike) -> ScoreLike:
    """Check a `reward` argument, and import what `file.py:name` names."""
    return resolve_score(reward, "reward", list(REWARDS))


def is_of_logits(reward: ScoreLike) -> bool:
    """Tell whether it is one of the `REWARDS`, which can be had again from stored logits."""
    return isinstance(reward, str) and reward in REWARDS


def reward_function(reward: ScoreLike, binder: Binder) -> RewardFunction:
    """Return the function that a resolved argument means. A name that is a reward and a score means the reward."""
    if isinstance(reward, str) and is_of_logits(reward):
        return reward
    return binder.build(reward)


def logits_read(model: Classifier, function: RewardFunction) -> str:
    """Return the logit function behind a game's logits. An OOD score reads the one that the model detects by."""
    if isinstance(function, str) and function in OOD_SCORES:
        return model.scoring_function
    return model.logit_function


def behind_wrappers(model: Model) -> Model:
    """Return the module that gives the outputs of a wrapper such as DataParallel, or of a `forward` method."""
    if ismethod(model) and model.__name__ == "forward":
        return without_wrappers(model.__self__)
    return without_wrappers(model)


class _OtherLogits(nn.Module):
    def __init__(self, model: Classifier, name: str) -> None:
        super().__init__()
        self.model = model
        self.name = name

    def forward(self, images: Tensor) -> object:
        return self.model(images, self.name)


def _scores_as_outputs(score: BoundScore, images: Tensor) -> Tensor:
    return torch.from_numpy(score(images)).to(images)[:, None]


def _other_source(model: Model, function: RewardFunction) -> Model | None:
    """Return what gives the outputs that the function reads, or None if the model's plain outputs are those."""
    if isinstance(function, BoundScore) and function.of == "images":
        return partial(_scores_as_outputs, function)
    if not isinstance(model, Classifier):
        return None
    if isinstance(function, BoundScore) and function.of == "features":
        return None if model.is_backbone else Features(model)
    logits = logits_read(model, function) if isinstance(function, str) else function.logits
    if logits in ("", model.logit_function):
        return None
    return _OtherLogits(model, logits)


class Reward:
    """The number that a game explains, as a function of the model's inputs.

    It takes two steps. The model gives a row of *outputs* for each input: logits, features, or a score of images. That
    is the costly step, which the `engine` can do for many coalitions at once. `of_outputs` then reads the rewards.

    Args:
        sample: One (C, H, W) input, which has the shape of all.
        engine, memory, max_batch: As for an `Engine`.
        adapt: Makes a model of such inputs from a model that is called in another way.

    Attributes:
        name: The name of the formula that is computed, or of the score.
        score: The score, or None for a function of the logits.
        engine: The engine that gives the outputs.
        n_classes: The number of the model's logits, which is 0 without a classifier.
        logit_kind: What a result must know to derive another reward from the outputs.
    """

    def __init__(
        self,
        model: Model,
        function: RewardFunction,
        sample: Tensor,
        engine: str = "auto",
        memory: float | None = None,
        *,
        max_batch: int = 1024,
        adapt: Callable[[Model], Model] | None = None,
    ) -> None:
        def engine_of(source: Model, example: Tensor, raw: bool) -> Engine:
            source = source if adapt is None else adapt(source)
            return Engine(source, example, engine=engine, max_batch=max_batch, memory=memory, raw=raw)

        self.score = None if isinstance(function, str) else function
        # A score of images calls the model by itself.
        self._may_be_fast = engine != "dense" and (self.score is None or self.score.of != "images")
        inner = behind_wrappers(model)
        if self.score is None and function != "logit":
            require_a_classifying_head(inner)

        # The plain engine gives the prediction, if there is one.
        if self.score is not None and isinstance(inner, Classifier) and inner.is_backbone:
            self._plain = engine_of(Features(inner), sample, raw=True)
            self.n_classes = 0
        else:
            self._plain = engine_of(model, sample, raw=function == "logit")
            self.n_classes = self._plain.n_classes

        reads_logits = self.score is None or self.score.of == "logits"
        source = _other_source(inner, function)
        if source is None:
            self.engine = self._plain
        else:
            self.engine = engine_of(source, self._plain.sample[0], raw=not reads_logits)
        if reads_logits and function != "logit":
            self._require_logits()

        if isinstance(function, str):
            multi_label = is_multi_label(inner, self.engine.forward, self.n_classes)
            self.name = reward_for_head(function, self.n_classes, multi_label)
            self.logit_kind = LogitKind(multi_label, self._unavailable(inner, function))
        else:
            self.name = function.name
            self.logit_kind = LogitKind()
            self._require_repeatable(function)

    def __call__(self, inputs: np.ndarray, target: int) -> np.ndarray:
        """Return the float64 reward of each of (m, C, H, W) inputs."""
        return self.of_outputs(self.outputs(inputs), target)

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """Return a row of outputs for each input, from the unmodified model."""
        engine = self.engine
        parts = []
        with Evaluation(engine.model, engine.device):
            for batch in torch.tensor(inputs).split(engine.batch_size):
                rows = logits_of(engine.forward(ordinary_batch(batch.to(engine.sample))), len(batch))
                parts.append(rows.to("cpu", engine.sample.dtype, copy=True))
        return torch.cat(parts).numpy()

    def outputs_of_batch(self, inputs: np.ndarray, batch_size: int, total: int) -> np.ndarray:
        """Return the outputs of one of many batches of unrelated inputs, from the fast engine where that saves time."""
        engine = self.engine
        if self._may_be_fast:
            outputs = engine.of_images(torch.from_numpy(inputs).to(engine.sample), batch_size, total)
            if outputs is not None:
                return outputs.numpy()
        return self.outputs(inputs)

    def outputs_in_float64(self, inputs: np.ndarray) -> np.ndarray | None:
        """Return the outputs with hardly any rounding, or None if the model cannot run in float64."""
        engine = self.engine
        with Evaluation(engine.model, engine.device):
            exact = float64_logits(engine.forward, torch.tensor(inputs).to(engine.sample))
        return None if exact is None else exact.cpu().numpy()

    def of_outputs(self, outputs: np.ndarray, target: int) -> np.ndarray:
        """Return the float64 reward of each row of outputs. A score ignores the `target` class."""
        if self.score is None:
            self._check_logits(outputs, self.name)
            return reward_values(outputs, self.name, target)
        if self.score.of == "logits":
            formula = reward_for_head(self.score.formula or "log-odds", outputs.shape[1], multi_label=False)
            self._check_logits(outputs, formula)
        values = self.unchecked_scores(outputs)
        if not np.isfinite(values).all():
            raise NotFiniteError(
                f"The score {self.name} is NaN or infinite when some patches are hidden. Try another mask, as with "
                f"{spell('baseline', 'blur')} or a colour.",
                setting="baseline",
            )
        return values

    def unchecked_scores(self, outputs: np.ndarray) -> np.ndarray:
        """Return the score of each row of outputs, also where it is not finite."""
        assert self.score is not None
        if self.score.of == "images" or not np.isfinite(outputs).all():
            return outputs[:, 0].astype(np.float64)
        with Evaluation(self.score, self.engine.device):
            return self.score.of_rows(outputs, self.engine.sample)

    def predict(self, image: np.ndarray, outputs: np.ndarray | None = None) -> int:
        """Return the class of one input, or -1 without a classifier. Its `outputs`, if known, may save a pass."""
        if not self.n_classes:
            return NO_LABEL
        if outputs is None or self.engine is not self._plain:
            outputs = self._plain.logits_of_one(image)
        return int(predicted_class(outputs))

    def response(self) -> list[float] | None:
        """Return a few numbers from the model's outputs for made-up images, or None if they are not finite."""
        return response(self._responding_engine())

    def responds_as(self, model: Model) -> bool:
        """Tell whether `response` is taken from this model's outputs as they are."""
        return self._responding_engine().forward is model

    def _responding_engine(self) -> Engine:
        return self.engine if self.score is None else self._plain

    def score_response(self) -> list[float] | None:
        """Return the score of a few made-up images, or None if there is no score or it is not finite."""
        if self.score is None:
            return None
        scores = self.unchecked_scores(self._made_up_outputs())
        return scores.tolist() if np.isfinite(scores).all() else None

    def _sample_outputs(self) -> np.ndarray:
        return self.engine.logits_of_one(self.engine.sample[0].cpu().numpy())

    def _made_up_inputs(self, count: int) -> Tensor:
        return made_up_images(count, *self.engine.sample.shape[1:])

    def _made_up_outputs(self) -> np.ndarray:
        return np.stack([self.engine.logits_of_one(image) for image in self._made_up_inputs(4).numpy()])

    @cached_property
    def _can_be_negative(self) -> bool:
        return self.name == "logit" or bool(self._made_up_outputs().min() < 0)

    def _check_logits(self, logits: np.ndarray, formula: str) -> None:
        check_outputs(logits, formula, signed=logits.min() < 0 or self._can_be_negative)

    def _require_logits(self) -> None:
        engine = self.engine
        outputs = self._sample_outputs()
        if outputs.min() >= 0 and outputs.max() <= 1:
            with Evaluation(engine.model, engine.device):
                require_no_hidden_sigmoid(engine.forward, self._made_up_inputs(2).to(engine.sample))

    def _require_repeatable(self, score: BoundScore) -> None:
        """Refuse a random score, for which the engine would blame the model."""
        if score.of == "images":
            images = self._made_up_inputs(2).to(self.engine.sample)
            with Evaluation(score, self.engine.device):
                first = score(images.clone())
                second = score(images.clone())
        else:
            outputs = self._sample_outputs()[None]
            first = self.unchecked_scores(outputs)
            second = self.unchecked_scores(outputs)
        if not np.allclose(first, second, rtol=_SCORE_ROUNDING, atol=0, equal_nan=True):
            raise InputError(
                f"The score {score.name} is random: it gives other numbers for the same image, as Monte Carlo dropout "
                "does, so its interactions would be noise. Explain a score that repeats itself, as with "
                f"{spell('reward', 'energy')}.",
                setting="reward",
            )

    def _unavailable(self, model: Model, reward: str) -> tuple[str, ...]:
        """Return the rewards that read other outputs of the model than this one does."""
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
        outputs = self._sample_outputs()
        if outputs.max() > 1 or outputs.min() < 0 < outputs.max():  # no activation gives these, which saves a pass
            return False
        with Evaluation(engine.model, engine.device), LastActivation() as seen:
            last = first_logits(engine.model, engine.sample.clone())
        return seen.gave(last) and seen.name != "log-softmax"
