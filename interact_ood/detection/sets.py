"""The OOD sets of an evaluation, and whether each is near or far."""

import re
from collections.abc import Sequence
from os import PathLike

from ..datasets.image_set import ImageSet, require_image_sets
from ..support.errors import InputError, advised
from ..support.text import distinct_names

Sets = ImageSet | Sequence[ImageSet]

# OpenOOD's division, for a CIFAR ID set.
_NEAR = r"cifar(10|100)|tin|tiny.?imagenet.*"
_FAR = r"mnist|svhn|textures?|dtd|places(365)?|lsun.*|isun"


def known_kind(name: str, inside: str) -> str:
    stem = re.sub(r"^test_|[ _](test|train|val)$", "", name.lower())
    if not re.match(r"cifar10", inside):
        return "other"
    return "near" if re.fullmatch(_NEAR, stem) else "far" if re.fullmatch(_FAR, stem) else "other"


def ood_sets(
    inside: ImageSet, ood: Sets, near: Sets, far: Sets, required: bool = False
) -> tuple[dict[str, ImageSet], dict[str, str]]:
    """The sets by name, and the kind of each. One that is also given as near or far is that."""
    by_source: dict[str, tuple[ImageSet, str]] = {}
    for kind, group in (("", ood), ("near", near), ("far", far)):
        for images in [group] if isinstance(group, ImageSet | str | PathLike) else group:
            require_image_sets(inside, images)
            if images.source == inside.source != "":
                raise InputError(f"{images.name} is the ID set, so it cannot be an OOD set too.")
            by_source[images.source or str(id(images))] = images, kind or known_kind(images.name, inside.name)
    if required and not by_source:
        raise advised("Give at least one OOD set, with {ood}, {near} or {far}.")
    names = distinct_names([inside.name, *(images.name for images, _ in by_source.values())])[1:]
    found = dict(zip(names, by_source.values(), strict=True))
    return {name: images for name, (images, _) in found.items()}, {name: kind for name, (_, kind) in found.items()}
