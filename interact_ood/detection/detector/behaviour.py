"""What a detector's model and score do, so that those that are built again can be held against it."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from ...engine.response import made_up_images, weighted_sums
from ...models.classifier import Classifier
from ...support.evaluation_mode import Evaluation
from ...support.identity import ModelIdentity
from ...support.responses import same_response
from ..model_outputs import ModelOutputs, OutputKind
from ..score import BoundScore

_STRENGTHS = (0.25, 0.5, 1, 2)  # of the made-up images, so that they reach more of what a model does


@dataclass(frozen=True, kw_only=True)
class Behaviour:
    """Numbers from made-up images. Those that are not finite are left out.

    Attributes:
        outputs: Weighted sums of the features if the score reads those, and otherwise of the logits.
        scores: Those of a score of the user's.
        identity: That of a model of the user's. A library's is spared the passes that this takes.
    """

    outputs: list[float]
    scores: list[float]
    identity: ModelIdentity | None

    def has_same_model(self, other: "Behaviour") -> bool:
        if not _agree(self.outputs, other.outputs):
            return False
        if self.identity is None or other.identity is None:
            return True
        # Both have the file's weights, but the digest of those also says who built the network.
        return self.identity.matches(replace(other.identity, weights=self.identity.weights))

    def has_same_score(self, other: "Behaviour") -> bool:
        return _agree(self.scores, other.scores)


def _agree(first: list[float], second: list[float]) -> bool:
    return len(first) == len(second) and same_response(first, second)


def _finite(values: np.ndarray) -> list[float]:
    return values[np.isfinite(values)].tolist()


def behaviour_of(model: Classifier, score: BoundScore, with_identity: bool) -> Behaviour:
    outputs = ModelOutputs(model)
    like = outputs.like
    strengths = torch.tensor(_STRENGTHS)[:, None, None, None]
    images = (strengths * made_up_images(len(_STRENGTHS), *model.input_shape)).to(like)
    kind: OutputKind = "features" if model.is_backbone or score.of == "features" else "logits"
    scores = np.empty(0)
    with Evaluation(model, like.device):
        rows = outputs.rows(kind, images)
        if not score.built_in:
            with Evaluation(score, like.device):
                scores = score(images if score.of == "images" else rows.clone())
    sums = np.concatenate([weighted_sums(row) for row in rows.cpu().double().numpy()])
    identity = model.identity() if with_identity else None
    return Behaviour(outputs=_finite(sums), scores=_finite(scores), identity=identity)
