"""A checkpoint of `train` is a safetensors file that describes itself, so loading it runs no code. This is version 1.

- Tensors `trunk.*`, `head.*` and other heads: the network.
- Tensors `resume.*`: momentum and the method's state; only until training ends.
- Metadata `interact-ood`: JSON with `format_version`, `settings` (method, model, constants, preprocessing, seed,
  digests of data and starting weights), `architecture`, `rehearsal`, `classes`, `score`, `stages`, `log` and
  `provenance`. A shipped model also has its `recipe` and what was `measured`.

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

from ..support.errors import require_known_version
from ..support.safe_files import replacing

FILE_NAME = "model.safetensors"
FORMAT_VERSION = 1
RESUME_PREFIX = "resume."  # of the tensors that only further training needs
_KEY = "interact-ood"


def checkpoint_file(path: Path) -> Path:
    """A training folder stands for the checkpoint in it."""
    return path / FILE_NAME if (path / FILE_NAME).is_file() else path


def read_description(path: Path) -> dict[str, Any] | None:
    """None if the file is not one of ours."""
    try:
        with safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})[_KEY])
        version = description["format_version"]
    except (SafetensorError, OSError, KeyError, ValueError, TypeError):
        return None
    require_known_version(path, version, FORMAT_VERSION)
    return description


def write_checkpoint(path: Path, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    plain = {key: tensor.detach().to("cpu", copy=True).contiguous() for key, tensor in tensors.items()}
    with replacing(path) as stream:
        stream.write(save(plain, {_KEY: json.dumps({"format_version": FORMAT_VERSION, **description})}))
