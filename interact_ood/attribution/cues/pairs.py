"""Two sets as groups of images. Each group has images of both, and is matched by itself.

Which value an image takes depends on the others that happened to be drawn. Groups that know nothing of each other
show that chance too, so intervals over groups allow for the matching as well as for both sets. A group is also the unit
of work that is stored and shared out.
"""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...datasets.image_set import image_key
from ...detection.scoring import ScoredSet
from ...support.errors import InputError, input_error
from . import FEWEST_IMAGES

_FEWEST_GROUPS = 6


def group_count(n_images: int) -> int:
    """Return how many groups the smaller set's images make.

    More groups give steadier intervals, and larger ones need smaller edits. So both grow with the root of the images.
    """
    return max(_FEWEST_GROUPS, round(np.sqrt(n_images / 2)))


def require_enough(name: str, n_images: int, limit: int | None) -> None:
    if n_images >= FEWEST_IMAGES:
        return
    problem = f"Matching cues takes at least {FEWEST_IMAGES} different images of each set,"
    if limit is not None and limit < FEWEST_IMAGES:
        raise input_error(problem, f"so {{limit}} cannot be {limit}.")
    raise InputError(f"{problem} and {name} has {n_images} that can be used. Give a larger set.")


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Side:
    """The chosen images of one set, with their scores."""

    name: str
    scored: ScoredSet

    def __len__(self) -> int:
        return len(self.scored.index)

    @property
    def scores(self) -> np.ndarray:
        (scores,) = self.scored.scores.values()
        return scores

    @cached_property
    def _keys(self) -> list[str]:
        return [image_key(self.scored.images[index]) for index in self.scored.index.tolist()]

    @cached_property
    def digest(self) -> str:
        """What tells these images from any others, whatever their files are called."""
        return _digest(self._keys)

    @cached_property
    def distinct(self) -> list[list[int]]:
        """For each distinct image, the places of its copies."""
        places: dict[str, list[int]] = {}
        for place, key in enumerate(self._keys):
            places.setdefault(key, []).append(place)
        return list(places.values())

    def dealt(self, count: int, generator: np.random.Generator) -> list[np.ndarray]:
        """Return the places of so many random groups. Copies of an image stay together, as they are not independent."""
        shuffled = generator.permutation(len(self.distinct))
        return [np.concatenate([self.distinct[image] for image in group]) for group in np.array_split(shuffled, count)]


@dataclass(frozen=True)
class Group:
    """Some images of both sides of a pair, by their places in those sides. Its rows have the ID images first."""

    pair: "Pair"
    number: int
    inside: np.ndarray
    outside: np.ndarray

    @property
    def members(self) -> list[tuple[Side, np.ndarray]]:
        return [(self.pair.inside, self.inside), (self.pair.outside, self.outside)]

    @property
    def is_id(self) -> np.ndarray:
        return np.repeat([True, False], [len(self.inside), len(self.outside)])

    @property
    def scores(self) -> np.ndarray:
        return np.concatenate([side.scores[places] for side, places in self.members])

    @property
    def names(self) -> list[str]:
        return [side.scored.images.names[index] for side, places in self.members for index in side.scored.index[places]]

    @cached_property
    def keys(self) -> list[str]:
        """The key of each row in a run. An ID image has one for each second set, since its edits differ."""
        second = self.pair.outside
        return [_digest([second.name, second.digest, self.number, row]) for row in range(len(self.is_id))]


@dataclass(frozen=True)
class Pair:
    """The ID set and one second set."""

    inside: Side
    outside: Side

    def __len__(self) -> int:
        return len(self.inside) + len(self.outside)

    def groups(self, seed: int) -> list[Group]:
        """Return the groups. They are drawn at random, since a set may be sorted by class."""
        count = group_count(min(len(self.inside.distinct), len(self.outside.distinct)))
        generator = np.random.default_rng(seed)
        of_inside = self.inside.dealt(count, generator)
        of_outside = self.outside.dealt(count, generator)
        return [Group(self, number, of_inside[number], of_outside[number]) for number in range(count)]
