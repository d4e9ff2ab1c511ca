"""What a study asks for: its sets, its models, and the sections of each model's result."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any, Literal

from ..games.masking import Colour
from ..games.players import Grid
from ..games.sampling import Sampling
from ..training.traits import trait
from .hypothesis import Hypothesis

ID = "ID"

# The names of two sections of a result.
ID_PROFILE = f"profile of {ID}"
SCORE_CHANGE = "change in score"

Section = dict[str, Any]  # JSON, as a result file has it
Sections = dict[str, Section]


@dataclass(frozen=True)
class Training:
    """One call of `train`. Results and the names of folders record these fields."""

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
    loading: dict[str, Any]  # options of load_model, as results record them
    full_name: str | None  # for the report, if the file gives one

    @property
    def probed(self) -> bool:
        """Whether its features are judged by probes, and not against the baseline."""
        return trait(self.method, "role") == "representation"


@dataclass(frozen=True)
class SetOptions:
    """The arguments of `load_dataset` that all sets of one [data] table share."""

    files: tuple[str, ...] = ()
    columns: dict[str, str] | None = None
    bits: int | None = None


@dataclass(frozen=True)
class Data:
    """An ID set, and the sets that go with it."""

    label: str
    dataset: str
    kinds: dict[str, str]  # "near" or "far", for each OOD set
    explained: tuple[str, ...]  # the OOD sets whose interactions are computed
    outliers: str | None
    labels: str | None  # as for load_dataset
    options: SetOptions


@dataclass(frozen=True)
class Cell:
    """One model of a study."""

    data: Data
    model: str
    arm: Arm
    seed: int

    @property
    def key(self) -> dict[str, Any]:
        """The four fields that name the model in its result file and in tables."""
        return {"dataset": self.data.label, "model": self.model, "method": self.arm.label, "seed": self.seed}

    @property
    def stem(self) -> str:
        return self.file_stem(self.arm.label)

    def file_stem(self, method: str) -> str:
        """Return a file name of the ID set, the architecture, `method` and the seed."""
        return f"{file_name(self.data.label)}_{file_name(self.model)}_{file_name(method)}_seed{self.seed}"

    def __str__(self) -> str:
        return f"{self.arm.label}, {self.model} on {self.data.label}, seed {self.seed}"


@dataclass(frozen=True)
class WholeGame:
    """One entry of [degrees]: a sampled game on the whole image."""

    players: Grid
    sampling: Sampling
    mask: str | Colour
    images: int


@dataclass(frozen=True)
class CueGame:
    """The table [cues]. `train_limit` is that of the images on which the score is fitted, if it is."""

    images: int
    score: str
    train_limit: int | None


@dataclass(frozen=True)
class ImageCounts:
    """How many images are explained."""

    id: int
    ood: int  # of each explained set
    stability: int


@dataclass(frozen=True)
class Study:
    """A study file with its defaults filled in."""

    path: Path
    title: str
    remarks: str
    results: Path | None
    data: list[Data]
    models: tuple[str, ...]
    arms: list[Arm]  # the baseline first
    players: Grid
    sampling: Sampling | None  # None for exact games
    mask: str | Colour  # what hidden patches show; the file and the results call it "baseline"
    background: Literal["keep", "mask"]
    logit_scale: float
    images: ImageCounts
    evaluation_limit: int | None
    scores: tuple[str, ...]  # beside the own score and the energy
    train_limit: int | None  # of the images that those are fitted on
    margin: float  # a loss of AUROC that counts as ruin
    stable: float  # the similarity that counts as stable
    degrees: dict[str, WholeGame]
    score_change: dict[str, Any] | None  # ranges, images and grid, as results record them
    cues: CueGame | None
    hypotheses: list[Hypothesis]

    @property
    def cells(self) -> list[Cell]:
        """All models, seed by seed, so that a study that is cut short has every method."""
        seeds = dict.fromkeys(seed for arm in self.arms for seed in arm.seeds)
        combinations = product(self.data, self.models, seeds, self.arms)
        return [Cell(data, model, arm, seed) for data, model, seed, arm in combinations if seed in arm.seeds]

    @property
    def own_scores(self) -> list[str]:
        """The scores that the user's code defines."""
        return [name for name in self.scores if ":" in name]

    def arm(self, label: str) -> Arm:
        """Return an entry of [methods] by its name."""
        return next(arm for arm in self.arms if arm.label == label)

    def players_of(self, section: str) -> Grid:
        """Return the players of the game behind a section."""
        of_degrees = {degree_section(name): game.players for name, game in self.degrees.items()}
        return of_degrees.get(section, self.players)

    def checkpoint(self, cell: Cell) -> str:
        """Return the cell's given checkpoint, with its placeholders filled in."""
        assert cell.arm.checkpoint is not None
        return re.sub(r"\{(dataset|model|method|seed)\}", lambda match: str(cell.key[match[1]]), cell.arm.checkpoint)

    def sections(self, cell: Cell) -> Sections:
        """Return the settings of each section of a cell's result: all that it depends on but the model and images."""
        sections = {"model": self._model_settings(cell)}
        sections |= self._detection_sections(cell)
        sections |= self._game_sections(cell.data)
        if self.score_change:
            settings = self.score_change | {"set": cell.data.dataset, "seed": self.players.seed}
            if not self.sampling:
                settings["pairs_of"] = sections[ID_PROFILE]
            sections[SCORE_CHANGE] = settings
        if self.cues:
            for name in cell.data.kinds:
                sets = {"dataset": cell.data.dataset, "cues_of": name, "seed": self.players.seed}
                sections[cue_section(name)] = sets | asdict(self.cues)
        # Through JSON, so that they compare equal to stored ones.
        return json.loads(json.dumps(sections))

    def _model_settings(self, cell: Cell) -> dict[str, Any]:
        training = cell.arm.training
        source = {"training": asdict(training)} if training else {"checkpoint": self.checkpoint(cell)}
        return source | {"dataset": cell.data.dataset, "loading": cell.arm.loading}

    def _detection_sections(self, cell: Cell) -> Sections:
        sets: dict[str, Any] = {"dataset": cell.data.dataset, "ood": cell.data.kinds, "limit": self.evaluation_limit}
        sections = {"detection": sets}
        for name in self.scores:
            sections[score_section(name)] = sets | {"train_limit": self.train_limit}
        if cell.arm.probed:
            sections["probes"] = sets | {"outliers": cell.data.outliers}
        return sections

    def _game_sections(self, data: Data) -> Sections:
        game: dict[str, Any] = {
            "players": self.players.settings(),
            "baseline": self.mask,
            "background": self.background,
            "logit_scale": self.logit_scale,
        }
        if self.sampling:
            game["sampling"] = asdict(self.sampling)

        sections = {ID_PROFILE: game | {"set": data.dataset, "images": self.images.id}}
        for name in data.explained:
            sections[profile_section(name)] = game | {"set": name, "images": self.images.ood}
        if self.images.stability:
            sections["stability"] = game | {"set": data.dataset, "images": self.images.stability}
        for name, whole in self.degrees.items():
            sections[degree_section(name)] = {
                "players": whole.players.settings(),
                "baseline": whole.mask,
                "sampling": asdict(whole.sampling),
                "set": data.dataset,
                "images": whole.images,
            }
        return sections


def profile_section(name: str) -> str:
    """Return the section of an explained OOD set."""
    return f"profile of {name}"


def degree_section(name: str | None) -> str:
    """Return the section of an entry of [degrees], or without a name that of the game of [attribute]."""
    return ID_PROFILE if name is None else f"degrees {name}"


def cue_section(name: str) -> str:
    """Return the section of the cues of an OOD set."""
    return f"cues of {name}"


def score_section(name: str) -> str:
    return f"score {name}"


def trainings(training: Training | None) -> list[Training]:
    """Return a training and those that it starts from, the earliest first."""
    if training is None:
        return []
    return [*trainings(training.start), training]


def detectors(arms: list[Arm]) -> list[str]:
    """Return the entries of which the papers' claims are made. Those of the baseline's method are left out."""
    return [arm.label for arm in arms if trait(arm.method, "role") == "detector" and arm.method != arms[0].method]


def nulls(arms: list[Arm]) -> list[str]:
    """Return the further entries that have the baseline's method."""
    return [arm.label for arm in arms[1:] if arm.method == arms[0].method]


def digest(value: Any) -> str:
    """Return a short digest of a value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def file_name(label: str) -> str:
    """Return a name that is safe in a path. Distinct labels get distinct names, also where case is ignored."""
    plain = re.sub(r"[^a-z0-9-]+", "-", label.lower()).strip("-")[:50]
    if plain == label:
        return label
    return f"{plain}-{digest(label)}".lstrip("-")
