"""Models of the transformers library, from the hub or a folder. No code of theirs is run."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ..support.errors import InputError, brief
from ..support.text import some_of
from .classifier import Classifier
from .imagenet import imagenet_classes
from .names import HUGGING_FACE_PREFIX, is_model_folder
from .networks import Encoder
from .preprocessing import IMAGENET_SIZE, PictureProcessor, Preprocessing
from .processors import Processor, processor_preprocessing
from .state_dicts import State, load_strictly

if TYPE_CHECKING:
    from transformers import PretrainedConfig, PreTrainedModel

_SETTINGS_FILES = ("config.json", "preprocessor_config.json")
# Settings that name code to run, kernels to download or other files to read. A stored model keeps none of them.
_REACHING_OUT = re.compile(
    r"auto_map|implementation|kernel_config|use_kernels|quantization|name_or_path|checkpoint_path|cfg_overlay|"
    r"use_pretrained|^pretrained$|^backbone$|configuration_files|custom_pipelines|remote_code"
)


class _Logits(nn.Module):
    """The logits of a classifier of transformers, as a tensor."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model(pixel_values=images).logits


class _Features(nn.Module):
    """A backbone's pooled output. Without trained weights for that, its class token, or else its mean output."""

    def __init__(self, model: "PreTrainedModel", pooled: bool) -> None:
        super().__init__()
        self.model = model
        self.pooled = pooled
        names = [name for name, _ in model.named_parameters()]
        self._has_class_token = any("cls_token" in name or "class_embedding" in name for name in names)

    def _arguments_against_shuffling(self, images: Tensor) -> dict[str, Tensor]:
        """Return fixed noise for a masked autoencoder, which sorts its patches by noise even if it hides none."""
        if self.model.config.model_type != "vit_mae":
            return {}
        n_patches = self.model.embeddings.patch_embeddings.num_patches
        return {"noise": torch.arange(n_patches, device=images.device).expand(len(images), n_patches)}

    def forward(self, images: Tensor) -> Tensor:
        encode = getattr(self.model, "get_image_features", self.model)
        output = encode(pixel_values=images, **self._arguments_against_shuffling(images))
        if isinstance(output, Tensor):
            return output
        if self.pooled and output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        if states.ndim == 4:  # maps, whose two axes of equal length are the image's
            channels_last = states.shape[1] == states.shape[2] != states.shape[3]
            return states.mean(dim=(1, 2) if channels_last else (2, 3))
        if self._has_class_token:
            return states[:, 0]
        return states.mean(dim=1)


@contextmanager
def quiet_transformers(name: str) -> Iterator[ModuleType]:
    """Yield the library with its warnings off, and turn what it raises into an error about the model `name`."""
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


def _load_config(place: str, name: str) -> "PretrainedConfig":
    with quiet_transformers(name) as transformers:
        config = transformers.AutoConfig.from_pretrained(place, trust_remote_code=False)
    if config.model_type == "vit_mae":
        config.mask_ratio = 0.0
    if config.model_type == "timm_wrapper" and getattr(config, "model_args", None):
        config.model_args.pop("num_classes", None)  # timm saves it, and transformers would pass it twice
    return config


def _load_preprocessing(place: str, config: "PretrainedConfig", name: str) -> Preprocessing:
    with quiet_transformers(name) as transformers:
        processor = transformers.AutoImageProcessor.from_pretrained(place, trust_remote_code=False)
        vision = getattr(config, "vision_config", None) or config
        channels = getattr(vision, "num_channels", 3)
        if channels not in (1, 3):
            raise InputError(
                f"{name} takes {channels} channels, which no picture has. "
                "Give it as a module, with floats as the images.",
                setting="model",
            )
        size = getattr(vision, "image_size", None) or IMAGENET_SIZE
        height, width = (size, size) if isinstance(size, int) else size
        return processor_preprocessing(processor, channels, (height, width), name)


def _classifies(config: "PretrainedConfig") -> bool:
    if config.model_type == "timm_wrapper" and config.num_labels > 0:
        return True
    return any("ForImageClassification" in architecture for architecture in config.architectures or ())


def _load_network(
    place: str, config: "PretrainedConfig", name: str, pretrained: bool
) -> tuple["PreTrainedModel", bool]:
    """Return the network, and whether it has all its weights. Only those of its pooler may be missing."""
    with quiet_transformers(name) as transformers:
        auto_class = transformers.AutoModelForImageClassification if _classifies(config) else transformers.AutoModel
        if not pretrained:
            return auto_class.from_config(config, trust_remote_code=False), True
        model, loading_info = auto_class.from_pretrained(
            place, config=config, trust_remote_code=False, output_loading_info=True
        )
    missing = sorted(loading_info["missing_keys"])
    needed = [key for key in missing if not key.startswith("pooler.")]
    if needed:
        raise InputError(f"{name} has no weights for {some_of(needed)}, which would be random.", setting="model")
    return model, not missing


def _wrapped(model: "PreTrainedModel", config: "PretrainedConfig", pooled: bool) -> nn.Module:
    if _classifies(config):
        return _Logits(model.float())
    return Encoder(_Features(model.float(), pooled))


def _require_repeatable(network: nn.Module, shape: tuple[int, ...], name: str) -> None:
    """Refuse a random model. Some that were made for pretraining hide or shuffle their input in any mode."""
    image = torch.linspace(-1, 1, prod(shape)).sin().reshape(1, *shape)
    run = network.features if isinstance(network, Encoder) else network
    with quiet_transformers(name), torch.no_grad(), torch.random.fork_rng(devices=[]):
        if not torch.allclose(run(image), run(image), rtol=1e-4, atol=1e-5, equal_nan=True):
            raise InputError(
                f"{name} gives other outputs each time for the same image. Turn that off in its config.json.",
                setting="model",
            )


def hugging_face_classifier(name: str, state: State | None, source: str, untrained: bool) -> Classifier:
    """Build hf:NAME or a folder with the tensors in `state`, or else with its own weights unless it is `untrained`."""
    bare_name = name.removeprefix(HUGGING_FACE_PREFIX)
    name = HUGGING_FACE_PREFIX + bare_name
    place = str(Path(bare_name).expanduser().resolve()) if is_model_folder(bare_name) else bare_name
    config = _load_config(place, name)
    preprocessing = _load_preprocessing(place, config, name)
    model, is_complete = _load_network(place, config, name, pretrained=state is None and not untrained)
    if state is not None:
        load_strictly(model, state, source, name)

    network = _wrapped(model, config, pooled=is_complete)
    classes = [config.id2label[index] for index in range(config.num_labels)] if _classifies(config) else []
    _require_repeatable(network.eval(), preprocessing.shape, name)

    outputs = f"{len(classes)} classes" if classes else "no classifier"
    has_class_names = bool(classes) and classes[0] != "LABEL_0"
    return Classifier(
        network,
        name=name,
        variant=f"transformers' {type(model).__name__}, {outputs}",
        weights=source or bare_name,
        preprocessing=preprocessing,
        classes=classes if has_class_names else None,
        imagenet_weights=len(classes) == 1000 and classes[0].startswith(imagenet_classes()[0]) and not untrained,
    )


def transformers_model(network: nn.Module) -> "PreTrainedModel | None":
    """Return the outermost model of transformers in a network, if it has one."""
    return next((module for module in network.modules() if hasattr(module, "save_pretrained")), None)


def is_pooled(network: nn.Module) -> bool:
    """Tell whether the network reads the pooled output of a backbone of transformers."""
    return any(isinstance(module, _Features) and module.pooled for module in network.modules())


def settings_files(network: nn.Module, preprocessing: Preprocessing) -> dict[str, Any]:
    """Return the JSON of the files from which transformers builds this network's model and its processor."""
    model = transformers_model(network)
    if model is None:
        return {}
    with TemporaryDirectory() as folder:
        model.config.save_pretrained(folder)
        if isinstance(preprocessing.processor, Processor):
            preprocessing.processor.save_settings(folder)
        files = [Path(folder, name) for name in _SETTINGS_FILES]
        return {file.name: _harmless(json.loads(file.read_bytes())) for file in files if file.is_file()}


def _harmless(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {key: _harmless(value) for key, value in settings.items() if not _REACHING_OUT.search(key)}


@contextmanager
def _as_folder(files: Mapping[str, Any]) -> Iterator[str]:
    with TemporaryDirectory() as folder:
        for name in _SETTINGS_FILES:
            if name in files:
                Path(folder, name).write_text(json.dumps(_harmless(files[name])), encoding="ascii")
        yield folder


def network_from_settings(files: Mapping[str, Any], name: str, pooled: bool) -> nn.Module:
    """Build the network of some `settings_files`, with random weights."""
    with _as_folder(files) as folder:
        config = _load_config(folder, name)
    model, _ = _load_network("", config, name, pretrained=False)
    model.name_or_path = ""
    return _wrapped(model, config, pooled)


def processor_from_settings(files: Mapping[str, Any], name: str) -> PictureProcessor | None:
    with _as_folder(files) as folder:
        return _load_preprocessing(folder, _load_config(folder, name), name).processor


def with_own_processor(classifier: Classifier) -> Classifier:
    """Give a user's module of transformers the processor from where it was loaded, in place of assumed statistics."""
    network = classifier.network
    is_guessed = classifier.is_users and "statistics" in classifier.assumptions
    is_of_transformers = type(network).__module__.startswith("transformers.")
    place = getattr(network, "name_or_path", "")
    if not (is_guessed and is_of_transformers and place):
        return classifier
    try:
        preprocessing = _load_preprocessing(place, network.config, classifier.name)
    except InputError:  # its statistics stay an assumption
        return classifier
    record = replace(classifier.record, preprocessing=preprocessing)
    return classifier.with_record(record.not_assuming("statistics", "size"))
