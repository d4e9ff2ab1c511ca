"""`stability`: play each variation of a game on the same images, and report how far their measures agree."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from torch import nn

from ...attribution.attribute import attribute
from ...attribution.regions import as_players
from ...attribution.run import Run
from ...datasets.from_python import Images, as_image_set
from ...detection.adaptation import adapt_to_sets
from ...games.masking import MID_GREY, Colour
from ...games.players import Grid
from ...games.rewards import REWARDS
from ...games.sampling import chosen_sampling
from ...models.classifier import Classifier
from ...reports.report import Report
from ...support.errors import InputError, input_error, require_known, spell
from ...support.progress import progress_bar
from ..measures import REWARD, STRENGTH, main_measure, measure_run
from ..sources.groups import Groups
from ..sources.matching import on_common_budget
from ..sources.notes import images_used, run_notes, sampling_facts, settings_note
from .report import stability_report
from .variations import REFERENCE, Variation, variations_of

DEFAULT_IMAGES = 10


def stability(
    model: Classifier | nn.Module,
    images: Images,
    *,
    draws: int = 3,
    limit: int | None = None,
    indices: Sequence[int] | None = None,
    image_seed: int = 0,
    players: Grid | int | Literal["all"] | None = None,
    budget: int | None = None,
    keep: float | None = None,
    baseline: Colour | str = MID_GREY,
    background: Literal["keep", "mask"] = "keep",
    reward: str = "log-odds",
    target: str | int = "auto",
    engine: Literal["auto", "fast", "dense"] = "auto",
    memory: float | None = None,
    cache: str | PathLike[str] = "runs/stability",
    progress: bool = True,
) -> Report:
    """Measure how much profiles change with the players, the grid, the mask and the background.

    The measure is the Jaccard similarity at orders 1..n: the sum of minima over the sum of maxima, which is 1 for equal
    profiles (Eq. 7 and 8 in the supplement of Cheng, Jiang and Li). It is taken of the strengths, and of their
    shares, which are the profile's shape. Another image and an untrained network show what unrelated profiles score. A
    shape survives a change if it is more like its own image's than another image's is, by a paired interval without
    zero: the "share_margin" of the table. It does not survive if that interval is below zero.

    Each image takes six games for each draw. They are kept as runs in `cache`, so nothing is computed twice. A
    change that would give the same game is left out, such as masking the background where there is none.
    Sampled games are compared by their mean degrees. There a draw is one of coalitions, and `keep` is varied too.

    Args:
        players: A number, "all" or a `Grid`, as for `attribute`.
        draws: How many times players are drawn for each image.
        limit: How many images; 10 unless `indices` are given.

    The other arguments are those of `attribute`, and describe the original game. `baseline` is its mask.
    """
    require_known("reward", reward, REWARDS)
    images = as_image_set(images, "images", kept=True)
    model = adapt_to_sets(model, images)
    grid = as_players(players)
    if not isinstance(grid, Grid) or grid.patches is not None:
        problem = "stability draws its own patches from grids, so it takes no listed patches, label map or superpixels."
        raise input_error(problem, "Give only their number, as {players}.")
    if draws < 1:
        raise InputError(f"{spell('draws')} must be at least 1, not {draws}.", setting="draws")
    if Path(cache).is_file():
        raise InputError(f"{spell('cache')} names a folder for runs, but {cache} is a file.", setting="cache")
    variations = variations_of(model, grid, chosen_sampling(grid, budget, keep, grid.seed), baseline, background)

    Path(cache).mkdir(parents=True, exist_ok=True)
    reference_options = {
        "model": model,
        "images": images,
        "out": cache,
        "limit": DEFAULT_IMAGES if limit is None and indices is None else limit,
        "indices": indices,
        "image_seed": image_seed,
        "players": grid,
        "budget": budget,
        "keep": keep,
        "baseline": baseline,
        "background": background,
        "reward": reward,
        "target": target,
        "engine": engine,
        "memory": memory,
    }
    return _report(_play(reference_options, variations, draws, progress), variations)


def _play(reference_options: dict[str, Any], variations: dict[str, Variation], draws: int, progress: bool) -> Groups:
    """Return each variation's runs, one for each draw."""
    runs: dict[str, list[Run]] = {name: [] for name in variations}
    games = [(draw, name) for draw in range(draws) for name in variations]
    with warnings.catch_warnings():
        for draw, name in progress_bar("Stability", games, progress, main=True):
            options = reference_options | variations[name].options
            seed = reference_options["players"].seed + 2 * draw + variations[name].seed_offset
            options["players"] = replace(options["players"], seed=seed)
            runs[name].append(attribute(**options, seed=seed, fits=0, progress=False))
            warnings.simplefilter("ignore", UserWarning)  # the other runs would repeat the first one's
    return runs


def _report(runs: Groups, variations: dict[str, Variation]) -> Report:
    (reference,), budget_notes = on_common_budget(runs[REFERENCE][:1])
    measure = main_measure(reference)
    rows = {}
    for name, by_draw in runs.items():
        rows[name] = np.stack([measure_run(run)[measure, REWARD] for run in by_draw], axis=1)
    report = stability_report(measure, rows, variations, reference.header.description.n_players)

    notes = report.notes + run_notes(reference) + budget_notes
    if measure is STRENGTH:  # the paper has no other measure
        notes.append(
            "The supplement compares strengths between two draws (Eq. 7) and between the 8x8 and 4x4 grids (Eq. 8). It "
            "names no threshold, so the rule that compares with another image is ours."
        )
        ours = "leaving out order 0, the shares and all other rows"
        notes.append(settings_note(reference, "taken for the true class", ours))
    return replace(report, notes=notes, facts=report.facts | sampling_facts(reference) | images_used([reference]))
