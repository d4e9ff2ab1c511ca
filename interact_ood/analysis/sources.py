"""What the analyses read: runs, their files, or single explanations."""

from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from typing import Any

from tqdm.auto import tqdm

from ..errors import InputError
from ..games.explanation import Explanation
from ..store import Run, open_run
from ..store.writer import differences
from .summary import model_text, reward_text

RunLike = Run | str | PathLike[str]
Source = RunLike | Explanation

CONSTANT = "The reward does not depend on the players: there are no interactions."


def as_run(run: RunLike) -> Run:
    return run if isinstance(run, Run) else open_run(run)


def as_runs(runs: RunLike | Sequence[RunLike]) -> list[Run]:
    return [as_run(runs)] if isinstance(runs, Run | str | PathLike) else [as_run(run) for run in runs]


def explanations(source: Source, image: int | None = None) -> tuple[Iterator[Explanation], str]:
    """The explanations in a source, or just that of one image, and a sentence that says what they are."""
    if isinstance(source, Explanation):
        return iter([source]), f"The {source.reward} of class {source.target}, on one image."
    run = as_run(source)
    run = run if image is None else run.only(image)
    images = run.column("name")[0] if len(run) == 1 else f"{len(run):,} images"
    text = f"{model_text(run)}; {reward_text(run)}; {images} of {run.header.about['dataset']}."
    return iter(tqdm(run, "Reading", delay=3, leave=False)), text


def reading_bar(runs: Sequence[Run]) -> tqdm:
    return tqdm(desc="Reading", total=sum(map(len, runs)), unit=" images", delay=3, mininterval=1, leave=False)


def game_of(run: Run) -> dict[str, Any]:
    """What must agree before two runs' dividends mean the same."""
    return {key: run.header.settings[key] for key in ("players", "baseline", "background")} | {"reward": run.reward}


def require_alike(first: Run, other: Run, describe: Callable[[Run], dict[str, Any]]) -> None:
    found = "; ".join(differences(describe(other), describe(first)))
    if found:
        raise InputError(
            f"{other.path} cannot be compared with {first.path}: it has {found}. "
            "Run attribute with the same options for both; --reward and --target need no network."
        )


def on_common_images(runs: Sequence[Run]) -> list[Run]:
    common = set.intersection(*(set(run.keys) for run in runs))
    if not common:
        raise InputError(f"The runs {', '.join(str(run.path) for run in runs)} have no image in common.")
    keys = [key for key in runs[0].keys if key in common]
    return [run.select(keys) for run in runs]


def distinct_names(names: Sequence[str]) -> list[str]:
    return [name if names.count(name) == 1 else f"{name} ({index + 1})" for index, name in enumerate(names)]
