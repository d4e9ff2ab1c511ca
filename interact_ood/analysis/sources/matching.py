"""Check that runs can be compared, and narrow them to what they have in common."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ...attribution.run import Run
from ...attribution.summary import sampling_text
from ...reports.wording import Caution
from ...support.differences import setting_differences
from ...support.errors import InputError, input_error, spell
from ...support.text import counted


def game_settings(run: Run) -> dict[str, Any]:
    """Return what must agree before two runs' dividends mean the same."""
    work = run.header.work
    game: dict[str, Any] = {"players": work.players, "baseline": work.baseline, "background": work.background}
    game["reward"] = run.reward
    if work.score is not None:
        game["score"] = {key: work.score.get(key) for key in ("method", "training")}
    game["sampling"] = "none" if work.sampling is None else asdict(work.sampling)
    return game


def require_alike(runs: Sequence[Run], describe: Callable[[Run], dict[str, Any]] = game_settings) -> None:
    first, *others = runs
    for other in others:
        refusal = f"{other.path} cannot be compared with {first.path}"
        if first.sampled != other.sampled:
            raise InputError(f"{refusal}: one is sampled, and the other exact.")
        unlike = "; ".join(setting_differences(describe(other), describe(first)))
        if unlike:
            raise InputError(
                f"{refusal}: it has {unlike}. Run attribute with the same options for both; "
                f"{spell('reward')} and {spell('target')} need no network.",
                setting="reward",
            )


def require_same_labels(runs: Sequence[Run]) -> None:
    """Refuse an image that was relabelled between two runs, which spoils a result that labels decide."""
    first, *others = runs
    for run in others:
        # A new class renumbers the others, so names are compared where both runs have them.
        have_names = all(first.column("set_class")) and all(run.column("set_class"))
        key = "set_class" if have_names else "set_label"
        labelled = (run.column("set_label") >= 0) & (first.column("set_label") >= 0)
        n_relabelled = int((run.column(key) != first.column(key))[labelled].sum())
        if n_relabelled:
            raise InputError(
                f"{run.path} and {first.path} have different labels for {counted(n_relabelled, 'image')}. "
                "Run attribute again for both on the same labelled set; their passes are kept."
            )


def require_same_players(runs: Sequence[Run]) -> None:
    """Compare per-image label maps and superpixels as they are stored, since settings do not cover their contents."""
    first, *others = runs
    players = first.header.work.players
    if players.get("label_map") != "per image" and "superpixels" not in players:
        return
    for run in others:
        if not np.array_equal(run.column("players"), first.column("players")):
            raise InputError(f"{run.path} has other players than {first.path}: their regions or sizes differ.")


def on_common_images(runs: Sequence[Run]) -> list[Run]:
    common = set.intersection(*(set(run.keys) for run in runs))
    if not common:
        raise InputError(f"The runs {', '.join(str(run.path) for run in runs)} have no image in common.")
    keys = [key for key in runs[0].keys if key in common]
    return [run.select(keys) for run in runs]


def on_correct_images(runs: Sequence[Run]) -> list[Run]:
    """Narrow runs of the same images to those that every model classifies correctly."""
    for run in runs:
        if run.column("label").min() < 0:
            problem = f"The labels in {run.path} are not known to be the model's classes;"
            raise input_error(problem, "see {target}.", target="label")
    correct = np.all([run.column("label") == run.column("predicted") for run in runs], axis=0)
    if not correct.any():
        raise InputError("No image is classified correctly by every model.")
    return [run.select(np.array(run.keys)[correct].tolist()) for run in runs]


def on_common_budget(runs: Sequence[Run]) -> tuple[list[Run], list[str]]:
    """Return the runs read to the smallest budget among them, and a note on it. Exact runs have neither.

    The small bias of a mean degree depends on the budget.
    """
    if not runs[0].sampled:
        return list(runs), []
    budgets = np.concatenate([run.budgets() for run in runs])
    narrowed = [run.select(run.keys) for run in runs]
    for run in narrowed:
        run.budget = int(budgets.min())
    note = f"Players: {runs[0].header.description.players}; {sampling_text(narrowed[0])}."
    if np.ptp(budgets):
        note += f" Images have up to {budgets.max():,} passes, of which only those are read."
    return narrowed, [Caution(note)]
