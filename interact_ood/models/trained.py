"""A checkpoint of `train` is a safetensors file that describes itself, so loading it runs no code. This is version 1.

The tensors `trunk.*` and `head.*`, with any further heads of the method, are the network. Until training ends, there
are also the tensors `resume.*`, with the optimiser's momentum and the method's state.

The metadata entry `interact-ood` is JSON:

| key | meaning |
|---|---|
| `format_version` | 1. |
| `settings` | The method, model, constants, preprocessing and seed, and digests of the data and starting weights. |
| `architecture` | What it takes, beside the model's name, to build the network again. |
| `classes` | The class names, in the order of the logits. |
| `score` | The method's own OOD score. |
| `dataset`, `outliers` | The names of the sets that it was trained on. |
| `validation_images` | How many images were held out. |
| `uses_labels` | Whether labels shaped the trunk. |
| `preset` | The recipe that the constants started from. |
| `started_from` | "scratch", or the name of the starting weights. |
| `start_identity` | The `identity` of the starting model, [as in a run](#attributes-of-every-run). It may be absent. |
| `epochs`, `stages` | How many epochs the whole training has, and the names of its stages. |
| `log` | A row for each finished epoch. |
| `rehearsal` | A digest of what a model or method of your own computes. It may be absent or null. |
| `provenance` | The versions of libraries, the device, the number of processes and the precision. |
| `recipe`, `measured` | Only in a shipped model: how it was made, and its accuracy and AUROCs. |
| `without_projector` | Only in a shipped model: true if its projector was left out. |

`rehearsal` is a digest of the loss and its gradients on a made-up batch, in the first and last epoch of each stage. It
is taken in float64 on a copy of the model, and is null for code that cannot run that way. If an edit to your code
changes it, `train` refuses to resume, and `study` trains anew in another folder.

The constants of `low-order`, `high-order` and `order` include `running_statistics`, which `train` writes as false. If
it is true or missing, BatchNorm normalised the masked images by its running statistics. Such a checkpoint loads, but
its training cannot be resumed.
"""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..support.errors import InputError, require_known_version
from ..support.safe_files import replacing
from .migration import description_to_store, migrated_description

FILE_NAME = "model.safetensors"
FORMAT_VERSION = 1
RESUME_PREFIX = "resume."  # of the tensors that only further training needs
_METADATA_KEY = "interact-ood"


def checkpoint_file(path: Path) -> Path:
    """Return the checkpoint in a training folder, or else the path itself."""
    return path / FILE_NAME if (path / FILE_NAME).is_file() else path


def read_description(path: Path) -> dict[str, Any] | None:
    """Return what a checkpoint says of itself, brought up to date. Return None if `train` did not write the file."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        description = json.loads(metadata[_METADATA_KEY])
        require_known_version(path, description["format_version"], FORMAT_VERSION)
        return migrated_description(description)
    except InputError:
        raise
    except (SafetensorError, OSError, KeyError, ValueError, TypeError):
        return None


def write_checkpoint(path: Path, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    copies = {key: tensor.detach().to("cpu", copy=True).contiguous() for key, tensor in tensors.items()}
    stored = {"format_version": FORMAT_VERSION, **description_to_store(description)}
    with replacing(path) as stream:
        stream.write(save(copies, {_METADATA_KEY: json.dumps(stored)}))
