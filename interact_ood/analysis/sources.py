"""What the analyses read: runs, their files, or single explanations."""

from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..attribution.blank_players import blank_notes
from ..attribution.explanation import Explanation
from ..attribution.run import Run, open_run
from ..attribution.sampled import NeedsDividendsError, SampledExplanation
from ..attribution.summary import assumption_notes, baseline_text, model_text, reward_text, sampling_text, training_of
from ..games.rewards import reward_words
from ..reports.wording import Caution
from ..store.format import has_run_suffix
from ..support.errors import InputError, spell
from ..support.progress import Bar, progress_bar
from ..support.safe_files import differences
from ..support.text import distinct_names, some_of

RunLike = Run | str | PathLike[str]
Source = RunLike | Explanation | SampledExplanation
Which = int | str | None  # an image of a run, by its place or its name


def as_runs(runs: RunLike | Sequence[RunLike]) -> list[Run]:
    listed: Any = [runs] if isinstance(runs, Run | str | PathLike | Explanation | SampledExplanation) else runs
    return [run if isinstance(run, Run) else open_run(run) for run in listed]


def _folder_order(run: Run) -> tuple[bool, str]:
    return training_of(run).get("method") != "ce", run.path.stem


def with_folders_opened(given: Sequence[Any]) -> list[Any]:
    """A folder stands for its runs that are not named otherwise, by name, but those of cross-entropy models first."""
    paths = [Path(one.path if isinstance(one, Run) else one) for one in given if isinstance(one, Run | str | PathLike)]
    named, found = {path.resolve() for path in paths}, []
    for one in given:
        if not (isinstance(one, str | PathLike) and Path(one).is_dir()):
            found.append(one)
            continue
        if not (files := [file for file in Path(one).glob("[!.]*") if has_run_suffix(file)]):
            raise InputError(f"The folder {one} holds no run. Make some with attribute.")
        found += sorted((open_run(file) for file in files if file.resolve() not in named), key=_folder_order)
    return found


def is_sampled(source: Source) -> bool:
    if isinstance(source, Explanation | SampledExplanation):
        return isinstance(source, SampledExplanation)
    return as_runs([source])[0].sampled


def explanations(source: Source, image: Which = None) -> tuple[Iterator[Explanation], list[str], dict[str, Any]]:
    """`results_of` for an analysis that needs all dividends."""
    if is_sampled(source):
        raise NeedsDividendsError("This analysis")
    return results_of(source, image)


def results_of(source: Source, image: Which = None) -> tuple[Iterator[Any], list[str], dict[str, Any]]:
    """The explanations in a source, or just that of one image. Then what they are, as notes and as facts."""
    if isinstance(source, Explanation | SampledExplanation):
        if image:
            raise InputError(f"An explanation is of one image, so it has no image {image}.")
        notes = [f"The {reward_words(source.reward, source.target)}, on one image.", *blank_notes(source)]
        return iter([source]), notes, {"images_used": {}}
    (run,) = as_runs([source])
    run = run if image is None else run.only(image)
    return iter(progress_bar("Reading", run)), run_notes(run), images_used([run])


def noise_floor_of(source: Source) -> np.ndarray:
    """By order, or zeros if it is unknown. A run measures it on only some images, which stand for all."""
    if isinstance(source, SampledExplanation):
        raise NeedsDividendsError("A noise floor")
    measured = source if isinstance(source, Explanation) else as_runs([source])[0]
    return np.nan_to_num(measured.noise_floor())


def run_notes(run: Run) -> list[str]:
    about = Caution(f"The {reward_text(run)}, on {images_text(run)}.")
    return [about, f"{model_text(run)}.", *assumption_notes(run), *blank_notes(run)]


def images_text(run: Run) -> str:
    names = run.column("name").tolist()
    images = names[0] if len(names) == 1 else f"{len(names):,} images"
    return f"{images} of {run.header.about['dataset']}" + f" ({some_of(names)})" * (len(names) > 1)


def images_used(runs: Sequence[Run]) -> dict[str, Any]:
    """The fact that names every image, given one run on each set."""
    sets = distinct_names([run.header.about["dataset"] for run in runs])
    return {"images_used": {name: run.column("name").tolist() for name, run in zip(sets, runs, strict=True)}}


def reading_bar(runs: Sequence[Run]) -> Bar:
    return progress_bar("Reading", sum(map(len, runs)))


def game_of(run: Run) -> dict[str, Any]:
    """What must agree before two runs' dividends mean the same."""
    game = {key: run.header.settings[key] for key in ("players", "baseline", "background")} | {"reward": run.reward}
    score = {key: run.header.settings.get("score", {}).get(key) for key in ("method", "training")}
    game |= {"score": score} if run.header.scored else {}
    return game | {"sampling": run.header.settings.get("sampling", "none")}


def on_common_budget(runs: Sequence[Run]) -> tuple[list[Run], str]:
    """Sampled runs, read to the smallest budget among them, since a degree's small bias depends on it. And a note."""
    budgets, narrowed = np.concatenate([run.budgets() for run in runs]), [run.select(run.keys) for run in runs]
    for run in narrowed:
        run.budget = int(budgets.min())
    first = f" Images have up to {budgets.max():,} passes, of which only those are read." * bool(np.ptp(budgets))
    return narrowed, Caution(f"Players: {runs[0].header.about['players']}; {sampling_text(narrowed[0])}.{first}")


def require_alike(first: Run, other: Run, describe: Callable[[Run], dict[str, Any]]) -> None:
    if first.sampled != other.sampled:
        raise InputError(f"{other.path} cannot be compared with {first.path}: one is sampled, and the other exact.")
    found = "; ".join(differences(describe(other), describe(first)))
    if found:
        raise InputError(
            f"{other.path} cannot be compared with {first.path}: it has {found}. "
            f"Run attribute with the same options for both; {spell('reward')} and {spell('target')} need no network.",
            setting="reward",
        )


def on_common_images(runs: Sequence[Run]) -> list[Run]:
    common = set.intersection(*(set(run.keys) for run in runs))
    if not common:
        raise InputError(f"The runs {', '.join(str(run.path) for run in runs)} have no image in common.")
    keys = [key for key in runs[0].keys if key in common]
    return [run.select(keys) for run in runs]


def run_names(runs: Sequence[Run]) -> list[str]:
    """The training method where that tells a run from the others, and otherwise its file's name."""
    methods = [training_of(run).get("method") for run in runs]
    telling = [method if methods.count(method) == 1 else None for method in methods]
    return distinct_names([method or run.path.stem for method, run in zip(telling, runs, strict=True)])


def seed_groups(runs: Sequence[Run]) -> list[list[Run]]:
    """Runs of models that were trained alike but for the seed, in the order of their seeds."""
    groups: dict[str, list[Run]] = {}
    for index, run in enumerate(runs):
        training, settings = run.header.about.get("training"), run.header.settings
        key = (
            str([training | {"seed": None}, settings["model"], settings["logit_function"]]) if training else str(index)
        )
        repeated = training and any(other.header.about["training"] == training for other in groups.get(key, ()))
        groups.setdefault(str(index) if repeated else key, []).append(run)
    return [sorted(group, key=lambda run: training_of(run).get("seed", 0)) for group in groups.values()]


def settings_note(run: Run, from_summaries: str, ours: str) -> str:
    players, settings = run.header.settings["players"], run.header.settings
    follows = (players.get("grid"), players.get("margin"), players.get("count")) == (8, 1, 12)
    used = "as here" if follows else f"whereas here there are {run.header.about['players']}"
    return (
        f"The supplement of Cheng, Jiang and Li fixes 12 patches from the central 6x6 of an 8x8 grid, {used}. "
        f"From summaries of the paper, which we could not read: the log-odds reward, {from_summaries}. "
        f"Our reading: the baseline ({baseline_text(run)}), the background ({settings['background']}), {ours}."
    )
