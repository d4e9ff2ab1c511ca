"""What a study file asks for."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import Any

from ..detection import SCORES
from ..games.masking import parse_baseline
from ..games.players import Grid, require_exact_size
from ..games.sampling import Sampling, chosen_sampling, require_sampled_size
from ..support.errors import InputError, concerning, require_known
from ..training import METHODS, PRESETS
from ..training.traits import trait
from .hypothesis import Hypothesis, read_hypothesis
from .study_file import AttributeTable, DataTable, DegreesTable, MethodTable, StudyFile, read_study_file

ID = "ID"
INSIDE, SCORE_CHANGE = f"profile of {ID}", "change in score"  # sections of a result
_LOADING_KEYS = ("logits", "input_size", "mean", "std", "classes", "assume")
_OWN_KEYS = ("checkpoint", "method", "seeds", *_LOADING_KEYS)  # of a method that is not trained


@dataclass(frozen=True)
class Training:
    method: str
    preset: str
    limit: int | None
    constants: dict[str, Any]
    start: "Training | None"


@dataclass(frozen=True)
class Arm:
    """One entry of [methods]: a training, or a pattern of checkpoints."""

    label: str
    method: str  # decides which claims it enters
    seeds: tuple[int, ...]
    training: Training | None
    checkpoint: str | None
    loading: dict[str, Any]  # options of load_model

    @property
    def probed(self) -> bool:
        """Whether its features are judged by probes, and not against the baseline."""
        return trait(self.method, "role") == "representation"


@dataclass(frozen=True)
class Data:
    """An ID set, and the sets that go with it."""

    label: str
    dataset: str
    kinds: dict[str, str]  # of each OOD set: near or far
    explained: tuple[str, ...]  # the OOD sets whose interactions are computed
    outliers: str | None
    labels: str | None = None  # as for load_dataset
    reading: dict[str, Any] = field(default_factory=dict)  # the other arguments of load_dataset, for all these sets


@dataclass(frozen=True)
class Cell:
    """One model."""

    data: Data
    model: str
    arm: Arm
    seed: int

    @property
    def key(self) -> dict[str, Any]:
        return {"dataset": self.data.label, "model": self.model, "method": self.arm.label, "seed": self.seed}

    @property
    def stem(self) -> str:
        return "_".join([*map(file_name, (self.data.label, self.model, self.arm.label)), f"seed{self.seed}"])

    def __str__(self) -> str:
        return f"{self.arm.label}, {self.model} on {self.data.label}, seed {self.seed}"


@dataclass(frozen=True)
class WholeGame:
    """One entry of [degrees]."""

    players: Grid
    sampling: Sampling
    baseline: Any
    images: int


@dataclass(frozen=True)
class Study:
    path: Path
    title: str
    remarks: str
    results: Path | None
    data: list[Data]
    models: tuple[str, ...]
    arms: list[Arm]  # the baseline first
    players: Grid
    sampling: Sampling | None  # None for exact games
    game: dict[str, Any]  # baseline and background
    logit_scale: float
    images: dict[str, int]  # how many are explained: id, ood and stability
    evaluation_limit: int | None
    scores: tuple[str, ...]  # beside the own score and the energy
    train_limit: int | None  # of the images that those are fitted on
    margin: float  # a loss of AUROC that counts as ruin
    stable: float  # the similarity that counts as stable
    degrees: dict[str, WholeGame]
    score_change: dict[str, Any] | None  # ranges, images and grid
    hypotheses: list[Hypothesis]

    @property
    def cells(self) -> list[Cell]:
        """Seed by seed, so that a study that is cut short has every method."""
        seeds = dict.fromkeys(seed for arm in self.arms for seed in arm.seeds)
        everything = product(self.data, self.models, seeds, self.arms)
        return [Cell(data, model, arm, seed) for data, model, seed, arm in everything if seed in arm.seeds]

    def checkpoint(self, cell: Cell) -> str:
        assert cell.arm.checkpoint is not None
        return re.sub(r"\{(dataset|model|method|seed)\}", lambda found: str(cell.key[found[1]]), cell.arm.checkpoint)

    def sections(self, cell: Cell) -> dict[str, dict[str, Any]]:
        """The parts of a cell's result, each with all that it depends on besides the model and the data's content."""
        data, training = cell.data, cell.arm.training
        source = {"training": asdict(training)} if training else {"checkpoint": self.checkpoint(cell)}
        sets = {"dataset": data.dataset, "ood": data.kinds, "limit": self.evaluation_limit}
        game = {"players": self.players.settings(), **self.game, "logit_scale": self.logit_scale}
        game |= {"sampling": asdict(self.sampling)} if self.sampling else {}
        sections: dict[str, dict[str, Any]] = {
            "model": source | {"dataset": data.dataset, "loading": cell.arm.loading},
            "detection": sets,
        }
        sections |= {score_section(name): sets | {"train_limit": self.train_limit} for name in self.scores}
        if cell.arm.probed:
            sections["probes"] = sets | {"outliers": data.outliers}
        sections[INSIDE] = game | {"set": data.dataset, "images": self.images["id"]}
        sections |= {
            f"profile of {name}": game | {"set": name, "images": self.images["ood"]} for name in data.explained
        }
        if self.images["stability"]:
            sections["stability"] = game | {"set": data.dataset, "images": self.images["stability"]}
        for name, whole in self.degrees.items():
            own = {"players": whole.players.settings(), "baseline": whole.baseline, "sampling": asdict(whole.sampling)}
            sections[degree_section(name)] = own | {"set": data.dataset, "images": whole.images}
        if self.score_change:
            sections[SCORE_CHANGE] = self.score_change | {"set": data.dataset, "seed": self.players.seed}
            sections[SCORE_CHANGE] |= {} if self.sampling else {"pairs_of": sections[INSIDE]}
        return json.loads(json.dumps(sections))


def degree_section(name: str | None) -> str:
    """Without a name, the game of [attribute]."""
    return INSIDE if name is None else f"degrees {name}"


def score_section(name: str) -> str:
    return f"score {name}"


def trainings(training: Training | None) -> list[Training]:
    """A training and those it starts from, the earliest first."""
    return [*trainings(training.start), training] if training else []


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def file_name(label: str) -> str:
    """Distinct labels get distinct names, also where a file system ignores case."""
    plain = re.sub(r"[^a-z0-9-]+", "-", label.lower()).strip("-")[:50]
    return label if plain == label else f"{plain}-{digest(label)}".lstrip("-")


def _data(label: str, table: DataTable) -> Data:
    listed = [(name, kind) for kind in ("near", "far") for name in getattr(table, kind)]
    dataset, kinds = table.dataset or label.replace("\\", "/"), dict(listed)
    if not kinds:
        raise InputError("Name at least one OOD set, as near or far.")
    roles = [ID, dataset, *(name for name, _ in listed), *filter(None, [table.outliers])]
    if repeated := [name for name in roles if roles.count(name) > 1]:
        raise InputError(f"{repeated[0]} has two roles, but a set is ID, near, far or outliers.")
    for name in (explained := tuple(kinds) if table.explain is None else table.explain):
        require_known("explain", name, kinds, "OOD set to explain")
    reading = {"files": table.files, "columns": table.columns, "bits": table.bits}
    return Data(label, dataset, kinds, explained, table.outliers, table.labels, reading)


def _training(table: MethodTable, method: str, starts: dict[str, Training]) -> Training:
    if ":" not in method:
        require_known("method", method, METHODS)
    require_known("preset", table.preset, PRESETS)
    require_known("start", table.start, ["scratch", *starts])
    return Training(method, table.preset, table.limit, table.model_extra or {}, starts.get(table.start))


def _arm(label: str, table: MethodTable, file: StudyFile, starts: dict[str, Training]) -> Arm:
    method, seeds = table.method or label, file.seeds if table.seeds is None else table.seeds
    given = table.model_dump(exclude_unset=True)
    loading = {key: value for key, value in given.items() if key in _LOADING_KEYS}
    if table.checkpoint is None:
        for key in loading.keys() - {"logits"}:
            raise InputError(f"{key} describes a given checkpoint, and this method is trained.", setting=key)
        return Arm(
            label, method, seeds, _training(file.training.model_copy(update=given), method, starts), None, loading
        )
    for key in given:
        require_known(key, key, _OWN_KEYS, "key")
    if table.method:
        require_known("method", method, METHODS)
    if method not in METHODS and (meant := get_close_matches(method, METHODS, 1, 0.85)):
        raise InputError(f"Did you mean {meant[0]!r}? The method decides its claims: give it as method = ...")
    if len(seeds) > 1 and "{seed}" not in table.checkpoint:
        raise InputError("One checkpoint is one seed: put {seed} in its path, or add seeds = [0].", setting="seeds")
    return Arm(label, method, seeds, None, table.checkpoint, loading)


def _whole_game(table: DegreesTable, game: AttributeTable) -> WholeGame:
    players = Grid(game.grid if table.grid is None else table.grid, "all", seed=game.seed)
    require_sampled_size(players.n_players)
    baseline = parse_baseline(game.baseline if table.baseline is None else table.baseline)
    return WholeGame(players, Sampling(table.budget, table.keep, game.seed), baseline, table.images or game.id_images)


def detectors(arms: list[Arm]) -> list[str]:
    """The entries of which the papers' claims are made. Another model of the baseline's method is a null."""
    return [arm.label for arm in arms if trait(arm.method, "role") == "detector" and arm.method != arms[0].method]


def nulls(arms: list[Arm]) -> list[str]:
    return [arm.label for arm in arms[1:] if arm.method == arms[0].method]


def read_study(path: Path) -> Study:
    """Checks all that needs neither torch nor the data."""
    file, starts, arms, data = read_study_file(path), dict[str, Training](), [], []
    for name, table in file.starts.items():
        with concerning(f"In [starts.{name}]"):
            if table.checkpoint is not None:
                raise InputError("A start is trained, so it takes no checkpoint.", setting="checkpoint")
            starts[name] = _training(table, table.method or "ce", starts)
    for key in file.training.model_fields_set & set(_OWN_KEYS):
        raise InputError(f"In [training]: {key} belongs in a method's own table.", setting=key)
    for label, table in file.methods.items():
        with concerning(f"In [methods.{label}]"):
            arms.append(_arm(label, table, file, starts))
    for label, sets in file.data.items():
        with concerning(f"In [data.{label}]"):
            data.append(_data(label, sets))
    needs = "an ID set, as [data.cifar10]", "methods, as [methods.ce]", 'models = ["resnet18"]'
    for what in (what for what, found in zip(needs, (data, arms, file.models), strict=True) if not found):
        raise InputError(f"{path} must name {what}.")
    used = [one for arm in arms for one in trainings(arm.training)]
    for name in (name for name, start in starts.items() if not any(start is one for one in used)):
        raise InputError(f'No method starts from [starts.{name}]: give one start = "{name}".')

    with concerning("In [evaluate]"):
        for name in (name for name in file.evaluate.scores if ":" not in name):
            require_known("scores", name, SCORES, "score")

    game = file.attribute
    if game.budget is None and game.keep is None and isinstance(game.players, int):
        require_exact_size(game.players)
    grid = Grid(game.grid, game.players, seed=game.seed)
    if sampling := chosen_sampling(grid, game.budget, game.keep, game.seed):
        require_sampled_size(grid.n_players)
    degrees, hypotheses = {}, []
    for name, whole in file.degrees.items():
        with concerning(f"In [degrees.{name}]"):
            degrees[name] = _whole_game(whole, game)
    for name, stated in file.hypotheses.items():
        with concerning(f"In [hypotheses.{name}]"):
            hypotheses.append(read_hypothesis(name, stated, file, detectors(arms), sampling is not None))
    for first, second in file.score_change.ranges:
        if first >= second:
            raise InputError(f"In [score_change]: a range must rise, but one is [{first:g}, {second:g}].")
    return Study(
        path=path,
        title=path.stem if file.title is None else file.title,
        remarks=" ".join(file.remarks.split()),
        results=path.parent / file.results if file.results else None,
        data=data,
        models=file.models,
        arms=arms,
        players=grid,
        sampling=sampling,
        game={"baseline": parse_baseline(game.baseline), "background": game.background},
        logit_scale=game.logit_scale,
        images={"id": game.id_images, "ood": game.ood_images, "stability": min(game.stability_images, game.id_images)},
        evaluation_limit=file.evaluate.limit,
        scores=tuple(name for name in file.evaluate.scores if name not in ("own", "energy")),
        train_limit=file.evaluate.train_limit,
        **file.claims.model_dump(),
        degrees=degrees,
        score_change=file.score_change.model_dump() if file.score_change.ranges else None,
        hypotheses=hypotheses,
    )
