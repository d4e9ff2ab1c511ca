"""The labels of a torch data set. They come from its items, as those are read."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..support.progress import progress_bar
from .image_set import NO_LABEL, UnreadableSetError
from .items import Label
from .listings import Listing, Part

_UNREAD = -2

Classes = Sequence[str] | None


def one_of_each_class(listing: Listing) -> list[int]:
    """A place for each label that each part lists."""
    places: dict[tuple[int, Label], int] = {}
    for place, key in enumerate(zip(listing.part_of.tolist(), listing.labels, strict=True)):
        places.setdefault(key, place)
    return list(places.values())


def _by_name(label: Label, classes: Classes) -> Label:
    return classes[label] if classes and isinstance(label, int) and label < len(classes) else label


@dataclass(frozen=True)
class _PartLabels:
    """The labels of one part of a set.

    Attributes:
        expected: The label to expect at each place of the part.
        classes: The names of those labels, if they are known.
        renumbered: Whether each listed class has become another one, which is what users do to suit their model.
    """

    expected: dict[int, Label]
    classes: Classes
    renumbered: bool = False


def _labels_of_part(
    listed: Mapping[int, Label], part: Part, tried: Mapping[int, Label], read: Callable[[int], Label], name: str
) -> _PartLabels:
    """Compare a part's listing with its items. `tried` has the labels of some, with one of each listed class."""
    outcomes = defaultdict(set)
    for place in listed.keys() & tried.keys():
        outcomes[listed[place]].add(tried[place])
    follows_list = all(len(labels) == 1 for labels in outcomes.values()) and outcomes.get(None, {None}) == {None}
    if follows_list:
        expected = {place: next(iter(outcomes[label])) for place, label in listed.items()}
    else:
        expected = {place: read(place) for place in progress_bar(f"Reading the labels of {name}", list(listed))}

    labels = set(expected.values())
    if names := sorted(label for label in labels if isinstance(label, str)):
        return _PartLabels(expected, names)
    classes = part.classes
    if follows_list and any(_by_name(old, classes) != _by_name(new, classes) for old, (new,) in outcomes.items()):
        return _PartLabels(expected, None, renumbered=True)
    numbers = [label for label in labels if isinstance(label, int)]
    names_hold = classes and numbers and max(numbers) < len(classes) and (follows_list or not part.is_wrapped)
    return _PartLabels(expected, classes if names_hold else None)


class Numbering:
    """One numbering of the classes of all parts. Parts that name their classes differently are matched by name.

    Attributes:
        classes: The name of each number, if all parts with labels give names.
        renumbered: Whether all labels were renumbered, so that no names of sets further inside can hold.
        expected: The number that each item should have, going by the listing.
    """

    def __init__(self, listing: Listing, tried: Mapping[int, Label], read: Callable[[int], Label], name: str) -> None:
        self._name = name
        self._part_of = listing.part_of
        self._parts: dict[int, _PartLabels] = {}
        expected: dict[int, Label] = {}
        for part in np.unique(listing.part_of).tolist():
            listed = {place: listing.labels[place] for place in np.flatnonzero(listing.part_of == part).tolist()}
            self._parts[part] = _labels_of_part(listed, listing.parts[part], tried, read, name)
            expected |= self._parts[part].expected

        labelled = [part for part in self._parts.values() if set(part.expected.values()) != {None}]
        self.renumbered = all(part.renumbered for part in labelled)
        self.classes = None
        if labelled and all(part.classes for part in labelled):
            lists = sorted({tuple(part.classes or ()) for part in labelled})
            longest = max(lists, key=len)
            names = {name for classes in lists for name in classes}
            self.classes = list(longest) if names == set(longest) else sorted(names)
        self._numbers = {name: number for number, name in enumerate(self.classes or ())}
        self._as_they_stand = {number for number, part in self._parts.items() if part.classes == self.classes}
        self.expected = np.array([self.number(place, expected[place]) for place in range(len(expected))])

    def number(self, place: int, label: Label) -> int:
        if label is None:
            return NO_LABEL
        part = self._part_of[place]
        if isinstance(label, int) and (not self.classes or (part in self._as_they_stand and label < len(self.classes))):
            return label
        name = _by_name(label, self._parts[part].classes)
        if name not in self._numbers:
            raise UnreadableSetError(
                f"An item of {self._name} has the label {label!r}, which is not among those that the set lists. "
                "Correct or remove its `classes`, `targets` or `labels`."
            )
        return self._numbers[str(name)]


class ItemLabels:
    """An array of labels that reads an item when its label is first asked for, unless it was told that label."""

    def __init__(self, count: int, read: Callable[[int], int], name: str) -> None:
        self._numbers = np.full(count, _UNREAD)
        self._read = read
        self._name = name

    def __len__(self) -> int:
        return len(self._numbers)

    def __setitem__(self, place: int, number: int) -> None:
        self._numbers[place] = number

    def __getitem__(self, places: Any) -> Any:
        if np.any(self._numbers[places] == _UNREAD):
            wanted = np.unique(np.arange(len(self))[places])
            unread = wanted[self._numbers[wanted] == _UNREAD].tolist()
            for place in progress_bar(f"Reading the labels of {self._name}", unread):
                self._numbers[place] = self._read(place)
        return self._numbers[places]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self[:], dtype)

    def min(self) -> int:
        return int(self[:].min())

    def max(self) -> int:
        return int(self[:].max())
