"""Several models in one call of `attribute`: their names, and a file for each."""

import re
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

from torch import nn

from ..datasets.image_set import ImageSet
from ..detection.adaptation import adapt_to_sets
from ..detection.model_names import named_models
from ..models.classifier import Classifier
from ..store.paths import has_run_suffix
from ..support.errors import InputError, input_error, spell

Module = Classifier | nn.Module


def _file_stem(name: str) -> str:
    return re.sub(r"[^\w.+=]+", "-", name).strip("-.")[:100] or "model"


def _file_names(names: list[str]) -> list[str]:
    stems = [_file_stem(name) for name in names]
    folded = [stem.casefold() for stem in stems]  # some file systems ignore case
    files = []
    for number, stem in enumerate(stems, 1):
        clashes = folded.count(stem.casefold()) > 1
        files.append(f"{stem}-{number}.h5" if clashes else f"{stem}.h5")
    return files


def each_model(
    models: Sequence[Module] | Mapping[str, Module], out: str | PathLike[str] | None, *sets: ImageSet | None
) -> Iterator[tuple[str, Classifier, Path | None]]:
    """Yield each model with its name and its run's file.

    A mapping is read only as its models are needed, so it may load them then.
    """
    if out is not None and (Path(out).is_file() or has_run_suffix(Path(out))):
        problem = f"Each model gets a run of its own, so {spell('out')} names a folder, and not a file like {out}."
        raise InputError(problem, setting="out")
    named = models if isinstance(models, Mapping) else named_models(models, *sets)
    if not named:
        raise input_error("Give at least one {model}.")
    files = _file_names([str(name) for name in named])
    for name, file in zip(named, files, strict=True):
        path = None if out is None else Path(out, file)
        yield str(name), adapt_to_sets(named[name], *sets), path
