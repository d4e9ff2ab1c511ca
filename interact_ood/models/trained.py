"""A checkpoint of `train` is a safetensors file that describes itself, so loading it runs no code. This is version 1.

- Tensors `trunk.*`, `head.*` and other heads: the network.
- Tensors `resume.*`: momentum and the method's state; only until training ends.
- Metadata `interact-ood`: JSON with `format_version`, `settings` (method, model, constants, preprocessing, seed,
  digests of data and starting weights), `start_identity` (as in a run), `architecture`, `rehearsal`, `classes`,
  `score`, `stages`, `log` and `provenance`. A shipped model also has its `recipe` and what was `measured`.

The constants of an order loss also record `running_statistics`: whether BatchNorm normalised its masked images by
those. `train` writes false. A checkpoint that says true, or nothing, loads but is not trained further.

For a model or method of your own, `rehearsal` is a digest of the loss and its gradients on a made-up batch, in the
first and last epoch of each stage. If an edit to your code changes it, `train` refuses to resume, and `study` trains
anew in another folder. It is taken in float64 on a copy, and is null for code that cannot run so.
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
