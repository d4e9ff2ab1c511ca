"""What holds for all images of a run: the JSON that is stored, and typed records of it."""

from dataclasses import dataclass
from typing import Any

from ..support.errors import spell
from ..support.responses import Response, same_response
from .format import COLUMNS, EXACT_ONLY_COLUMNS, SAMPLED_ONLY_COLUMNS


@dataclass(frozen=True)
class StoredSampling:
    """How the coalitions of a sampled run were drawn. `keep` is a player's chance to be shown."""

    keep: float
    seed: int


@dataclass(frozen=True)
class Work:
    """A run's `settings`, which identify its logits: runs of equal work hold equal numbers.

    Attributes:
        weights: The digest of the model's weights.
        logit_function: Which of the model's logits were read.
        preprocessing, players: The JSON by which those objects describe themselves.
        baseline: What absent players show: RGB bytes, or "blur".
        background: What happens to pixels of no player.
        compact: Whether the logits were left out.
        sampling: None in an exact run.
        score: The JSON by which the score describes itself, or None if the reward follows from stored logits.
    """

    weights: str
    logit_function: str
    preprocessing: dict[str, Any]
    players: dict[str, Any]
    baseline: list[int] | str
    background: str
    compact: bool
    sampling: StoredSampling | None
    score: dict[str, str] | None


@dataclass(frozen=True)
class RunDescription:
    """A run's `about`: its model, players and images as people read them, and how the model responds.

    Attributes:
        model, variant: The model's name, and its architecture in words.
        weights: Where the weights came from.
        assumptions: What had to be assumed to load them.
        classes: The names of the model's classes, if they are known.
        n_classes: How many there are. It is 0 for a backbone.
        training: The method, seed and constants of a model that `train` made, or else None.
        epoch: That of a kept checkpoint, or else None.
        measured: What was measured of a shipped model. It is empty for any other.
        scoring_logits: The logit function by which the model detects, or "" if that is not known.
        response, score_response: Numbers from the model and from the score for made-up images, where known.
        players: The players in words.
        n_players: How many there are. In a sampled run, the most that an image has.
        dataset: The name of the image set.
        source: Where that set is. It is empty for loose files.
    """

    model: str
    variant: str
    weights: str
    assumptions: dict[str, Any]
    classes: list[str] | None
    n_classes: int
    training: dict[str, Any] | None
    epoch: int | None
    measured: dict[str, Any]
    scoring_logits: str
    response: Response
    score_response: Response
    players: str
    n_players: int
    dataset: str
    source: str


@dataclass(frozen=True)
class Header:
    """What holds for all images of a run. Each field is a JSON attribute of the file, and the properties read them."""

    settings: dict[str, Any]  # read as `work`
    view: dict[str, Any]  # read as `reward` and `class_rule`, by which the rest was derived from the logits
    about: dict[str, Any]  # read as `description`

    @property
    def work(self) -> Work:
        settings = self.settings
        sampling = settings.get("sampling")
        return Work(
            weights=settings["weights"],
            logit_function=settings["logit_function"],
            preprocessing=settings["preprocessing"],
            players=settings["players"],
            baseline=settings["baseline"],
            background=settings["background"],
            compact=settings["compact"],
            sampling=None if sampling is None else StoredSampling(sampling["keep"], sampling["seed"]),
            score=settings.get("score"),
        )

    @property
    def description(self) -> RunDescription:
        about = self.about
        return RunDescription(
            model=about["model"],
            variant=about["variant"],
            weights=about["weights"],
            assumptions=about.get("assumptions", {}),
            classes=about["classes"],
            n_classes=about.get("n_classes", 0),
            training=about.get("training"),
            epoch=about.get("epoch"),
            measured=about.get("measured", {}),
            scoring_logits=about.get("scoring_logits", ""),
            response=about.get("response"),
            score_response=about.get("score_response"),
            players=about["players"],
            n_players=about["n_players"],
            dataset=about["dataset"],
            source=about["source"],
        )

    @property
    def reward(self) -> str:
        """The name of the reward or score."""
        return self.view["reward"]

    @property
    def class_rule(self) -> str | int:
        """The class whose reward is stored: "label", "predicted" or an index."""
        return self.view["class"]

    @property
    def sampled(self) -> bool:
        """Whether the run's games are sampled, and not exact."""
        return "sampling" in self.settings

    @property
    def scored(self) -> bool:
        """Whether the reward is a score that stored logits would not give. Such a run is compact."""
        return "score" in self.settings

    @property
    def multi_label(self) -> bool:
        """Whether each of the model's classes has a sigmoid of its own."""
        return bool(self.about.get("multi_label"))

    def same_response(self, other: "Header") -> bool:
        """Return whether nothing that two runs recorded for made-up images tells their models or scores apart."""
        own = self.description
        others = other.description
        return same_response(own.response, others.response) and same_response(own.score_response, others.score_response)

    def same_numbers(self, other: "Header") -> bool:
        """Return whether both headers stand for the same logits and rewards of any image."""
        return self.settings == other.settings and self.view == other.view

    def without_logits(self) -> str:
        """Return a clause on why the run lacks the logits of a softmax, with the way out if there is one."""
        if self.multi_label and not self.work.compact:
            return "and those of a softmax, which a multi-label model does not have"
        if self.scored:
            return f"which a run of the score {self.reward} lacks: compute one with the default {spell('reward')}"
        return f"which a compact run lacks: compute it again without {spell('compact')}"

    def columns(self) -> list[str]:
        """Return the names of the datasets that a file with this header has."""
        names = list(COLUMNS)
        if self.sampled:
            names = [name for name in names if name not in EXACT_ONLY_COLUMNS]
            names += SAMPLED_ONLY_COLUMNS
        if self.work.compact:
            names.remove("logits")
        return names
