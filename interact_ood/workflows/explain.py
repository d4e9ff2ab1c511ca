"""Explain one image."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from tqdm.auto import tqdm

from ..engine.guard import Model
from ..engine.jit import announcing_compilation
from ..engine.solver import Engine, Solution
from ..errors import InputError
from ..games.explanation import Explanation
from ..games.masking import MID_GREY, blur, make_game
from ..games.players import Grid, LabelMap
from ..games.rewards import check_class, check_reward, reward_values, warn_of_probabilities
from ..models.classifier import Classifier
from ..progress import progress_bar
from .limits import check_memory


def explain(
    model: Model,
    image: Tensor,
    *,
    players: Grid | LabelMap | ArrayLike | None = None,
    target: int | None = None,
    baseline: float | ArrayLike | Literal["blur"] | None = None,
    background: Literal["keep", "mask"] = "keep",
    reward: str = "log-odds",
    engine: Literal["auto", "dense"] = "auto",
    memory: float | None = None,
    noise_floor: bool = False,
    progress: bool = False,
) -> Explanation:
    """Compute the exact Harsanyi dividends of one image.

    Args:
        model: A module or function from a batch to logits. It runs in evaluation mode and comes back unchanged.
        image: (C, H, W), as the model takes it.
        players: An integer (H, W) map with -1 for the background, a `Grid` or a `LabelMap`. By default 12
            patches from the central 6x6 of an 8x8 grid. A draw depends on its seed alone, because a
            normalised tensor does not tell which picture it is.
        target: The class; by default the one predicted on the whole image.
        baseline: What absent players show, in the model's input space: a number, one per channel, an image,
            or "blur". By default mid-grey for a model from `load_model`, and otherwise 0.
        background: Whether pixels of no player are kept or masked.
        reward: "log-odds", "logit", "centred-logit", "probability", "energy", "max-logit" or "msp".
        engine: "auto" is the fast engine wherever it applies; "dense" runs the unmodified model throughout.
        memory: The engine's budget in GiB; by default 1, or 2 on a GPU.
        noise_floor: Measure it even with the dense engine and fewer than 10 players, where that slows the work.
        progress: Show a progress bar.
    """
    check_reward(reward)
    image = torch.as_tensor(image)
    image = image[0] if image.ndim == 4 and len(image) == 1 else image
    if image.ndim != 3 or not image.is_floating_point():
        raise InputError(f"The image must be a (C, H, W) tensor of floats, not {image.dtype} {tuple(image.shape)}.")
    pixels = to_array(image)
    if not np.isfinite(pixels).all():
        raise InputError("The image holds NaN or infinite values.")
    if not isinstance(players, Grid | LabelMap):
        players = Grid() if players is None else LabelMap(players.cpu() if isinstance(players, Tensor) else players)
    preprocessing = model.preprocessing if isinstance(model, Classifier) else None
    if baseline is None:
        baseline = preprocessing.normalise(np.array([[MID_GREY]])) if preprocessing else 0.0
    game = make_game(pixels, _baseline_image(baseline, pixels), players.player_map(*pixels.shape[1:]), background)

    solver = Engine(model, image, engine, memory=memory)
    check_memory(game.n_players, solver.n_classes)
    if target is not None:
        check_class(int(target), solver.n_classes)
    with solving_bar(2**game.n_players, progress) as bar:
        solution = solver.solve(game, bar.update, noise_floor)
    picture = preprocessing.restore(pixels) if preprocessing else picture_of(pixels)
    predicted = solver.predict(pixels, game, solution)
    return to_explanation(
        solution, game.players, picture, reward, predicted if target is None else int(target), predicted
    )


def to_explanation(
    solution: Solution, players: np.ndarray, picture: np.ndarray, reward: str, target: int, predicted: int
) -> Explanation:
    if reward != "logit":
        warn_of_probabilities(solution.logits)
    values = reward_values(solution.logits, reward, target)
    return Explanation(
        values=values,
        players=players,
        image=picture,
        reward=reward,
        target=target,
        predicted=predicted,
        **vars(solution),
    )


@contextmanager
def solving_bar(coalitions: int, shown: bool) -> Iterator[tqdm]:
    with (
        progress_bar(coalitions, shown) as bar,
        announcing_compilation(lambda text: shown and bar.write(text, sys.stderr)),
    ):
        yield bar


def to_array(values: Any) -> np.ndarray:
    return values.detach().cpu().double().numpy() if isinstance(values, Tensor) else np.asarray(values, dtype=float)


def _baseline_image(baseline: Any, image: np.ndarray) -> np.ndarray:
    if isinstance(baseline, str) and baseline == "blur":
        return blur(image)
    try:
        values = to_array(baseline)
        values = values[:, None, None] if values.ndim == 1 else values
        return np.broadcast_to(np.asarray_chkfinite(values), (1, *image.shape))[0]
    except (TypeError, ValueError):
        raise InputError(
            f"The baseline must be 'blur', a finite number, one for each channel, or an image of shape {image.shape}."
        ) from None


def picture_of(image: np.ndarray) -> np.ndarray:
    """An input of unknown normalisation, stretched to bytes for drawing."""
    colours = image if len(image) == 3 else np.repeat(image.mean(axis=0, keepdims=True), 3, axis=0)
    stretched = (colours - colours.min()) / (np.ptp(colours) or 1)
    return (stretched.transpose(1, 2, 0) * 255).round().astype(np.uint8)
