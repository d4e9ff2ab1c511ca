"""The OOD sets of an evaluation, and whether each is near or far."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..datasets.from_python import Images, as_image_set, is_one_set
from ..datasets.image_set import ImageSet
from ..datasets.members import same_images, shared_images
from ..support.errors import InputError, advised
from ..support.text import counted, distinct_names

Sets = Images | Sequence[Images] | Mapping[str, Images]

# OpenOOD's division into near and far, by ID set.
_KINDS = {
    r"cifar10.*": (r"cifar(10|100)|tin|tinyimagenet.*", r"mnist|svhn|textures?|dtd|places(365)?|lsun.*|isun"),
    r"imagenet(200|1k)?": (r"ssb(hard)?|ninco", r"inaturalist|textures?|dtd|openimageo"),
}


def _plain(name: str) -> str:
    return re.sub(r"^(test|val|train)_|[ _](test|train|val)$|[ _-]", "", name.lower())


def known_kind(name: str, inside: str) -> str:
    patterns = next((kinds for pattern, kinds in _KINDS.items() if re.fullmatch(pattern, _plain(inside))), ())
    found = (
        kind for kind, pattern in zip(("near", "far"), patterns, strict=False) if re.fullmatch(pattern, _plain(name))
    )
    return next(found, "other")


@dataclass
class _Entry:
    images: ImageSet
    kind: str
    named_by_user: bool


def _entries(group: Sets, kind: str, kept: bool) -> list[_Entry]:
    if isinstance(group, Mapping):
        sets = {str(name): as_image_set(images, str(name), kept=kept) for name, images in group.items()}
        return [_Entry(replace(images, name=name), kind, True) for name, images in sets.items()]
    usual_name = f"{kind} OOD".strip()
    listed = [group] if is_one_set(group) else group
    return [_Entry(as_image_set(images, usual_name, kept=kept), kind, False) for images in listed]


def _require_apart(inside: ImageSet, outside: ImageSet) -> None:
    if not (shared := shared_images(inside, outside)):
        return
    if shared == len(inside) == len(outside):
        raise InputError(f"{outside.name} is the ID set, so it cannot be an OOD set too.")
    raise InputError(f"{outside.name} shares {counted(shared, 'image')} with the ID set. An image cannot be both.")


def _is_repeat(first: _Entry, second: _Entry) -> bool:
    wanted_twice = first.named_by_user and second.named_by_user and first.images.name != second.images.name
    return not wanted_twice and same_images(first.images, second.images)


def ood_sets(
    inside: ImageSet, ood: Sets, near: Sets, far: Sets, required: bool = False, kept: bool = False
) -> tuple[dict[str, ImageSet], dict[str, str]]:
    """The sets by name, and the kind of each. One that is also given as near or far is that."""
    entries: list[_Entry] = []
    for kind, group in (("", ood), ("near", near), ("far", far)):
        for entry in _entries(group, kind, kept):
            _require_apart(inside, entry.images)
            place = next((place for place, earlier in enumerate(entries) if _is_repeat(earlier, entry)), len(entries))
            entries[place : place + 1] = [entry]
    if required and not entries:
        raise advised("Give at least one OOD set, with {ood}, {near} or {far}.")
    names = distinct_names([inside.name, *(entry.images.name for entry in entries)])[1:]
    by_name = dict(zip(names, entries, strict=True))
    kinds = {name: entry.kind or known_kind(entry.images.name, inside.name) for name, entry in by_name.items()}
    return {name: entry.images for name, entry in by_name.items()}, kinds
