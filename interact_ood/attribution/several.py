"""Several models in one call of `attribute`: their names, and a file for each."""

import re
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ..datasets.image_set import ImageSet
from ..detection.adaptation import adapt_to_sets
from ..detection.model_names import named_models
from ..models.classifier import Classifier
from ..store.format import has_run_suffix
from ..support.errors import InputError, advised, spell


def is_several(model: object) -> bool:
    return isinstance(model, Mapping | list | tuple)


def _file_names(names: list[str]) -> list[str]:
    stems = [re.sub(r"[^\w.+=]+", "-", name).strip("-.")[:100] or "model" for name in names]
    folded = [stem.casefold() for stem in stems]  # some file systems ignore case
    return [f"{stem}{f'-{place}' * (folded.count(stem.casefold()) > 1)}.h5" for place, stem in enumerate(stems, 1)]


def each_model(
    models: Any, out: str | PathLike[str] | None, *sets: ImageSet | None
) -> Iterator[tuple[str, Classifier, Path | None]]:
    """With its name and its run's file. A mapping is read only as its models are needed, so it may load them then."""
    if out is not None and (Path(out).is_file() or has_run_suffix(Path(out))):
        problem = f"Each model gets a run of its own, so {spell('out')} names a folder, and not a file like {out}."
        raise InputError(problem, setting="out")
    named = models if isinstance(models, Mapping) else named_models(models, *sets)
    if not named:
        raise advised("Give at least one {model}.")
    for name, file in zip(named, _file_names(list(map(str, named))), strict=True):
        yield str(name), adapt_to_sets(named[name], *sets), None if out is None else Path(out, file)
