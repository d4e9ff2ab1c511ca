"""The logits and the features of one model, as scores read them."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Literal

import torch
from torch import Tensor

from ..engine.identity import call_digest
from ..engine.response import made_up_images
from ..models.classifier import Classifier, Features
from ..support.activations import LastActivation, is_multi_label, without_last_activation
from ..support.evaluation_mode import Evaluation
from ..support.model_outputs import Model, first_logits, logits_of
from .halving import Halving
from .rows import as_rows

OutputKind = Literal["logits", "features"]


class ModelOutputs:
    """Functions from images to a model's logits or features.

    Attributes:
        like: A tensor with the model's dtype and device.
    """

    def __init__(self, model: Classifier) -> None:
        self.model = model
        self.like = next(model.parameters(), torch.empty(0))
        self._logit_readers: dict[str, Model] = {}

    @cached_property
    def sample(self) -> Tensor:
        """Two made-up images that the model can take."""
        return made_up_images(2, *self.model.input_shape).to(self.like)

    def logit_reader(self, logit_function: str) -> Model:
        """Return one of the model's logit functions, before its final softmax or sigmoid if it has one."""
        if logit_function not in self._logit_readers:
            function = partial(self.model, logits=logit_function)
            with Evaluation(self.model, self.like.device), LastActivation() as activation:
                logits = first_logits(function, self.like.new_zeros(1, *self.model.input_shape))
            self._logit_readers[logit_function] = without_last_activation(function, activation, logits)
        return self._logit_readers[logit_function]

    def reader(self, kind: OutputKind) -> Model:
        """Return the function that gives the features, or the logits by which the model detects."""
        if kind == "features":
            return Features(self.model)
        return self.logit_reader(self.model.scoring_function)

    def rows(self, kind: OutputKind, images: Tensor) -> Tensor:
        read = self.reader(kind)
        first_logits(read, self.sample[:1].clone())  # this gives a clear message if the model cannot take such images
        return torch.cat(Halving()(lambda piece: as_rows(read(piece), len(piece)), images))

    def is_multi_label(self) -> bool:
        n_logits = self.rows("logits", self.sample).shape[1]
        return is_multi_label(self.model, self.reader("logits"), n_logits)

    def are_computed_by(self, kind: OutputKind, network: Callable[[Tensor], Tensor]) -> bool:
        """Tell whether another function gives these outputs for every image. If in doubt, it does not.

        Agreement on some images would prove nothing: a copy that clips its features agrees on most.
        """
        model = self.model
        if kind == "logits":
            is_the_model = network is model or network is model.network
            return is_the_model or self._make_same_calls(network, self.reader("logits"))
        if network == model.features:
            return True
        if model.is_backbone:
            return self._make_same_calls(network, model.features)

        def through_head(images: Tensor) -> Tensor:
            features = network(images)
            return model.head(torch.flatten(features, 1) if features.ndim > 2 else features)

        return self._make_same_calls(through_head, model)

    def _make_same_calls(self, first: Model, second: Model) -> bool:
        def digest_of(function: Model) -> str | None:
            return call_digest(lambda images: logits_of(function(images), len(images)), shape, self.like)

        shape = self.model.input_shape
        digest = digest_of(first)
        return digest is not None and digest == digest_of(second)
