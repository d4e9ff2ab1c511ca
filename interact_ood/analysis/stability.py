"""How much a profile depends on choices that should not matter (Eq. 7 and 8 of the supplement)."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from matplotlib.axes import Axes
from torch import nn

from ..attribution.attribute import attribute
from ..attribution.summary import CONSTANT
from ..datasets.from_python import Images, as_image_set
from ..detection.adaptation import adapt_to_sets
from ..games.masking import MID_GREY, Colour, parse_baseline
from ..games.players import Grid
from ..games.rewards import REWARDS
from ..games.sampling import chosen_sampling
from ..interactions import jaccard, order_share
from ..models.classifier import Classifier
from ..reports.intervals import mean_interval
from ..reports.marks import curve, forest, log_axis, order_axis
from ..reports.report import Report
from ..reports.style import COLOURS, legend
from ..reports.table import Table, known_columns, show
from ..reports.wording import Caution
from ..support.errors import InputError, require_known, spell
from ..support.guard import seeded
from ..support.progress import progress_bar
from .degree_stability import degree_stability
from .sources import images_used, on_common_budget, run_notes, settings_note
from .stability_answer import OTHER_IMAGE, REFERENCE, UNTRAINED, margin_over_other_image, stability_answer

DEFAULT_IMAGES = 10
_OVERLAYS = {
    "Two draws of players": ["players"],
    "Two patch sizes": ["grid"],
    "Other masking": ["baseline", "background"],
}


def untrained_copy(model: Classifier, seed: int) -> Classifier:
    """The same architecture and preprocessing, initialised afresh."""
    device = next(model.parameters(), torch.empty(0)).device
    fresh = copy.deepcopy(model).cpu()
    with seeded(seed + 0x5EED), torch.no_grad():  # not the seed that the model itself may come from
        for module in fresh.modules():
            if callable(reset := getattr(module, "reset_parameters", None)):
                reset()
            else:  # such as position embeddings: noise of the same size
                for parameter in module.parameters(recurse=False):
                    nn.init.normal_(parameter, std=float(parameter.square().mean().sqrt()))
    return fresh.with_record(replace(fresh.record, weights=f"untrained (seed {seed})")).to(device)


def other_grid(grid: Grid) -> Grid:
    """Half the cells along each side, as in the supplement, unless that leaves too few to draw from."""
    if grid.count == "all":
        return replace(grid, size=grid.size // 2 if grid.size >= 6 else grid.size * 2, margin=None)
    size = grid.size // 2 if (grid.size // 2) ** 2 >= grid.n_players else grid.size * 2
    return replace(grid, size=size, count=grid.n_players, margin=None)


def stability(
    model: Classifier | nn.Module,
    images: Images,
    *,
    draws: int = 3,
    limit: int | None = None,
    indices: Sequence[int] | None = None,
    image_seed: int = 0,
    players: Grid | None = None,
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
    """Measure how much profiles change with the players, the grid, the baseline and the background.

    The measure is the Jaccard similarity at orders 1..n: the sum of minima over the sum of maxima, which is 1 for equal
    profiles (Eq. 7 and 8 in the supplement of Cheng, Jiang and Li). It is taken of the strengths, and of their
    shares, which are the profile's shape. Another image and an untrained network show what unrelated profiles score. A
    shape survives a change if it is more like its own image's than another image's is, by a paired interval without
    zero: the "share_margin" of the table.

    Each image takes six games for each draw. They are kept as runs in `cache`, so nothing is computed twice.
    Sampled games are compared by their mean degrees. There a draw is one of coalitions, and `keep` is varied too.

    Args:
        draws: How many times players are drawn for each image.
        limit: How many images; 10 unless `indices` are given.

    The other arguments are those of `attribute`, and describe the reference.
    """
    require_known("reward", reward, REWARDS)
    model = adapt_to_sets(model, images := as_image_set(images, "images", kept=True))
    grid = players or Grid()
    if not isinstance(grid, Grid) or grid.patches is not None:
        raise InputError(
            "stability draws its players from grids, so it takes no listed patches, label map or superpixels."
        )
    if draws < 1:
        raise InputError(f"{spell('draws')} must be at least 1, not {draws}.", setting="draws")
    second_grid, sampling = other_grid(grid), chosen_sampling(grid, budget, keep, grid.seed)
    other_baseline = MID_GREY if parse_baseline(baseline) == "blur" else "blur"
    other_background = "mask" if background == "keep" else "keep"
    # Each variation: what it means, how far its seed is from the reference's, and what it changes.
    variations: dict[str, tuple[str, int, dict[str, Any]]] = {
        REFERENCE: (f"reference, {grid.size}x{grid.size} grid", 0, {}),
        "players": (f"another draw of {'coalitions' if grid.count == 'all' else 'players'}", 1, {}),
        "grid": (f"{second_grid.size}x{second_grid.size} grid", 0, {"players": second_grid}),
        "baseline": (f"{'blur' if other_baseline == 'blur' else 'grey'} baseline", 0, {"baseline": other_baseline}),
        "background": (
            f"background {'kept' if background == 'mask' else 'masked'}",
            0,
            {"background": other_background},
        ),
        UNTRAINED: ("unrelated: untrained network", 0, {"model": untrained_copy(model, grid.seed)}),
    }
    if sampling is not None:
        other_keep = 0.9 if sampling.keep < 0.7 else 0.5
        variations["keep"] = f"keep {other_keep:g}", 0, {"keep": other_keep}
        variations[UNTRAINED] = variations.pop(UNTRAINED)
        if grid.n_players == grid.size**2:  # so that there is no background
            del variations["background"]
    common: dict[str, Any] = {"model": model, "images": images, "engine": engine, "memory": memory}
    common |= {"players": grid, "baseline": baseline, "background": background, "budget": budget, "keep": keep}
    common |= {"reward": reward, "target": target, "image_seed": image_seed, "indices": indices}
    common["limit"] = DEFAULT_IMAGES if limit is None and indices is None else limit

    if Path(cache).is_file():
        raise InputError(f"{spell('cache')} names a folder for runs, but {cache} is a file.", setting="cache")
    Path(cache).mkdir(parents=True, exist_ok=True)
    strengths: dict[str, list[np.ndarray]] = {name: [] for name in variations}
    games = [(draw, name) for draw in range(draws) for name in variations]
    with warnings.catch_warnings():
        for draw, name in progress_bar("Stability", games, progress, main=True):
            _, offset, change = variations[name]
            options = common | change
            options["seed"] = grid.seed + 2 * draw + offset
            options["players"] = replace(options["players"], seed=options["seed"])
            run = attribute(out=cache, progress=False, **options)
            strengths[name].append(run.mean_degrees()[:, 0] if sampling else run.column("order_strength"))
            if (draw, name) == games[0]:
                reference = run
                warnings.simplefilter("ignore", UserWarning)  # the other runs would repeat the first one's
    notes = [
        "The supplement compares strengths between two draws (Eq. 7) and between the 8x8 and 4x4 grids (Eq. 8). It "
        "names no threshold, so there is no verdict: read the figures against the unrelated rows.",
        settings_note(reference, "taken for the true class", "leaving out order 0, the shares and all other rows"),
    ]
    stacked = {name: np.stack(found, axis=1) for name, found in strengths.items()}
    meanings = {name: meaning for name, (meaning, _, _) in variations.items()}
    phrases = {
        name: meaning if name in ("players", "keep") else f"the {meaning}"
        for name, meaning in meanings.items()
        if name not in (REFERENCE, UNTRAINED)
    }
    if sampling is None:
        report = _report(stacked, meanings, phrases, run_notes(reference) + notes)
    else:
        notes = [*run_notes(reference), on_common_budget([reference])[1]]
        report = degree_stability(stacked, meanings, phrases, notes)
        report.facts.update(n_players=grid.n_players, budget=sampling.budget, keep=sampling.keep)
    report.facts.update(images_used([reference]))
    return report


def _report(
    strengths: dict[str, np.ndarray], meanings: dict[str, str], phrases: dict[str, str], notes: list[str]
) -> Report:
    """From the (images, draws, n + 1) strengths of the reference and of each variation on it."""
    reference = strengths[REFERENCE]
    n_images, n_draws, n_orders = reference.shape
    if not reference[..., 1:].any():
        return Report("stability", [CONSTANT], {}, notes, {})
    pairs = {name: (reference, other) for name, other in strengths.items() if name != REFERENCE}
    if n_images > 1:  # disjoint pairs, so that they are independent
        pairs[OTHER_IMAGE] = reference[0 : n_images - 1 : 2], reference[1::2]
    meanings = meanings | {OTHER_IMAGE: "unrelated: another image"}

    rows: list[dict[str, Any]] = [{"variation": name, "meaning": meanings[name]} for name in pairs]
    for scale, view in (("strength", np.asarray), ("share", order_share)):
        similar = {name: jaccard(*(view(side)[..., 1:] for side in sides)) for name, sides in pairs.items()}
        for row, (name, sides) in zip(rows, pairs.items(), strict=True):
            by_image = similar[name].mean(axis=1)
            row[scale] = mean_interval(by_image if n_images > 1 else similar[name][0]).clipped()
            row[f"mean_{scale}"] = float(jaccard(*(view(side.mean(axis=(0, 1)))[1:] for side in sides)))
            row[f"{scale}_margin"] = None
            if n_images > 1 and name != OTHER_IMAGE:
                row[f"{scale}_margin"] = margin_over_other_image(by_image, similar[OTHER_IMAGE].mean(axis=1))
    columns = show(meaning=("against", ""), share=("shape (shares)", ".2f"))
    columns |= show(share_margin=("above another image", "+.2f"), strength=("with size (strengths)", ".2f"))
    brief = known_columns("Jaccard similarity of an image's profile to its reference", columns, rows)
    of_means = show(mean_share=("mean shares", ".2f"), mean_strength=("mean strengths", ".2f"))
    profiles = [
        {"variation": name, "meaning": meanings[name], "order": order}
        | {"strength": mean_interval(_units(found)[:, order]).clipped(0, np.inf)}
        for name, found in strengths.items()
        for order in range(1, n_orders)
    ]

    over = "images" if n_images > 1 else "draws of the one image, which has no other image to be held against"
    method = (
        f"Orders 1 to {n_orders - 1}; images: {n_images}; draws for each: {n_draws}. Brackets are 95% t intervals over "
        f"{over}."
    )
    tables = {
        "similarity": Table("Jaccard similarity to the reference", brief.columns | of_means, brief.rows),
        "profiles": Table("Mean profiles", {}, profiles),
    }
    means = "Mean shares and mean strengths compare profiles that are averaged over all images."
    facts = {"n_images": n_images, "draws": n_draws, "n_players": n_orders - 1}
    overlays = [partial(_overlay, title=title) for title in _OVERLAYS]
    return Report(
        "stability",
        stability_answer(rows, phrases),
        tables,
        [Caution(method), means, *notes],
        facts,
        panels=[_similarities, *overlays],
        main_table=brief,
        main_panels=1,
        footnote=f"Lines and bands: 95% intervals over {over.split()[0]}.",
    )


def _units(strengths: np.ndarray) -> np.ndarray:
    """Independent rows: the images, or the draws of a single one."""
    return strengths.mean(axis=1) if len(strengths) > 1 else strengths[0]


def _similarities(report: Report, ax: Axes) -> None:
    table = report["similarity"]
    styles = {"strengths": {"color": COLOURS[0], "marker": "o"}, "shares": {"color": COLOURS[1], "marker": "s"}}
    forest(ax, table["meaning"], {"strengths": table["strength"], "shares": table["share"]}, styles)
    ax.set(xlabel="Jaccard similarity", xlim=(-0.02, 1.02), title="Similarity to the reference")


def _overlay(report: Report, ax: Axes, title: str) -> None:
    handles = {}
    for name, colour in zip((REFERENCE, *_OVERLAYS[title]), ("0.25", *COLOURS[2:]), strict=False):
        rows = report["profiles"].where(variation=name)
        handles[rows["meaning"][0]] = curve(ax, rows["order"], rows["strength"], color=colour)
    order_axis(ax, report.facts["n_players"])
    log_axis(ax, np.array([line.get_ydata() for line in handles.values()]))
    ax.set(ylabel="mean |I|", title=title)
    legend(ax, handles)
