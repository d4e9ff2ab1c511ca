"""A study file is TOML, in version 1. There is a model for each ID set, architecture, method and seed.

Paths start from the file's folder; sets and checkpoints are also looked for in the data root. A backslash needs no
doubling. Defaults are in parentheses.

- At the top: `models`, the architectures; `seeds`, of training ([0]); `title` and `remarks`, for the report; `results`,
  the folder of result files (`results/` in the output folder).
- `[data.NAME]`: `dataset`, the ID set with both splits (NAME); `labels`, of an array or table; `near` and `far`, the
  OOD sets; `explain`, those whose interactions are computed (all); `outliers`, for `oe`, `dal` and the spectral pair's
  second probe; `files`, `columns` and `bits`, as for `load_dataset`, which apply to all these sets.
- `[methods.NAME]`, the baseline first: `method` (NAME); `preset`, `limit` and any constant, as for `train`; `start`, an
  entry of `[starts]` to fine-tune ("scratch"); its own `seeds` and `logits`. Or a `checkpoint` or `zoo:` model in place
  of training, in which `{dataset}`, `{model}`, `{method}` and `{seed}` are filled in, with its `mean`, `std`,
  `input_size`, `classes` and `assume`.
- `[training]`: defaults for all methods.
- `[starts.NAME]`: as a method (`ce`), trained once for each seed, only to start from.
- `[evaluate]`: `limit`, the images of each set (all); more `scores`, which enter no claim, and the `train_limit` of
  images to fit them on. A score from a file is measured again each time.
- `[attribute]`: `id_images` (200), `ood_images` of each explained set (100) and `stability_images` (20); `players` (at
  least 5), `grid`, `seed`, `baseline` and `background`, as for `attribute`; `logit_scale`, the RMS of the centred
  logits at the common scale (3). With `budget`, `keep` or `players = "all"`, games are sampled, and the mean degree
  stands for the profile.
- `[degrees.NAME]`: one more game, sampled on the whole ID image for its mean degree: `budget` (256), `keep` (0.5), and
  `images`, `grid` and `baseline` (those of `[attribute]`).
- `[score_change]`: what the order losses act on, the change in logits over `ranges` of the image shown, such as
  `[[0.7, 1.0]]`; on `images` (1,000) and a `grid` (16). The table "penalties" has that change in the true class's
  log-odds, its certainty (1 minus the entropy of its softmax over the largest possible), and how often it names the
  class.
- `[hypotheses.NAME]`: `says`, its sentence (NAME); `direction`, "up" or "down"; `measure` and `reading` (the first):
  "high share", "low share" or "log ratio" under "log-odds", "centred logit" or "common scale"; "mean degree" of a
  `game` of `[degrees]`, under "log-odds" or "all centred logits"; or "AUROC" of the "own" or "energy" score. `methods`
  (all that detect) are held `against` one (the baseline), on `data` (each). It is `of` their "average", of "every" or
  of "some". `negligible` is an effect too small to matter, as a fraction or a change in log ratio. Beside the
  effect stands that of any *null*, which is a further entry with the baseline's `method`.
- `[claims]`: `margin`, the loss of AUROC that counts as ruin (0.02); `stable`, the similarity that counts as stable
  (0.8).
"""

import json
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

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

from ..support.errors import InputError, require_known_version, unknown
from ..support.text_files import read_text
from ..support.validation import validated

FORMAT_VERSION = 1
_STRINGS = re.compile(r"#.*|'[^'\n]*'|" + r'"(?:\\.|[^"\\\n])*"')  # comments too, whose quotes mean nothing
_BACKSLASHES = re.compile(r'\\[\\"]|\\u[0-9a-fA-F]{4}|\\')


def _keep_backslashes(string: re.Match[str]) -> str:
    """In "data\\textures", nobody means a tab."""
    if not string[0].startswith('"'):
        return string[0]
    return _BACKSLASHES.sub(lambda found: found[0] * (2 if found[0] == "\\" else 1), string[0])


def _read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"The study file {path} does not exist.")
    try:
        return tomllib.loads(_STRINGS.sub(_keep_backslashes, read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(set(values)) < len(values):
        raise ValueError("lists something twice.")
    return values


Item = TypeVar("Item")
Several = Annotated[  # one value needs no brackets
    tuple[Item, ...],
    BeforeValidator(lambda given: tuple(given) if isinstance(given, list) else (given,)),
    AfterValidator(_distinct),
]
Seeds = Annotated[Several[NonNegativeInt], Field(min_length=1)]
Location = Annotated[str, AfterValidator(lambda text: text.replace("\\", "/"))]


class _Table(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        """A table that takes constants refuses only what looks like a slip. The method checks the others later."""
        for key in given if isinstance(given, dict) else ():
            is_slip = cls.model_config.get("extra") != "allow" or get_close_matches(key, cls.model_fields, 1, 0.8)
            if key not in cls.model_fields and is_slip:
                raise unknown(key, key, cls.model_fields, hint="Check its spelling." * (cls is MethodTable), kind="key")
            if key not in cls.model_fields and not isinstance(given[key], str | int | float | list):
                raise InputError(f"{key} takes a number, text or a list, not {given[key]!r}.", setting=key)
        return given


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
    """Also that of a start, and of the defaults in [training]."""

    method: str | None = None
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
    logit_scale: Annotated[float, Field(ge=0.001)] = 3.0
    id_images: Annotated[int, Field(ge=2)] = 200
    ood_images: Annotated[int, Field(ge=2)] = 100
    stability_images: NonNegativeInt = 20

    @model_validator(mode="wrap")
    @classmethod
    def _all_players(cls, given: Any, check: Any) -> Any:
        """Apart from the check of a number, whose message then stays a plain one."""
        if isinstance(given, dict) and given.get("players") == "all":
            return check({key: given[key] for key in given if key != "players"}).model_copy(update={"players": "all"})
        return check(given)


class DegreesTable(_Table):
    """A sampled game on the whole image, beside that of [attribute], which gives the defaults."""

    images: Annotated[int, Field(ge=2)] | None = None
    grid: int | None = None
    budget: int = 256
    keep: float = 0.5
    baseline: str | None = None


Fraction = Annotated[float, Field(ge=0, le=1)]


class ScoreChangeTable(_Table):
    ranges: list[Annotated[list[Fraction], Field(min_length=2, max_length=2)]] = []
    images: Annotated[int, Field(ge=2)] = 1000
    grid: PositiveInt = 16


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
    hypotheses: dict[str, HypothesisTable] = {}
    evaluate: EvaluateTable = EvaluateTable()
    claims: ClaimsTable = ClaimsTable()


def read_study_file(path: Path) -> StudyFile:
    content = _read_toml(path)
    if isinstance(version := content.get("format_version"), int):  # first, since a later one may have other keys
        require_known_version(path, version, FORMAT_VERSION)
    return validated(StudyFile, content)


def as_key(name: str, value: Any) -> str | None:
    """How a study file spells a setting. Those of the call itself are not the file's."""
    if name in ("out", "dry_run", "report_only", "shard", "data_root", "download", "device", "memory", "allow_code"):
        return None
    key = {"model": "models", "count": "players", "score": "scores"}.get(name, name)
    if isinstance(value, dict):
        return f"{key} = {{{', '.join(f'{name} = {json.dumps(one)}' for name, one in value.items())}}}"
    return key if value is None else f"{key} = {json.dumps(value)}"
