"""The images, checkpoints and folders that a study works with, checked before any work starts."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from ..datasets.class_rule import model_labels
from ..datasets.image_set import ImageSet, image_key
from ..datasets.loading import data_folder, load_dataset, load_other_set
from ..datasets.members import shared_images
from ..detection import FITTED_SCORES
from ..detection.binding import is_detector, loaded
from ..detection.normalisation import require_plausible_statistics
from ..engine.response import response
from ..engine.solver import Engine
from ..models import zoo
from ..models.classifier import Classifier
from ..models.loading import load_model
from ..models.names import is_users
from ..models.trained import FILE_NAME
from ..support.activations import is_multi_label
from ..support.errors import InputError, advised, concerning, require_known
from ..support.progress import progress_bar
from ..training.data import digest as array_digest
from ..training.inputs import split_off_validation, starting_model
from ..training.method import Method
from ..training.recipe import Recipe
from ..training.rehearsal import rehearsal
from ..training.settings import configure, find_method, network_kinds
from .definition import Cell, Study, Training, digest, file_name, score_section, trainings
from .results import SCORES, Sections, current, outdated_scores

_SAMPLED_IMAGES = 16

Digest = Callable[[str | None, str], str | None]  # of a set, by its name and split


class Inputs:
    def __init__(
        self, study: Study, out: Path, data_root: str | PathLike[str] | None, download: bool, progress: bool = False
    ) -> None:
        self.study, self.out, self._progress = study, out, progress
        self._options: dict[str, Any] = {"data_root": data_root, "download": download}
        self._sets: dict[tuple[str, str], ImageSet] = {}
        self._identities: dict[tuple[str, str], str] = {}
        self._given: dict[str, tuple[str, dict[str, Any]]] = {}
        self._contents: dict[tuple[str, str], str | None] = {}
        self._rehearsals: dict[str, str] = {}
        self._scores: dict[str, Any] = {}

    def images(self, name: str, split: str = "test") -> ImageSet:
        if (name, split) not in self._sets:
            beside = self.study.path.parent / name
            is_path = beside.exists() and not beside.is_relative_to(self.out)
            labels: Any = next((data.labels for data in self.study.data if data.dataset == name), None)
            labels = self.study.path.parent / labels if labels and labels.endswith(".npy") else labels
            load = load_dataset if any(data.dataset == name for data in self.study.data) else load_other_set
            options = self._options | self._reading(name)
            self._sets[name, split] = load(beside if is_path else name, split, labels=labels, **options)
        return self._sets[name, split]

    def _reading(self, name: str) -> dict[str, Any]:
        readings = [data.reading for data in self.study.data if name in (data.dataset, data.outliers, *data.kinds)]
        if any(reading != readings[0] for reading in readings):
            raise InputError(f"{name} is in several [data] tables: give them the same files, columns and bits.")
        return readings[0] if readings else {}

    def outliers(self, cell: Cell, training: Training) -> ImageSet | None:
        if not find_method(training.method).needs_outliers:
            return None
        if cell.data.outliers is None:
            raise InputError(f"{training.method} needs outliers: name them in [data.{cell.data.label}].")
        return self.images(cell.data.outliers)

    def n_classes(self, cell: Cell, split: str = "test") -> int:
        images = self.images(cell.data.dataset, split)
        return len(images.classes or range(images.labels.max() + 1))

    def _configured(self, cell: Cell, training: Training) -> tuple[Method, Recipe]:
        kind, n_classes = find_method(training.method), self.n_classes(cell, "train")
        return configure(kind, training.preset, training.constants, n_classes, training.start is not None)

    def recipe(self, cell: Cell, training: Training) -> Recipe:
        return self._configured(cell, training)[1]

    def _identity(self, name: str | None, split: str = "test") -> str | None:
        """Tells a set from another of the same name, without reading every file of it."""
        if name is not None and (name, split) not in self._identities:
            images, found = self.images(name, split), hashlib.sha256()
            found.update("\n".join(images.names).encode(errors="replace") + images.labels.astype("<i8").tobytes())
            if images.array is not None:
                found.update(array_digest(images.array).encode())
            for index, file in enumerate(images.files or ()):
                with suppress(OSError, InputError):  # it is named when it is used
                    found.update(f"{file.stat().st_size} ".encode())
                    if index % -(-len(images) // _SAMPLED_IMAGES) == 0:
                        found.update(image_key(images[index]).encode())
            self._identities[name, split] = f"{len(images)} images, {found.hexdigest()[:12]}"
        return name and self._identities[name, split]

    def _content(self, name: str | None, split: str = "test") -> str | None:
        """A digest of every byte of a set's image files, if it has any."""
        if name is not None and (name, split) not in self._contents:
            images, found = self.images(name, split), hashlib.sha256()
            for file in progress_bar(f"Checking {images.name}", images.files or (), self._progress):
                with suppress(OSError):
                    found.update(file.read_bytes())
            self._contents[name, split] = found.hexdigest()[:12] if images.files else None
        return name and self._contents[name, split]

    def _training_data(self, cell: Cell, training: Training, of: Digest) -> list[str | None]:
        exposed = any(self.outliers(cell, one) is not None for one in trainings(training))
        return [of(cell.data.dataset, "train"), of(cell.data.outliers if exposed else None, "test")]

    def _by_section(self, cell: Cell, of: Digest) -> dict[str, Any]:
        """The digests of the sets behind each section but the model's."""
        data = cell.data
        tested = [of(name, "test") for name in (data.dataset, *data.kinds)]
        found: dict[str, Any] = {"detection": tested}
        for name in self.study.scores:
            fitted = name in FITTED_SCORES or (is_detector(score := self.score(name)) and score.requires_fit)
            found[score_section(name)] = [*tested, of(data.dataset, "train") if fitted else None]
        if cell.arm.probed:
            found["probes"] = [*tested, of(data.dataset, "train"), of(data.outliers, "test")]
        sections = self.study.sections(cell)
        return found | {name: of(settings["set"], "test") for name, settings in sections.items() if "set" in settings}

    def data(self, cell: Cell) -> dict[str, Any]:
        """For each section of the result, the identity of the data behind it."""
        training = cell.arm.training
        model = self._training_data(cell, training, self._identity) if training else self._given_facts(cell)[0]
        return {"model": model} | self._by_section(cell, self._identity)

    def checks(self, cell: Cell) -> dict[str, Any]:
        """For each section, what else must be as it was: the bytes of image files, and how code behaves."""
        training = cell.arm.training
        model = self._training_checks(cell, training) if training else self._given_facts(cell)[1]
        return {"model": model} | self._by_section(cell, self._content)

    @property
    def _own_scores(self) -> list[str]:
        return [name for name in self.study.scores if ":" in name]

    def score(self, name: str) -> Any:
        """A file is looked for beside the study file first."""
        file, _, attribute = name.rpartition(":")
        beside = self.study.path.parent / file
        if name not in self._scores:
            self._scores[name] = loaded(f"{beside}:{attribute}" if beside.is_file() else name)
        return self._scores[name]

    def _training_checks(self, cell: Cell, training: Training) -> list[str]:
        own = [one for one in trainings(training) if is_users(cell.model) or is_users(one.method)]
        files = self._training_data(cell, training, self._content)
        return [*filter(None, files), *(self._rehearsal(cell, one) for one in own)]

    def _rehearsal(self, cell: Cell, training: Training) -> str:
        if (key := digest([cell.data.label, cell.model, asdict(training)])) not in self._rehearsals:
            start = starting_model(cell.model, None, self.images(cell.data.dataset, "train"), None, None, None, 0)
            method, recipe = self._configured(cell, training)
            behaviour = rehearsal(start, method, recipe, self.n_classes(cell, "train"))
            self._rehearsals[key] = digest([start.is_users and start.fingerprint(), behaviour])
        return self._rehearsals[key]

    def folder(self, cell: Cell, training: Training) -> Path:
        """Named by all that it depends on, so that cells share a start, and changing an entry overwrites nothing."""
        work = digest([asdict(training), self._training_data(cell, training, self._identity)])
        names = map(file_name, (cell.data.label, cell.model, training.method))
        plain = self.out / "models" / "_".join([*names, f"seed{cell.seed}", work])
        checks = self._training_checks(cell, training)
        # Trainings from before there were checks have the plain name, and are carried on.
        return plain.with_name(f"{plain.name}_{digest(checks)}") if checks and not plain.exists() else plain

    def trained_model(self, cell: Cell, weights: str, device: Any) -> Classifier | None:
        """The model with these recorded weights, if it is in its folder or ships with the package."""
        assert cell.arm.training is not None
        own = cell.model if is_users(cell.model) else None
        shipped = [zoo.FOLDER / f"{cell.arm.method}.safetensors"] * (own is None)
        for file in filter(Path.is_file, [self.folder(cell, cell.arm.training) / FILE_NAME, *shipped]):
            if (model := load_model(own, file, device=device, **cell.arm.loading)).fingerprint() == weights:
                return model
        return None

    def kept(self, cell: Cell, stored: Sections) -> Sections:
        """The stored sections that need not be measured again.

        Withdrawn scores and the user's own, which may hang on any code or file, are if that takes no training.
        """
        sections = current(stored, self.study.sections(cell), self.data(cell), self.checks(cell))
        if sections and "checks" not in sections["model"]:
            if cell.arm.training is None:
                return {}  # a given checkpoint may have been read differently since, and needs no training
            self._require_no_own_code(cell, cell.arm.training)
        own = [name for name in map(score_section, self._own_scores) if name in sections]
        again = own + ["detection"] * ("detection" in sections and not set(SCORES) <= sections["detection"].keys())
        again += outdated_scores(sections)
        if again and (not cell.arm.training or self.trained_model(cell, sections["model"]["weights"], "cpu")):
            return {name: section for name, section in sections.items() if name not in again}
        if own and (training := cell.arm.training):
            raise advised(
                f"The weights of {cell} are not here, so there is no telling whether your scores still give their "
                f"recorded figures. Put back its folder {self.folder(cell, training)}, or move its result file away to "
                "train it again.",
                "To see the recorded figures, use {report_only}.",
                report_only=True,
            )
        return sections

    def _require_no_own_code(self, cell: Cell, training: Training) -> None:
        """For a result without checks, which cannot show whether the code that trained its model has changed."""
        if is_users(cell.model) or any(is_users(stage.method) for stage in trainings(training)):
            raise advised(
                f"An earlier version recorded {cell} with no check of your code, which may have changed since. To "
                "train it again, move its result file and its folder in models/ away.",
                "To see the recorded figures, use {report_only}.",
                report_only=True,
            )

    def given_model(self, cell: Cell, device: Any) -> Classifier:
        name = self.study.checkpoint(cell)
        if name.startswith(zoo.PREFIX):
            return load_model(name, device=device, **cell.arm.loading)
        homes = self.study.path.parent, data_folder(self._options["data_root"])
        places = [home / Path(name).expanduser() for home in homes]
        if (checkpoint := next(filter(Path.exists, places), None)) is None:
            raise InputError(f"The checkpoint {name} does not exist in {homes[0]}, nor in the data root {homes[1]}.")
        side = self.images(cell.data.dataset).side()
        return load_model(cell.model, checkpoint, device=device, data_size=side, **cell.arm.loading)

    def _given_facts(self, cell: Cell) -> tuple[str, dict[str, Any]]:
        """The digest of a given checkpoint's weights, and what else decides its results."""
        if cell.stem not in self._given:
            model, images = self.given_model(cell, "cpu"), self.images(cell.data.dataset)
            labels = model_labels(images, model.classes, model.n_classes, model.imagenet_weights, "Give its classes.")
            steps = model.preprocessing
            engine = Engine(model, torch.zeros(steps.shape))
            if is_multi_label(model, engine.forward, engine.n_classes):
                raise InputError(f"{model.name} is a multi-label model, and a study's measures need a softmax.")
            require_plausible_statistics(model, images, in_distribution=True)
            facts = {"inputs": digest([steps.settings(), labels.tolist()]), "response": response(engine)}
            self._given[cell.stem] = model.fingerprint(), facts
        return self._given[cell.stem]

    def check(self, allow_code: bool) -> None:
        study = self.study
        methods = [training.method for arm in study.arms for training in trainings(arm.training)]
        for name in [*filter(is_users, study.models), *filter(is_users, methods), *self._own_scores]:
            if not allow_code:
                raise advised(
                    f"{study.path} names code to run ({name}).", "If you trust it, add {allow_code}.", allow_code=True
                )
        checked = set()
        for cell in study.cells:
            with concerning(f"[data.{cell.data.label}]"):
                self._check_sets(cell)
            with concerning(f"[methods.{cell.arm.label}]"):
                if (kind := (cell.data.label, cell.model, cell.arm.label)) not in checked:
                    checked.add(kind)
                    self._check_training(cell)
                self.data(cell)

    def _check_sets(self, cell: Cell) -> None:
        inside = self.images(cell.data.dataset)
        others = [self.images(name) for name in filter(None, (*cell.data.kinds, cell.data.outliers))]
        for first, second in combinations([inside, *others], 2):
            if shared_images(first, second):
                raise InputError(f"Two of its sets, {first.name} and {second.name}, have the same images.")
        if inside.labels.min() < 0:
            raise InputError(f"The ID set {inside.name} needs a label for every image.")
        fitted = set(self.study.scores) & set(FITTED_SCORES)
        needs_training_set = cell.arm.training is not None or cell.arm.probed or fitted
        if needs_training_set and shared_images(self.images(cell.data.dataset, "train"), inside):
            raise InputError(f"{inside.name} has no training split apart from its test images: use train/ and test/.")

    def _check_training(self, cell: Cell) -> None:
        for training in trainings(cell.arm.training):
            images, kind = self.images(cell.data.dataset, "train"), find_method(training.method)
            self.recipe(cell, training)
            split_off_validation(images, training.limit, 0, kind.uses_labels)
            self.outliers(cell, training)
            logits = network_kinds()[kind.network_kind].logit_functions
            if training is cell.arm.training:
                require_known("logits", cell.arm.loading.get("logits", logits[0]), logits, "logit function")
            if training.start is None:
                size = starting_model(cell.model, None, images, None, None, None, 0).preprocessing.size
                self.study.players.player_map(size, size)
