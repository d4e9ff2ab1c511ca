"""A CLIP or SigLIP model as a classifier of any classes, whose names are put into a prompt."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..support.errors import InputError, brief, input_error
from ..support.evaluation_mode import Evaluation
from .classifier import Classifier
from .hugging_face import quiet_transformers, transformers_model
from .networks import Encoder, Network, like_parameters

if TYPE_CHECKING:
    from transformers import PreTrainedModel

DEFAULT_PROMPT = "a photo of a {}"
TEXT_ENCODER = "trunk.model.text_model"  # its place in the network. No image needs it.
_PROMPTS_AT_A_TIME = 64


class ZeroShotNet(Network):
    """Gives the model's own `logits_per_image`: the cosines between the image and the prompts, scaled and shifted."""

    label = "zero-shot"
    prompt = DEFAULT_PROMPT
    logit_scale: Tensor

    def __init__(self, trunk: nn.Module, n_features: int, n_classes: int) -> None:
        super().__init__(trunk, n_features, n_classes)
        self.register_buffer("logit_scale", torch.tensor(1.0))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(F.normalize(self.features(images), dim=1))


def logit_scale_of(classifier: Classifier) -> float:
    """Return what a zero-shot model multiplies its cosines by."""
    if not isinstance(classifier.network, ZeroShotNet):
        problem = f"mcm is a score of zero-shot models, and {classifier.name} is not one."
        raise input_error(problem, "Give {classes} to a CLIP or SigLIP {model}, or use another {score}.")
    return float(classifier.network.logit_scale)


def _two_towers(classifier: Classifier) -> "PreTrainedModel | None":
    """Return the model of images and texts that gives the classifier's features, if that is all it has."""
    if type(classifier.network) not in (Encoder, ZeroShotNet):
        return None
    model = transformers_model(classifier.network)
    return model if hasattr(model, "get_text_features") and hasattr(model, "logit_scale") else None


def _prompts(classes: Sequence[str], prompt: str) -> list[str]:
    if "{}" not in prompt:
        raise input_error(f"The prompt {prompt!r} has no {{}} for the class.", "Give {prompt}.", prompt=DEFAULT_PROMPT)
    if len(classes) < 2 or not all(name.strip() for name in classes):
        raise input_error("A zero-shot model chooses among classes:", "give two or more {classes}, none of them empty.")
    if len(classes) < 1000:  # ImageNet has two classes called "crane"
        name, count = Counter(classes).most_common(1)[0]
        if count > 1:
            raise input_error(f"The class {name!r} is named {count} times.", "Give {classes} that differ.")
    return [prompt.replace("{}", name.replace("_", " ")) for name in classes]


def _unit_text_features(model: "PreTrainedModel", prompts: list[str], name: str) -> Tensor:
    if not hasattr(model, "text_model"):
        raise input_error(f"{name} was saved without its text encoder.", "Load it by its name, with the {classes}.")
    with quiet_transformers(name) as transformers:
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(model.name_or_path, trust_remote_code=False)
            # SigLIP reads the last position, and was trained on texts that were padded to the full length.
            length = model.config.text_config.max_position_embeddings
            tokens = tokenizer(prompts, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        except Exception as error:  # each tokenizer fails in its own ways
            raise InputError(
                f"Cannot load the tokenizer of {name} ({brief(error)}). Its files must be with the model, and SigLIP's "
                "needs the packages sentencepiece and protobuf.",
                setting="model",
            ) from error
    if len(tokens["input_ids"].unique(dim=0)) == 1:
        problem = f"The tokenizer of {name} reads all prompts alike: its files are missing, or the prompt is too long."
        raise input_error(problem, "Try a shorter {prompt}.")
    device = like_parameters(model).device
    parts = []
    with Evaluation(model, device):
        for start in range(0, len(prompts), _PROMPTS_AT_A_TIME):
            batch = {key: rows[start : start + _PROMPTS_AT_A_TIME].to(device) for key, rows in tokens.items()}
            parts.append(model.get_text_features(**batch).pooler_output)
    return F.normalize(torch.cat(parts), dim=1)


@torch.no_grad()
def as_zero_shot(classifier: Classifier, prompt: str | None) -> Classifier:
    """Return a zero-shot classifier of the model's `classes`. A model that reads no text is returned as it is."""
    model = _two_towers(classifier)
    if model is None:
        if prompt is not None:
            raise input_error(f"Unlike CLIP and SigLIP, {classifier.name} reads no text.", "Leave out {prompt}.")
        return classifier
    assert isinstance(classifier.network, Encoder)
    if prompt is None:
        prompt = getattr(classifier.network, "prompt", DEFAULT_PROMPT)
    texts = _unit_text_features(model, _prompts(classifier.classes or (), prompt), classifier.name)

    n_classes, n_features = texts.shape
    with torch.random.fork_rng(devices=[]):
        network = ZeroShotNet(classifier.network.trunk, n_features, n_classes).to(texts).eval()
    scale = model.logit_scale.exp().reshape(())
    bias = getattr(model, "logit_bias", texts.new_zeros(1))
    network.head.load_state_dict({"weight": scale * texts, "bias": bias.expand(n_classes)})
    network.logit_scale.copy_(scale)
    network.prompt = prompt

    library = re.sub(r", (no classifier|zero-shot).*", "", classifier.variant, flags=re.DOTALL)
    variant = f"{library}, zero-shot with the prompt {prompt!r}, {n_classes} classes"
    record = replace(classifier.record, variant=variant, score="mcm")
    zero_shot = Classifier(network, name=record.name, variant=variant, weights="", preprocessing=record.preprocessing)
    return zero_shot.with_record(record)
