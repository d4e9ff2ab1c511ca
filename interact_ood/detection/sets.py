"""The OOD sets of an evaluation, and whether each is near or far."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..datasets.from_python import Images, as_image_set, is_one_set
from ..datasets.image_set import ImageSet
from ..support.errors import InputError, advised
from ..support.text import distinct_names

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


def _named_sets(group: Sets, usual: str, kept: bool) -> list[ImageSet]:
    if isinstance(group, Mapping):
        return [replace(as_image_set(one, str(name), kept=kept), name=str(name)) for name, one in group.items()]
    return [as_image_set(one, usual, kept=kept) for one in ([group] if is_one_set(group) else group)]


def ood_sets(
    inside: ImageSet, ood: Sets, near: Sets, far: Sets, required: bool = False, kept: bool = False
) -> tuple[dict[str, ImageSet], dict[str, str]]:
    """The sets by name, and the kind of each. One that is also given as near or far is that."""
    by_source: dict[str, tuple[ImageSet, str]] = {}
    for kind, group in (("", ood), ("near", near), ("far", far)):
        for images in _named_sets(group, f"{kind} OOD".strip(), kept):
            if images.source == inside.source != "":
                raise InputError(f"{images.name} is the ID set, so it cannot be an OOD set too.")
            by_source[images.source or str(id(images))] = images, kind or known_kind(images.name, inside.name)
    if required and not by_source:
        raise advised("Give at least one OOD set, with {ood}, {near} or {far}.")
    names = distinct_names([inside.name, *(images.name for images, _ in by_source.values())])[1:]
    found = dict(zip(names, by_source.values(), strict=True))
    return {name: images for name, (images, _) in found.items()}, {name: kind for name, (_, kind) in found.items()}
