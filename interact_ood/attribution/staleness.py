"""Whether today's model and score still give what a run has stored."""

import numpy as np

from ..datasets.image_set import ImageSet, image_key
from ..engine.check import GROSS_ERROR, TOLERANCE
from ..games.rewards import reward_values
from .game_image import GameImage
from .job import Job
from .perturbation import Perturbation
from .records import Result
from .reward import Reward
from .rows import rows_of_indices
from .run import Run
from .sampled import SampledExplanation

_TRIED_IMAGES = 32
_TRIED_PASSES = 128
_MOST_PASSES_OF_ONE = 16
_ROUNDING = 4 * TOLERANCE  # of the largest logit
_OF_SPAN = 5e-3  # of the range of a game's scores: a larger error is never taken for rounding


def find_change(job: Job, run: Run) -> str:
    """Return a clause on how today's model or score contradicts the run, or "" if it does not."""
    stored = run.header.work
    if not stored.same_behaviour(job.work):
        return "the model no longer computes what it did"
    if stored.identity.same_calls(job.work.identity) and stored.score is None:
        return ""
    name = _contradicted_image(job, run)
    return f"for {name}, the model no longer gives the outputs that are stored" if name else ""


def _contradicted_image(job: Job, run: Run) -> str:
    """Compute some coalitions of images from all over the run again, and return the name of one that differs, or "".

    This is the last check where no calls vouch for the numbers: for a score, or a model that cannot be identified.
    """
    step = -(-len(run) // _TRIED_IMAGES)
    tried = run.select(run.keys[::step])
    passes = min(_MOST_PASSES_OF_ONE, _TRIED_PASSES // len(tried))
    preprocessing = job.model.preprocessing
    floats = _floats_today(job.images, tried) if job.images.shape else None
    for record in tried.records():
        stored = record.explanation
        model_input = preprocessing.normalise(stored.image) if floats is None else floats.get(record.key)
        if model_input is None:
            continue
        masking = job.patches.masking(GameImage(model_input, preprocessing), stored.players)
        if not _is_reproduced(job.reward, masking, stored, _telling_passes(stored, passes)):
            return record.name
    return ""


def _floats_today(images: ImageSet, run: Run) -> dict[str, np.ndarray]:
    """Return by key those of the run's images that a set of floats has. The run holds only pictures of them."""
    wanted = set(run.keys)
    names = set(run.column("name"))
    likely_first = sorted(range(len(images)), key=lambda index: images.names[index] not in names)
    floats = {}
    for index in likely_first:
        pixels = images[index]
        key = image_key(pixels)
        if key in wanted:
            floats[key] = pixels
        if len(floats) == len(wanted):
            break
    return floats


def _telling_passes(stored: Result, count: int) -> np.ndarray:
    """Return the places of so many passes. The extremes come first, since a clamp or a threshold acts there."""
    sizes = np.abs(stored.values) if stored.logits is None else np.ptp(stored.logits, axis=1)
    extremes = [len(sizes) - 1, sizes.argmax(), 0, stored.values.argmin(), stored.values.argmax()]
    others = np.random.default_rng(0).integers(len(sizes), size=count)
    distinct = list(dict.fromkeys([*extremes, *others]))
    return np.array(distinct[:count])


def _is_reproduced(reward: Reward, perturbation: Perturbation, stored: Result, places: np.ndarray) -> bool:
    if isinstance(stored, SampledExplanation):
        coalitions = stored.coalitions[places]
    else:
        coalitions = rows_of_indices(places, stored.n_players)
    compare = _logits_agree if reward.score is None else _scores_agree
    return compare(reward, perturbation, coalitions, stored, places)


def _logits_agree(
    reward: Reward, perturbation: Perturbation, coalitions: np.ndarray, stored: Result, places: np.ndarray
) -> bool:
    logits = perturbation.dense_outputs(reward, coalitions)
    if stored.logits is None:
        today = reward_values(logits, stored.reward, stored.target)
        kept = stored.values[places]
    else:
        today = logits
        kept = stored.logits[places]
    if today.shape != kept.shape:
        return False
    error = np.abs(today - kept).max()
    scale = float(np.abs(logits).max())
    if error <= _ROUNDING * scale:
        return True
    # A badly conditioned model rounds by more.
    exact = reward.outputs_in_float64(perturbation.inputs(coalitions))
    rounding = np.inf if exact is None else np.abs(exact - logits).max()
    return bool(error <= GROSS_ERROR * scale and error <= 10 * rounding)


def _scores_agree(
    reward: Reward, perturbation: Perturbation, coalitions: np.ndarray, stored: Result, places: np.ndarray
) -> bool:
    today = reward.of_outputs(perturbation.dense_outputs(reward, coalitions), 0)
    kept = stored.values[places]
    error = np.abs(today - kept).max()
    scale = np.abs(kept).max()
    # ODIN, for one, varies by little beside its size, so the span of the stored values limits the error too.
    span = float(np.ptp(stored.values))
    if error <= max(min(_ROUNDING * scale, _OF_SPAN * span), 1e-6 * scale):
        return True
    exact = reward.outputs_in_float64(perturbation.inputs(coalitions))
    rounding = np.inf if exact is None else np.abs(reward.of_outputs(exact, 0) - today).max()
    return bool(error <= min(_OF_SPAN * span, max(30 * rounding, _ROUNDING * span)))
