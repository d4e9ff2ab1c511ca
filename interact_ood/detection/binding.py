"""From whatever names a score to one that is fitted and ready for a model."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..datasets.image_set import ImageSet
from ..datasets.members import shared_images
from ..engine import ENGINES
from ..engine.response import made_up_images
from ..games.rewards import REWARDS
from ..models.classifier import Classifier, Features
from ..support.activations import is_multi_label
from ..support.errors import InputError, advised, require_known, spell, unknown
from ..support.guard import Evaluation, first_logits
from ..support.text import distinct_names
from ..support.user_code import imported
from . import FITTED_SCORES, SCORES, named
from .bank import Bank
from .inference import without_activation
from .linear_head import in_float64, linear_head
from .rows import as_rows
from .score import BoundScore, Score, name_of
from .scores import Neighbours, logit_scores

ScoreLike = str | Score | Callable[[Tensor], Any]

_TAKEN = (
    *SCORES,
    *REWARDS,
    "model",
    "set",
    "index",
    "name",
    "label",
    "predicted",
)  # the last are columns beside scores


def is_detector(given: object) -> bool:
    """Of pytorch-ood, which takes a second to import."""
    return any((kind.__module__, kind.__name__) == ("pytorch_ood.api", "Detector") for kind in type(given).__mro__)


def loaded(given: Any, setting: str = "score", also: Sequence[str] = ()) -> Any:
    """A name as it is, and what `file.py:name` names. `also` are other names that the setting takes."""
    if isinstance(given, str) and ":" in given:
        with imported(given, "a Score, a function of images or a pytorch-ood detector") as found:
            if not callable(found) or isinstance(found, type):
                raise TypeError(f"it is {'a class' if isinstance(found, type) else repr(found)[:60]}")
        name = given.rpartition(":")[2]
        if is_detector(found) or (isinstance(found, Score) and found.name != name_of(found.function)):
            return found
        return replace(found, name=name) if isinstance(found, Score) else Score(found, name=name)
    if isinstance(given, str) and given not in (names := list(dict.fromkeys([*also, *SCORES]))):
        raise unknown(setting, given, names, f"Choose from: {', '.join(names)}; or name your own as file.py:name.")
    if not isinstance(given, str) and (not callable(given) or isinstance(given, type)):
        found = f"the class {given.__name__}" if isinstance(given, type) else f"a {type(given).__name__}"
        kinds = "a name, a Score, a function of images or a pytorch-ood detector"
        raise InputError(f"{spell(setting)} takes {kinds}, not {found}.", setting=setting)
    return given


def listed(scores: Any) -> list[Any]:
    """Loaded, and each once."""
    given = scores if isinstance(scores, list | tuple) else [scores]
    return [loaded(one) for one in {one if isinstance(one, str) else id(one): one for one in given}.values()]


def may_need_training(score: Any, model: Classifier) -> bool:
    if isinstance(score, str):
        return (model.score if score == "own" else score) in FITTED_SCORES
    return is_detector(score) and score.requires_fit


def _of_logits(formula: str, logits: Tensor) -> np.ndarray:
    return logit_scores(logits.cpu().numpy(), formula)


def unbound(score: Any) -> BoundScore:
    """A `Score` or a function of the user's, under a name that no built-in one has."""
    score = score if isinstance(score, Score) else Score(score)
    bound = BoundScore(**{field.name: getattr(score, field.name) for field in fields(Score)})
    return replace(bound, name=f"{bound.name} (yours)") if bound.name in _TAKEN else bound


def without_model(given: Any, multi_label: bool) -> tuple[str, Callable[[np.ndarray], np.ndarray] | None]:
    """A score's name, and if it needs nothing but logits, its function of those."""
    score = loaded(given)
    name = given if isinstance(score, str) else ""
    if name == "gen":
        return name, partial(named.gen_score(multi_label).of_rows, like=torch.empty(0))
    if is_detector(score):
        from pytorch_ood import api

        if isinstance(score, api.LogitsDetector):
            score = Score(score.predict_logits, "logits", "ood", type(score).__name__)
    if isinstance(score, str):
        return score, None
    bound = unbound(score)
    return bound.name, partial(bound.of_rows, like=torch.empty(0)) if bound.of == "logits" else None


class Binder:
    """Makes scores ready for one model. They share its training features.

    `apart` is a set that must not be the training set. The other arguments are those of `evaluate`.
    """

    def __init__(
        self,
        model: Classifier,
        training_images: ImageSet | None = None,
        train_limit: int | None = None,
        k: int | None = None,
        progress: bool = False,
        apart: ImageSet | None = None,
        engine: str = "auto",
    ) -> None:
        require_known("engine", engine, ENGINES)
        self.engine = engine
        if train_limit is not None and train_limit < 1:
            raise InputError(f"{spell('train_limit')} must be at least 1, not {train_limit}.", setting="train_limit")
        self.model, self.k = model, (25 if model.score == "knn" and model.trained_as else 50) if k is None else k
        usable = training_images is not None and not (apart and shared_images(training_images, apart))
        self._bank = Bank(model, training_images, train_limit, progress, engine) if training_images and usable else None
        self._like = next(model.parameters(), torch.empty(0))
        self.logit_reader = cache(lambda name: without_activation(model, partial(model, logits=name)))

    def require_any_model(self, wanted: Sequence[Any]) -> None:
        """For scores that are to be taken of several models."""
        for score in wanted:
            if not isinstance(score, str) and (bound := self.one(score)).of == "images":
                raise InputError(
                    f"{bound.name} is a score of images, which brings its own model, so it cannot compare several. "
                    "Make it a Score of features or logits, or take each model by itself.",
                    setting="score",
                )

    def bank(self, score: str) -> Bank:
        if self._bank is None:
            name = "kNN" if score == "knn" else score
            raise advised(
                f"{name} needs the ID training images, apart from the test images:", "give {training_images}."
            )
        return self._bank

    @cached_property
    def _sample(self) -> Tensor:
        return made_up_images(2, *self.model.input_shape).to(self._like)

    def _rows(self, of: str, images: Tensor) -> Tensor:
        """The "features" of the images, or their scoring "logits"."""
        read = Features(self.model) if of == "features" else self.logit_reader(self.model.scoring_function)
        first_logits(read, self._sample[:1].clone())  # for its message, if the model cannot take such images
        return as_rows(read(images.clone()), len(images))

    @cached_property
    def _multi_label(self) -> bool:
        read = self.logit_reader(self.model.scoring_function)
        return is_multi_label(self.model, read, self._rows("logits", self._sample).shape[1])

    def all(self, scores: Sequence[Any]) -> list[BoundScore]:
        for score in scores:  # before any long work
            if isinstance(score, str) and may_need_training(score, self.model):
                self.bank(self.model.score if score == "own" else score)
        bound = [self.one(score) for score in scores]
        names = distinct_names([score.name for score in bound])
        return [replace(score, name=name) for score, name in zip(bound, names, strict=True)]

    def one(self, score: Any) -> BoundScore:
        """Of what is `loaded`."""
        if isinstance(score, BoundScore):
            return score
        # As a function, so that a detector's own modules are put in evaluation mode too.
        with Evaluation(self.model, self._like.device), Evaluation(self.one, self._like.device):
            if isinstance(score, str):
                found = self._own() if score == "own" else self._named(score)
            elif is_detector(score):
                from .foreign import detector_score

                found = detector_score(score, self._sample, self._rows, self.bank)
            else:
                found = unbound(score)
        return (
            replace(found, logits=self.model.scoring_function) if found.of == "logits" and not found.logits else found
        )

    def _own(self) -> BoundScore:
        model, score = self.model, self._named(self.model.score)
        logits = (getattr(model.network, "scoring_function", "") or model.logit_function) * (score.of == "logits")
        other = f" of {logits} logits" * (logits not in ("", model.logit_function))
        return replace(score, name=f"own: {score.name}{other}", logits=logits)

    def _named(self, name: str) -> BoundScore:
        model = self.model
        if model.is_backbone and name not in ("knn", "mahalanobis", "relative-mahalanobis"):
            raise InputError(
                f"{name} needs a classifier, and {model.name} has only features. Use knn, mahalanobis, "
                "relative-mahalanobis, or a score of features of your own.",
                setting="score",
            )
        if name in ("msp", "gen", "odin") and self._multi_label:
            return _remarked(self._of_probabilities(name, multi_label=True), "a sigmoid for each class")
        if name in ("msp", "gen", "odin"):
            return self._of_probabilities(name, multi_label=False)
        if name in REWARDS:
            return BoundScore(partial(_of_logits, name), "logits", name=name, formula=name)
        if name == "knn":
            return self._knn()
        if name == "mahalanobis":
            return named.mahalanobis_score(self.bank(name))
        if name == "relative-mahalanobis":
            return named.relative_mahalanobis_score(self.bank(name))
        return self._of_head(name)

    def _of_probabilities(self, name: str, multi_label: bool) -> BoundScore:
        if name == "gen":
            return named.gen_score(multi_label)
        if name == "odin":
            return named.odin_score(self.model, self.logit_reader(self.model.scoring_function), multi_label)
        # What goes into a sigmoid is the log-odds of its probability.
        function = partial(_of_logits, "max-logit" if multi_label else "msp")
        return BoundScore(function, "logits", name=name, formula=name)

    def _knn(self) -> BoundScore:
        bank = self.bank("knn")
        neighbours = Neighbours(bank.features, self.k)
        about: dict[str, Any] = {"fitted_on": bank.text(), "training": bank.digest, "method": f"neighbour {self.k}"}
        return BoundScore(lambda rows: neighbours(rows.cpu().numpy()), "features", name="knn", **about)

    def _of_head(self, name: str) -> BoundScore:
        """A score that makes its own logits of the features."""
        model = self.model
        # Images of several strengths show whether the model normalises its features.
        strengths = torch.linspace(0.25, 2, 8, dtype=torch.float64)[:, None, None, None]
        images = (strengths * made_up_images(8, *model.input_shape)).to(self._like)
        features = in_float64(self._rows("features", images))
        logits = self._rows("logits", images)
        head = linear_head(name, model, features, in_float64(logits))
        if name == "react":
            score = named.react_score(head, self.bank(name))
        elif name == "vim":
            score = named.vim_score(head, self.bank(name))
        else:
            score = named.sharpening_score(name, head)
            if features.min() < 0:
                warnings.warn(
                    f"{name} is meant for features that are never negative, unlike those of {model.name}.", stacklevel=2
                )
        if model.scoring_function != model.logit_functions[0]:
            score = replace(score, logits=model.scoring_function)
        return _remarked(score, head.remark)


def _remarked(score: BoundScore, remark: str) -> BoundScore:
    return replace(score, method=", ".join(filter(None, [score.method, remark])))
