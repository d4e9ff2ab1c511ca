"""Compute the games that `stability` compares."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import nn
from tqdm.auto import tqdm

from ..analysis.provenance import settings_note
from ..analysis.report import Report
from ..analysis.stability import REFERENCE, UNTRAINED, stability_report
from ..analysis.summary import model_text, reward_text
from ..datasets.image_set import ImageSet
from ..errors import InputError
from ..games.masking import MID_GREY, Colour, parse_baseline
from ..games.players import Grid
from ..models.classifier import Classifier
from .attribute import attribute

DEFAULT_IMAGES = 10


def untrained_copy(model: Classifier, seed: int) -> Classifier:
    """The same architecture and preprocessing, initialised afresh."""
    device = next(model.parameters(), torch.empty(0)).device
    fresh = copy.deepcopy(model).cpu()
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed + 0x5EED)  # not the seed that the model itself may come from
        for module in fresh.modules():
            if callable(reset := getattr(module, "reset_parameters", None)):
                reset()
            else:  # such as position embeddings: noise of the same size
                for parameter in module.parameters(recurse=False):
                    nn.init.normal_(parameter, std=float(parameter.square().mean().sqrt()))
    fresh.weights = f"untrained (seed {seed})"
    return fresh.to(device)


def other_grid(grid: Grid) -> Grid:
    """Half the cells along each side, as in the supplement, unless that leaves too few to draw from."""
    size = grid.size // 2 if (grid.size // 2) ** 2 >= grid.n_players else grid.size * 2
    return replace(grid, size=size, count=grid.n_players, margin=None)


def stability(
    model: Classifier,
    images: ImageSet,
    *,
    draws: int = 3,
    limit: int | None = None,
    indices: Sequence[int] | None = None,
    image_seed: int = 0,
    players: Grid | None = None,
    baseline: Colour | str = MID_GREY,
    background: Literal["keep", "mask"] = "keep",
    reward: str = "log-odds",
    target: str | int = "auto",
    engine: Literal["auto", "dense"] = "auto",
    memory: float | None = None,
    cache: str | PathLike[str] = "runs/stability",
    progress: bool = True,
) -> Report:
    """Measure how much profiles change with the players, the grid, the baseline and the background.

    Each image takes six games for each draw. They are kept as runs in `cache`, so nothing is computed twice.

    Args:
        draws: How many times players are drawn for each image.
        limit: How many images; 10 unless `indices` are given.

    The other arguments are those of `attribute`, and describe the reference.
    """
    grid = players or Grid()
    if not isinstance(grid, Grid) or grid.patches is not None:
        raise InputError("stability draws its players from grids, so it takes neither listed patches nor a label map.")
    if draws < 1:
        raise InputError(f"--draws must be at least 1, not {draws}.")
    second_grid = other_grid(grid)
    other_baseline = MID_GREY if parse_baseline(baseline) == "blur" else "blur"
    other_background = "mask" if background == "keep" else "keep"
    # Each variation: what it means, how far its seed is from the reference's, and what it changes.
    variations: dict[str, tuple[str, int, dict[str, Any]]] = {
        REFERENCE: (f"reference, {grid.size}x{grid.size} grid", 0, {}),
        "players": ("another draw of players", 1, {}),
        "grid": (f"{second_grid.size}x{second_grid.size} grid", 0, {"players": second_grid}),
        "baseline": (f"{'blur' if other_baseline == 'blur' else 'grey'} baseline", 0, {"baseline": other_baseline}),
        "background": (
            f"background {'masked' if other_background == 'mask' else 'kept'}",
            0,
            {"background": other_background},
        ),
        UNTRAINED: ("unrelated: an untrained network", 0, {"model": untrained_copy(model, grid.seed)}),
    }
    common: dict[str, Any] = {
        "model": model,
        "images": images,
        "players": grid,
        "baseline": baseline,
        "background": background,
        "memory": memory,
    }
    common |= {"reward": reward, "target": target, "engine": engine, "image_seed": image_seed, "indices": indices}
    common["limit"] = DEFAULT_IMAGES if limit is None and indices is None else limit

    if Path(cache).is_file():
        raise InputError(f"--cache names a folder for runs, but {cache} is a file.")
    Path(cache).mkdir(parents=True, exist_ok=True)
    strengths: dict[str, list[np.ndarray]] = {name: [] for name in variations}
    games = [(draw, name) for draw in range(draws) for name in variations]
    with warnings.catch_warnings():
        for draw, name in tqdm(games, "Stability", unit="run", disable=not progress, smoothing=0):
            _, offset, change = variations[name]
            options = common | change
            options["players"] = replace(options["players"], seed=grid.seed + 2 * draw + offset)
            run = attribute(out=cache, progress=False, **options)
            strengths[name].append(run.column("order_strength"))
            if (draw, name) == games[0]:
                notes = [
                    f"{model_text(run)}; {reward_text(run)}; {images.name}.",
                    "The supplement compares strengths between two draws (Eq. 7) and between the 8x8 and 4x4 grids "
                    "(Eq. 8). It names no threshold, so there is no verdict: read the figures against the "
                    "unrelated rows.",
                    settings_note(
                        run, "taken for the true class", "leaving out order 0, the shares and all other rows"
                    ),
                ]
                warnings.simplefilter("ignore", UserWarning)  # the other runs would repeat the first one's
    stacked = {name: np.stack(found, axis=1) for name, found in strengths.items()}
    return stability_report(stacked, {name: meaning for name, (meaning, _, _) in variations.items()}, notes)
