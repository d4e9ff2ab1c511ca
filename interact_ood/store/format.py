"""A run is an HDF5 file that h5py alone can read, as in `h5py.File("run.h5")["order_strength"][:]`.

Its attributes:

- `format`: "interact-ood run".
- `format_version`: 1 for an exact run, 2 for a sampled one or one of a score, and 3 for one of cues.
- `settings`: JSON that identifies the work: model, digest of the weights, logit function, preprocessing, players,
  baseline, background, compact.
- `view`: JSON: the reward, and the class rule ("label", "predicted" or an index).
- `about`: JSON: variant, source of the weights, assumptions, class names, training, data set. Where known, also the
  checkpoint's `epoch`, what was `measured` of a shipped model, and that a model is `multi_label`.
  Its `identity`, where present, tells the model from others: digests of its `weights` and of the torch `calls` that it
  makes, the `environment` in which it made them, and its `response`: eight sums of its outputs for made-up images. The
  run's own `response` is that of the outputs that its reward reads.

Its datasets have a row for each image. There are n players, C classes and an H x H input. Bit i of a coalition's index
is player i, so index 0 is the empty coalition. Some research code numbers the bits the other way round.

- `key`, text: 20 hex digits of the SHA-256 of the image's shape and pixels.
- `name`, text: its file, or `#` and its index.
- `image`, (H, H, 3) uint8: the picture as resized and cropped.
- `players`, (H, H) int8: each pixel's player; -1 on the background.
- `logits`, (2^n, C) float32: of every coalition; float64 from a float64 model; absent from a compact run.
- `values`, (2^n,) float64: the rewards.
- `order_strength`, (n + 1,) float64: the mean absolute dividend at each order.
- `noise_floor`, (n + 1,) float64: NaN where it was not measured.
- `check_coalitions`, (up to 8,) int64: the coalitions behind the noise floor.
- `check_logits`, (up to 8, C) float64: theirs, from the unmodified model in float64, or NaN.
- `target`, `predicted`, int64: the class of the reward, and that predicted on the whole image.
- `label`, int64: the label as a class of the model; -1 if that is not known.
- `set_label`, int64, and `set_class`, text: the label as the set numbers and names it; -1 and empty without one.
- `engine`, `fallback`, text: "fast" or "dense", and why the dense engine stood in, if it did.
- `seconds`, float64: the time taken.
- `provenance`, text: JSON: library versions and device, and the path of a loose image file.

You may add groups, datasets and attributes of your own. They are kept as they are when the run is rewritten, so they
get no rows for new images. A dataset above that is missing or short is named as damage, and so is a wiped `key`,
`players`, `logits`, `values` or `order_strength`.

Where `about` has `n_classes` 1, the run is of a model with one logit, and calls its class 0. `open_run` reads it as a
run of class 1, against a class 0 whose logit is 0. The file stays as it is until `attribute` or `merge` writes it.

**A sampled run** also has `sampling` in its `settings`, with `keep` and `seed`. It lacks `order_strength`,
`noise_floor`, `check_coalitions` and `check_logits`, and `players` is int16. Images may differ in their passes and
players, so rows are filled up with zeros to the most passes P and the most players n. Effects and pairs follow
from a fit to the passes, which `open_run` reads from `stored_fit` or else makes.

- `passes`, int64: how many rows of the next three count: the budget minus 2.
- `coalitions`, (P, n) bool: True where a player is shown. The first is empty and the second full.
- `logits`, (P, C), and `values`, (P,): of those coalitions.
- `mean_degree`, `logit_degree`, (3,) float64: the value and the ends of its interval; the second is NaN in a compact
  run.
- `stored_fit`, text: JSON: the numbers of the fit, and a digest of the passes that it is of. It counts only while that
  digest holds. It may be empty, and the dataset may be absent.

**A run of a score** other than `energy`, `max-logit` and `msp` is compact. Its `settings` have `score`: the `name`,
what it is `of`, which side is `higher` at its source, the `logits` that it reads, its constants (`method`), and the
images that it was fitted on, in words (`fitted_on`) and as a digest (`training`). `about` has `score_response`, its
values for made-up images. For a backbone, `target` and `predicted` are -1.

**A run of cues** is of one model and one score. The `players` of its `settings` have the `cues`, each with its `name`,
the side that it is matched `toward`, its `tolerance` and its number of `entries`; the `seed` of the groups; and the
number and digest of the `id_images`. `about` has `cue_view`: the model's `label`, the `threshold`, second sets that are
`shifted` ID images, and `notes`. An ID image has a row for each second set. Beside `key`, `name` and `provenance`, the
datasets are:

- `set`, text: the second set, and `set_rows`, int64: how many rows it has when it is finished.
- `is_id`, bool, and `group`, int64: the image's side, and the group in which it was matched.
- `score`, float64: that of the image as it is.
- `values`, (2^n,) float64: the score in every coalition. A cue is matched where its bit is 0.
- `cue_values`, (3, K) float64: the entries of all cues in turn: of the image itself, with only that cue matched, and
  with all matched. NaN where an image has no such value.
- `passes`, int64: how many distinct versions of the image the model was given.
- `image`, `matched_image`, (h, w, 3) uint8: the picture before and after all cues are matched, at no more than 112 px.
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
