"""The game of a model on one image, to play or to solve."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from ..datasets.files import as_rgb, read_image
from ..datasets.from_python import Images, as_image_set
from ..detection.adaptation import adapt_to_sets
from ..detection.binding import Binder, ScoreLike, is_detector, unbound
from ..detection.normalisation import require_plausible_inputs
from ..detection.score import BoundScore
from ..engine.jit import announcing_compilation
from ..games.masking import MID_GREY, blur, make_masking
from ..games.players import Grid, LabelMap, grid_of, is_count
from ..games.rewards import (
    check_class,
    reward_words,
    warn_of_lone_output,
)
from ..games.sampling import DEFAULT_BUDGET, DEFAULT_KEEP, Sampling, chosen_sampling
from ..games.superpixels import Superpixels
from ..models.classifier import Classifier, require_a_classifying_head
from ..models.own import bare_classifier
from ..models.preprocessing import Preprocessing, picture_of
from ..support.errors import InputError, advised
from ..support.guard import Model, Watcher, without_wrappers
from ..support.progress import Bar, progress_bar
from .explanation import Explanation
from .limits import check_memory, require_size
from .reading import Reading, is_of_logits, loaded_reward
from .rows import as_rows
from .sampled import SampledExplanation
from .shapiq import shapiq_game

_BLOCK = 4096  # coalitions whose logits are held at a time


class Game:
    """A model on one image, as a function from coalitions of any number of players to their rewards.

    `game(coalitions)` takes booleans of shape (m, n_players), True where a player is shown, and gives m float64
    rewards. The arguments are those of `explain`. After changing the model, make a new game.

    Attributes:
        n_players: How many there are.
        players: (H, W): each pixel's player, -1 on the background.
        reward, target: The reward's name, and the class that it is taken for.
        predicted: The class predicted on the whole image.
    """

    def __init__(
        self,
        model: Model,
        image: Any,
        *,
        players: Grid | LabelMap | Superpixels | int | ArrayLike | None = None,
        target: int | None = None,
        baseline: float | ArrayLike | Literal["blur"] | None = None,
        background: Literal["keep", "mask"] = "keep",
        reward: ScoreLike = "log-odds",
        training_images: Images | None = None,
        train_limit: int | None = None,
        k: int | None = None,
        engine: Literal["auto", "fast", "dense"] = "auto",
        memory: float | None = None,
    ) -> None:
        reward = loaded_reward(reward)
        if isinstance(target, str) and not target.isdigit():
            raise InputError(f"The target is the number of a class, not {target!r}.", setting="target")
        players = _as_players(players)
        inner = without_wrappers(model.__self__ if inspect.ismethod(model) else model)
        preprocessing = inner.preprocessing if isinstance(inner, Classifier) else None
        image = _as_input(image, preprocessing, players)
        pixels = to_array(image)
        if not np.isfinite(pixels).all():
            raise InputError("The image holds NaN or infinite values.", setting="image")
        if isinstance(inner, Classifier) and inner.checks_statistics:
            require_plausible_inputs(inner, pixels[None], inner.preprocessing)
        chosen: Any = reward
        if not is_of_logits(reward):
            model, chosen = _with_score(model, pixels.shape, reward, training_images, train_limit, k)
        elif reward != "logit":
            require_a_classifying_head(inner)
        with _loaded_models_given(pixels, model) as found:
            self._reading = Reading(model, image, chosen, engine, memory)
        self._engine = self._reading.engine
        preprocessing = preprocessing or next(iter(found), None)
        self._picture = preprocessing.restore(pixels) if preprocessing else picture_of(pixels)
        players = players.of(self._picture) if isinstance(players, Superpixels) else players
        self.players, self.n_players = players.player_map(*pixels.shape[1:]), players.n_players
        if baseline is None:
            baseline = preprocessing.colour(MID_GREY) if preprocessing else 0.0
        self._masking = make_masking(pixels, _baseline_image(baseline, pixels), self.players, background)
        self.reward, self.predicted = self._reading.name, self._reading.predict(pixels)
        self.target = self.predicted if target is None else int(target)
        if self._reading.score is None:
            warn_of_lone_output(self._engine.n_classes, self.reward)
            check_class(self.target, self._engine.n_classes)

    def __call__(self, coalitions: ArrayLike) -> np.ndarray:
        """The reward of each row."""
        rows = as_rows(coalitions, self.n_players)
        values = np.empty(len(rows))
        for start in range(0, len(rows), _BLOCK):
            logits = self._engine.play(self._masking, rows[start : start + _BLOCK]).logits
            values[start : start + _BLOCK] = self._reading.values(logits, self.target)
        return values

    def explain(self, *, noise_floor: bool = False, progress: bool = False) -> Explanation:
        """Play every coalition, on the fast engine where it applies. For up to 20 players."""
        check_memory(self.n_players, self._engine.n_classes)
        with solving_bar(2**self.n_players, progress) as bar:
            solution = self._engine.solve(self._masking, bar.update, noise_floor)
        return self._reading.exact(solution, self.players, self._picture, self.target, self.predicted)

    def sample(
        self, budget: int = DEFAULT_BUDGET, keep: float = DEFAULT_KEEP, seed: int = 0, *, progress: bool = False
    ) -> SampledExplanation:
        """Play a sample of coalitions, for any number of players. The arguments are those of `explain`."""
        sampling = Sampling(budget, keep, seed)
        check_memory(self.n_players, self._engine.n_classes, sampling)
        rows = sampling.coalitions(self.n_players)
        with solving_bar(len(rows), progress) as bar:
            played = self._engine.play(self._masking, rows, bar.update)
        return self._reading.sampled(rows, played, keep, self.players, self._picture, self.target, self.predicted)

    def to_shapiq(self) -> Any:
        """A `shapiq.Game` with the same rewards, for its estimators."""
        return shapiq_game(self, self.n_players)

    def __repr__(self) -> str:
        return f"<Game of {self.n_players} players for the {reward_words(self.reward, self.target)}>"


def explain(
    model: Model,
    image: Any,
    *,
    players: Grid | LabelMap | Superpixels | int | ArrayLike | None = None,
    budget: int | None = None,
    keep: float | None = None,
    seed: int = 0,
    target: int | None = None,
    baseline: float | ArrayLike | Literal["blur"] | None = None,
    background: Literal["keep", "mask"] = "keep",
    reward: ScoreLike = "log-odds",
    training_images: Images | None = None,
    train_limit: int | None = None,
    k: int | None = None,
    engine: Literal["auto", "fast", "dense"] = "auto",
    memory: float | None = None,
    noise_floor: bool = False,
    progress: bool = False,
) -> Explanation | SampledExplanation:
    """Explain one image: by the exact Harsanyi dividends of up to 20 players, or the whole of it by sampling.

    With v(T) the reward when only the players T are shown, the dividend of S is the sum over its subsets T of
    (-1)^(|S| - |T|) v(T) (Harsanyi 1963). Above 0, S together raises the reward by more than its parts do.

    The game is sampled if the players are "all" or `Superpixels`, or if `budget` or `keep` is given.

    Args:
        model: A module or function from a batch to logits. It runs in evaluation mode and comes back unchanged.
            It may return a tensor, a tuple (the first item counts), a dict, or an object with `.logits`. A final
            softmax or sigmoid, or its logarithm, is left out unless the reward is "logit". Where that cannot be seen,
            as in a scripted model, outputs that are probabilities are refused. One output is the logit of class 1,
            against 0 for class 0. Threads may explain a model at the same time, but none may train it meanwhile.
        image: (C, H, W), as the model takes it. A model from `load_model` also takes a picture: a file, a PIL image
            or (H, W, 3) bytes.
        players: How many patches to draw from the central 6x6 of an 8x8 grid, by default 12; or "all", a `Grid`, a
            `LabelMap`, `Superpixels`, or an integer (H, W) map with -1 for the background. A draw depends on its
            seed alone, because a normalised tensor does not tell which picture it is.
        budget: How many forward passes a sampled game may take in all; by default 1,024. The mean degree needs 128.
        keep: The chance that a player is present in a sample; by default 0.9, which stays near the real image.
        seed: Fixes the sampled coalitions.
        target: The class; by default the one predicted on the whole image.
        baseline: What absent players show, in the model's input space: a number, one per channel, an image,
            or "blur" (Gaussian, with sigma an eighth of the side). By default mid-grey for a model from `load_model`,
            and otherwise 0.
        background: Whether pixels of no player are kept or masked.
        reward: With logits z and class y: "log-odds", z_y - logsumexp of the others; "logit", z_y; "centred-logit",
            z_y - mean(z); "probability", softmax(z)_y; "energy", "max-logit" or "msp". Or any other score that
            `evaluate` takes, whose result has no logits. A score reads the logits that the model detects by. For one
            logit, "energy" and "max-logit" become "centred-energy" and "centred-max-logit", which are of z - mean(z).
            For a multi-label model, "log-odds" becomes "logit", "probability" becomes "sigmoid", which is of z_y
            alone, and "msp" becomes "max-logit".
        training_images, train_limit, k: For a score that is fitted, as in `evaluate`.
        engine: "auto" is the fast engine wherever it saves time; "fast" is that engine, or an error that says why
            not; "dense" runs the unmodified model throughout.
        memory: The engine's budget in GiB; by default 1, or on a GPU half of its free memory.
        noise_floor: Measure it even with the dense engine and fewer than 10 players, where that slows the work.
            `attribute` then measures one image in 2^(10 - n), starting with the first.
        progress: Show a progress bar.
    """
    options: dict[str, Any] = {"target": target, "reward": reward, "engine": engine, "memory": memory}
    options |= {"training_images": training_images, "train_limit": train_limit, "k": k}
    players = _as_players(players)
    sampling = chosen_sampling(players, budget, keep, seed)
    require_size(players.n_players, sampling)
    game = Game(model, image, players=players, baseline=baseline, background=background, **options)
    if sampling is not None:
        return game.sample(sampling.budget, sampling.keep, seed, progress=progress)
    return game.explain(noise_floor=noise_floor, progress=progress)


def _as_players(players: Any) -> Grid | LabelMap | Superpixels:
    if isinstance(players, Grid | LabelMap | Superpixels):
        return players
    if is_count(players):
        return grid_of(players)
    return LabelMap(players.cpu() if isinstance(players, Tensor) else players)


def _with_score(
    model: Any,
    shape: tuple[int, ...],
    score: Any,
    training_images: Images | None,
    train_limit: int | None,
    k: int | None,
) -> tuple[Any, BoundScore]:
    """The model as the score needs it, and the score."""
    inner = without_wrappers(model)
    if not isinstance(inner, nn.Module):
        bound = None if isinstance(score, str) else unbound(score.predict if is_detector(score) else score)
        if bound is None or bound.of == "features":
            raise advised("That score needs the model's layers:", "give the {model} as a torch module, not a function.")
        return model, replace(bound, higher="ood", name=type(score).__name__) if is_detector(score) else bound
    training = None if training_images is None else as_image_set(training_images, "the training set", kept=True)
    if training is not None:
        ready = adapt_to_sets(inner, training)
    else:
        ready = inner if isinstance(inner, Classifier) else bare_classifier(inner, shape)
    ready = ready.for_floats(shape)
    bound = Binder(ready, training, train_limit, k, progress=True).one(score)
    return ready, bound


def _as_input(image: Any, preprocessing: Preprocessing | None, players: object) -> Tensor:
    if isinstance(image, str | PathLike):
        image = read_image(Path(image))
    image = as_rgb(image, "The image") if isinstance(image, Image.Image) else image
    try:
        tensor = image if isinstance(image, Tensor) else torch.tensor(np.ascontiguousarray(image))
    except (TypeError, ValueError):
        raise InputError(
            f"The image must be a tensor or a picture, not a {type(image).__name__}.", setting="image"
        ) from None
    tensor = tensor[0] if tensor.ndim == 4 and len(tensor) == 1 else tensor
    shape, is_picture = tuple(tensor.shape), tensor.dtype == torch.uint8 and tensor.shape[2:] == (3,)
    if is_picture and preprocessing:
        return torch.from_numpy(preprocessing.normalise(preprocessing.fit(tensor.cpu().numpy())))
    if is_picture:
        problem = "The image is a picture, and this model's preprocessing is not known:"
        raise advised(problem, "give the {image} as the (C, H, W) floats that it takes, or use load_model.")
    if tensor.ndim != 3 or not tensor.is_floating_point():
        raise InputError(
            f"The image must be a (C, H, W) tensor of floats, not {tensor.dtype} {shape}.", setting="image"
        )
    mapped = isinstance(players, LabelMap) and players.labels.shape == shape[1:]
    if shape[2] in (1, 3, 4) and min(shape[:2]) > 4 and not mapped:
        raise advised(f"An image of shape {shape} seems to be (H, W, C):", "give the {image} as (C, H, W), normalised.")
    return tensor


@contextmanager
def _loaded_models_given(pixels: np.ndarray, outermost: object) -> Iterator[list[Preprocessing]]:
    """The preprocessing of each model from `load_model` that a wrapper passes this very image on to."""
    found: list[Preprocessing] = []

    def look(module: Any, inputs: tuple[Any, ...]) -> None:
        is_inner = isinstance(module, Classifier) and module is not outermost
        given = to_array(inputs[0]) if is_inner and inputs else np.empty(0)
        if given.shape == (1, *pixels.shape) and np.allclose(given[0], pixels, rtol=1e-5, atol=1e-6):
            found.append(module.preprocessing)

    with register_module_forward_pre_hook(Watcher(look)):
        yield found


@contextmanager
def solving_bar(coalitions: int, shown: bool) -> Iterator[Bar]:
    with (
        progress_bar("", coalitions, shown, main=True) as bar,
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
        forms = f"'blur', a finite number, one for each channel, or an image of shape {image.shape}"
        raise InputError(f"The baseline must be {forms}.", setting="baseline") from None
