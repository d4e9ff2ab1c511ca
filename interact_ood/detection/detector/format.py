"""A detector is one safetensors file that describes itself, so opening it runs no code. This is version 1.

| tensor | meaning |
|---|---|
| `model.*` | The network's weights. A CLIP or SigLIP model is without its text encoder. |
| `score.*` | The score's fit. For `knn`, that is the features of every training image. |
| `calibration` | The scores of the images that set the threshold, from the lowest up, in float64. |
| `training_keys` | 64 bits of the SHA-256 of each training image's pixels, as signed integers. |
| `typical` | Only if it was asked for: the model's input for the image with the median score. |
| `checksum` | The SHA-256 of the metadata, and of every other tensor's name, type, shape and bytes. |

The metadata entry `interact-ood detector` is JSON:

| key | meaning |
|---|---|
| `format_version` | 1. |
| `false_alarms` | The share of new in-distribution images that may be flagged. |
| `dataset`, `bits` | The name of the set that set the threshold, and how many bits of its 16-bit files were used. |
| `notes`, `cautions` | What the fit chose or noticed. |
| `model` | Who builds the network, its preprocessing and classes, and any settings files of transformers. |
| `score` | The score's name and constants. |
| `behaviour` | Sums of the model's outputs for four made-up images. |

The file never names code to import, so whoever opens it must give a model or score of their own again. For such a
score, `behaviour` also has its values on the made-up images. For such a model, it also has the `identity` that
[a run records](#attributes-of-every-run). The file is refused if the model or the score does not behave as recorded.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ...models.stored import StoredModel
from ...support.errors import InputError, brief, require_known_version
from ...support.memory import require_loadable
from ...support.safe_files import replacing
from .behaviour import Behaviour

FORMAT_VERSION = 1
MODEL_PREFIX = "model."
SCORE_PREFIX = "score."

_BANK = f"{SCORE_PREFIX}features"
_METADATA_KEY = "interact-ood detector"
_LENGTH_BYTES = 8  # the length of the JSON header, with which a safetensors file starts
_OPENING = f'{{"__metadata__":{{"{_METADATA_KEY}"'.encode()

Tensors = dict[str, Tensor]


@dataclass(frozen=True, kw_only=True)
class StoredScore:
    """The fields of a `BoundScore` that are text."""

    name: str
    built_in: str
    of: Literal["images", "features", "logits"]
    logits: str
    method: str
    fitted_on: str
    training: str


@dataclass(frozen=True, kw_only=True)
class Description:
    """The metadata of a file."""

    format_version: int = FORMAT_VERSION
    false_alarms: float
    dataset: str
    bits: int | None
    notes: list[str]
    cautions: list[str]
    model: StoredModel
    score: StoredScore
    behaviour: Behaviour


_DESCRIPTION = TypeAdapter(Description)


def _checksum(text: str, tensors: Tensors) -> Tensor:
    hasher = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        hasher.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        if tensor.numel():
            hasher.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return torch.tensor(list(hasher.digest()), dtype=torch.uint8)


def write_file(path: Path, description: Description, tensors: Tensors) -> None:
    text = json.dumps(_DESCRIPTION.dump_python(description, mode="json"))
    # Copies, since the format has no place for tensors that share their memory. A bank is too large, and shares none.
    copies = {name: tensor.detach().to("cpu", copy=name != _BANK).contiguous() for name, tensor in tensors.items()}
    content = save(copies | {"checksum": _checksum(text, copies)}, {_METADATA_KEY: text})
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, shared=True) as stream:
        stream.write(content)


def is_detector_file(path: Path) -> bool:
    """Tell whether a file starts as that of a detector does, whatever has happened to the rest."""
    with path.open("rb") as file:
        return file.read(_LENGTH_BYTES + len(_OPENING))[_LENGTH_BYTES:] == _OPENING


def damaged_error(path: Path, evidence: str) -> InputError:
    return InputError(f"{path} is damaged ({evidence}). Copy it again, or fit the detector anew.")


def _is_cut_short(path: Path) -> bool:
    with path.open("rb") as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        room = path.stat().st_size - _LENGTH_BYTES - length
        if room < 0:
            return _OPENING.startswith(file.read(len(_OPENING)))
        try:
            entries = json.loads(file.read(length)).values()
            return any(entry["data_offsets"][1] > room for entry in entries if "data_offsets" in entry)
        except (ValueError, AttributeError, LookupError, TypeError):
            return False


def _unopened_error(path: Path, error: Exception) -> InputError:
    if _is_cut_short(path):
        return InputError(f"{path} is cut short. Copy it again, or fit the detector anew.")
    if is_detector_file(path):
        return damaged_error(path, brief(error))
    return InputError(f"{path} is not the file of a detector, or its start is damaged. Such files are made by fit.")


def read_file(path: Path) -> tuple[Description, Tensors]:
    if not path.is_file():
        raise InputError(f"The detector {path} {'is a folder' if path.is_dir() else 'does not exist'}.")
    require_loadable(path)
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {})[_METADATA_KEY]
            require_known_version(path, json.loads(text)["format_version"], FORMAT_VERSION)
            # Copies, so that the detector does not depend on the file from here on.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        checksum = tensors.pop("checksum")
        description = _DESCRIPTION.validate_json(text)
    except InputError:
        raise
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise _unopened_error(path, error) from error
    if checksum.tolist() != _checksum(text, tensors).tolist():
        raise damaged_error(path, "its checksum is wrong")
    return description, tensors
