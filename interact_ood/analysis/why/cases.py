"""One image under a detector: its score, its sampled game, and what flips the decision, beside controls."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...attribution.game import game_of, solving_bar
from ...attribution.game_image import GameImage
from ...attribution.pairs import Pair
from ...attribution.patches import Patches
from ...attribution.perturbation import Perturbation
from ...attribution.reward import Reward
from ...attribution.sampled import SampledExplanation
from ...engine.progress import Progress
from ...games.sampling import Sampling
from ...interactions.additive import additive_share
from ...interactions.flipping import fewest_to_flip
from ...interactions.sampling import Sample
from ...models.classifier import Classifier
from ...reports.intervals import LEVEL, Estimate
from .choice import Choice, control_for
from .decisions import Decisions
from .resemblance import Example, KnownImages

_CLEAR_WIDTH = 0.5  # of the interval of a share that is quoted alone
_SEARCH_PASSES = 6  # for each player: about what the search for a flip takes
_STRONGEST = 5
RANDOM_TRIES = 40


@dataclass(frozen=True)
class Control:
    """An image that rightly gets a case's decision, with the nearest score.

    Attributes:
        flip_size: How many patches the same search needs for it, or None if it finds no flip.
    """

    set: str
    name: str
    score: float
    flip_size: int | None


@dataclass(frozen=True)
class Case:
    """An image whose decision is explained.

    Attributes:
        index: The image's index in its set.
        group: The number of its group, if it is in one.
        label, predicted: The names of its true and its predicted class, or "".
        nearest: The known images that it resembles most.
        flip: The players whose masking flips the decision, or None if none were found.
        flipped_score, flipped_image: The score and the picture with those players masked.
        random_flips: In how many of the `RANDOM_TRIES` masking as many players at random flips it too.
        control: Goes with a flip, if the sets have an image for it.
        single_share: The part of the score's variance that single players account for.
    """

    kind: str
    set: str
    index: int
    name: str
    score: float
    flagged: bool
    group: int | None
    label: str
    predicted: str
    nearest: list[Example]
    result: SampledExplanation
    flip: list[int] | None
    flipped_score: float | None
    flipped_image: np.ndarray | None
    random_flips: int | None
    control: Control | None
    single_share: Estimate | None

    @property
    def baseline_score(self) -> float:
        """The score with all patches masked."""
        return float(self.result.values[0])

    @property
    def top_patch(self) -> int:
        """The player that speaks most for the decision."""
        effects = self.result.effects
        return int(effects.argmin() if self.flagged else effects.argmax())

    @property
    def strongest_effects(self) -> list[tuple[int, Estimate]]:
        """The largest effects, and that of the `top_patch` even if it is not among them."""
        ranked = self.result.strongest_effects(self.result.n_players)
        return ranked[:_STRONGEST] + [entry for entry in ranked[_STRONGEST:] if entry[0] == self.top_patch]

    @property
    def clear_pairs(self) -> list[tuple[Pair, Estimate]]:
        return self.result.clear_pairs(_STRONGEST)

    @property
    def named_players(self) -> list[int]:
        """The players of those effects and pairs, which pictures number."""
        in_pairs = {player for pair, _ in self.clear_pairs for player in pair}
        return sorted(in_pairs | {player for player, _ in self.strongest_effects})

    @property
    def clear_share(self) -> float | None:
        """The `single_share`, if its interval is narrow enough for it to be quoted alone."""
        share = self.single_share
        if share is None or share.low is None or share.high is None:
            return None
        return share.value if share.high - share.low <= _CLEAR_WIDTH else None


class _Flip(NamedTuple):
    players: list[int]
    score: float
    picture: np.ndarray


class _Played(NamedTuple):
    masking: Perturbation
    result: SampledExplanation
    flip: _Flip | None


def case_passes(sampling: Sampling, n_players: int, with_control: bool) -> int:
    """Return about how many forward passes a case takes."""
    games = 2 if with_control else 1
    return games * (sampling.passes + _SEARCH_PASSES * n_players) + RANDOM_TRIES


@dataclass(frozen=True)
class Examiner:
    """Explains the decisions of one detector, which flags an image whose reward is below the threshold.

    Controls come from the `sets`, and nearest images from the `known` ones.
    """

    model: Classifier
    reward: Reward
    threshold: float
    patches: Patches
    sampling: Sampling
    sets: list[Decisions]
    known: KnownImages | None

    def cases(self, chosen: list[Choice], progress: bool) -> list[Case]:
        cases = []
        with solving_bar(len(chosen) * self.sampling.passes, progress) as bar:
            for number, choice in enumerate(chosen, 1):
                bar.set_description(f"Case {number} of {len(chosen)}", refresh=False)
                cases.append(self._case(choice, bar.update))
        return cases

    def _case(self, choice: Choice, progress: Progress) -> Case:
        """Explain one image. `progress` is told of the passes of one game in all, also if there is a control's."""
        decisions = choice.decisions
        control_choice = control_for(choice, self.sets)
        games = 2 if control_choice else 1

        def each_game(passes: float) -> None:
            progress(passes // games)

        masking, result, flip = self._play(choice, each_game)
        control = None
        if control_choice and flip:
            control = self._control(control_choice, each_game)
        elif control_choice:
            each_game(self.sampling.passes)
        share = additive_share(Sample.of(result.coalitions, result.keep), result.values, LEVEL)
        return Case(
            kind=decisions.kind,
            set=decisions.name,
            index=int(decisions.index[choice.place]),
            name=decisions.image_name(choice.place),
            score=choice.score,
            flagged=choice.flagged,
            group=choice.group,
            label=decisions.labels[choice.place],
            predicted=decisions.predicted[choice.place],
            nearest=self.known.nearest(decisions.vectors[choice.place]) if self.known else [],
            result=result,
            flip=flip.players if flip else None,
            flipped_score=flip.score if flip else None,
            flipped_image=flip.picture if flip else None,
            random_flips=self._random_flips(masking, result, choice.flagged, len(flip.players)) if flip else None,
            control=control,
            single_share=Estimate(*share) if share else None,
        )

    def _play(self, choice: Choice, progress: Progress) -> _Played:
        decisions = choice.decisions
        image = GameImage(decisions.pixels(choice.place), self.model.preprocessing, decisions.image_name(choice.place))
        masking = self.patches.masking(image)
        game = game_of(self.reward, masking, image)
        result = game.sample(self.sampling.budget, self.sampling.keep, self.sampling.seed, progress=progress)
        return _Played(masking, result, self._flip(masking, result, choice.flagged))

    def _control(self, choice: Choice, progress: Progress) -> Control:
        flip = self._play(choice, progress).flip
        name = choice.decisions.image_name(choice.place)
        return Control(choice.decisions.name, name, choice.score, len(flip.players) if flip else None)

    def _random_flips(self, masking: Perturbation, result: SampledExplanation, flagged: bool, size: int) -> int:
        generator = np.random.default_rng(self.sampling.seed % 2**32)
        shown = np.tile(np.arange(result.n_players) >= size, (RANDOM_TRIES, 1))
        outputs = masking.dense_outputs(self.reward, generator.permuted(shown, axis=1))
        scores = self.reward.of_outputs(outputs, result.target)
        return int(((scores < self.threshold) != flagged).sum())

    def _flip(self, masking: Perturbation, result: SampledExplanation, flagged: bool) -> _Flip | None:
        """Search for few players whose masking changes the decision."""
        direction = 1 if flagged else -1
        flipping_score = self.threshold if flagged else np.nextafter(self.threshold, -np.inf)

        def margins(coalitions: np.ndarray) -> np.ndarray:
            scores = self.reward.of_outputs(masking.dense_outputs(self.reward, coalitions), result.target)
            return direction * (scores - flipping_score)

        known_margins = direction * (result.values - flipping_score)
        effects = direction * result.effects
        players = fewest_to_flip(margins, result.coalitions, known_margins, effects, direction * result.pairs)
        if players is None:
            return None
        # The flip must hold once more, for one image by itself.
        shown = ~np.isin(np.arange(result.n_players), players)
        masked = masking.inputs(shown[None])
        score = float(self.reward(masked, result.target)[0])
        if (score < self.threshold) == flagged:
            return None
        return _Flip(players, score, self.model.preprocessing.restore(masked[0]))
