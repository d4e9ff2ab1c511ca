"""Whether a stored run is still true of today's model and today's images."""

import json
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..datasets.class_rule import ClassRule
from ..datasets.image_set import ImageSet, image_key
from ..engine.check import GROSS_ERROR, TOLERANCE
from ..engine.dense import MaskedImages
from ..engine.reference import float64_logits
from ..games.masking import Masking
from ..games.rewards import reward_values
from ..store.format import Columns, Header, part_files
from ..store.writer import RunWriter
from ..support.errors import InputError, occupied
from ..support.guard import Evaluation
from ..support.progress import progress_bar
from ..support.responses import same_response
from ..support.text import some_of
from .explanation import Explanation, under_reward
from .job import Job
from .run import Run, to_columns, to_records
from .sampled import SampledExplanation

_TRIED_IMAGES, _TRIED_PASSES, _MOST_FOR_ONE = 32, 128, 16
_ROUNDING = 4 * TOLERANCE  # of the largest logit
_OF_SPAN = 5e-3


def changed_outputs(job: Job, run: Run) -> str:
    """How today's model and score contradict the run, if they do, on some coalitions of images from all over it."""
    if not all(same_response(run.header.about.get(key), today) for key, today in job.responses.items()):
        return "a made-up image"
    tried = run.select(run.keys[:: -(-len(run) // _TRIED_IMAGES)])
    floats = _floats_today(job.images, tried)
    for record in tried.records():
        stored = record.explanation
        image = floats.get(record.key) if job.images.shape else job.model.preprocessing.normalise(stored.image)
        if image is not None and not _reproduced(job, stored, image, min(_MOST_FOR_ONE, _TRIED_PASSES // len(tried))):
            return record.name
    return ""


def _floats_today(images: ImageSet, run: Run) -> dict[str, np.ndarray]:
    """By key, those of the run's images that a set of floats has. The run holds only pictures of them."""
    found, wanted, names = dict[str, np.ndarray](), set(run.keys), set(run.column("name"))
    for index in sorted(range(len(images)), key=lambda index: images.names[index] not in names) if images.shape else ():
        if (key := image_key(pixels := images[index])) in wanted:
            found[key] = pixels
        if len(found) == len(wanted):
            break
    return found


def _reproduced(job: Job, stored: Explanation | SampledExplanation, image: np.ndarray, passes: int) -> bool:
    size = np.abs(stored.values) if stored.logits is None else np.ptp(stored.logits, axis=1)
    # The extremes come first, since a clamp or a threshold acts there.
    extremes = len(size) - 1, size.argmax(), 0, stored.values.argmin(), stored.values.argmax()
    coalitions = np.array(list(dict.fromkeys([*extremes, *np.random.default_rng(0).integers(len(size), size=passes)])))
    coalitions, game = coalitions[:passes], job.masking(image, stored.players)
    rows = stored.coalitions[coalitions] if isinstance(stored, SampledExplanation) else coalitions
    logits = job.engine.dense_logits(game, rows)
    if job.reading.score is not None:
        return _score_reproduced(job, game, rows, logits, stored.values[coalitions], float(np.ptp(stored.values)))
    scale = float(np.abs(logits).max())
    if stored.logits is None:
        found, kept = reward_values(logits, stored.reward, stored.target), stored.values[coalitions]
    else:
        found, kept = logits, stored.logits[coalitions]
    error = np.abs(found - kept).max() if found.shape == kept.shape else np.inf
    if error <= _ROUNDING * scale:
        return True
    # A badly conditioned model rounds by more.
    exact = _in_float64(job, game, rows)
    return bool(error <= GROSS_ERROR * scale and (exact is None or error <= 10 * np.abs(exact - logits).max()))


def _score_reproduced(
    job: Job, game: Masking, rows: np.ndarray, outputs: np.ndarray, kept: np.ndarray, span: float
) -> bool:
    """ODIN, for one, varies by little beside its size, so the `span` of the stored values limits the error too."""
    found = job.reading.values(outputs, 0)
    error, scale = np.abs(found - kept).max(), np.abs(kept).max()
    if error <= max(min(_ROUNDING * scale, _OF_SPAN * span), 1e-6 * scale):
        return True
    exact = _in_float64(job, game, rows)
    rounding = np.inf if exact is None else np.abs(job.reading.values(exact, 0) - found).max()
    return bool(error <= min(_OF_SPAN * span, max(30 * rounding, _ROUNDING * span)))


def _in_float64(job: Job, game: Masking, coalitions: np.ndarray) -> np.ndarray | None:
    engine = job.engine
    with Evaluation(engine.model, engine.device):
        exact = float64_logits(engine.forward, MaskedImages(game, coalitions, engine.sample)[:])
    return None if exact is None else exact.cpu().numpy()


def _key_of(images: ImageSet, index: int) -> str | None:
    with suppress(InputError):
        return image_key(images[index])
    return None


def _places_today(job: Job, run: Run, chosen: dict[str, int], progress: bool) -> tuple[dict[str, int], list[str]]:
    """The index in today's set of the stored images that it has, and the keys of those that have left it."""
    images, places, gone = job.images, dict(chosen), []
    by_name, files = {name: index for index, name in enumerate(images.names)}, run.column("provenance")
    for key, name, provenance in zip(run.keys, run.column("name"), files, strict=True):
        index = places.get(key, by_name.get(name))
        if index is None:
            gone += [key] * bool(images.source and images.whole)
        elif key in places or _key_of(images, index) == key:
            places[key] = index
        elif json.loads(provenance).get("file") in (None, job.file_of(index)):
            gone.append(key)
    if gone:  # they may only have been renamed, or moved to another class
        others = sorted(set(range(len(images))) - set(places.values()), reverse=True)
        found = {_key_of(images, index): index for index in progress_bar("Reading images", others, progress)}
        places |= {key: found[key] for key in gone if key in found}
    return places, [key for key in gone if key not in places]


def bring_up_to_date(
    job: Job, writer: RunWriter, header: Header, rule: ClassRule, chosen: dict[str, int], progress: bool
) -> None:
    """Give the stored images today's names, labels and reward, and set those aside that have left the set."""
    run, images = Run(writer.path), job.images
    # A set that has only moved still holds the run's images.
    if run.header.about["source"] != header.about["source"] and not chosen.keys() >= set(run.keys):
        old, new = (about["source"] or "image files" for about in (run.header.about, header.about))
        raise occupied(f"{run.path} holds images of {old}, not of {new}.")
    places, gone = _places_today(job, run, chosen, progress)

    fields = "name", "set_label", "set_class", "label"
    stored = dict(zip(run.keys, zip(*(run.column(field).tolist() for field in fields), strict=True), strict=True))
    today: dict[str, Any] = {}
    for key, (name, set_label, set_class, _) in stored.items():
        if (index := places.get(key)) is not None:
            name, set_label, set_class = images.names[index], int(images.labels[index]), images.label_name(index)
        today[key] = name, set_label, set_class, rule.label(set_label, set_class)
    same_view = run.header.view == header.view and not run.header.lone_logit_is_class_zero
    if (
        job.compact and not header.scored and same_view and rule.rule == "label"
    ):  # without logits, another class is new work
        gone += [key for key in stored if stored[key][-1] != today[key][-1] and key not in gone]
    if same_view and stored == today and not gone:
        return
    # Shards may be adding images with the old reward.
    if writer.shared or (part_files(run.path) and not same_view):
        raise InputError(
            f"{run.path} holds another reward or class, or other labels or images than {images.name} has now. That "
            "can be changed only by one process, and once the run is finished or merged."
        )

    def rescore(blocks: Iterable[Columns]) -> Iterator[Columns]:
        for record in (record for block in blocks for record in to_records(block, run.header)):
            record = replace(record, **dict(zip(fields, today[record.key], strict=True)))
            target = rule.target(record.label, record.explanation.predicted, record.name)
            yield to_columns(replace(record, explanation=under_reward(record.explanation, job.reading.name, target)))

    if gone:
        names, aside = some_of([stored[key][0] for key in gone]), writer.set_aside(set(gone))
        change = f"no longer has {names} as stored" + ", or has other labels for them" * job.compact
        warnings.warn(f"{images.name} {change}. The old results are in {aside}.", stacklevel=4)
    if writer.existing is not None:
        writer.consolidate(header, rescore)
    if run.header.view != header.view:
        old, new = (f"{view['reward']} (class: {view['class']})" for view in (run.header.view, header.view))
        warnings.warn(f"{run.path} now holds the {new} in place of the {old}, from the same logits.", stacklevel=4)
