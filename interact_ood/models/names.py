"""What the name of a model says about who builds it."""

import re
from pathlib import Path

from torch import nn

from ..support.errors import spell, unknown_name_error
from . import CIFAR_MODELS, zoo

TIMM_PREFIX = "timm:"
HUGGING_FACE_PREFIX = "hf:"


def torchvision_names() -> list[str]:
    import torchvision  # which imports torch's compiler, and takes as long as torch itself

    return torchvision.models.list_models(module=torchvision.models)


def _simplified(name: str) -> str:
    return re.sub("[-_]", "", name.lower())


def _known_names() -> dict[str, str]:
    """Return the built-in names and torchvision's, by their simplified spelling."""
    return {_simplified(name): name for name in (*CIFAR_MODELS, *torchvision_names())}


def canonical_name(name: str) -> str:
    """Return the spelling of a built-in name or one of torchvision's. Case, hyphens and underscores do not matter."""
    for built_in in CIFAR_MODELS:  # which need no torchvision
        if _simplified(built_in) == _simplified(name):
            return built_in
    known = _known_names()
    if _simplified(name) not in known:
        hint = (
            f"{spell('model')} takes {', '.join(CIFAR_MODELS)}, a torchvision classifier, zoo:METHOD, timm:NAME, "
            f"hf:NAME or module:function. A file of weights goes in {spell('checkpoint')}."
        )
        raise unknown_name_error("model", name, known.values(), hint)
    return known[_simplified(name)]


def is_model_folder(name: str) -> bool:
    """Return whether the name is that of a folder in which transformers may have saved a model."""
    return (Path(name).expanduser() / "config.json").is_file()


def is_timm(name: str) -> bool:
    return name.startswith(TIMM_PREFIX)


def is_hugging_face(name: str) -> bool:
    """Return whether transformers builds the model. A folder cannot take the place of a known name."""
    if is_timm(name):
        return False
    return name.startswith(HUGGING_FACE_PREFIX) or (is_model_folder(name) and _simplified(name) not in _known_names())


def is_foreign(name: str) -> bool:
    """Return whether timm or transformers builds the model."""
    return is_timm(name) or is_hugging_face(name)


def is_users(model: str | nn.Module | None) -> bool:
    """Return whether the user's code builds the model, with whatever weights it likes."""
    if model is None:
        return False
    if isinstance(model, nn.Module):
        return True
    return ":" in model and not model.startswith(zoo.PREFIX) and not is_foreign(model)
