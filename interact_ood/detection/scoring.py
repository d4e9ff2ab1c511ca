"""Every image's OOD scores, and the accuracy on the ID set, from one pass over each set."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..datasets.image_set import NO_LABEL, ImageSet
from ..games.rewards import check_outputs, class_count, predicted_class, reward_for_head
from ..models.classifier import Features
from ..models.networks import Encoder
from ..reports.intervals import Estimate
from ..support.activations import require_no_hidden_sigmoid
from ..support.errors import InputError, spell
from ..support.evaluation_mode import Evaluation, Watcher
from .accuracy import checked_accuracy, labels_for
from .binding import Binder
from .feature_scores import FEATURE_SCORES
from .inference import Unreadable, each_batch, require_finite, warn_of_enlarging
from .model_outputs import ModelOutputs, OutputKind
from .normalisation import require_plausible_statistics
from .resolving import ScoreLike
from .rows import NamedRows, RowReader, as_rows, in_pieces
from .score import BoundScore

_LOGITS_CHECKED = 256  # images of a set whose logits are looked at for a hidden activation
_QUEUED_VALUES = 1 << 22  # of features that are scored together
_QUEUED_ROWS = 4096
_LARGEST_OUTPUTS = ""  # a key among the scores that no score can have
_VECTORS = " "  # another such key


@dataclass(frozen=True)
class ScoredSet:
    """One set's results. Each array has a row for every image that was chosen and could be read."""

    images: ImageSet
    index: np.ndarray
    predicted: np.ndarray  # -1 without a classifier
    scores: dict[str, np.ndarray]
    vectors: np.ndarray | None = None  # the features or logits, if they were to be kept


@dataclass(frozen=True)
class Scoring:
    """One model's results on the ID set, which is `inside`, and on the OOD sets."""

    scores: list[BoundScore]
    inside: ScoredSet
    outside: dict[str, ScoredSet]
    labels: np.ndarray  # of the scored ID images, as the model numbers its classes
    accuracy: Estimate | None
    n_left_out: int = 0  # ID images that the score was fitted on

    def by_set(self, score: BoundScore) -> dict[str, np.ndarray]:
        """Return a score's values on each OOD set."""
        return {name: scored.scores[score.name] for name, scored in self.outside.items()}

    def accuracy_facts(self) -> dict[str, float | None]:
        accuracy = self.accuracy
        if accuracy is None:
            return {"accuracy": None, "accuracy_low": None, "accuracy_high": None}
        return {"accuracy": accuracy.value, "accuracy_low": accuracy.low, "accuracy_high": accuracy.high}


class _OnePass:
    """The logits and the features that some scores need, from one pass if possible."""

    def __init__(self, outputs: ModelOutputs, scores: Sequence[BoundScore], keep: OutputKind | None) -> None:
        model = outputs.model
        self._outputs = outputs
        needs_features = keep == "features" or any(score.of == "features" for score in scores)
        self._features = Features(model) if needs_features else None
        for_prediction = [] if model.is_backbone else [model.logit_function]
        for_scores = [score.logits for score in scores if score.of == "logits"]
        self.logit_functions = list(dict.fromkeys(for_prediction + for_scores))

    def __call__(self, batch: Tensor) -> NamedRows:
        model = self._outputs.model
        seen_features: list[Tensor] = []
        rows = {}
        with ExitStack() as hooks:
            if self._features and self._features.layer:
                watcher = Watcher(lambda _, inputs: seen_features.append(inputs[0]))
                hooks.enter_context(model.head.register_forward_pre_hook(watcher))
            elif self._features and isinstance(model.network, Encoder):
                trunk = model.network.trunk
                hooks.enter_context(trunk.register_forward_hook(lambda _, inputs, output: seen_features.append(output)))
            for name in self.logit_functions:
                seen_features.clear()
                rows[name] = as_rows(self._outputs.logit_reader(name)(batch), len(batch))
        if self._features:
            # A mean over several views has shown the head other images than these.
            features = seen_features[0] if len(seen_features) == 1 else self._features(batch)
            rows["features"] = as_rows(features, len(batch))
        return rows


class _FeatureQueue:
    """Gathers the features of many batches for the named scores, each call of which reads a whole bank or matrix."""

    def __init__(self, scores: Sequence[BoundScore]) -> None:
        self._scores = scores
        self._waiting: list[Tensor] = []
        self._n_waiting = 0
        self._values: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, rows: NamedRows) -> None:
        if not self._scores:
            return
        features = rows["features"]
        self._waiting.append(features.clone())
        self._n_waiting += len(features)
        if self._n_waiting >= min(_QUEUED_ROWS, _QUEUED_VALUES // features.shape[1]):
            self._score_waiting()

    def _score_waiting(self) -> None:
        features = torch.cat(self._waiting)
        self._waiting = []
        self._n_waiting = 0
        for score in self._scores:
            self._values[score.name].append(score(features))

    def results(self) -> dict[str, np.ndarray]:
        if self._waiting:
            self._score_waiting()
        return {name: np.concatenate(parts) for name, parts in self._values.items()}


class Scorer:
    """A function from a set to its scores and predicted classes, and to the outputs that it is to `keep`.

    Attributes:
        n_logits: How many logits the model has, once a set has been scored.
    """

    def __init__(self, binder: Binder, scores: Sequence[BoundScore], keep: OutputKind | None = None) -> None:
        one_pass = _OnePass(binder.outputs, scores, keep)
        self._keep = keep
        self.model = binder.model
        self.scores = scores
        self.n_logits = 0
        self._outputs = binder.outputs
        self._logit_functions = one_pass.logit_functions
        self._reader = RowReader(one_pass, binder.engine)
        self._first_logits: dict[str, list[np.ndarray]] = defaultdict(list)
        self._is_first_batch = True
        self._queued_scores = [score for score in scores if score.built_in in FEATURE_SCORES]
        self._batch_scores = [score for score in scores if score.built_in not in FEATURE_SCORES]

    def __call__(self, images: ImageSet, limit: int | None, progress: bool) -> ScoredSet:
        return self.of_some(images, sorted(images.select(limit)), progress)

    def of_some(
        self, images: ImageSet, chosen: Sequence[int], progress: bool, unreadable: Unreadable | None = None
    ) -> ScoredSet:
        self._first_logits.clear()
        queue = _FeatureQueue(self._queued_scores)
        results = each_batch(self.model, images, chosen, partial(self._read, len(chosen), queue), progress, unreadable)
        if not results:
            nothing = np.empty(0, int)
            return ScoredSet(images, nothing, nothing, {score.name: np.empty(0) for score in self.scores})
        for name, batches in self._first_logits.items():
            self._check_logits(name, np.concatenate(batches))
        index = results["index"]
        for name, values in queue.results().items():
            require_finite(values, f"The score {name}", images, index)
            results[name] = values
        predicted = results.get("predicted", np.full(len(index), NO_LABEL))
        scores = {score.name: results[score.name] for score in self.scores}
        return ScoredSet(images, index, predicted, scores, results.get(_VECTORS))

    def _read(self, total: int, queue: _FeatureQueue, batch: Tensor) -> dict[str, Tensor | np.ndarray]:
        rows = self._reader(batch, total)
        results: dict[str, Tensor | np.ndarray] = {}
        if rows:
            # These stand in for the outputs, so that the model and not a score is named if they are not finite.
            largest = torch.stack([output.abs().amax(dim=1) for output in rows.values()], dim=1)
            results[_LARGEST_OUTPUTS] = largest
            if not largest.isfinite().all():
                return results
        for name in self._logit_functions:
            kept = self._first_logits[name]
            if sum(map(len, kept)) < _LOGITS_CHECKED:
                kept.append(rows[name].to("cpu", copy=True).numpy())
        if not self.model.is_backbone:
            logits = rows[self.model.logit_function].cpu().numpy()
            results["predicted"] = predicted_class(logits)
            self.n_logits = logits.shape[1]
        if self._keep:
            results[_VECTORS] = rows["features" if self._keep == "features" else self.model.logit_function]
        queue.add(rows)
        for score in self._batch_scores:
            results[score.name] = self._score_batch(score, batch, rows)
        self._is_first_batch = False
        return results

    def _score_batch(self, score: BoundScore, batch: Tensor, rows: NamedRows) -> np.ndarray:
        if score.of == "images":
            pieces = in_pieces(batch)
        elif score.of == "features":
            pieces = (rows["features"],)
        else:
            pieces = (rows[score.logits],)
        with Evaluation(score, batch.device):
            values = [score(piece) for piece in pieces]
            if self._is_first_batch and len(pieces[0]) > 1:
                _check_independence(score, pieces[0], values[0])
        return np.concatenate(values)

    def _check_logits(self, name: str, logits: np.ndarray) -> None:
        """Refuse outputs that have been through a hidden activation, if that changes a score or a prediction."""
        formulas = {score.formula for score in self.scores if score.of != "features" and score.logits == name}
        if not formulas and logits.shape[1] > 1:
            return
        if logits.min() >= 0 and logits.max() <= 1:
            outputs = self._outputs
            with Evaluation(self.model, outputs.like.device):
                require_no_hidden_sigmoid(outputs.logit_reader(name), outputs.sample.clone())
        strictest = "energy" if formulas & {"energy", "max-logit"} else "log-odds"
        check_outputs(logits, reward_for_head(strictest, logits.shape[1], multi_label=False))


def _check_independence(score: BoundScore, batch: Tensor, values: np.ndarray) -> None:
    """Refuse a score that depends on the rest of its batch, such as one that is standardised within it."""
    in_halves = np.concatenate([score(half.clone()) for half in batch.chunk(2)])
    tolerance = max(0.02 * np.ptp(values), 1e-4 * np.abs(values).max())
    share_changed = np.mean(np.abs(in_halves - values) > tolerance)
    # Halves are much alike, so the two extreme images also get a batch of nothing but themselves.
    extremes = [int(values.argmin()), int(values.argmax())]
    alone = np.array([score(batch[[place, place]])[0] for place in extremes])
    one_stays = (np.abs(alone - values[extremes]) <= tolerance).any()
    if share_changed <= 0.1 and one_stays:  # rounding can tip a few images over a step of the score
        return
    if not np.array_equal(score(batch.clone()), values):
        warnings.warn(f"The score {score.name} is random, so its figures vary from call to call.", stacklevel=2)
        return
    raise InputError(
        f"The score {score.name} of an image depends on the rest of its batch, so it cannot compare images. "
        f"Give a {spell('score')} that takes each image by itself.",
        setting="score",
    )


def score_sets(
    binder: Binder,
    images: ImageSet,
    sets: Mapping[str, ImageSet],
    wanted: Sequence[ScoreLike],
    *,
    limit: int | None,
    progress: bool,
    own_task: bool = True,
    left_out: Collection[int] = (),
    keep: OutputKind | None = None,
) -> Scoring:
    """Take the `wanted` scores of the ID `images` and of the OOD `sets`, with at most `limit` images of each.

    Unless the ID images are of the model's `own_task`, their labels are not its classes, and there is no accuracy.
    Those that are `left_out` do not count towards the limit.
    """
    model = binder.model
    warn_of_enlarging(model, images)
    if own_task:
        require_plausible_statistics(model, images, in_distribution=True)
        labels_for(model, images, [])  # a set that cannot be the model's is refused before any long work
    scores = binder.build_all(wanted)
    scorer = Scorer(binder, scores, keep)
    drawn = images.select(None if limit is None else limit + len(left_out))
    inside = scorer.of_some(images, sorted(set(drawn).difference(left_out)), progress)
    outside = {name: scorer(other, limit, progress) for name, other in sets.items()}
    labels = labels_for(model, images, inside.index) if own_task else np.full(len(inside.index), NO_LABEL)
    accuracy = checked_accuracy(model, images, labels, inside.predicted, class_count(scorer.n_logits))
    return Scoring(scores, inside, outside, labels, accuracy, len(left_out))
