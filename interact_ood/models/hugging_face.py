"""Models of the transformers library, from the hub or a folder. No code of theirs is run."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..support.errors import InputError, brief
from ..support.text import some_of
from .classifier import Classifier
from .imagenet import imagenet_classes
from .networks import Encoder
from .preprocessing import Preprocessing
from .processors import processor_preprocessing
from .state_dicts import State, load_strictly

PREFIX = "hf:"
_USUAL_SIZE = 224


def is_hugging_face(name: str) -> bool:
    return name.startswith(PREFIX) or (Path(name).expanduser() / "config.json").is_file()


class _Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model(pixel_values=images).logits


class _Features(nn.Module):
    """The pooled output. Without trained weights for that, the class token, or else the mean over the image."""

    def __init__(self, model: Any, pooled: bool) -> None:
        super().__init__()
        self.model = model
        self.pooled = pooled
        self._has_class_token = any(
            word in name for name, _ in model.named_parameters() for word in ("cls_token", "class_embedding")
        )

    def _without_masking(self, images: Tensor) -> dict[str, Tensor]:
        """A masked autoencoder sorts its patches by random noise, also when it hides none."""
        if self.model.config.model_type != "vit_mae":
            return {}
        count = self.model.embeddings.patch_embeddings.num_patches
        return {"noise": torch.arange(count, device=images.device).expand(len(images), count)}

    def forward(self, images: Tensor) -> Tensor:
        read = getattr(self.model, "get_image_features", self.model)
        output = read(pixel_values=images, **self._without_masking(images))
        if isinstance(output, Tensor):
            return output
        if self.pooled and output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        if states.ndim == 4:  # maps, whose two axes of equal length are the image's
            channels_last = states.shape[1] == states.shape[2] != states.shape[3]
            return states.mean(dim=(1, 2) if channels_last else (2, 3))
        return states[:, 0] if self._has_class_token else states.mean(dim=1)


def _preprocessing(config: Any, processor: Any, name: str) -> Preprocessing:
    vision = getattr(config, "vision_config", None) or config
    channels = getattr(vision, "num_channels", 3)
    if channels not in (1, 3):
        raise InputError(
            f"{name} takes {channels} channels, which no picture has. Give it as a module, with floats as the images.",
            setting="model",
        )
    size = getattr(vision, "image_size", None) or _USUAL_SIZE
    height, width = (size, size) if isinstance(size, int) else size
    return processor_preprocessing(processor, channels, (height, width), name)


def _require_steady(network: nn.Module, shape: tuple[int, ...], name: str) -> None:
    """Some models that were made for pretraining hide or shuffle parts of their input, also in evaluation mode."""
    image = torch.linspace(-1, 1, shape[0] * shape[1] * shape[2]).sin().reshape(1, *shape)
    read = network.features if isinstance(network, Encoder) else network
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        if not torch.allclose(read(image), read(image), rtol=1e-4, atol=1e-5, equal_nan=True):
            raise InputError(
                f"{name} gives other outputs each time for the same image. Turn that off in its config.json.",
                setting="model",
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
        steps = _preprocessing(config, processor, name)
        if config.model_type == "vit_mae":
            config.mask_ratio = 0.0
        if config.model_type == "timm_wrapper" and getattr(config, "model_args", None):
            config.model_args.pop("num_classes", None)  # timm saves it, and transformers would pass it twice
        classifies = any("ForImageClassification" in kind for kind in config.architectures or ())
        classifies = classifies or (config.model_type == "timm_wrapper" and config.num_labels > 0)
        kind = transformers.AutoModelForImageClassification if classifies else transformers.AutoModel
        if untrained or state is not None:
            model, missing = kind.from_config(config, trust_remote_code=False), []
        else:
            model, found = kind.from_pretrained(place, config=config, trust_remote_code=False, output_loading_info=True)
            missing = sorted(found["missing_keys"])
    if state is not None:
        load_strictly(model, state, source, name)
    if lacking := [key for key in missing if not key.startswith("pooler.")]:
        raise InputError(f"{name} has no weights for {some_of(lacking)}, which would be random.", setting="model")

    classes = [config.id2label[index] for index in range(config.num_labels)] if classifies else []
    on_imagenet = len(classes) == 1000 and classes[0].startswith(imagenet_classes()[0]) and not untrained
    network = _Logits(model.float()) if classifies else Encoder(_Features(model.float(), pooled=not missing))
    with _quiet_transformers(name):
        _require_steady(network.eval(), steps.shape, name)
    return Classifier(
        network,
        name=name,
        variant=f"transformers' {type(model).__name__}, " + (f"{len(classes)} classes" if classes else "no classifier"),
        weights=source or given,
        preprocessing=steps,
        classes=classes if classes and classes[0] != "LABEL_0" else None,
        imagenet_weights=on_imagenet,
    )


def take_own_processor(classifier: Classifier) -> None:
    """A model of transformers that is given as a module still knows where it came from, and its processor is there."""
    network = classifier.network
    place = getattr(network, "name_or_path", "") if type(network).__module__.startswith("transformers.") else ""
    if not place:
        return
    with suppress(InputError), _quiet_transformers(place) as transformers:  # else its statistics stay an assumption
        processor = transformers.AutoImageProcessor.from_pretrained(place, trust_remote_code=False)
        classifier.preprocessing = _preprocessing(network.config, processor, classifier.name)
        del classifier.assumptions["statistics"]
        classifier.assumptions.pop("size", None)
