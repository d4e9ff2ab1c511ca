"""Compute the groups that a stored run of cues lacks, and store them."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from ...store import Header, RunWriter
from ...support.errors import output_exists_error
from ...support.paths import numbered_paths
from ...support.shards import Shard
from ..game import solving_bar
from .job import CueJob
from .pairs import Group
from .run import CueRun

_ROUNDING = 1e-3  # of the range of the scores


def filled_cue_run(job: CueJob, out: str | PathLike[str] | None, shard: Shard, progress: bool) -> CueRun:
    """Return the run, with this shard's groups in it. In a folder, the first file that suits the job is taken."""
    destination = Path("runs" if out is None else out)
    is_folder = out is None or destination.is_dir()
    candidates = numbered_paths(destination / job.file_name()) if is_folder else [destination]
    for path in candidates:
        with RunWriter(path, job.work, shared=shard[1] > 1) as writer:
            change = "" if writer.existing is None else _find_change(job, CueRun(writer.path))
            if not change:
                return _fill(job, writer, shard, progress)
    raise output_exists_error(f"{path} holds other work: {change}.")


def _find_change(job: CueJob, run: CueRun) -> str:
    """Return a clause on how today's model, score, sets or cues contradict the run, or "" if they do not."""
    if not run.header.work.same_behaviour(job.work):
        return "the model or the score no longer computes what it did"
    stored_keys = run.keys_by_set()
    for side in job.outside:
        of_set = set(stored_keys.get(side.name, ()))
        groups = [group for group in job.groups if group.pair.outside is side]
        if not of_set.issubset(key for group in groups for key in group.keys):
            return f"its {side.name} has other images"
        stored_groups = [group for group in groups if of_set.issuperset(group.keys)]
        if not stored_groups:
            continue
        if not _has_same_scores(stored_groups, run):
            return "the score no longer gives what is stored"
        first = stored_groups[0]
        difference = job.matched_pictures(first).astype(int) - run.select(first.keys).column("matched_image")
        if np.abs(difference).max() > 1:
            return "its cues no longer edit the images as they did"
    return ""


def _has_same_scores(groups: list[Group], run: CueRun) -> bool:
    today = np.concatenate([group.scores for group in groups])
    stored = run.select([key for group in groups for key in group.keys]).column("values")[:, -1]
    return bool(np.abs(today - stored).max() <= _ROUNDING * np.ptp(stored))


def _header(job: CueJob, existing: CueRun | None) -> Header:
    if existing is None:
        return job.header(job.work, job.view)
    asked_for = {side.name for side in job.outside}
    still_shifted = [name for name in existing.view.shifted if name not in asked_for]
    return job.header(existing.header.work, replace(job.view, shifted=still_shifted + job.view.shifted))


def _fill(job: CueJob, writer: RunWriter, shard: Shard, progress: bool) -> CueRun:
    existing = None if writer.existing is None else CueRun(writer.path)
    header = _header(job, existing)
    stored_keys = set(existing.keys if existing else ())
    shard_index, n_shards = shard
    tasks = [
        (place, group)
        for place, group in enumerate(job.groups)
        if place % n_shards == shard_index and not stored_keys.issuperset(group.keys)
    ]
    if tasks:
        job.check_room(writer.path, [group for _, group in tasks])
    n_images = sum(len(group.keys) for _, group in tasks)
    with solving_bar(n_images, progress and bool(tasks)) as bar:
        for place, group in tasks:
            bar.set_description(f"Matching {group.pair.outside.name}", refresh=False)
            writer.add(header, job.solve(group), place)
            bar.update(len(group.keys))

    wanted = [key for group in job.groups for key in group.keys]
    missing = set(wanted).difference(CueRun(writer.path, header).keys)
    if not missing:
        writer.consolidate(header)
    run = CueRun(writer.path, header).select([key for key in wanted if key not in missing])
    run.header = header  # the holder of the lock may not have written today's view yet
    run.computed = n_images
    run.pending = len(missing)
    return run
