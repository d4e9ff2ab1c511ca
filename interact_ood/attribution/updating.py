"""Give a stored run today's names, labels and reward, and the fits that it lacks."""

import json
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..datasets.class_rule import ClassRule
from ..datasets.image_set import ImageSet, image_key
from ..store.format import Columns
from ..store.header import Header
from ..store.paths import part_files
from ..store.writer import RunWriter
from ..support.errors import InputError, output_exists_error, spell
from ..support.progress import progress_bar
from ..support.text import some_of
from .job import Job
from .limits import passes_of
from .records import to_columns, to_records
from .rescoring import under_reward
from .run import Run
from .sampled import SampledExplanation, with_stored_fit


class _Naming(NamedTuple):
    """The fields of a `Record` that can change while its pixels stay."""

    name: str
    set_label: int
    set_class: str
    label: int


def bring_up_to_date(
    job: Job, writer: RunWriter, header: Header, rule: ClassRule, chosen: dict[str, int], progress: bool
) -> None:
    """Give the stored images today's names, labels and reward, and set those aside that have left the set."""
    run = Run(writer.path)
    _require_same_set(run, header, chosen)
    indices, gone = _indices_today(job, run, chosen, progress)
    stored = _stored_namings(run)
    today = {key: _naming_today(naming, job.images, indices.get(key), rule) for key, naming in stored.items()}

    same_reward = not run.header.reward_differences(header)
    if job.compact and not header.scored and same_reward and rule.rule == "label":
        # Without logits, another class is new work.
        gone += [key for key in stored if stored[key].label != today[key].label and key not in gone]
    unfitted = set() if writer.shared else _keys_to_fit(job, run, chosen)
    if same_reward and stored == today and not gone and not unfitted:
        return
    # Shards may be adding images with the old reward.
    if writer.shared or (part_files(run.path) and not same_reward):
        raise InputError(
            f"{run.path} holds another reward or class, or other labels or images than {job.images.name} has now. That "
            "can be changed only by one process, and once the run is finished or merged. Run it again without "
            f"{spell('shard')}, or choose another {spell('out')}."
        )

    if gone:
        _set_aside(job, writer, {key: stored[key].name for key in gone})
    if writer.existing is not None:
        writer.consolidate(header, partial(_rewritten, run.header, today, rule, job.reward.name, unfitted))
    if not same_reward:
        change = f"now holds the {_reward_text(header)} in place of the {_reward_text(run.header)}"
        warnings.warn(f"{run.path} {change}, from the same logits.", stacklevel=5)


def _keys_to_fit(job: Job, run: Run, chosen: dict[str, int]) -> set[str]:
    """Return those of the job's first images that are stored at its budget, but without their fits."""
    if job.sampling is None:
        return set()
    first_keys = list(chosen)[: job.fits]
    stored_keys = set(first_keys).intersection(run.keys)
    if not stored_keys:
        return set()
    first = run.select(sorted(stored_keys))
    wanted_passes = passes_of(run.header.description.n_players, job.sampling)
    rows = zip(first.keys, first.column("passes"), first.column("stored_fit"), strict=True)
    return {key for key, passes, fit in rows if passes == wanted_passes and not fit}


def _require_same_set(run: Run, header: Header, chosen: dict[str, int]) -> None:
    old = run.header.description.source
    new = header.description.source
    # A set that has only moved still holds the run's images.
    if old != new and not chosen.keys() >= set(run.keys):
        raise output_exists_error(f"{run.path} holds images of {old or 'image files'}, not of {new or 'image files'}.")


def _key_of(images: ImageSet, index: int) -> str | None:
    try:
        return image_key(images[index])
    except InputError:
        return None


def _indices_today(job: Job, run: Run, chosen: dict[str, int], progress: bool) -> tuple[dict[str, int], list[str]]:
    """Return the index in today's set of the stored images that it has, and the keys of those that have left it."""
    images = job.images
    index_of_name = {name: index for index, name in enumerate(images.names)}
    indices = dict(chosen)
    missing = []
    for key, name, provenance in zip(run.keys, run.column("name"), run.column("provenance"), strict=True):
        if key in indices:
            continue
        index = index_of_name.get(name)
        if index is None:
            if images.source and images.whole:
                missing.append(key)
        elif _key_of(images, index) == key:
            indices[key] = index
        elif json.loads(provenance).get("file") in (None, job.file_of(index)):
            missing.append(key)
    if missing:  # they may only have been renamed, or moved to another class
        others = sorted(set(range(len(images))) - set(indices.values()), reverse=True)
        index_of_key = {_key_of(images, index): index for index in progress_bar("Reading images", others, progress)}
        indices |= {key: index_of_key[key] for key in missing if key in index_of_key}
    return indices, [key for key in missing if key not in indices]


def _stored_namings(run: Run) -> dict[str, _Naming]:
    fields = [run.column(field).tolist() for field in _Naming._fields]
    return {key: _Naming(*row) for key, *row in zip(run.keys, *fields, strict=True)}


def _naming_today(stored: _Naming, images: ImageSet, index: int | None, rule: ClassRule) -> _Naming:
    if index is None:
        return stored._replace(label=rule.label(stored.set_label, stored.set_class))
    set_label = int(images.labels[index])
    set_class = images.label_name(index)
    return _Naming(images.names[index], set_label, set_class, rule.label(set_label, set_class))


def _set_aside(job: Job, writer: RunWriter, names: dict[str, str]) -> None:
    """Move images out of the run, and say so. `names` has their names by key."""
    aside = writer.set_aside(set(names))
    change = f"no longer has {some_of(list(names.values()))} as stored"
    if job.compact:
        change += ", or has other labels for them"
    warnings.warn(f"{job.images.name} {change}. The old results are in {aside}.", stacklevel=6)


def _rewritten(
    old_header: Header,
    namings: dict[str, _Naming],
    rule: ClassRule,
    reward: str,
    unfitted: set[str],
    blocks: Iterable[Columns],
) -> Iterator[Columns]:
    for block in blocks:
        for record in to_records(block, old_header):
            naming = namings[record.key]
            target = rule.target(naming.label, record.explanation.predicted, naming.name)
            explanation = under_reward(record.explanation, reward, target)
            if isinstance(explanation, SampledExplanation) and (explanation.stored_fit or record.key in unfitted):
                explanation = with_stored_fit(explanation)
            yield to_columns(replace(record, explanation=explanation, **naming._asdict()))


def _reward_text(header: Header) -> str:
    return f"{header.reward} (class: {header.class_rule})"
