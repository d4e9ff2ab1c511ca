"""A run is an HDF5 file with a row for each image. h5py alone can read it:

```python
import json

import h5py

with h5py.File("ce.h5") as run:
    settings = json.loads(run.attrs["settings"])
    profile = run["order_strength"][:].mean(axis=0)
```

| `format_version` | kind of run |
|---|---|
| 1 | [an exact run](#an-exact-run) |
| 2 | [a sampled run](#a-sampled-run), or [a run of a score](#a-run-of-a-score) |
| 3 | [a run of cues](#a-run-of-cues) |

You may add groups, datasets and attributes of your own. They are kept as they are when the run is rewritten, so they
get no rows for new images. A run is reported as damaged if one of our datasets is missing or short, or if `key`,
`players`, `logits`, `values` or `order_strength` has been wiped.

### Attributes of every run

- `format`: The text "interact-ood run".
- `format_version`: As in the table above.
- `settings`: JSON with all that decides the logits.
  - `model` is the model's name, and `weights` a digest of its weights.
  - `logit_function` and `preprocessing` say how the model was called.
  - `players` says how they were chosen, and `background` what happened to the pixels of no player.
  - `baseline` is the mask, which hidden patches show.
  - `compact` is true if the logits were left out.
- `view`: JSON with the `reward`, and the `class` that it is taken for: "label", "predicted" or an index.
- `about`: JSON that describes the model and the images.
  - It has the model's `variant`, the source of its `weights`, the `assumptions` made in loading them, its `classes`,
    its `training`, and the name of the `dataset`.
  - Where known, it has the checkpoint's `epoch`, what was `measured` of a shipped model, and whether the model is
    `multi_label`.
  - `identity` tells the model from others, and may be absent. It has digests of the `weights` and of the torch `calls`
    that the model makes, the `environment` in which it made them, and a `response`: eight sums of its outputs for
    made-up images.
  - The `response` beside `identity` is the same for the outputs that the run's reward reads.

### An exact run

The shapes are those of one image's row, with n players, C classes and an input of H x H pixels. A coalition's index
has bit i set if player i is shown, so index 0 is the empty coalition. Some research code numbers the bits the other way
round.

- `key`, text: 20 hex digits of the SHA-256 of the image's shape and pixels.
- `name`, text: The image's file, or `#` and its index.
- `image`, (H, H, 3) uint8: The picture as resized and cropped.
- `players`, (H, H) int8: Each pixel's player, or -1 on the background.
- `logits`, (2^n, C) float32: The logits of every coalition. They are float64 if the model is, and are absent from a
  compact run.
- `values`, (2^n,) float64: The reward of every coalition.
- `order_strength`, (n + 1,) float64: The mean absolute dividend at each order.
- `noise_floor`, (n + 1,) float64: The strength that rounding alone would give, or NaN where it was not measured.
- `check_coalitions`, (up to 8,) int64: The coalitions on which the noise floor was measured.
- `check_logits`, (up to 8, C) float64: Their logits from the unmodified model in float64, or NaN.
- `target`, int64: The class that the reward is taken for.
- `predicted`, int64: The class that is predicted on the whole image.
- `label`, int64: The label as a class of the model, or -1 if that is not known.
- `set_label`, int64, and `set_class`, text: The label as the image set numbers and names it. Without a label, they are
  -1 and empty.
- `engine`, text: Which engine computed the row, "fast" or "dense".
- `fallback`, text: Why the dense engine stood in for the fast one, if it did.
- `seconds`, float64: The time taken.
- `provenance`, text: JSON with the versions of libraries, the device, and the path of a single image file.

If `about` has `n_classes` 1, the model has one logit, and the file calls its class 0. `open_run` reads that as class 1,
against a class 0 whose logit is 0. The file itself changes only when `attribute` or `merge` writes it.

### A sampled run

Its `settings` also have `sampling`, with `keep` and `seed`. It has the datasets of an exact run, except for
`order_strength`, `noise_floor`, `check_coalitions` and `check_logits`. Its `players` are int16.

Images may differ in their numbers of forward passes and of players. So rows are filled up with zeros, to the most
passes P and the most players n.

- `passes`, int64: How many entries of the next three datasets count. That is the budget minus 2.
- `coalitions`, (P, n) bool: True where a player is shown. The first coalition is empty and the second is full.
- `logits`, (P, C), and `values`, (P,): The logits and rewards of those coalitions.
- `mean_degree`, (3,) float64: The mean degree of the reward, and the two ends of its interval.
- `logit_degree`, (3,) float64: The same for all centred logits together, or NaN in a compact run.
- `stored_fit`, text: JSON with the fit from which effects and pairs follow, and a digest of the passes that it was made
  from. It may be empty, and the dataset may be absent. Then, or if the digest no longer holds, `open_run` fits again.

### A run of a score

If the reward is a score other than `energy`, `max-logit` and `msp`, the run is compact, and its `settings` have
`score`:

| key | meaning |
|---|---|
| `name` | The score's name. |
| `of` | What it reads: "logits", "features" or "images". |
| `higher` | Which images its own formula puts higher, "id" or "ood". Stored values are always higher for ID images. |
| `logits` | Which of the model's logit functions it reads. |
| `method` | Its constants, in words. |
| `fitted_on`, `training` | The images that it was fitted on, in words and as a digest. |

`about` has `score_response`, the score's values for made-up images. For a model without logits, `target` and
`predicted` are -1.

### A run of cues

It holds one model and one score. Its players are n cues, such as brightness, and it compares the in-distribution (ID)
set with one or more second sets. An ID image has a row for each second set.

In its `settings`, `players` has the `cues`, the `seed` of the groups in which images are matched, and the number and
digest of the `id_images`. Each cue has its `name`, the side that it is matched `toward`, its `tolerance`, and its
number of `entries`, which is how many numbers measure it. `about` has `cue_view`, with the model's `label`, the
`threshold`, the second sets that are `shifted` ID images, and `notes`.

The datasets are `key`, `name` and `provenance` as above, and these:

- `set`, text: The name of the second set.
- `set_rows`, int64: How many rows that set has when it is finished.
- `is_id`, bool: Whether the image is from the ID set.
- `group`, int64: The group in which it was matched.
- `score`, float64: The score of the image as it is.
- `values`, (2^n,) float64: The score in every coalition. A cue is matched where its bit is 0.
- `cue_values`, (3, K) float64: The K entries of all cues in turn. The three rows are of the image as it is, with only
  that cue matched, and with all cues matched. An entry is NaN if the image has no such value.
- `passes`, int64: How many distinct versions of the image the model was given.
- `image`, `matched_image`, (h, w, 3) uint8: The picture before and after all cues are matched, at no more than 112 px.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..support.errors import InputError

FORMAT = "interact-ood run"
FORMAT_VERSION = 3  # a run is written as the lowest version that can hold it

COLUMNS = (
    "key",
    "name",
    "image",
    "players",
    "logits",
    "values",
    "order_strength",
    "noise_floor",
    "check_coalitions",
    "check_logits",
    "target",
    "predicted",
    "label",
    "set_label",
    "set_class",
    "engine",
    "fallback",
    "seconds",
    "provenance",
)
CUE_COLUMNS = (
    "key",
    "name",
    "set",
    "set_rows",
    "is_id",
    "group",
    "score",
    "values",
    "cue_values",
    "passes",
    "image",
    "matched_image",
    "provenance",
)
EXACT_ONLY_COLUMNS = ("order_strength", "noise_floor", "check_coalitions", "check_logits")
SAMPLED_ONLY_COLUMNS = ("coalitions", "passes", "mean_degree", "logit_degree", "stored_fit")
OPTIONAL_COLUMNS = ("stored_fit",)  # which only save time, so that a file is whole without them
RAGGED_COLUMNS = ("coalitions", "logits", "values")  # in a sampled run, whose images may differ in passes and players

Columns = dict[str, np.ndarray]  # the first axis of each is the image
Rows = int | slice | np.ndarray  # which images of a file


def damage_error(path: Path, how: str) -> InputError:
    return InputError(f"{path} is damaged ({how}). Restore it from a copy, or move it away and compute it again.")


def joined_rows(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """Return the rows of all blocks as one array, with shorter rows filled up with zeros."""
    row_shape = tuple(np.max([block.shape for block in blocks], axis=0)[1:].tolist())
    return np.concatenate([_padded(block, row_shape) for block in blocks])


def _padded(block: np.ndarray, row_shape: tuple[int, ...]) -> np.ndarray:
    if block.shape[1:] == row_shape:
        return block
    gaps = [(0, wanted - size) for wanted, size in zip(row_shape, block.shape[1:], strict=True)]
    return np.pad(block, [(0, 0), *gaps])
