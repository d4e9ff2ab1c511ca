"""Exact Shapley values behind Captum's interface.

`Any` stands for Captum's arguments, each of which is a tensor, a number, a tuple of those, or a user's object.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from captum.attr import PerturbationAttribution
from captum.log import log_usage
from torch import Tensor, nn

from ..engine.dense import ordinary_batch
from ..games.players import MAX_PLAYERS, LabelMap
from ..games.rewards import REWARDS
from ..support.errors import InputError, require_known
from ..support.evaluation_mode import Evaluation
from ..support.wrappers import unwrapped_float32
from .explanation import Explanation
from .game import game_of, solving_bar
from .game_image import GameImage
from .limits import check_memory_of_all, require_size
from .patches import Patches
from .reward import Reward
from .rows import to_array


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _is_per_example(argument: object) -> bool:
    return isinstance(argument, Tensor) and argument.ndim > 0


class _OneExample(nn.Module):
    """The user's function, with one example's extra arguments, as a model from one tensor to flat outputs.

    With `shapes`, that tensor holds all inputs flattened side by side.
    """

    def __init__(self, function: Callable[..., Any], extras: Sequence[Any], shapes: list[torch.Size] | None) -> None:
        super().__init__()
        self.function = function
        self.extras = extras
        self.shapes = shapes

    def _inputs(self, batch: Tensor) -> list[Tensor]:
        if self.shapes is None:
            return [batch]
        parts = batch.flatten(1).split([shape.numel() for shape in self.shapes], dim=1)
        return [
            ordinary_batch(part.reshape(batch.size(0), *shape)) for part, shape in zip(parts, self.shapes, strict=True)
        ]

    def _outputs(self, batch: Tensor) -> Tensor:
        # A torch function, unlike a method of the constant, accepts a traced batch size.
        extras = [
            torch.repeat_interleave(extra, batch.size(0), dim=0) if _is_per_example(extra) else extra
            for extra in self.extras
        ]
        return self.function(*self._inputs(batch), *extras)

    def forward(self, batch: Tensor) -> Tensor:
        return self._outputs(batch).reshape(batch.size(0), -1)

    def output_shape(self, sample: Tensor) -> torch.Size:
        """Return the shape of one example's output."""
        with Evaluation(self, sample.device):
            outputs = self._outputs(ordinary_batch(sample[None]))
        if not isinstance(outputs, Tensor) or outputs.shape[:1] != (1,):
            raise InputError("The forward function must return a tensor with a row for each example, not a total.")
        return outputs.shape[1:]


@dataclass(frozen=True)
class _Examples:
    """Captum's inputs, with each example laid out as one (C, H, W) image.

    Attributes:
        shapes: The shape of each input, if they were flattened side by side.
    """

    tensors: tuple[Tensor, ...]
    images: np.ndarray
    baselines: np.ndarray
    features: list[LabelMap]
    extras: tuple[Any, ...]
    shapes: list[torch.Size] | None

    def sample(self, index: int) -> Tensor:
        return torch.tensor(self.images[index]).to(self.tensors[0])

    def adapter(self, index: int) -> Callable[[Callable[..., Any]], _OneExample]:
        """Return what makes a model of this example's image from a forward function."""
        extras = [extra[index % len(extra)][None] if _is_per_example(extra) else extra for extra in self.extras]
        return partial(_OneExample, extras=extras, shapes=self.shapes)


def _examples(inputs: Any, baselines: Any, feature_mask: Any, extras: Any) -> _Examples:
    tensors = _as_tuple(inputs)
    if not all(tensor.is_floating_point() for tensor in tensors):
        raise InputError("The inputs must be floating-point tensors. Pass others in additional_forward_args.")
    absent = _like_inputs((0,) * len(tensors) if baselines is None else baselines, tensors, "baselines")
    masks = _like_inputs(_scalars(tensors) if feature_mask is None else feature_mask, tensors, "feature_mask")
    # One image whose features span its channels suits the fast engine; anything else is laid out flat.
    is_image = len(tensors) == 1 and tensors[0].ndim == 4 and bool((masks[0] == masks[0][:, :1]).all())

    def laid_out(parts: Sequence[Tensor | np.ndarray]) -> np.ndarray:
        if is_image:
            return to_array(parts[0])
        return np.hstack([to_array(part).reshape(len(part), -1) for part in parts])[:, None, None]

    return _Examples(
        tensors=tensors,
        images=laid_out(tensors),
        baselines=laid_out(absent),
        features=[LabelMap(ids - ids.min()) for ids in laid_out(masks)[:, 0]],
        extras=() if extras is None else _as_tuple(extras),
        shapes=None if is_image else [tensor.shape[1:] for tensor in tensors],
    )


class HarsanyiAttribution(PerturbationAttribution):
    """A Captum attribution method that gives exact Shapley values, for up to 20 features.

    It gives what Captum's `ShapleyValues` gives, in 2^n evaluations rather than n! n. Unlike Captum, it runs
    modules in evaluation mode.

    Args:
        forward_func: A module or function that returns a tensor with a row for each example.
        reward: "logit" explains the target output as it is. The other functions of logits that `explain` takes
            mean what they mean there.
        engine: As for `explain`.

    Attributes:
        explanations: After `attribute`, each example's `Explanation`, with its dividends. Its players are the
            example's feature ids in ascending order.
    """

    def __init__(self, forward_func: Callable[..., Any], *, reward: str = "logit", engine: str = "auto") -> None:
        super().__init__(forward_func)
        require_known("reward", reward, REWARDS)
        self.reward = reward
        self.engine = engine
        self.explanations: list[Explanation] = []

    @log_usage()  # Captum's wrappers, such as NoiseTunnel, call the method through this decorator
    def attribute(
        self,
        inputs: Any,
        baselines: Any = None,
        target: Any = None,
        additional_forward_args: Any = None,
        feature_mask: Any = None,
        perturbations_per_eval: int = 1,
        show_progress: bool = False,
    ) -> Any:
        """Return attributions shaped like `inputs`: every element of a feature holds that feature's Shapley value.

        The arguments are those of Captum's `ShapleyValues.attribute`, so `baselines` are in the input space.
        """
        if perturbations_per_eval < 1:
            raise InputError(f"perturbations_per_eval must be at least 1, not {perturbations_per_eval}.")
        examples = _examples(inputs, baselines, feature_mask, additional_forward_args)
        require_size(max(features.n_players for features in examples.features), None)
        function = unwrapped_float32(self.forward_func)
        count = len(examples.images)
        self.explanations = []
        with Evaluation(function, examples.tensors[0].device):
            output_shape = examples.adapter(0)(function).output_shape(examples.sample(0))
            targets = [_flat_target(target, index, count, output_shape) for index in range(count)]
            rewards = self._rewards(function, examples, max_batch=perturbations_per_eval * count)
            self.explanations = _solve(examples, rewards, targets, show_progress)

        # Without a target, every output is explained, and the outputs' axes follow the batch's.
        explained_shape = output_shape if target is None and output_shape.numel() > 1 else torch.Size()
        attributions = _attributions(self.explanations, examples, explained_shape)
        return attributions if isinstance(inputs, tuple) else attributions[0]

    def _rewards(self, function: Callable[..., Any], examples: _Examples, max_batch: int) -> Iterator[Reward]:
        """Yield each example's reward. They share one, unless each has extra arguments of its own."""
        are_alike = not any(_is_per_example(extra) for extra in examples.extras)
        for index in range(len(examples.images)):
            if index == 0 or not are_alike:
                sample = examples.sample(index)
                adapt = examples.adapter(index)
                reward = Reward(function, self.reward, sample, self.engine, max_batch=max_batch, adapt=adapt)
            yield reward


def _solve(examples: _Examples, rewards: Iterator[Reward], targets: list[int], progress: bool) -> list[Explanation]:
    player_counts = [features.n_players for features in examples.features]
    explanations = []
    with solving_bar(sum(2**count for count in player_counts), progress) as bar:
        for index, reward in enumerate(rewards):
            if index == 0:
                check_memory_of_all(player_counts, reward.n_classes)
            image = GameImage(examples.images[index], preprocessing=None)
            patches = Patches(examples.features[index], examples.baselines[index])
            target = 1 if reward.n_classes == 1 else targets[index]  # a lone logit is that of class 1
            game = game_of(reward, patches.masking(image), image, target)
            explanations.append(game.explain(progress=bar.update))
    return explanations


def _attributions(
    explanations: list[Explanation], examples: _Examples, explained_shape: torch.Size
) -> tuple[Tensor, ...]:
    """Return the Shapley values for each input, shaped (examples, *explained_shape, *the input's shape)."""
    maps = []
    for result in explanations:
        targets = range(explained_shape.numel()) if explained_shape else [result.target]
        for target in targets:
            shapley_values = result.with_reward(result.reward, target).shapley_values()
            maps.append(np.broadcast_to(shapley_values[result.players], examples.images.shape[1:]))
    sizes = [tensor[0].numel() for tensor in examples.tensors]
    parts = torch.tensor(np.array(maps)).flatten(1).split(sizes, dim=1)
    return tuple(
        part.reshape(len(explanations), *explained_shape, *tensor.shape[1:]).to(tensor)
        for part, tensor in zip(parts, examples.tensors, strict=True)
    )


def _scalars(tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Return Captum's default mask, in which every scalar is a feature."""
    sizes = [tensor[0].numel() for tensor in tensors]
    if sum(sizes) > MAX_PLAYERS:
        raise InputError(
            f"Each of the {sum(sizes):,} scalars is a feature. Group them into at most {MAX_PLAYERS} with feature_mask."
        )
    ids = torch.arange(sum(sizes)).split(sizes)
    return tuple(part.view(tensor.shape[1:]) for part, tensor in zip(ids, tensors, strict=True))


def _like_inputs(argument: Any, tensors: tuple[Tensor, ...], name: str) -> list[np.ndarray]:
    shapes = [tuple(tensor.shape) for tensor in tensors]
    try:
        return [np.broadcast_to(to_array(part), shape) for part, shape in zip(_as_tuple(argument), shapes, strict=True)]
    except ValueError:
        raise InputError(f"{name} must broadcast to the inputs' shapes {shapes}.") from None


def _flat_target(target: Any, example: int, count: int, output_shape: torch.Size) -> int:
    """Return Captum's target of one example as an index into the flattened output."""
    if isinstance(target, Tensor):
        target = target.item() if target.numel() == 1 else target.tolist()
    if isinstance(target, list):
        if len(target) != count:
            raise InputError(f"There are {len(target)} targets for {count} examples.")
        target = target[example]
    if target is None:
        return 0
    flat_indices = np.arange(output_shape.numel()).reshape(output_shape)
    try:
        return int(flat_indices[_as_tuple(target)].item())
    except (IndexError, ValueError):
        problem = f"The target {target} does not pick one value from outputs of shape {tuple(output_shape)}."
        raise InputError(problem) from None
