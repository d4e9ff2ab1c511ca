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
from ...support.text import counted, listed

# The arguments of `attribute` that decide each setting of a game.
_ARGUMENTS = {
    "players": ["players"],
    "mask": ["baseline"],
    "background": ["background"],
    "reward": ["reward"],
    "score": ["reward"],
    "sampling": ["keep", "seed"],
    "class_rule": ["target"],
}
_NEED_NO_PASSES = {"reward", "class_rule"}


def game_settings(run: Run) -> dict[str, Any]:
    """Return what must agree before two runs' dividends mean the same."""
    work = run.header.work
    game: dict[str, Any] = {"players": work.players, "mask": work.baseline, "background": work.background}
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
            problem = f"{refusal}: one is sampled, and the other exact."
            raise input_error(problem, "Run attribute with the same {players} and {budget} for both.")
        settings = describe(other)
        wanted = describe(first)
        differing = [key for key in settings | wanted if settings.get(key) != wanted.get(key)]
        if differing:
            unlike = "; ".join(setting_differences(settings, wanted))
            raise _unlike_error(f"{refusal}: it has {unlike}.", differing)


def _unlike_error(problem: str, differing: list[str]) -> InputError:
    """Return an error that names the arguments of `attribute` behind the settings that differ."""
    arguments = list(dict.fromkeys(argument for key in differing for argument in _ARGUMENTS[key]))
    advice = f"Run attribute with the same {listed([spell(argument) for argument in arguments])} for both."
    if set(differing) <= _NEED_NO_PASSES:
        advice += " That is quick where the run holds the logits."
    return InputError(f"{problem} {advice}", setting=arguments[0])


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
            problem = f"{run.path} has other players than {first.path}: their regions or sizes differ."
            raise input_error(problem, "Run attribute with the same {players} for both.")


def on_common_images(runs: Sequence[Run]) -> list[Run]:
    common = set.intersection(*(set(run.keys) for run in runs))
    if not common:
        problem = f"The runs {listed([str(run.path) for run in runs])} have no image in common."
        raise input_error(problem, "Run attribute on the same images for all, with the same {limit} and {image_seed}.")
    keys = [key for key in runs[0].keys if key in common]
    return [run.select(keys) for run in runs]


def on_correct_images(runs: Sequence[Run]) -> list[Run]:
    """Narrow runs of the same images to those that every model classifies correctly."""
    for run in runs:
        if run.column("label").min() < 0:
            problem = f"The labels in {run.path} are not known to be the model's classes."
            advice = "Leave out {only_correct}, or run attribute with {target} if they are."
            raise input_error(problem, advice, target="label")
    correct = np.all([run.column("label") == run.column("predicted") for run in runs], axis=0)
    if not correct.any():
        raise input_error("No image is classified correctly by every model.", "Leave out {only_correct}.")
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
        note += f" Some images have up to {budgets.max():,} passes, but all are read to the same number."
    return narrowed, [Caution(note)]
