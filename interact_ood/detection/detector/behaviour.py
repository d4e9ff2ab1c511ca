"""What a detector's model and score do, so that those that are built again can be held against it."""

from dataclasses import dataclass

import numpy as np
import torch

from ...engine.identity import call_digest
from ...engine.response import made_up_images, weighted_sums
from ...models.classifier import Classifier
from ...support.evaluation_mode import Evaluation
from ...support.responses import same_response
from ...support.version import __version__
from ..model_outputs import ModelOutputs, OutputKind
from ..score import BoundScore

_STRENGTHS = (0.25, 0.5, 1, 2)  # of the made-up images, so that they reach more of what a model does


@dataclass(frozen=True, kw_only=True)
class Behaviour:
    """Numbers from made-up images. Those that are not finite are left out.

    Attributes:
        outputs: Weighted sums of the features if the score reads those, and otherwise of the logits.
        scores: Those of a score of the user's.
        calls: A digest of the torch calls of a model of the user's, by the setting in which it was taken.
    """

    outputs: list[float]
    scores: list[float]
    calls: dict[str, str]

    def has_same_model(self, other: "Behaviour") -> bool:
        same_calls = all(other.calls.get(setting, digest) == digest for setting, digest in self.calls.items())
        return same_calls and _agree(self.outputs, other.outputs)

    def has_same_score(self, other: "Behaviour") -> bool:
        return _agree(self.scores, other.scores)


def _agree(first: list[float], second: list[float]) -> bool:
    return len(first) == len(second) and same_response(first, second)


def _finite(values: np.ndarray) -> list[float]:
    return values[np.isfinite(values)].tolist()


def behaviour_of(model: Classifier, score: BoundScore, with_calls: bool) -> Behaviour:
    outputs = ModelOutputs(model)
    like = outputs.like
    strengths = torch.tensor(_STRENGTHS)[:, None, None, None]
    images = (strengths * made_up_images(len(_STRENGTHS), *model.input_shape)).to(like)
    kind: OutputKind = "features" if model.is_backbone or score.of == "features" else "logits"
    scores = np.empty(0)
    with Evaluation(model, like.device):
        rows = outputs.rows(kind, images)
        digest = call_digest(outputs.reader(kind), model.input_shape, like) if with_calls else None
        if not score.built_in:
            with Evaluation(score, like.device):
                scores = score(images if score.of == "images" else rows.clone())
    sums = np.concatenate([weighted_sums(row) for row in rows.cpu().double().numpy()])
    setting = f"interact-ood {__version__}, torch {torch.__version__}, {like.device.type}"
    return Behaviour(outputs=_finite(sums), scores=_finite(scores), calls={} if digest is None else {setting: digest})
