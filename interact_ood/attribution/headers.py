"""What a run records of its model and its reward, whatever its players are."""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any

from ..datasets.class_rule import class_names_of
from ..datasets.image_set import ImageSet
from ..detection.accuracy import assumptions_of
from ..games.rewards import class_count
from ..models.classifier import Classifier
from ..models.devices import device_name
from ..store.header import RunDescription, Work
from ..support.version import library_versions
from .reward import Reward, RewardFunction, logits_read


def work_of(model: Classifier, function: RewardFunction, reward: Reward, **of_the_game: Any) -> Work:
    """Return the work of a run. `of_the_game` are the fields that the model and the reward do not decide."""
    identity = model.identity()
    is_same_response = len(model.logit_functions) == 1 and reward.responds_as(model)
    return Work(
        model=model.name,
        identity=identity,
        logit_function=logits_read(model, function),
        preprocessing=model.preprocessing.settings(),
        score=None if isinstance(function, str) else function.record(),
        response=identity.response if is_same_response else reward.response(),
        score_response=reward.score_response(),
        **of_the_game,
    )


def description_of(model: Classifier, reward: Reward, images: ImageSet, players: str, n_players: int) -> RunDescription:
    n_outputs = reward.n_classes
    classes = class_names_of(model.classes, n_outputs)
    return RunDescription(
        variant=model.variant,
        weights=model.weights,
        assumptions=assumptions_of(model, images),
        classes=None if classes is None else list(classes),
        n_classes=class_count(n_outputs) if n_outputs else 0,
        training=model.trained_as,
        epoch=model.record.epoch or None,
        measured=model.about().get("measured", {}),
        scoring_logits=model.scoring_function,
        multi_label=reward.logit_kind.multi_label,
        unavailable_rewards=list(reward.logit_kind.unavailable),
        players=players,
        n_players=n_players,
        dataset=images.name,
        source=images.source,
    )


def run_file_name(words: Sequence[str], work: Work, images: ImageSet) -> str:
    """Return a name that begins with the words, and ends in a digest of the work and the set."""
    stem = re.sub(r"[^\w]+", "-", " ".join(words))[:80]
    text = json.dumps([work.settings(), images.source or list(images.names)], sort_keys=True)
    return f"{stem}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.h5"


def environment_of(reward: Reward) -> dict[str, str]:
    """Return the versions and the device that a stored image names as its provenance."""
    libraries = library_versions("torch", "torchvision", "numpy", "pillow")
    return {**libraries, "device": device_name(reward.engine.device)}
