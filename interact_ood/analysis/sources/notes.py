"""What a report says about the runs that it was made from."""

from collections.abc import Sequence
from typing import Any

from ...attribution.blank_players import blank_notes
from ...attribution.explanation import Explanation
from ...attribution.run import Run
from ...attribution.sampled import SampledExplanation
from ...attribution.summary import assumption_notes, baseline_text, model_text, reward_text, sampling_of, training_of
from ...games.rewards import reward_words
from ...reports.wording import Caution
from ...support.text import distinct_names, some_of


def explanation_notes(explanation: Explanation | SampledExplanation) -> list[str]:
    reward = reward_words(explanation.reward, explanation.target)
    return [f"The reward, which is the output that is explained, is the {reward}.", *blank_notes(explanation)]


def run_notes(run: Run) -> list[str]:
    about = Caution(f"The reward (the output that is explained) is the {reward_text(run)}, on {images_text(run)}.")
    return [about, f"{model_text(run)}.", *assumption_notes(run), *blank_notes(run)]


def folder_baseline_notes(name: str, run: Run) -> list[str]:
    """Caution if a folder's first run became the baseline only by the order of the names."""
    if training_of(run).get("method") == "ce":
        return []
    advice = "To choose another, name its run before the folder."
    return [Caution(f"The baseline is {name}, because it is the folder's first run. {advice}")]


def images_text(run: Run) -> str:
    names = run.column("name").tolist()
    dataset = run.header.description.dataset
    if len(names) == 1:
        return f"{names[0]} of {dataset}"
    return f"{len(names):,} images of {dataset} ({some_of(names)})"


def images_used(runs: Sequence[Run]) -> dict[str, Any]:
    """Return the fact that names every image, given one run on each set."""
    sets = distinct_names([run.header.description.dataset for run in runs])
    return {"images_used": {name: run.column("name").tolist() for name, run in zip(sets, runs, strict=True)}}


def sampling_facts(run: Run) -> dict[str, Any]:
    """Return the budget to which a run is read and the chance that a player is shown. An exact run has neither."""
    if not run.sampled:
        return {}
    return {"budget": run.budget, "keep": sampling_of(run).keep}


def settings_note(run: Run, from_summaries: str, ours: str) -> str:
    """Say which settings the paper's supplement fixes, which come from summaries of the paper, and which are ours."""
    work = run.header.work
    players = work.players
    follows_paper = (players.get("grid"), players.get("margin"), players.get("count")) == (8, 1, 12)
    here = "as here" if follows_paper else f"whereas here there are {run.header.description.players}"
    return (
        f"The supplement of Cheng, Jiang and Li fixes 12 patches from the central 6x6 of an 8x8 grid, {here}. "
        f"We could not read the paper, so these come from summaries of it: the log-odds reward, {from_summaries}. "
        f"These are our own choices: the mask ({baseline_text(run)}), the background ({work.background}), {ours}."
    )
