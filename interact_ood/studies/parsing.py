"""Turn a study file into a `Study`, and check all that needs neither torch nor the data."""

from difflib import get_close_matches
from pathlib import Path

from ..detection import SCORES
from ..games.masking import parse_baseline
from ..games.players import Grid, require_exact_size
from ..games.sampling import Sampling, chosen_sampling, require_sampled_size
from ..support.errors import InputError, concerning, require_known
from ..training import METHODS, PRESETS
from .definition import (
    ID,
    Arm,
    CueGame,
    Data,
    ImageCounts,
    SetOptions,
    Study,
    Training,
    WholeGame,
    detectors,
    trainings,
)
from .hypothesis import Hypothesis, read_hypothesis
from .study_file import AttributeTable, DataTable, MethodTable, StudyFile, read_study_file

_LOADING_KEYS = ("logits", "input_size", "mean", "std", "classes", "assume")
# All that a method takes if it is not trained.
_CHECKPOINT_KEYS = ("checkpoint", "method", "full_name", "seeds", *_LOADING_KEYS)


def read_study(path: Path) -> Study:
    file = read_study_file(path)
    starts = _starts(file)
    arms = _arms(file, starts)
    data = _all_data(file)
    _require_complete(path, file)
    _require_starts_used(starts, arms)
    scores = _further_scores(file)
    game = file.attribute
    with concerning("In [attribute]"):
        players, sampling = _players_and_sampling(game)
        mask = parse_baseline(game.baseline)
    degrees = _whole_games(file)
    hypotheses = _hypotheses(file, arms, sampled=sampling is not None)
    _require_rising_ranges(file)
    return Study(
        path=path,
        title=path.stem if file.title is None else file.title,
        remarks=" ".join(file.remarks.split()),
        results=path.parent / file.results if file.results else None,
        data=data,
        models=file.models,
        arms=arms,
        players=players,
        sampling=sampling,
        mask=mask,
        background=game.background,
        logit_scale=game.logit_scale,
        images=ImageCounts(game.id_images, game.ood_images, min(game.stability_images, game.id_images)),
        evaluation_limit=file.evaluate.limit,
        scores=scores,
        train_limit=file.evaluate.train_limit,
        margin=file.claims.margin,
        stable=file.claims.stable,
        degrees=degrees,
        score_change=file.score_change.model_dump() if file.score_change.ranges else None,
        cues=_cue_game(file),
        hypotheses=hypotheses,
    )


def _starts(file: StudyFile) -> dict[str, Training]:
    starts: dict[str, Training] = {}
    for name, table in file.starts.items():
        with concerning(f"In [starts.{name}]"):
            if table.checkpoint is not None:
                raise InputError("A start is always trained: remove its key checkpoint.", setting="checkpoint")
            starts[name] = _training(table, table.method or "ce", starts)
    return starts


def _training(table: MethodTable, method: str, starts: dict[str, Training]) -> Training:
    if ":" not in method:
        require_known("method", method, METHODS)
    require_known("preset", table.preset, PRESETS)
    require_known("start", table.start, ["scratch", *starts])
    return Training(method, table.preset, table.limit, table.model_extra or {}, starts.get(table.start))


def _arms(file: StudyFile, starts: dict[str, Training]) -> list[Arm]:
    for key in _CHECKPOINT_KEYS:
        if key in file.training.model_fields_set:
            raise InputError(f"In [training]: {key} belongs in a method's own table.", setting=key)
    arms = []
    for label, table in file.methods.items():
        with concerning(f"In [methods.{label}]"):
            arms.append(_arm(label, table, file, starts))
    return arms


def _arm(label: str, table: MethodTable, file: StudyFile, starts: dict[str, Training]) -> Arm:
    method = table.method or label
    seeds = file.seeds if table.seeds is None else table.seeds
    stated = table.model_dump(exclude_unset=True)
    loading = {key: value for key, value in stated.items() if key in _LOADING_KEYS}

    if table.checkpoint is None:
        for key in loading:
            if key != "logits":
                raise InputError(
                    f"{key} describes a given checkpoint, and this method is trained: remove {key}, or add checkpoint.",
                    setting=key,
                )
        training = _training(file.training.model_copy(update=stated), method, starts)
        return Arm(label, method, seeds, training, None, loading, table.full_name)

    for key in stated:
        require_known(key, key, _CHECKPOINT_KEYS, "key")
    if table.method:
        require_known("method", method, METHODS)
    near_misses = get_close_matches(method, METHODS, n=1, cutoff=0.85)
    if method not in METHODS and near_misses:
        raise InputError(
            f'Did you mean {near_misses[0]!r}? Then add method = "{near_misses[0]}", which decides the claims that it '
            "enters. Otherwise give this entry a name less like that one.",
            setting="method",
        )
    if len(seeds) > 1 and "{seed}" not in table.checkpoint:
        raise InputError("One checkpoint is one seed: put {seed} in its path, or add seeds = [0].", setting="seeds")
    return Arm(label, method, seeds, None, table.checkpoint, loading, table.full_name)


def _all_data(file: StudyFile) -> list[Data]:
    data = []
    for label, table in file.data.items():
        with concerning(f"In [data.{label}]"):
            data.append(_data(label, table))
    return data


def _data(label: str, table: DataTable) -> Data:
    dataset = table.dataset or label.replace("\\", "/")
    kinds = dict.fromkeys(table.near, "near") | dict.fromkeys(table.far, "far")
    if not kinds:
        raise InputError('Name at least one OOD set in near or far, such as far = ["textures"].', setting="near")

    names = [ID, dataset, *table.near, *table.far]
    if table.outliers:
        names.append(table.outliers)
    for name in names:
        if names.count(name) > 1:
            if name == ID:
                raise InputError(f'The report keeps the name {ID} for itself: write the set as "./{ID}".')
            raise InputError(f"{name} has two roles: keep it in only one of dataset, near, far and outliers.")

    explained = tuple(kinds) if table.explain is None else table.explain
    for name in explained:
        require_known("explain", name, kinds, "OOD set to explain")
    options = SetOptions(table.files, table.columns, table.bits)
    return Data(label, dataset, kinds, explained, table.outliers, table.labels, options)


def _require_complete(path: Path, file: StudyFile) -> None:
    if not file.data:
        raise InputError(f"{path} names no ID set: add a table such as [data.cifar10].", setting="data")
    if not file.methods:
        raise InputError(f"{path} names no method: add a table such as [methods.ce].", setting="methods")
    if not file.models:
        raise InputError(
            f'{path} names no architecture: add a line such as models = ["resnet18"] above its first table.',
            setting="models",
        )


def _require_starts_used(starts: dict[str, Training], arms: list[Arm]) -> None:
    used = [training for arm in arms for training in trainings(arm.training)]
    for name, start in starts.items():
        # By identity, since two starts may be equal.
        if not any(start is training for training in used):
            raise InputError(f'No method starts from [starts.{name}]: give one start = "{name}".', setting="start")


def _further_scores(file: StudyFile) -> tuple[str, ...]:
    """Return the scores of [evaluate], without the two that every study has."""
    with concerning("In [evaluate]"):
        for name in file.evaluate.scores:
            if ":" not in name:
                require_known("scores", name, SCORES, "score")
    return tuple(name for name in file.evaluate.scores if name not in ("own", "energy"))


def _players_and_sampling(game: AttributeTable) -> tuple[Grid, Sampling | None]:
    if game.budget is None and game.keep is None and isinstance(game.players, int):
        require_exact_size(game.players)
    players = Grid(game.grid, game.players, seed=game.seed)
    sampling = chosen_sampling(players, game.budget, game.keep, game.seed)
    if sampling:
        require_sampled_size(players.n_players)
    return players, sampling


def _whole_games(file: StudyFile) -> dict[str, WholeGame]:
    defaults = file.attribute
    games = {}
    for name, table in file.degrees.items():
        with concerning(f"In [degrees.{name}]"):
            players = Grid(defaults.grid if table.grid is None else table.grid, "all", seed=defaults.seed)
            require_sampled_size(players.n_players)
            mask = parse_baseline(defaults.baseline if table.baseline is None else table.baseline)
            sampling = Sampling(table.budget, table.keep, defaults.seed)
            games[name] = WholeGame(players, sampling, mask, table.images or defaults.id_images)
    return games


def _cue_game(file: StudyFile) -> CueGame | None:
    if file.cues is None:
        return None
    with concerning("In [cues]"):
        require_known("score", file.cues.score, SCORES)
    return CueGame(file.cues.images, file.cues.score, file.evaluate.train_limit)


def _hypotheses(file: StudyFile, arms: list[Arm], sampled: bool) -> list[Hypothesis]:
    hypotheses = []
    for name, table in file.hypotheses.items():
        with concerning(f"In [hypotheses.{name}]"):
            hypotheses.append(read_hypothesis(name, table, file, detectors(arms), sampled))
    return hypotheses


def _require_rising_ranges(file: StudyFile) -> None:
    for low, high in file.score_change.ranges:
        if low >= high:
            raise InputError(
                f"In [score_change]: each of the ranges must rise, as [0.7, 1.0] does, but one is [{low:g}, {high:g}].",
                setting="ranges",
            )
