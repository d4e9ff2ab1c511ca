"""From the arguments of `explain` and `Game` to the parts of a game.

The image is taken as a set of one, and meets the model as the images of `attribute` do.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from inspect import ismethod
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from ..datasets.class_rule import choose_class_rule
from ..datasets.files import as_rgb, read_image
from ..datasets.from_python import Images, as_image_set
from ..datasets.image_set import ImageSet
from ..datasets.items import as_pixels
from ..detection.adaptation import adapt_to_sets
from ..detection.binding import Binder
from ..detection.normalisation import require_plausible_inputs
from ..detection.resolving import ScoreLike, is_detector, users_score
from ..detection.score import BoundScore
from ..games.players import LabelMap
from ..games.rewards import check_class, warn_of_lone_output
from ..models.classifier import Classifier
from ..models.own import bare_classifier
from ..support.errors import InputError, input_error
from ..support.evaluation_mode import Watcher
from ..support.model_outputs import Model
from ..support.wrappers import without_wrappers
from .game_image import GameImage
from .patches import Patches
from .perturbation import Perturbation
from .regions import Players
from .reward import Reward, RewardFunction, behind_wrappers, is_of_logits, resolve_reward, reward_function
from .rows import to_array

_USUAL_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class RewardOptions:
    """The arguments of `explain` that make its reward."""

    reward: ScoreLike
    training_images: Images | None
    train_limit: int | None
    k: int | None
    engine: str
    memory: float | None


class GameParts(NamedTuple):
    reward: Reward
    perturbation: Perturbation
    image: GameImage
    target: int | None


def game_parts(
    model: Model, image: Any, patches: Patches, target: int | str | None, options: RewardOptions
) -> GameParts:
    chosen_reward = resolve_reward(options.reward)
    owner = without_wrappers(model.__self__ if ismethod(model) else model)
    is_loaded = isinstance(owner, Classifier)
    tensor = _as_tensor(image)
    pixels = _checked_pixels(tensor, is_loaded, patches.players)

    training = None
    if options.training_images is not None and not is_of_logits(chosen_reward):
        training = as_image_set(options.training_images, "the training set", kept=True)
    classifier = _as_classifier(owner, pixels, training)
    game_image = GameImage(pixels, classifier.preprocessing if classifier else None)
    sample = torch.from_numpy(game_image.input) if game_image.is_picture else tensor

    function: RewardFunction
    if classifier is not None and behind_wrappers(model) is owner:
        binder = Binder(classifier, training, options.train_limit, options.k, progress=True)
        function = reward_function(chosen_reward, binder)
        if isinstance(function, BoundScore) or len(classifier.logit_functions) > 1:
            model = classifier  # which can reach the features, and the other logits
    else:
        function = _function_without_layers(chosen_reward)

    with _watching_loaded_models(model) as loaded_models:
        reward = Reward(model, function, sample, options.engine, options.memory)
    if loaded_models and not is_loaded:
        game_image = _with_inner_preprocessing(game_image, model, reward)
    masking = patches.masking(game_image)
    if reward.score is None:
        warn_of_lone_output(reward.n_classes, reward.name)
    return GameParts(reward, masking, game_image, _target_class(target, game_image, classifier, reward.n_classes))


def _as_tensor(image: Any) -> Tensor:
    if isinstance(image, str | PathLike):
        image = read_image(Path(image))
    if isinstance(image, Image.Image):
        image = as_rgb(image, "The image")
    try:
        tensor = image if isinstance(image, Tensor) else torch.tensor(np.ascontiguousarray(image))
    except (TypeError, ValueError):
        problem = f"The image must be a tensor or a picture, not a {type(image).__name__}."
        raise InputError(problem, setting="image") from None
    return tensor[0] if tensor.ndim == 4 and len(tensor) == 1 else tensor


def _checked_pixels(tensor: Tensor, takes_pictures: bool, players: Players) -> np.ndarray:
    """Return a copy of the image, in the form in which a set would give it."""
    shape = tuple(tensor.shape)
    if tensor.dtype == torch.uint8 and takes_pictures:
        return as_pixels(tensor).copy()
    if tensor.dtype == torch.uint8 and shape[2:] == (3,):
        problem = "The image is a picture, and this model's preprocessing is not known:"
        raise input_error(problem, "give the {image} as the (C, H, W) floats that it takes, or use load_model.")
    if tensor.ndim != 3 or not tensor.is_floating_point():
        problem = f"The image must be a (C, H, W) tensor of floats, not {tensor.dtype} {shape}."
        raise InputError(problem, setting="image")
    fits_label_map = isinstance(players, LabelMap) and players.labels.shape == shape[1:]
    if shape[2] in _USUAL_CHANNELS and min(shape[:2]) > 4 and not fits_label_map:
        raise input_error(
            f"An image of shape {shape} seems to be (H, W, C):", "give the {image} as (C, H, W), normalised."
        )
    pixels = tensor.detach().to("cpu", torch.promote_types(tensor.dtype, torch.float32)).numpy().copy()
    if not np.isfinite(pixels).all():
        raise InputError("The image holds NaN or infinite values.", setting="image")
    return pixels


def _set_of_one(pixels: np.ndarray) -> ImageSet:
    return as_image_set(pixels[None], "The image", kept=True)


def _as_classifier(owner: object, pixels: np.ndarray, training: ImageSet | None) -> Classifier | None:
    """Return the module with what is known or assumed of its inputs, or None for a function."""
    if not isinstance(owner, nn.Module):
        return None
    is_floats = pixels.dtype.kind == "f"
    if is_floats and pixels.shape[2] in _USUAL_CHANNELS and len(pixels) not in _USUAL_CHANNELS:
        # A set would take these for (H, W, C), and refuse them.
        classifier = owner if isinstance(owner, Classifier) else bare_classifier(owner, pixels.shape)
    else:
        classifier = adapt_to_sets(owner, _set_of_one(pixels), training)
    if is_floats and isinstance(owner, Classifier) and owner.checks_statistics:
        require_plausible_inputs(classifier, to_array(pixels)[None], classifier.preprocessing)
    return classifier


def _function_without_layers(reward: Any) -> RewardFunction:
    """Return what a reward means for a model that is a function, whose features cannot be reached."""
    if is_of_logits(reward):
        return reward
    if is_detector(reward):
        return replace(users_score(reward.predict), higher="ood", name=type(reward).__name__)
    score = None if isinstance(reward, str) else users_score(reward)
    if score is None or score.of == "features":
        raise input_error("That score needs the model's layers:", "give the {model} as a torch module, not a function.")
    return score


@contextmanager
def _watching_loaded_models(
    wrapper: Model, accepts: Callable[[object], bool] = lambda batch: True
) -> Iterator[list[Classifier]]:
    """Collect each model from `load_model` that the wrapper calls on a batch that is accepted."""
    called: list[Classifier] = []

    def look(module: nn.Module, inputs: tuple[object, ...]) -> None:
        if isinstance(module, Classifier) and module is not wrapper and inputs and accepts(inputs[0]):
            called.append(module)

    with register_module_forward_pre_hook(Watcher(look)):
        yield called


def _with_inner_preprocessing(image: GameImage, wrapper: Model, reward: Reward) -> GameImage:
    """Give the image the preprocessing of a model from `load_model` to which the wrapper passes this very input.

    That takes a pass of its own. In a pass that the engine records, looking at values would rule its fast path out.
    """
    batch = image.input[None]

    def is_the_image(inner_batch: object) -> bool:
        values = to_array(inner_batch)
        return values.shape == batch.shape and np.allclose(values, batch, rtol=1e-5, atol=1e-6)

    with _watching_loaded_models(wrapper, is_the_image) as loaded_models:
        reward.outputs(batch)
    return replace(image, preprocessing=loaded_models[0].preprocessing) if loaded_models else image


def _target_class(
    target: int | str | None, image: GameImage, classifier: Classifier | None, n_classes: int
) -> int | None:
    """Return the class that a `target` argument names, or None for the predicted one."""
    if target is None or not n_classes:
        return None
    if not isinstance(target, str):
        check_class(int(target), n_classes)
        return int(target)
    classes = classifier.classes if classifier else None
    on_imagenet = classifier is not None and classifier.imagenet_weights
    rule = choose_class_rule(target, _set_of_one(image.picture), classes, n_classes, on_imagenet).rule
    return rule if isinstance(rule, int) else None
