"""The labels of a torch data set. They come from its items, as those are read."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..support.progress import progress_bar
from .image_set import NO_LABEL, UnreadableSetError
from .items import Label
from .listings import Listing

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


def _expected_of_part(
    listed: Mapping[int, Label], classes: Classes, tried: Mapping[int, Label], read: Callable[[int], Label], name: str
) -> tuple[dict[int, Label], Classes]:
    """The label to expect at each place of one part, and the names of those labels.

    `tried` has the labels of some items, among them one of each listed class.
    """
    outcomes = defaultdict(set)
    for place in listed.keys() & tried.keys():
        outcomes[listed[place]].add(tried[place])
    if all(len(labels) == 1 for labels in outcomes.values()) and outcomes.get(None, {None}) == {None}:
        expected = {place: next(iter(outcomes[label])) for place, label in listed.items()}
    else:
        expected = {place: read(place) for place in progress_bar(f"Reading the labels of {name}", list(listed))}

    labels = set(expected.values()) - {None}
    names = sorted(label for label in labels if isinstance(label, str))
    if names:
        return expected, names
    # Names are those of the listed labels, so they do not hold once a transform has renumbered these.
    renumbered = any(
        label is not None and _by_name(label, classes) != _by_name(expected[place], classes)
        for place, label in listed.items()
    )
    if renumbered or not labels or not classes or max(labels) >= len(classes):  # type: ignore[type-var, operator]
        return expected, None
    return expected, classes


class Numbering:
    """One numbering of the classes of all parts. Parts that name their classes differently are matched by name.

    Attributes:
        classes: The name of each number, if the parts give names.
        expected: The number that each item should have, going by the listing.
    """

    def __init__(self, listing: Listing, tried: Mapping[int, Label], read: Callable[[int], Label], name: str) -> None:
        self._name = name
        self._part_of = listing.part_of
        self._classes_of_part: dict[int, Classes] = {}
        expected: dict[int, Label] = {}
        for part in np.unique(listing.part_of).tolist():
            listed = {place: listing.labels[place] for place in np.flatnonzero(listing.part_of == part).tolist()}
            own, self._classes_of_part[part] = _expected_of_part(listed, listing.parts[part].classes, tried, read, name)
            expected |= own

        lists = {tuple(classes) for classes in self._classes_of_part.values() if classes}
        unnamed = {
            label
            for place, label in expected.items()
            if isinstance(label, int) and not self._classes_of_part[self._part_of[place]]
        }
        longest = max(sorted(lists), key=len, default=())
        self._as_they_stand = not lists or (len(lists) == 1 and max(unnamed, default=0) < len(longest))
        names = {name for classes in lists for name in classes}
        if not self._as_they_stand:
            names |= set(map(str, unnamed))
        self.classes = (list(longest) if names == set(longest) else sorted(names)) or None
        self._numbers = {name: number for number, name in enumerate(self.classes or ())}
        self.expected = np.array([self.number(place, expected[place]) for place in range(len(expected))])

    def number(self, place: int, label: Label) -> int:
        if label is None:
            return NO_LABEL
        if isinstance(label, int) and self._as_they_stand and (not self.classes or label < len(self.classes)):
            return label
        name = str(_by_name(label, self._classes_of_part[self._part_of[place]]))
        if name not in self._numbers:
            raise UnreadableSetError(
                f"An item of {self._name} has the label {label!r}, which is not among those that the set lists. "
                "Correct or remove its `classes`, `targets` or `labels`."
            )
        return self._numbers[name]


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
