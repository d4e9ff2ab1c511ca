"""The game of a model on one image, to play or to solve."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..datasets.from_python import Images
from ..detection.resolving import ScoreLike
from ..engine.jit import announcing_compilation
from ..engine.progress import Progress
from ..games.players import BACKGROUND
from ..games.rewards import reward_words
from ..games.sampling import DEFAULT_BUDGET, DEFAULT_KEEP, Sampling, chosen_sampling, is_always_sampled
from ..support.model_outputs import Model
from ..support.progress import Bar, progress_bar
from .arguments import RewardOptions, game_parts
from .baselines import BaselineLike, as_baseline
from .explanation import Explanation
from .game_image import GameImage
from .limits import check_memory, require_size
from .patches import Patches
from .perturbation import Perturbation
from .regions import PlayersLike, as_players, known_player_count
from .reward import Reward
from .rows import as_rows
from .sampled import SampledExplanation
from .shapiq import shapiq_game

Target = int | Callable[[int], int] | None  # a class, a function of the predicted class, or None for that class

_BLOCK = 4096  # coalitions whose outputs are held at a time


class Game:
    """A model and one image, as a function that gives the model's output for any choice of shown patches.

    The patches are the players, a choice of them is a coalition, and the output is its reward. There can be any number
    of players.

    `game(coalitions)` takes booleans of shape (m, n_players), True where a player is shown, and gives m float64
    rewards. The arguments are those of `explain`. After changing the model, make a new game.

    Attributes:
        n_players: The number of players.
        players: (H, W): each pixel's player, -1 on the background.
        reward: The name of the reward.
    """

    def __init__(
        self,
        model: Model,
        image: Any,
        *,
        players: PlayersLike = None,
        target: int | str | None = None,
        baseline: BaselineLike = None,
        background: Literal["keep", "mask"] = "keep",
        reward: ScoreLike = "log-odds",
        training_images: Images | None = None,
        train_limit: int | None = None,
        k: int | None = None,
        engine: Literal["auto", "fast", "dense"] = "auto",
        memory: float | None = None,
    ) -> None:
        regions = as_players(players)
        patches = Patches(regions, as_baseline(baseline), background, sampled=is_always_sampled(regions))
        options = RewardOptions(reward, training_images, train_limit, k, engine, memory)
        self._begin(*game_parts(model, image, patches, target, options))

    def _begin(self, reward: Reward, perturbation: Perturbation, image: GameImage, target: Target) -> None:
        self._reward = reward
        self._perturbation = perturbation
        self._image = image
        self._target = target
        self.reward = reward.name
        self.n_players = perturbation.n_players
        if perturbation.player_map is None:
            self.players = np.full(image.input_shape[1:], BACKGROUND, np.int8)
        else:
            self.players = perturbation.player_map

    @cached_property
    def predicted(self) -> int:
        """The class that the model predicts on the whole image."""
        return self._reward.predict(self._image.input)

    @cached_property
    def target(self) -> int:
        """The class that the reward is taken for."""
        if self._target is None:
            return self.predicted
        return self._target(self.predicted) if callable(self._target) else self._target

    def _predict_from(self, full_outputs: np.ndarray) -> None:
        """Save the pass for the prediction, if the full coalition was the whole image."""
        if "predicted" not in vars(self) and np.array_equal(self._perturbation.full_input(), self._image.input):
            self.predicted = self._reward.predict(self._image.input, full_outputs)

    def __call__(self, coalitions: ArrayLike) -> np.ndarray:
        """Return the reward of each row."""
        rows = as_rows(coalitions, self.n_players)
        values = np.empty(len(rows))
        for start in range(0, len(rows), _BLOCK):
            block = slice(start, start + _BLOCK)
            played = self._perturbation.play(self._reward, rows[block])
            values[block] = self._reward.of_outputs(played.logits, self.target)
        return values

    def explain(self, *, noise_floor: bool = False, progress: bool | Progress = False) -> Explanation:
        """Play every coalition of up to 20 players, on the fast engine where it applies.

        `progress` shows a bar, or is a function that is told how many more coalitions are done.
        """
        reward = self._reward
        check_memory(self.n_players, reward.engine.n_classes)
        with _reporting(progress, 2**self.n_players) as report:
            solution = self._perturbation.solve(reward, report, noise_floor)
        self._predict_from(solution.logits[-1])
        values = reward.of_outputs(solution.logits, self.target)
        is_score = reward.score is not None
        checks = reward.unchecked_scores(solution.check_logits)[:, None] if is_score else solution.check_logits
        return Explanation(
            values=values,
            logits=None if is_score else solution.logits,
            players=self.players,
            image=self._image.picture,
            reward=reward.name,
            target=self.target,
            predicted=self.predicted,
            engine=solution.engine,
            fallback=solution.fallback,
            check_coalitions=solution.check_coalitions,
            check_logits=checks,
            logit_kind=reward.logit_kind,
        )

    def sample(
        self,
        budget: int = DEFAULT_BUDGET,
        keep: float = DEFAULT_KEEP,
        seed: int = 0,
        *,
        progress: bool | Progress = False,
    ) -> SampledExplanation:
        """Play a sample of coalitions, for any number of players. The arguments are those of `explain`."""
        reward = self._reward
        coalitions = self._sampled_coalitions(Sampling(budget, keep, seed))
        with _reporting(progress, len(coalitions)) as report:
            played = self._perturbation.play(reward, coalitions, report)
        self._predict_from(played.logits[1])
        return SampledExplanation(
            coalitions=coalitions,
            values=reward.of_outputs(played.logits, self.target),
            logits=played.logits if reward.score is None else None,
            keep=float(keep),
            players=self.players,
            image=self._image.picture,
            reward=reward.name,
            target=self.target,
            predicted=self.predicted,
            engine=played.engine,
            fallback=played.fallback,
            logit_kind=reward.logit_kind,
        )

    def _sampled_coalitions(self, sampling: Sampling) -> np.ndarray:
        check_memory(self.n_players, self._reward.engine.n_classes, sampling)
        return sampling.coalitions(self.n_players, self._image.key)

    def _extend(self, earlier: SampledExplanation, sampling: Sampling, progress: Progress) -> SampledExplanation:
        """Add the passes of a larger budget to an earlier sample of this game."""
        coalitions = self._sampled_coalitions(sampling)
        outputs = self._perturbation.play(self._reward, coalitions[len(earlier.values) :], progress).logits
        values = np.concatenate([earlier.values, self._reward.of_outputs(outputs, earlier.target)])
        logits = None if earlier.logits is None else np.concatenate([earlier.logits, outputs])
        return replace(earlier, coalitions=coalitions, values=values, logits=logits)

    def to_shapiq(self) -> Any:
        """Return a `shapiq.Game` with the same rewards, for its estimators."""
        return shapiq_game(self, self.n_players)

    def __repr__(self) -> str:
        return f"<Game of {self.n_players} players for the {reward_words(self.reward, self.target)}>"


def game_of(reward: Reward, perturbation: Perturbation, image: GameImage, target: Target = None) -> Game:
    """Return the game of parts that are ready. The games of many images can share one reward, and so its engine."""
    game = Game.__new__(Game)
    game._begin(reward, perturbation, image, target)
    return game


def explain(
    model: Model,
    image: Any,
    *,
    players: PlayersLike = None,
    budget: int | None = None,
    keep: float | None = None,
    seed: int = 0,
    target: int | str | None = None,
    baseline: BaselineLike = None,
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
    """Explain a model's output on one image by the interactions among its patches.

    The patches that take part are the players. A coalition is a set of players that is shown, while the others are
    hidden by a mask. Its reward is a number read from the model. With up to 20 players, every coalition is tried, and
    the result is an `Explanation`. For the whole image, a sample is tried, and the result is a `SampledExplanation`.

    The interaction of a set S is its Harsanyi dividend I(S). With v(T) the reward when only the players T are shown,
    that is the sum over the subsets T of S of (-1)^(|S| - |T|) v(T) (Harsanyi 1963). Above 0, the players of S together
    raise the reward by more than their parts do.

    The game is sampled if the players are "all" or `Superpixels`, or if `budget` or `keep` is given.
    It is the game that `attribute` plays on this image with the same arguments.

    Args:
        model: A module or function from a batch to logits. It runs in evaluation mode and comes back unchanged.
            It may return a tensor, a tuple (the first item counts), a dict, or an object with `.logits`. A final
            softmax or sigmoid, or its logarithm, is left out unless the reward is "logit". Where that cannot be seen,
            as in a scripted model, outputs that are probabilities are refused. One output is the logit of class 1,
            against 0 for class 0. Threads may explain a model at the same time, but none may train it meanwhile.
        image: (C, H, W), as the model takes it. A model from `load_model` also takes a picture: a file, a PIL image
            or (H, W, 3) bytes.
        players: How many patches to draw from the central 6x6 of an 8x8 grid, by default 12; or "all", a `Grid`, a
            `LabelMap`, `Superpixels`, or an integer (H, W) map with -1 for the background. A map has the size of
            the model's input, or of the picture. A draw depends on its seed and on the image as it is given, so a
            picture and its normalised tensor get different patches, unless the draw is `shared`.
        budget: How many forward passes a sampled game may take in all; by default 1,024. The mean degree needs 128.
        keep: The chance that a player is present in a sample; by default 0.9, which stays near the real image.
        seed: Fixes the sampled coalitions, together with the image.
        target: The class that is explained, by index or name; by default the one predicted on the whole image.
        baseline: The mask, which hidden players show; by default mid-grey. A colour is three RGB bytes, "#rrggbb" or a
            name such as "black". "blur" is a Gaussian blur, with sigma an eighth of the side. One number, or an array
            of shape (C, H, W) or (C, 1, 1), is in the model's input space. For a model that is not from `load_model`,
            mid-grey is taken to be 0, unless it is a module and the image's floats run from 0 to 1 or to 255.
        background: Whether the pixels outside all players are kept, or hidden by the mask.
        reward: The number that is explained. With logits z and the target class y, "log-odds" is z_y minus the
            logsumexp of the other logits, "logit" is z_y, "centred-logit" is z_y - mean(z), and "probability" is
            softmax(z)_y. "energy", "max-logit" and "msp" are the OOD scores of those names. Any other score that
            `evaluate` takes can be explained too, but then the result keeps no logits. A score reads the logits that
            the model detects by. For a model with one logit, "energy" and "max-logit" become "centred-energy" and
            "centred-max-logit", which are taken of z - mean(z). For a multi-label model, "log-odds" becomes "logit",
            "probability" becomes "sigmoid", which is taken of z_y alone, and "msp" becomes "max-logit".
        training_images, train_limit, k: For a score that is fitted, as in `evaluate`.
        engine: How the model is run. The fast engine reuses the work that masked images share. "auto" takes it wherever
            it saves time, and "fast" takes it or raises an error that says why it cannot. "dense" runs the unmodified
            model throughout.
        memory: How much working memory the engine may use, in GiB; by default 1, or on a GPU half of its free memory.
        noise_floor: Always measure how large rounding alone makes the dividends. Otherwise that is skipped where it
            would slow the work: with the dense engine and fewer than 10 players. `attribute` then measures one image in
            2^(10 - n), starting with the first.
        progress: Show a progress bar.
    """
    regions = as_players(players)
    sampling = chosen_sampling(regions, budget, keep, seed)
    require_size(known_player_count(regions), sampling)
    patches = Patches(regions, as_baseline(baseline), background, sampled=sampling is not None)
    options = RewardOptions(reward, training_images, train_limit, k, engine, memory)
    game = game_of(*game_parts(model, image, patches, target, options))
    if sampling is None:
        return game.explain(noise_floor=noise_floor, progress=progress)
    return game.sample(sampling.budget, sampling.keep, sampling.seed, progress=progress)


@contextmanager
def solving_bar(coalitions: int, shown: bool) -> Iterator[Bar]:
    """Show a bar over so many coalitions, and above it when kernels are being compiled."""
    with (
        progress_bar("", coalitions, shown, main=True) as bar,
        announcing_compilation(lambda text: shown and bar.write(text, sys.stderr)),
    ):
        yield bar


@contextmanager
def _reporting(progress: bool | Progress, coalitions: int) -> Iterator[Progress]:
    if callable(progress):
        yield progress
        return
    with solving_bar(coalitions, progress) as bar:
        yield bar.update
