"""The changes to a game that `stability` holds against its reference."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import nn

from ...games.masking import MID_GREY, Colour, parse_baseline
from ...games.players import Grid
from ...games.sampling import Sampling
from ...models.classifier import Classifier
from ...support.seeding import seeded

REFERENCE = "reference"
UNTRAINED = "untrained"
OTHER_IMAGE = "image"  # needs no game of its own


@dataclass(frozen=True)
class Variation:
    """A change to the reference's game.

    Attributes:
        meaning: Its label in tables.
        phrase: What the answer calls it, if it is a choice that should not matter.
        options: The arguments of `attribute` that it replaces.
        seed_offset: How far its seed is from the reference's.
    """

    meaning: str
    phrase: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    seed_offset: int = 0


def variations_of(
    model: Classifier, grid: Grid, sampling: Sampling | None, baseline: Colour | str, background: str
) -> dict[str, Variation]:
    """Return the reference, each change to it, and an untrained network.

    What would give the reference's game again is left out, since it would count as a change that was survived.
    """
    variations = {REFERENCE: Variation(f"original, {grid.size}x{grid.size} grid")}

    n_candidates = replace(grid, count="all", margin=grid.settings()["margin"]).n_players
    if sampling is not None or grid.n_players < n_candidates:
        redrawn = "another draw of coalitions" if grid.count == "all" else "another draw of patches"
        variations["players"] = Variation(redrawn, redrawn, seed_offset=1)

    second_grid = other_grid(grid)
    variations["grid"] = _choice(f"{second_grid.size}x{second_grid.size} grid", players=second_grid)

    if parse_baseline(baseline) == "blur":
        variations["baseline"] = _choice("grey mask", baseline=MID_GREY)
    else:
        variations["baseline"] = _choice("blur mask", baseline="blur")

    has_background = grid.n_players < grid.size**2
    if has_background:
        if background == "keep":
            variations["background"] = _choice("masked background", background="mask")
        else:
            variations["background"] = _choice("visible background", background="keep")

    if sampling is not None:
        keep = 0.9 if sampling.keep < 0.7 else 0.5
        shown = f"{keep:.0%} of patches shown"
        variations["keep"] = Variation(shown, shown, {"keep": keep})

    untrained = untrained_copy(model, grid.seed)
    variations[UNTRAINED] = Variation("unrelated: untrained network", options={"model": untrained})
    return variations


def _choice(meaning: str, **options: Any) -> Variation:
    return Variation(meaning, f"the {meaning}", options)


def untrained_copy(model: Classifier, seed: int) -> Classifier:
    """Return the same architecture and preprocessing, initialised afresh."""
    device = next(model.parameters(), torch.empty(0)).device
    fresh = copy.deepcopy(model).cpu()
    with seeded(seed + 0x5EED), torch.no_grad():  # not the seed that the model itself may come from
        for module in fresh.modules():
            _initialise(module)
    return fresh.with_record(replace(fresh.record, weights=f"untrained (seed {seed})")).to(device)


def _initialise(module: nn.Module) -> None:
    reset = getattr(module, "reset_parameters", None)
    if callable(reset):
        reset()
        return
    for parameter in module.parameters(recurse=False):  # such as position embeddings: noise of the same size
        nn.init.normal_(parameter, std=float(parameter.square().mean().sqrt()))


def other_grid(grid: Grid) -> Grid:
    """Return a grid with half the cells along each side, as in the supplement, or twice as many if that is too few."""
    if grid.count == "all":
        return replace(grid, size=grid.size // 2 if grid.size >= 6 else grid.size * 2, margin=None)
    size = grid.size // 2 if (grid.size // 2) ** 2 >= grid.n_players else grid.size * 2
    return replace(grid, size=size, count=grid.n_players, margin=None)
