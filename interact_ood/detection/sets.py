"""The OOD sets of an evaluation, and whether each is near or far."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..datasets.from_python import Images, as_image_set, is_one_set
from ..datasets.image_set import ImageSet
from ..datasets.members import same_images, shared_images
from ..support.errors import InputError, input_error
from ..support.text import counted, distinct_names

Sets = Images | Sequence[Images] | Mapping[str, Images]

# OpenOOD's division into near and far, by ID set. All are patterns of plain names.
_KINDS = {
    r"cifar10.*": {
        "near": r"cifar(10|100)|tin|tinyimagenet.*",
        "far": r"mnist|svhn|textures?|dtd|places(365)?|lsun.*|isun",
    },
    r"imagenet(200|1k)?": {
        "near": r"ssb(hard)?|ninco",
        "far": r"inaturalist|textures?|dtd|openimageo",
    },
}


def _plain(name: str) -> str:
    """Return a set's name in lower case, without its split and without separators."""
    return re.sub(r"^(test|val|train)_|[ _](test|train|val)$|[ _-]", "", name.lower())


def known_kind(name: str, inside: str) -> str:
    """Say whether an OOD set is known as "near" or "far" from the ID set, by their names. Otherwise it is "other"."""
    for id_pattern, patterns in _KINDS.items():
        for kind, pattern in patterns.items():
            if re.fullmatch(id_pattern, _plain(inside)) and re.fullmatch(pattern, _plain(name)):
                return kind
    return "other"


@dataclass(frozen=True)
class _Entry:
    images: ImageSet
    kind: str
    named_by_user: bool


def _entries(group: Sets, kind: str, kept: bool) -> list[_Entry]:
    if isinstance(group, Mapping):
        sets = {str(name): as_image_set(images, str(name), kept=kept) for name, images in group.items()}
        return [_Entry(replace(images, name=name), kind, named_by_user=True) for name, images in sets.items()]
    usual_name = "shifted ID" if kind == "shifted" else f"{kind} OOD".strip()
    members = [group] if is_one_set(group) else group
    return [_Entry(as_image_set(images, usual_name, kept=kept), kind, named_by_user=False) for images in members]


def _require_apart(inside: ImageSet, outside: ImageSet) -> None:
    n_shared = shared_images(inside, outside)
    if n_shared == len(inside) == len(outside):
        problem = f"{outside.name} is the ID set, so it cannot be an OOD set too."
        raise input_error(problem, "Give other images as {ood}, {near} or {far}.")
    if n_shared:
        problem = f"{outside.name} shares {counted(n_shared, 'image')} with the ID set."
        raise InputError(f"{problem} An image cannot be both ID and OOD: take it out of one set.")


def _is_repeat(first: _Entry, second: _Entry) -> bool:
    wanted_twice = first.named_by_user and second.named_by_user and first.images.name != second.images.name
    return not wanted_twice and same_images(first.images, second.images)


def _add(entries: list[_Entry], entry: _Entry) -> None:
    """Append the entry, or put it in the place of one that it repeats."""
    for place, earlier in enumerate(entries):
        if _is_repeat(earlier, entry):
            entries[place] = entry
            return
    entries.append(entry)


def ood_sets(
    inside: ImageSet, ood: Sets, near: Sets, far: Sets, required: bool = False, kept: bool = False, shifted: Sets = ()
) -> tuple[dict[str, ImageSet], dict[str, str]]:
    """Return the OOD sets by name, and the kind of each. A set of `ood` that is also given as near or far is that.

    `shifted` sets are of new ID images, which `cues` holds against the ID set in the same way.
    """
    entries: list[_Entry] = []
    for kind, group in (("", ood), ("near", near), ("far", far), ("shifted", shifted)):
        for entry in _entries(group, kind, kept):
            _require_apart(inside, entry.images)
            _add(entries, entry)
    if required and not entries:
        raise input_error("Give at least one OOD set, with {ood}, {near} or {far}.")
    _, *names = distinct_names([inside.name, *(entry.images.name for entry in entries)])
    sets = {}
    kinds = {}
    for name, entry in zip(names, entries, strict=True):
        sets[name] = entry.images
        kinds[name] = entry.kind or known_kind(entry.images.name, inside.name)
    return sets, kinds
