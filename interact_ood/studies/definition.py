"""What a study file asks for. docs/studies.md describes the format."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ..errors import InputError, require_known_version, unknown
from ..games.masking import check_background, parse_baseline
from ..games.players import Grid
from ..training import METHODS, PRESETS
from .toml_file import Section, read_toml

FORMAT_VERSION = 1
SCRATCH, ID = "scratch", "ID"
_TRAINING_KEYS = ("method", "preset", "limit", "start")
_LOADING_KEYS = ("logits", "input_size", "mean", "std", "classes")
_FLAGS_WITH_KEYS = r"(?<!\S)--(checkpoint|classes|dataset|input-size|limit|lr|mean|outliers|players|std)\b"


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


@dataclass(frozen=True)
class Data:
    """An ID set, and the sets that go with it."""

    label: str
    dataset: str
    kinds: dict[str, str]  # of each OOD set: near or far
    explained: tuple[str, ...]  # the OOD sets whose interactions are computed
    outliers: str | None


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
class Study:
    path: Path
    title: str
    remarks: str
    results: Path | None
    data: list[Data]
    models: tuple[str, ...]
    arms: list[Arm]  # the baseline first
    players: Grid
    game: dict[str, Any]  # baseline and background
    logit_scale: float
    images: dict[str, int]  # how many are explained: id, ood and stability
    evaluation_limit: int | None
    margin: float  # a loss of AUROC that counts as ruin
    stable: float  # the similarity that counts as stable

    @property
    def cells(self) -> list[Cell]:
        """Seed by seed, so that a study that is cut short has every method."""
        seeds = dict.fromkeys(seed for arm in self.arms for seed in arm.seeds)
        return [
            Cell(data, model, arm, seed)
            for data in self.data
            for model in self.models
            for seed in seeds
            for arm in self.arms
            if seed in arm.seeds
        ]

    def checkpoint(self, cell: Cell) -> str:
        assert cell.arm.checkpoint is not None
        return re.sub(r"\{(dataset|model|method|seed)\}", lambda found: str(cell.key[found[1]]), cell.arm.checkpoint)

    def sections(self, cell: Cell) -> dict[str, dict[str, Any]]:
        """The parts of a cell's result, each with all that it depends on besides the model and the data's content."""
        data, training = cell.data, cell.arm.training
        source = {"training": asdict(training)} if training else {"checkpoint": self.checkpoint(cell)}
        sets = {"dataset": data.dataset, "ood": data.kinds, "limit": self.evaluation_limit}
        game = {"players": self.players.settings(), **self.game, "logit_scale": self.logit_scale}
        sections = {"model": source | {"dataset": data.dataset, "loading": cell.arm.loading}, "detection": sets}
        if cell.arm.method.startswith("spectral-"):
            sections["probes"] = sets | {"outliers": data.outliers}
        sections[f"profile of {ID}"] = game | {"set": data.dataset, "images": self.images["id"]}
        sections |= {
            f"profile of {name}": game | {"set": name, "images": self.images["ood"]} for name in data.explained
        }
        if self.images["stability"]:
            sections["stability"] = game | {"set": data.dataset, "images": self.images["stability"]}
        return json.loads(json.dumps(sections))


def trainings(training: Training | None) -> list[Training]:
    """A training and those it starts from, the earliest first."""
    return [*trainings(training.start), training] if training else []


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def file_name(label: str) -> str:
    """Distinct labels get distinct names, also where a file system ignores case."""
    plain = re.sub(r"[^a-z0-9-]+", "-", label.lower()).strip("-")[:50]
    return label if plain == label else f"{plain}-{digest(label)}".lstrip("-")


def in_terms_of_file(message: str) -> str:
    """The commands' errors advise flags, whose place a study file's keys take."""

    def assignment(found: re.Match[str]) -> str:
        return f'{found[1]} = "{found[2]}"' if found[2].isalpha() else f"{found[1]} = {found[2]}"

    message = re.sub(r"(?<!\S)--set (\w+)=([\w.]*\w)", assignment, message)
    message = message.replace("give it with --set", "give it in the method's table")
    message = re.sub(r"(?<!\S)--model\b", "models", message)
    return re.sub(_FLAGS_WITH_KEYS, lambda flag: flag[1].replace("-", "_"), message)


def _path(text: str) -> str:
    return text.replace("\\", "/")


def _data(label: str, section: Section) -> Data:
    section.allow(("dataset", "near", "far", "explain", "outliers"))
    listed = [(_path(name), kind) for kind in ("near", "far") for name in section.several(kind, str)]
    dataset, kinds, outliers = _path(section.one("dataset", str, label)), dict(listed), section.one("outliers", str)
    if not kinds:
        raise section.refuse("Name at least one OOD set, as near or far.")
    roles = [ID, dataset, *(name for name, _ in listed), *([_path(outliers)] if outliers else [])]
    if repeated := [name for name in roles if roles.count(name) > 1]:
        raise section.refuse(f"{repeated[0]} has two roles, but a set is ID, near, far or outliers.")
    explained = tuple(map(_path, section.several("explain", str, kinds)))
    for name in set(explained) - set(kinds):
        raise section.refuse(str(unknown("OOD set to explain", name, kinds)))
    return Data(label, dataset, kinds, explained, outliers and _path(outliers))


def _training(section: Section, method: str, starts: dict[str, Training]) -> Training:
    preset, start = section.one("preset", str, "official"), section.one("start", str, SCRATCH)
    for kind, name, known in (
        ("method", method, METHODS),
        ("preset", preset, PRESETS),
        ("start", start, [SCRATCH, *starts]),
    ):
        if name not in known and not (kind == "method" and ":" in name):
            raise section.refuse(str(unknown(kind, name, known)))
    constants = {
        key: value for key, value in section.values.items() if key not in (*_TRAINING_KEYS, *_LOADING_KEYS, "seeds")
    }
    for key, value in constants.items():
        if meant := get_close_matches(key, (*_TRAINING_KEYS, *_LOADING_KEYS, "seeds", "checkpoint"), 1, 0.8):
            raise section.refuse(f"Unknown key {key!r}. Did you mean {meant[0]!r}?")
        if not isinstance(value, str | int | float | list):
            raise section.refuse(f"{key} takes a number, text or a list, not {value!r}.")
    return Training(method, preset, section.one("limit", int, least=1), constants, starts.get(start))


def _seeds(section: Section, default: tuple[int, ...]) -> tuple[int, ...]:
    seeds = section.several("seeds", int, default)
    if not seeds or min(seeds) < 0:
        raise section.refuse("seeds lists one or more whole numbers from 0, such as [0, 1, 2].")
    return seeds


def _arm(label: str, section: Section, common: Section, starts: dict[str, Training], seeds: tuple[int, ...]) -> Arm:
    method, seeds = section.one("method", str, label), _seeds(section, seeds)
    loading = {key: value for key, value in section.values.items() if key in _LOADING_KEYS}
    if (checkpoint := section.one("checkpoint", str)) is None:
        for key in loading.keys() - {"logits"}:
            raise section.refuse(f"{key} describes a given checkpoint, and this method is trained.")
        return Arm(
            label,
            method,
            seeds,
            _training(Section(common.values | section.values, section.name), method, starts),
            None,
            loading,
        )
    section.allow(("checkpoint", "method", "seeds", *_LOADING_KEYS))
    if "method" in section.values and method not in METHODS:
        raise section.refuse(str(unknown("method", method, METHODS)))
    if method not in METHODS and (meant := get_close_matches(method, METHODS, 1, 0.85)):
        raise section.refuse(f"Did you mean {meant[0]!r}? The method decides its claims: give it as method = ...")
    if len(seeds) > 1 and "{seed}" not in checkpoint:
        raise section.refuse("One checkpoint is one seed: put {seed} in its path, or add seeds = [0].")
    return Arm(label, method, seeds, None, _path(checkpoint), loading)


def read_study(path: Path) -> Study:
    """Checks all that needs neither torch nor the data."""
    file = read_toml(path)
    tables = ("data", "training", "starts", "methods", "attribute", "evaluate", "claims")
    require_known_version(path, file.one("format_version", int, FORMAT_VERSION), FORMAT_VERSION)
    file.allow(("format_version", "title", "remarks", "results", "seeds", "models", *tables))
    starts: dict[str, Training] = {}
    for name, section in file.tables("starts").items():
        starts[name] = _training(section, section.one("method", str, "ce"), starts)
    common, seeds = file.table("training"), _seeds(file, (0,))
    for key in common.values.keys() & {"method", "seeds", "checkpoint", *_LOADING_KEYS}:
        raise common.refuse(f"{key} belongs in a method's own table.")
    arms = [_arm(label, section, common, starts, seeds) for label, section in file.tables("methods").items()]
    data = [_data(label, section) for label, section in file.tables("data").items()]
    models = file.several("models", str)
    for found, what in (
        (data, "an ID set, as [data.cifar10]"),
        (arms, "methods, as [methods.ce]"),
        (models, 'models = ["resnet18"]'),
    ):
        if not found:
            raise InputError(f"{path} must name {what}.")

    used = [one for arm in arms for one in trainings(arm.training)]
    for name in (name for name, start in starts.items() if not any(start is one for one in used)):
        raise InputError(f'No method starts from [starts.{name}]: give one start = "{name}".')

    counts = {"id": 200, "ood": 100, "stability": 20}
    game = file.table("attribute")
    game.allow(
        ("players", "grid", "seed", "baseline", "background", "logit_scale", *(f"{key}_images" for key in counts))
    )
    images = {
        key: game.one(f"{key}_images", int, count, least=0 if key == "stability" else 2)
        for key, count in counts.items()
    }
    images["stability"] = min(images["stability"], images["id"])
    check_background(background := game.one("background", str, "keep"))
    claims = file.table("claims").allow(("margin", "stable"))
    results = file.one("results", str)
    return Study(
        path=path,
        title=file.one("title", str, path.stem),
        remarks=" ".join(file.one("remarks", str, "").split()),
        results=results and path.parent / _path(results),
        data=data,
        models=models,
        arms=arms,
        players=Grid(
            game.one("grid", int, 8), game.one("players", int, 12, least=5), seed=game.one("seed", int, 0, least=0)
        ),
        game={"baseline": parse_baseline(game.one("baseline", str, "128,128,128")), "background": background},
        logit_scale=game.one("logit_scale", float, 3.0, least=0.001),
        images=images,
        evaluation_limit=file.table("evaluate").allow(("limit",)).one("limit", int, least=4),
        margin=claims.one("margin", float, 0.02, least=0),
        stable=claims.one("stable", float, 0.8, least=0),
    )
