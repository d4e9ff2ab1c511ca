"""What a study records to tell whether the data and code behind a section have changed."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import torch

from ..datasets.class_rule import model_labels
from ..datasets.members import SetDigest
from ..detection import FITTED_SCORES
from ..detection.normalisation import require_plausible_statistics
from ..detection.resolving import is_detector
from ..engine.solver import Engine
from ..models.classifier import Classifier
from ..models.names import is_users
from ..support.activations import is_multi_label
from ..support.errors import InputError
from ..support.identity import ModelIdentity
from ..training.inputs import starting_model
from ..training.loss_digest import loss_digest
from .definition import Cell, Training, digest, score_section, trainings
from .inputs import StudyInputs

DigestOfSet = Callable[[str, str], str | None]  # by its name and split


@dataclass(frozen=True)
class ModelChecks:
    """What decides a model's results, beside its `data`.

    Attributes:
        inputs: A digest of a given model's preprocessing and labels, or of the losses of the user's code in training.
        identity: That of a given model, or of the user's own before it is trained. None for any other.
    """

    inputs: str
    identity: ModelIdentity | None

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def hold_for(self, stored: dict[str, Any]) -> bool:
        """Return whether nothing tells today's model from the one of a recorded section with these checks."""
        if stored["inputs"] != self.inputs:
            return False
        return self.identity is None or self.identity.matches(ModelIdentity.from_json(stored["identity"]))


class Digests:
    """The digests of one study's sets and models. Each is computed once."""

    def __init__(self, inputs: StudyInputs, progress: bool) -> None:
        self._inputs = inputs
        self._study = inputs.study
        self._progress = progress
        self._sets: dict[tuple[str, str], str] = {}
        self._starts: dict[tuple[str, str, int], ModelIdentity] = {}
        self._losses: dict[str, str | None] = {}
        self._given_models: dict[str, ModelChecks] = {}

    def data(self, cell: Cell) -> dict[str, Any]:
        """Return the `data` of each section: the digests of the sets or of the weights behind it."""
        training = cell.arm.training
        model = self.of_training_sets(cell, training, self.of_set) if training else self.given_identity(cell).weights
        return {"model": model} | self.by_section(cell, self.of_set)

    def checks(self, cell: Cell) -> dict[str, Any]:
        """Return the `checks` of each section. Only the model's has any."""
        return {name: {} for name in self._study.sections(cell)} | {"model": self.model_checks(cell).as_json()}

    def model_checks(self, cell: Cell) -> ModelChecks:
        training = cell.arm.training
        if training is not None:
            return ModelChecks(digest(self.losses(cell, training)), self.start_identity(cell))
        if cell.stem not in self._given_models:
            self._given_models[cell.stem] = self._examine_given_model(cell)
        return self._given_models[cell.stem]

    def given_identity(self, cell: Cell) -> ModelIdentity:
        identity = self.model_checks(cell).identity
        assert identity is not None
        return identity

    def start_identity(self, cell: Cell, seed: int = 0) -> ModelIdentity | None:
        """Return the identity of the user's own model before any training, or None for a named architecture."""
        if not is_users(cell.model):
            return None
        key = (cell.data.label, cell.model, seed)
        if key not in self._starts:
            self._starts[key] = self._start(cell, seed).identity()
        return self._starts[key]

    def losses(self, cell: Cell, training: Training) -> list[str | None]:
        """Return the digest of the loss of a training and of each of its starts, where the user's code enters it."""
        steps = [step for step in trainings(training) if is_users(cell.model) or is_users(step.method)]
        return [self._loss(cell, step) for step in steps]

    def of_set(self, name: str, split: str) -> str:
        if (name, split) not in self._sets:
            images = self._inputs.images(name, split)
            members = SetDigest(images, progress=self._progress).labelled()
            names = digest(list(images.names))  # they decide which images a limit takes
            self._sets[name, split] = f"{len(images)} images, {members}{names}"
        return self._sets[name, split]

    def of_training_sets(self, cell: Cell, training: Training, digest_of: DigestOfSet) -> list[str | None]:
        """Return the digests of the training set, and of the outliers if this training or its starts see them."""
        data = cell.data
        sees_outliers = any(self._inputs.outliers(cell, step) is not None for step in trainings(training))
        images = digest_of(data.dataset, "train")
        outliers = digest_of(data.outliers, "test") if data.outliers and sees_outliers else None
        return [images, outliers]

    def by_section(self, cell: Cell, digest_of: DigestOfSet) -> dict[str, Any]:
        """Return the digests of the sets behind each section but the model's."""
        data = cell.data
        tested = [digest_of(name, "test") for name in (data.dataset, *data.kinds)]
        digests: dict[str, Any] = {"detection": tested}
        for name in self._study.scores:
            fitted_on = digest_of(data.dataset, "train") if self._is_fitted(name) else None
            digests[score_section(name)] = [*tested, fitted_on]
        if cell.arm.probed:
            outliers = digest_of(data.outliers, "test") if data.outliers else None
            digests["probes"] = [*tested, digest_of(data.dataset, "train"), outliers]
        for name, settings in self._study.sections(cell).items():
            if "set" in settings:
                digests[name] = digest_of(settings["set"], "test")
            elif "cues_of" in settings:
                # A probed model's own score is fitted. All models get one digest, since they are compared by it.
                is_fitted = any(arm.probed for arm in self._study.arms) or self._is_fitted(settings["score"])
                fitted_on = digest_of(data.dataset, "train") if is_fitted else None
                digests[name] = [digest_of(data.dataset, "test"), digest_of(settings["cues_of"], "test"), fitted_on]
        return digests

    def _is_fitted(self, name: str) -> bool:
        if name in FITTED_SCORES:
            return True
        score = self._inputs.score(name)
        return is_detector(score) and score.requires_fit

    def _start(self, cell: Cell, seed: int = 0) -> Classifier:
        return starting_model(cell.model, self._inputs.images(cell.data.dataset, "train"), seed=seed)

    def _loss(self, cell: Cell, training: Training) -> str | None:
        key = digest([cell.data.label, cell.model, asdict(training)])
        if key not in self._losses:
            method, recipe = self._inputs.method_and_recipe(cell, training)
            self._losses[key] = loss_digest(self._start(cell), method, recipe, self._inputs.n_classes(cell, "train"))
        return self._losses[key]

    def _examine_given_model(self, cell: Cell) -> ModelChecks:
        """Load a given checkpoint, refuse it if it does not suit the study, and return its checks."""
        model = self._inputs.given_model(cell, "cpu")
        images = self._inputs.images(cell.data.dataset)
        labels = model_labels(images, model.classes, model.n_classes, model.imagenet_weights, "Give its classes.")
        engine = Engine(model, torch.zeros(model.preprocessing.shape))
        if is_multi_label(model, engine.forward, engine.n_classes):
            raise InputError(
                f"{model.name} is a multi-label model, and a study's measures need a softmax. "
                "Give another checkpoint, or remove this entry of [methods].",
                setting="checkpoint",
            )
        require_plausible_statistics(model, images, in_distribution=True)
        return ModelChecks(digest([model.preprocessing.settings(), labels.tolist()]), model.identity())
