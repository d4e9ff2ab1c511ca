"""Exact Shapley values behind Captum's interface."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from captum.attr import PerturbationAttribution
from captum.log import log_usage
from torch import Tensor, nn

from ..engine.dense import ordinary_batch
from ..engine.solver import Engine
from ..games.masking import make_masking
from ..games.players import MAX_PLAYERS, LabelMap
from ..games.rewards import REWARDS, LogitKind, check_outputs, reward_for_head, reward_values
from ..models.preprocessing import picture_of
from ..support.activations import is_multi_label
from ..support.errors import InputError, require_known
from ..support.guard import Evaluation, unwrap
from .explanation import Explanation
from .game import solving_bar, to_array
from .limits import check_memory_of_all, require_size


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _is_per_example(argument: Any) -> bool:
    return isinstance(argument, Tensor) and argument.ndim > 0


class _Example(nn.Module):
    """The user's function, with one example's extra arguments, as a model from one tensor to flat outputs.

    With `shapes`, that tensor holds all inputs flattened side by side.
    """

    def __init__(self, function: Callable[..., Any], extras: tuple[Any, ...], shapes: list[torch.Size] | None) -> None:
        super().__init__()
        self.function, self.extras, self.shapes = function, extras, shapes

    def outputs(self, batch: Tensor) -> Tensor:
        count, inputs = batch.size(0), [batch]
        if self.shapes is not None:
            parts = batch.flatten(1).split([shape.numel() for shape in self.shapes], dim=1)
            inputs = [
                ordinary_batch(part.reshape(count, *shape)) for part, shape in zip(parts, self.shapes, strict=True)
            ]
        # A torch function, unlike a method of the constant, accepts a traced batch size.
        extras = [_repeat(extra, count) if _is_per_example(extra) else extra for extra in self.extras]
        return self.function(*inputs, *extras)

    def forward(self, batch: Tensor) -> Tensor:
        return self.outputs(batch).reshape(batch.size(0), -1)

    def output_shape(self, batch: Tensor) -> torch.Size:
        """Of one example's output."""
        found = self.outputs(batch)
        if not isinstance(found, Tensor) or found.shape[:1] != batch.shape[:1]:
            raise InputError("The forward function must return a tensor with a row for each example, not a total.")
        return found.shape[1:]


def _repeat(row: Tensor, count: Any) -> Tensor:
    return torch.repeat_interleave(row, count, dim=0)


class HarsanyiAttribution(PerturbationAttribution):
    """Exact Shapley values from all 2^n coalitions, for up to 20 features.

    It gives what Captum's `ShapleyValues` gives, in 2^n evaluations rather than n! n. Unlike Captum, it runs
    modules in evaluation mode.

    Args:
        forward_func: A module or function that returns a tensor with a row for each example.
        reward: "logit" explains the target output as it is. The other rewards of `explain` work too.
        engine: As for `explain`.

    Attributes:
        explanations: After `attribute`, each example's `Explanation`, with its dividends. Its players are the
            example's feature ids in ascending order.
    """

    def __init__(self, forward_func: Callable[..., Any], *, reward: str = "logit", engine: str = "auto") -> None:
        super().__init__(forward_func)
        require_known("reward", reward, REWARDS)
        self.reward, self.engine = reward, engine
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
        """Attributions shaped like `inputs`: every element of a feature holds that feature's Shapley value.

        The arguments are those of Captum's `ShapleyValues.attribute`.
        """
        if perturbations_per_eval < 1:
            raise InputError(f"perturbations_per_eval must be at least 1, not {perturbations_per_eval}.")
        tensors = _as_tuple(inputs)
        count = len(tensors[0])
        absent = _like_inputs((0,) * len(tensors) if baselines is None else baselines, tensors, "baselines")
        features = _like_inputs(_scalars(tensors) if feature_mask is None else feature_mask, tensors, "feature_mask")
        # One image whose features span its channels suits the fast engine; anything else is laid out flat.
        as_image = len(tensors) == 1 and tensors[0].ndim == 4 and bool((features[0] == features[0][:, :1]).all())
        shapes = None if as_image else [tensor.shape[1:] for tensor in tensors]

        def laid_out(parts: Any) -> np.ndarray:
            arrays = [to_array(part) for part in parts]
            return arrays[0] if as_image else np.hstack([part.reshape(count, -1) for part in arrays])[:, None, None]

        images, blanks, ids = laid_out(tensors), laid_out(absent), laid_out(features)[:, 0]
        maps = [LabelMap(mask - mask.min()).player_map(*mask.shape) for mask in ids]
        n_players = [int(players.max()) + 1 for players in maps]
        require_size(max(n_players), None)
        extras = () if additional_forward_args is None else _as_tuple(additional_forward_args)
        function, solver, self.explanations = unwrap(self.forward_func), None, []
        with solving_bar(sum(2**size for size in n_players), show_progress) as bar:
            for index, (image, blank, players) in enumerate(zip(images, blanks, maps, strict=True)):
                if solver is None or any(map(_is_per_example, extras)):
                    own = tuple(
                        extra[index % len(extra)][None] if _is_per_example(extra) else extra for extra in extras
                    )
                    example, sample = _Example(function, own, shapes), torch.tensor(image).to(tensors[0])
                    with Evaluation(example, sample.device), Evaluation(function, sample.device):
                        output_shape = example.output_shape(ordinary_batch(sample[None]))
                    solver = Engine(
                        example,
                        sample,
                        self.engine,
                        max_batch=perturbations_per_eval * count,
                        raw=self.reward == "logit",
                    )
                game, column = make_masking(image, blank, players, "keep"), _column(target, index, count, output_shape)
                column += solver.n_classes == 1  # a lone logit is that of class 1
                if index == 0:
                    check_memory_of_all(n_players, solver.n_classes)
                solution = solver.solve(game, bar.update)
                picture, predicted = picture_of(image), solver.predict(image, game, solution.logits[-1])
                multi_label = is_multi_label(function, solver.forward, solver.n_classes)
                reward = reward_for_head(self.reward, solver.n_classes, multi_label)
                check_outputs(solution.logits, reward)
                about = {"reward": reward, "target": column, "predicted": predicted, **vars(solution)}
                about["logit_kind"] = LogitKind(multi_label)
                rewards = reward_values(solution.logits, reward, column)
                self.explanations.append(Explanation(rewards, players=players, image=picture, **about))

        # Without a target, every output is explained, and the outputs' axes follow the batch's.
        outputs = output_shape if target is None and output_shape.numel() > 1 else torch.Size()
        values = []
        for result in self.explanations:
            for column in range(outputs.numel()) if outputs else [result.target]:
                shapley_values = result.with_reward(result.reward, column).shapley_values()
                values.append(np.broadcast_to(shapley_values[result.players], images.shape[1:]))
        parts = torch.tensor(np.array(values)).flatten(1).split([tensor[0].numel() for tensor in tensors], dim=1)
        results = tuple(
            part.reshape(count, *outputs, *tensor.shape[1:]).to(tensor)
            for part, tensor in zip(parts, tensors, strict=True)
        )
        return results if isinstance(inputs, tuple) else results[0]


def _scalars(tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Captum's default mask, in which every scalar is a feature."""
    sizes = [tensor[0].numel() for tensor in tensors]
    if sum(sizes) > MAX_PLAYERS:
        raise InputError(
            f"Each of the {sum(sizes):,} scalars is a feature. Group them into at most {MAX_PLAYERS} with feature_mask."
        )
    ids = torch.arange(sum(sizes)).split(sizes)
    return tuple(part.view(tensor.shape[1:]) for part, tensor in zip(ids, tensors, strict=True))


def _like_inputs(given: Any, tensors: tuple[Tensor, ...], name: str) -> list[np.ndarray]:
    if not all(tensor.is_floating_point() for tensor in tensors):
        raise InputError("The inputs must be floating-point tensors. Pass others in additional_forward_args.")
    try:
        return [
            np.broadcast_to(to_array(part), tensor.shape)
            for part, tensor in zip(_as_tuple(given), tensors, strict=True)
        ]
    except ValueError:
        raise InputError(f"{name} must broadcast to the inputs' shapes {[tuple(t.shape) for t in tensors]}.") from None


def _column(target: Any, example: int, count: int, output_shape: torch.Size) -> int:
    """Captum's target of one example, as an index into the flattened output."""
    if isinstance(target, Tensor):
        target = target.item() if target.numel() == 1 else target.tolist()
    if isinstance(target, list):
        if len(target) != count:
            raise InputError(f"There are {len(target)} targets for {count} examples.")
        target = target[example]
    if target is None:
        return 0
    try:
        return int(np.arange(output_shape.numel()).reshape(output_shape)[_as_tuple(target)].item())
    except (IndexError, ValueError):
        raise InputError(
            f"The target {target} does not pick one value from outputs of shape {tuple(output_shape)}."
        ) from None
