"""The identity of a model, as runs, evaluations, checkpoints and study results record it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from .responses import Response, same_response


@dataclass(frozen=True)
class ModelIdentity:
    """What tells one model from another. `Classifier.identity` takes it, and `matches` compares two.

    Attributes:
        weights: A digest of the weights, which is the same everywhere.
        calls: A digest of the torch calls behind its logits, with their constants and tensors. It is None if those do
            not tell all that the model does.
        environment: The libraries and the device with which the calls were recorded. It is empty if that was not tried.
        response: A few numbers from its outputs for made-up images.
        alias: Another digest under which files may know these weights.
    """

    weights: str
    calls: str | None = None
    environment: str = ""
    response: Response = None
    alias: str | None = None

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**fields)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def has_weights(self, digest: str) -> bool:
        return digest in (self.weights, self.alias)

    def same_weights(self, other: "ModelIdentity") -> bool:
        return self.has_weights(other.weights) or other.has_weights(self.weights)

    def same_calls(self, other: "ModelIdentity") -> bool:
        """Return whether both are certain to compute the same."""
        return self.calls is not None and self.calls == other.calls

    def matches(self, other: "ModelIdentity") -> bool:
        """Return whether both are of one model, as far as can be told.

        The calls decide. Only where there are none, or where other libraries or another device may have made other
        calls of the same code, does the response decide.
        """
        if not self.same_weights(other):
            return False
        if self.same_calls(other):
            return True
        if self.environment == other.environment and self.calls != other.calls:
            return False
        return same_response(self.response, other.response)
