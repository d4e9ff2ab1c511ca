"""Models of the transformers library, from the hub or a folder. No code of theirs is run."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor, nn

from ..support.errors import InputError, brief, spell
from ..support.text import some_of
from .classifier import Classifier
from .imagenet import imagenet_classes
from .networks import Encoder
from .preprocessing import Preprocessing
from .state_dicts import State, load_strictly

PREFIX = "hf:"
_WARPED = 384  # from this size on, ConvNeXt's processor resizes without a crop


def is_hugging_face(name: str) -> bool:
    return name.startswith(PREFIX) or (Path(name).expanduser() / "config.json").is_file()


class _Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model(pixel_values=images).logits


class _Features(nn.Module):
    """The pooled output, or without trained weights for that, the class token."""

    def __init__(self, model: Any, pooled: bool) -> None:
        super().__init__()
        self.model, self.pooled = model, pooled

    def forward(self, images: Tensor) -> Tensor:
        output = getattr(self.model, "get_image_features", self.model)(pixel_values=images)
        if isinstance(output, Tensor):
            return output
        pooled = output.get("pooler_output") if self.pooled else None
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)


def _preprocessing(processor: Any) -> Preprocessing:
    size, cropped = dict(processor.size), getattr(processor, "do_center_crop", False)
    resize = side = size.get("shortest_edge") or size["height"]
    squashed = not size.get("shortest_edge")
    if fraction := getattr(processor, "crop_pct", None):
        resize, squashed = (int(side / fraction), squashed) if side < _WARPED else (side, True)
    if cropped:
        side = dict(processor.crop_size)["height"]
    mean, std = np.broadcast_arrays(
        *((processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1))
    )
    white = 255 * (processor.rescale_factor if getattr(processor, "do_rescale", True) else 1)
    statistics = (tuple((np.resize(one, 3) / white).round(8).tolist()) for one in (mean, std))
    interpolation = Image.Resampling(int(processor.resample)).name.lower()
    return Preprocessing(
        side, resize, next(statistics), next(statistics), interpolation, "squash" if squashed else "floor"
    )


def _check_against(processor: Any, steps: Preprocessing, name: str) -> None:
    """Masks and label maps need the steps one by one, so they are read from the processor, and held against it."""
    blocks = np.random.default_rng(0).integers(0, 256, (30, 41, 3), dtype=np.uint8)
    picture = Image.fromarray(blocks).resize((413, 300), Image.Resampling.BILINEAR)
    theirs, ours = (
        processor(picture, return_tensors="np")["pixel_values"][0],
        steps.normalise(steps.fit(np.array(picture))),
    )
    if theirs.shape != ours.shape or np.abs(theirs - ours).mean() * 255 * max(steps.std) > 0.5:
        warnings.warn(
            f"The processor of {name} does more than resize {steps.resizing()} and normalise, which is all that "
            f"pictures get here. To be exact, pass its float tensors as the images, or see {spell('assume')}.",
            stacklevel=2,
        )


@contextmanager
def _quiet_transformers(name: str) -> Iterator[Any]:
    try:
        import transformers
    except ImportError as error:
        raise InputError(f"{name} needs transformers: run `pip install transformers`.") from error
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # what it would say of missing weights is an error here
    try:
        yield transformers
    except InputError:
        raise
    except Exception as error:  # the hub client raises its HTTP library's errors as well as its own
        raise InputError(
            f"Cannot load {name} ({brief(error)}). It must be an image classifier or backbone that transformers "
            "knows, on the hub or in a folder with its config.json and preprocessor_config.json. "
            "Its own code is never run.",
            setting="model",
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def hugging_face_classifier(name: str, state: State | None, source: str, untrained: bool) -> Classifier:
    given = name.removeprefix(PREFIX)
    name, place = PREFIX + given, str(Path(given).expanduser().resolve()) if is_hugging_face(given) else given
    with _quiet_transformers(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(place, trust_remote_code=False)
        processor = transformers.AutoImageProcessor.from_pretrained(place, trust_remote_code=False)
        _check_against(processor, steps := _preprocessing(processor), name)
        classifies = any("ForImageClassification" in kind for kind in config.architectures or ())
        kind = transformers.AutoModelForImageClassification if classifies else transformers.AutoModel
        if untrained or state is not None:
            model, missing = kind.from_config(config, trust_remote_code=False), []
        else:
            model, found = kind.from_pretrained(place, trust_remote_code=False, output_loading_info=True)
            missing = sorted(found["missing_keys"])
    if state is not None:
        load_strictly(model, state, source, name)
    if lacking := [key for key in missing if not key.startswith("pooler.")]:
        raise InputError(f"{name} has no weights for {some_of(lacking)}, which would be random.", setting="model")

    classes = [config.id2label[index] for index in range(config.num_labels)] if classifies else []
    on_imagenet = len(classes) == 1000 and classes[0].startswith(imagenet_classes()[0]) and not untrained
    network = _Logits(model.float()) if classifies else Encoder(_Features(model.float(), pooled=not missing))
    return Classifier(
        network,
        name=name,
        variant=f"transformers' {type(model).__name__}, " + (f"{len(classes)} classes" if classes else "no classifier"),
        weights=source or given,
        preprocessing=steps,
        classes=classes if classes and classes[0] != "LABEL_0" else None,
        imagenet_weights=on_imagenet,
    )
