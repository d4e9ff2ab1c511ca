"""What holds for all images of a run, as frozen records, and the JSON attributes in which a file keeps them."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

from ..support.differences import setting_differences
from ..support.errors import spell
from ..support.identity import ModelIdentity
from ..support.responses import Response, same_response
from .format import COLUMNS, CUE_COLUMNS, EXACT_ONLY_COLUMNS, SAMPLED_ONLY_COLUMNS

Json = dict[str, Any]

ATTRIBUTES = ("settings", "view", "about")


@dataclass(frozen=True)
class StoredSampling:
    """How the coalitions of a sampled run were drawn. `keep` is a player's chance to be shown."""

    keep: float
    seed: int


@dataclass(frozen=True, kw_only=True)
class Work:
    """What decides a run's logits: runs of the same work hold the same numbers.

    Attributes:
        model, identity: The model's name, and what tells it from others.
        logit_function: Which of the model's logits were read.
        preprocessing, players: The JSON by which those objects describe themselves.
        baseline: The mask that hidden players show: RGB bytes, "blur", or the JSON of values in the input space.
        background: What happens to pixels of no player.
        compact: Whether the logits were left out.
        sampling: None in an exact run.
        score: The JSON by which the score describes itself, or None if the reward follows from stored logits.
        response, score_response: What the reward reads of the model, and the score, for made-up images. They are kept
            since neither a score's code nor whether a final activation is read is part of the model's identity.
    """

    model: str
    identity: ModelIdentity
    logit_function: str
    preprocessing: Json
    players: Json
    baseline: list[int] | str | Json
    background: str
    compact: bool
    sampling: StoredSampling | None = None
    score: dict[str, str] | None = None
    response: Response = None
    score_response: Response = None

    def settings(self) -> Json:
        """Return what was asked for, as files and reports give it."""
        settings = {
            "model": self.model,
            "weights": self.identity.weights,
            "logit_function": self.logit_function,
            "preprocessing": self.preprocessing,
            "players": self.players,
            "baseline": self.baseline,
            "background": self.background,
            "compact": self.compact,
        }
        if self.sampling is not None:
            settings["sampling"] = asdict(self.sampling)
        if self.score is not None:
            settings["score"] = self.score
        return settings

    def differences(self, other: "Work") -> list[str]:
        """Return a phrase such as "players count 4, not 5" for each setting in which it differs from the other."""
        wanted = other.settings()
        if self.identity.same_weights(other.identity):
            wanted["weights"] = self.identity.weights
        return list(setting_differences(self.settings(), wanted, words={"baseline": "mask"}))

    def same_behaviour(self, other: "Work") -> bool:
        """Return whether both have one model, and nothing tells apart what their rewards make of it."""
        return (
            self.identity.matches(other.identity)
            and same_response(self.response, other.response)
            and same_response(self.score_response, other.score_response)
        )


@dataclass(frozen=True, kw_only=True)
class RunDescription:
    """A run's model, players and images, as people read them.

    Attributes:
        variant: The model's architecture in words.
        weights: Where the weights came from.
        assumptions: What had to be assumed to load them.
        classes: The names of the model's classes, if they are known.
        n_classes: How many there are. It is 0 for a backbone.
        training: The method, seed and constants of a model that `train` made, or else None.
        epoch: That of a kept checkpoint, or else None.
        measured: What was measured of a shipped model. It is empty for any other.
        scoring_logits: The logit function by which the model detects, or "" if that is not known.
        multi_label: Whether each of the model's classes has a sigmoid of its own.
        unavailable_rewards: Those that read other outputs of the model than are stored.
        players: The players in words.
        n_players: How many there are. In a sampled run, the most that an image has.
        dataset: The name of the image set.
        source: Where that set is. It is empty for loose files.
        cue_view: In a run of cues, the JSON of what its report needs beside the scores.
    """

    variant: str
    weights: str
    assumptions: dict[str, str]
    classes: list[str] | None
    n_classes: int
    training: Json | None
    epoch: int | None = None
    measured: Json = field(default_factory=dict)
    scoring_logits: str
    multi_label: bool = False
    unavailable_rewards: list[str] = field(default_factory=list)
    players: str
    n_players: int
    dataset: str
    source: str
    cue_view: Json = field(default_factory=dict)


_LEFT_OUT_IF_EMPTY = ("epoch", "measured", "multi_label", "unavailable_rewards", "score_response", "cue_view")


@dataclass(frozen=True, kw_only=True)
class Header:
    """What holds for all images of a run.

    Attributes:
        reward: The name of the reward or score.
        class_rule: The class whose reward is stored: "label", "predicted" or an index.
    """

    work: Work
    reward: str
    class_rule: str | int
    description: RunDescription

    @classmethod
    def from_attributes(cls, settings: Json, view: Json, about: Json) -> "Header":
        """Read the JSON attributes of a file that is up to date."""
        sampling = settings.get("sampling")
        work = Work(
            model=settings["model"],
            identity=ModelIdentity.from_json(about["identity"]),
            logit_function=settings["logit_function"],
            preprocessing=settings["preprocessing"],
            players=settings["players"],
            baseline=settings["baseline"],
            background=settings["background"],
            compact=settings["compact"],
            sampling=None if sampling is None else StoredSampling(sampling["keep"], sampling["seed"]),
            score=settings.get("score"),
            response=about["response"],
            score_response=about.get("score_response"),
        )
        names = [entry.name for entry in fields(RunDescription)]
        described = {name: about[name] for name in names if name in about or name not in _LEFT_OUT_IF_EMPTY}
        return cls(work=work, reward=view["reward"], class_rule=view["class"], description=RunDescription(**described))

    def attributes(self) -> dict[str, Json]:
        """Return the JSON attributes of a file with this header."""
        work = self.work
        about = {
            "model": work.model,
            **asdict(self.description),
            "identity": work.identity.as_json(),
            "response": work.response,
            "score_response": work.score_response,
        }
        return {
            "settings": work.settings(),
            "view": self._view(),
            "about": {name: value for name, value in about.items() if value or name not in _LEFT_OUT_IF_EMPTY},
        }

    def _view(self) -> Json:
        return {"reward": self.reward, "class": self.class_rule}

    @property
    def sampled(self) -> bool:
        """Whether the run's games are sampled, and not exact."""
        return self.work.sampling is not None

    @property
    def scored(self) -> bool:
        """Whether the reward is a score that stored logits would not give. Such a run is compact."""
        return self.work.score is not None

    @property
    def of_cues(self) -> bool:
        """Whether the players are cues, and not regions of an image."""
        return "cues" in self.work.players

    @property
    def format_version(self) -> int:
        """The lowest version that can hold the run, so that as many releases as possible read it."""
        if self.of_cues:
            return 3
        return 2 if self.sampled or self.scored else 1

    def reward_differences(self, other: "Header") -> list[str]:
        """Return a phrase each for a reward and a class rule that differ from the other's."""
        return list(setting_differences(self._view(), other._view()))

    def same_numbers(self, other: "Header") -> bool:
        """Return whether both headers ask for the same logits and rewards of any image."""
        return not self.work.differences(other.work) and not self.reward_differences(other)

    def without_logits(self) -> str:
        """Return a clause on why the run lacks the logits of a softmax, with the way out if there is one."""
        if self.description.multi_label and not self.work.compact:
            return "and those of a softmax, which a multi-label model does not have"
        if self.scored:
            return f"which a run of the score {self.reward} lacks: compute one with the default {spell('reward')}"
        return f"which a compact run lacks: compute it again without {spell('compact')}"

    def columns(self) -> list[str]:
        """Return the names of the datasets that a file with this header has."""
        if self.of_cues:
            return list(CUE_COLUMNS)
        names = list(COLUMNS)
        if self.sampled:
            names = [name for name in names if name not in EXACT_ONLY_COLUMNS]
            names += SAMPLED_ONLY_COLUMNS
        if self.work.compact:
            names.remove("logits")
        return names
