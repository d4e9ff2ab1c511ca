"""Every image's OOD scores, and the accuracy on the ID set, from one pass over each set."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..datasets.image_set import NO_LABEL, ImageSet
from ..engine.response import made_up_images
from ..games.rewards import check_outputs, class_count, predicted_class, reward_for_head
from ..models.classifier import Features
from ..models.networks import Encoder
from ..reports.intervals import Estimate
from ..support.activations import require_no_hidden_sigmoid
from ..support.errors import InputError
from ..support.guard import Evaluation, Watcher
from ..support.text import counted
from .accuracy import labels_for, require_labels_from_zero, warn_of_low_accuracy
from .binding import Binder
from .inference import each_batch, warn_of_enlarging
from .metrics import proportion
from .normalisation import require_plausible_statistics
from .rows import RowReader, as_rows, in_pieces
from .score import BoundScore

_LOGITS_CHECKED = 256  # images of a set whose logits are looked at for a hidden activation


@dataclass(frozen=True)
class ScoredSet:
    """Each array has a row for every image that was chosen and could be read."""

    images: ImageSet
    index: np.ndarray
    predicted: np.ndarray  # -1 without a classifier
    scores: dict[str, np.ndarray]


@dataclass(frozen=True)
class Scoring:
    scores: list[BoundScore]
    inside: ScoredSet
    outside: dict[str, ScoredSet]
    labels: np.ndarray  # of the scored ID images, as the model numbers its classes
    accuracy: Estimate | None

    def by_set(self, score: BoundScore) -> dict[str, np.ndarray]:
        """Of the OOD sets."""
        return {name: one.scores[score.name] for name, one in self.outside.items()}

    def accuracy_facts(self) -> dict[str, float | None]:
        ends = vars(self.accuracy).values() if self.accuracy else [None] * 3
        return dict(zip(("accuracy", "accuracy_low", "accuracy_high"), ends, strict=True))


class _Outputs:
    """The logits and the features that some scores need, from one pass."""

    def __init__(self, binder: Binder, scores: Sequence[BoundScore]) -> None:
        self.model, self._logits = binder.model, binder.logit_reader
        self._features = Features(self.model) if any(score.of == "features" for score in scores) else None
        wanted = [self.model.logit_function] * (not self.model.is_backbone)
        self.logit_functions = list(dict.fromkeys(wanted + [score.logits for score in scores if score.of == "logits"]))

    def __call__(self, batch: Tensor) -> dict[str, Tensor]:
        model, seen, found = self.model, list[Tensor](), {}
        with ExitStack() as hooks:
            if self._features and self._features.layer:
                watcher = Watcher(lambda _, inputs: seen.append(inputs[0]))
                hooks.enter_context(model.head.register_forward_pre_hook(watcher))
            elif self._features and isinstance(model.network, Encoder):
                hooks.enter_context(model.network.trunk.register_forward_hook(lambda *call: seen.append(call[2])))
            for name in self.logit_functions:
                seen.clear()
                found[name] = as_rows(self._logits(name)(batch), len(batch))
        if self._features:  # a mean over views has shown other images than these
            found["features"] = as_rows(seen[0] if len(seen) == 1 else self._features(batch), len(batch))
        return found


class Scorer:
    """Scores and predictions."""

    def __init__(self, binder: Binder, scores: Sequence[BoundScore]) -> None:
        self.model, self.scores, outputs = binder.model, scores, _Outputs(binder, scores)
        self._logit_functions, self._reader = outputs.logit_functions, RowReader(outputs, binder.engine)
        self._logit_reader = binder.logit_reader
        self._seen: dict[str, list[np.ndarray]] = {}
        self.n_logits, self._tried = 0, False

    def _read(self, total: int, batch: Tensor) -> dict[str, Any]:
        rows, found = self._reader(batch, total), dict[str, Any]()
        # This stands in for the outputs, so that the model and not a score is named if they are not finite.
        found[""] = (
            torch.stack([one.abs().amax(dim=1) for one in rows.values()], dim=1) if rows else np.zeros(len(batch))
        )
        for name in self._logit_functions:
            if sum(map(len, kept := self._seen.setdefault(name, []))) < _LOGITS_CHECKED:
                kept.append(rows[name].to("cpu", copy=True).numpy())
        if not self.model.is_backbone:
            logits = rows[self.model.logit_function].cpu().numpy()
            found["predicted"], self.n_logits = predicted_class(logits), logits.shape[1]
        if not torch.as_tensor(found[""]).isfinite().all():
            return found
        for score in self.scores:
            given = {"images": batch, "features": rows.get("features"), "logits": rows.get(score.logits)}[score.of]
            assert given is not None
            with Evaluation(score, batch.device):
                pieces = in_pieces(given) if score.of == "images" else [given]
                found[score.name] = np.concatenate([score(piece.clone()) for piece in pieces])
                if not self._tried and len(pieces[0]) > 1:
                    _check_independence(score, pieces[0], found[score.name][: len(pieces[0])])
        self._tried = True
        return found

    def __call__(self, images: ImageSet, limit: int | None, progress: bool) -> ScoredSet:
        self._seen = {}
        chosen = sorted(images.select(limit))
        found = each_batch(self.model, images, chosen, partial(self._read, len(chosen)), progress)
        for name, logits in self._seen.items():
            self._check_logits(name, np.concatenate(logits))
        predicted = found.get("predicted", np.full(len(found["index"]), NO_LABEL))
        return ScoredSet(images, found["index"], predicted, {score.name: found[score.name] for score in self.scores})

    def _check_logits(self, name: str, logits: np.ndarray) -> None:
        """Refuse outputs that have been through a hidden activation, if that changes a score or a prediction."""
        formulas = {score.formula for score in self.scores if score.of != "features" and score.logits == name}
        if not formulas and logits.shape[1] > 1:
            return
        if logits.min() >= 0 and logits.max() <= 1:
            like = next(self.model.parameters(), torch.empty(0))
            with Evaluation(self.model, like.device):
                require_no_hidden_sigmoid(self._logit_reader(name), made_up_images(2, *self.model.input_shape).to(like))
        strictest = "energy" if formulas & {"energy", "max-logit"} else "log-odds"
        check_outputs(logits, reward_for_head(strictest, logits.shape[1], multi_label=False))


def _check_independence(score: BoundScore, batch: Tensor, values: np.ndarray) -> None:
    """A score that is standardised within its batch, say, would give figures that mean nothing."""
    tolerance = max(0.02 * np.ptp(values), 1e-4 * np.abs(values).max())

    def differs(again: np.ndarray) -> bool:
        # Rounding can tip a few images over a step of the score.
        return bool(np.mean(np.abs(again - values) > tolerance) > 0.1)

    if not differs(np.concatenate([score(half.clone()) for half in batch.chunk(2)])):
        return
    if not np.array_equal(score(batch.clone()), values):
        warnings.warn(f"The score {score.name} is random, so its figures vary from call to call.", stacklevel=2)
        return
    raise InputError(
        f"The score {score.name} of an image depends on the rest of its batch, so it cannot compare images. "
        "Give a score that takes each image by itself.",
        setting="score",
    )


def score_sets(
    binder: Binder,
    images: ImageSet,
    sets: Mapping[str, ImageSet],
    wanted: Sequence[Any],
    *,
    limit: int | None,
    progress: bool,
) -> Scoring:
    """The arguments are those of `evaluate`."""
    model = binder.model
    warn_of_enlarging(model, images)
    require_plausible_statistics(model, images, in_distribution=True)
    labels_for(model, images, [])  # a set that cannot be the model's is refused before any long work
    scorer = Scorer(binder, scores := binder.all(wanted))
    inside = scorer(images, limit, progress)
    outside = {name: scorer(other, limit, progress) for name, other in sets.items()}

    accuracy = None
    labels = labels_for(model, images, inside.index)
    if (known := labels != NO_LABEL).any():
        if not known.all():
            warnings.warn(f"The accuracy leaves out {counted((~known).sum(), 'image')} without a label.", stacklevel=3)
        require_labels_from_zero(images, labels, inside.predicted, class_count(scorer.n_logits))
        correct = (inside.predicted == labels)[known]
        accuracy = proportion(int(correct.sum()), len(correct))
        warn_of_low_accuracy(model, images, correct, class_count(scorer.n_logits))
    return Scoring(scores, inside, outside, labels, accuracy)
