"""The tables and keys of a study file, with their types and defaults. docs/reference/study-files.md explains each."""

import json
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)
from pydantic.functional_validators import ModelWrapValidatorHandler

from ..analysis.controls import DEFAULT_LOGIT_SCALE
from ..analysis.statistics.statistic import IntervalRule
from ..attribution.cues import DEFAULT_LIMIT, FEWEST_IMAGES
from ..support.errors import InputError, require_known_version, unknown_name_error
from ..support.validation import validated
from .toml_file import read_toml

FORMAT_VERSION = 1

_PROSE_KEYS = ("title", "remarks", "says")
# The arguments of `study` itself, which no key of the file sets.
_CALL_SETTINGS = ("out", "dry_run", "report_only", "shard", "data_root", "download", "device", "memory", "allow_code")
_KEY_OF_SETTING = {"model": "models", "count": "players", "score": "scores"}


def _as_tuple(value: object) -> tuple[object, ...]:
    """Let a single value stand without brackets."""
    return tuple(value) if isinstance(value, list) else (value,)


def _distinct(values: tuple[object, ...]) -> tuple[object, ...]:
    if len(set(values)) < len(values):
        raise ValueError("lists something twice.")
    return values


def _with_forward_slashes(path: str) -> str:
    return path.replace("\\", "/")


Item = TypeVar("Item")
Several = Annotated[tuple[Item, ...], BeforeValidator(_as_tuple), AfterValidator(_distinct)]
Seeds = Annotated[Several[NonNegativeInt], Field(min_length=1)]
Location = Annotated[str, AfterValidator(_with_forward_slashes)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class _Table(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: object) -> object:
        if isinstance(table, dict):
            for key, value in table.items():
                if key not in cls.model_fields:
                    cls._require_constant(key, value)
        return table

    @classmethod
    def _require_constant(cls, key: str, value: object) -> None:
        """Refuse an undeclared key, unless it can be a method's constant. The method checks those later."""
        if cls.model_config.get("extra") != "allow":
            raise unknown_name_error(key, key, cls.model_fields, kind="key")
        if get_close_matches(key, cls.model_fields, n=1, cutoff=0.8):
            raise unknown_name_error(key, key, cls.model_fields, hint="Check its spelling.", kind="key")
        if not isinstance(value, str | int | float | list):
            raise InputError(f"{key} takes a number, text or a list, not {value!r}.", setting=key)


class DataTable(_Table):
    dataset: Location | None = None
    near: Several[Location] = ()
    far: Several[Location] = ()
    explain: Several[Location] | None = None
    outliers: Location | None = None
    labels: Location | None = None
    files: Several[str] = ()
    columns: dict[str, str] | None = None
    bits: int | None = None


class MethodTable(_Table, extra="allow"):
    """An entry of [methods] or [starts], or the defaults in [training]. Its undeclared keys are constants."""

    method: str | None = None
    full_name: str | None = None
    preset: str = "official"
    limit: PositiveInt | None = None
    start: str = "scratch"
    seeds: Seeds | None = None
    checkpoint: Location | None = None
    logits: str | None = None
    input_size: PositiveInt | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    classes: Any = None
    assume: dict[str, Any] | None = None


class AttributeTable(_Table):
    players: Annotated[int, Field(ge=5)] = 12
    budget: int | None = None
    keep: float | None = None
    grid: int = 8
    seed: NonNegativeInt = 0
    baseline: str = "128,128,128"
    background: Literal["keep", "mask"] = "keep"
    logit_scale: Annotated[float, Field(ge=0.001)] = DEFAULT_LOGIT_SCALE
    id_images: Annotated[int, Field(ge=2)] = 200
    ood_images: Annotated[int, Field(ge=2)] = 100
    stability_images: NonNegativeInt = 20

    @model_validator(mode="wrap")
    @classmethod
    def _all_players(cls, table: object, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """Accept `players = "all"` outside the field's type, so that a bad number gets a plain message."""
        if isinstance(table, dict) and table.get("players") == "all":
            other_keys = {key: value for key, value in table.items() if key != "players"}
            return validate(other_keys).model_copy(update={"players": "all"})
        return validate(table)


class DegreesTable(_Table):
    """A sampled game on the whole image, beside that of [attribute], which gives the defaults."""

    images: Annotated[int, Field(ge=2)] | None = None
    grid: int | None = None
    budget: int = 256
    keep: float = 0.5
    baseline: str | None = None


class ScoreChangeTable(_Table):
    ranges: list[Annotated[list[Fraction], Field(min_length=2, max_length=2)]] = []
    images: Annotated[int, Field(ge=2)] = 1000
    grid: PositiveInt = 16


class CuesTable(_Table):
    images: Annotated[int, Field(ge=FEWEST_IMAGES)] = DEFAULT_LIMIT
    score: str = "own"


class HypothesisTable(_Table):
    says: str | None = None
    measure: str
    direction: Literal["up", "down"]
    reading: str | None = None
    game: str | None = None
    methods: Several[str] = ()
    against: str | None = None
    of: Literal["average", "every", "some"] = "average"
    data: Several[str] = ()
    negligible: NonNegativeFloat = 0.0
    interval: IntervalRule = "widest"


class EvaluateTable(_Table):
    limit: Annotated[int, Field(ge=4)] | None = None
    scores: Several[Location] = ()
    train_limit: PositiveInt | None = None


class ClaimsTable(_Table):
    margin: NonNegativeFloat = 0.02  # a loss of AUROC that counts as ruin
    stable: NonNegativeFloat = 0.8  # the similarity that counts as stable


class StudyFile(_Table):
    format_version: int = FORMAT_VERSION
    title: str | None = None
    remarks: str = ""
    results: Location | None = None
    seeds: Seeds = (0,)
    models: Several[str] = ()
    data: dict[str, DataTable] = {}
    training: MethodTable = MethodTable()
    starts: dict[str, MethodTable] = {}
    methods: dict[str, MethodTable] = {}
    attribute: AttributeTable = AttributeTable()
    degrees: dict[str, DegreesTable] = {}
    score_change: ScoreChangeTable = ScoreChangeTable()
    cues: CuesTable | None = None
    hypotheses: dict[str, HypothesisTable] = {}
    evaluate: EvaluateTable = EvaluateTable()
    claims: ClaimsTable = ClaimsTable()


def read_study_file(path: Path) -> StudyFile:
    if not path.is_file():
        raise InputError(f"The study file {path} does not exist.")
    content = read_toml(path, _PROSE_KEYS)
    # The version is checked first, since a later one may have other keys.
    version = content.get("format_version")
    if isinstance(version, int):
        require_known_version(path, version, FORMAT_VERSION)
    return validated(StudyFile, content)


def as_key(name: str, value: Any) -> str | None:
    """Return a setting as a study file spells it, or None if it is an argument of the call."""
    if name in _CALL_SETTINGS:
        return None
    key = _KEY_OF_SETTING.get(name, name)
    if value is None:
        return key
    if isinstance(value, dict):
        entries = ", ".join(f"{inner_key} = {json.dumps(inner)}" for inner_key, inner in value.items())
        return f"{key} = {{{entries}}}"
    return f"{key} = {json.dumps(value)}"
