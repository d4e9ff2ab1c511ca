"""How long work will take, said before it starts."""

import sys
import time
from collections.abc import Callable

import torch
from torch import nn

from ..detection.halving import Halving
from ..detection.rows import batch_size_for
from ..games.players import Grid
from ..models.classifier import Classifier
from ..support.evaluation_mode import Evaluation
from ..support.model_outputs import Model
from ..support.text import counted, printable
from .regions import Players
from .reward import Reward

_TIMED_ON_CPU = 8  # images at most, so that the forecast costs far less than the work
_A_FEW_SECONDS = 10
_SMALLEST_TOKEN = 8  # pixels; the stems of convolutional networks take smaller steps


def fastest_seconds(work: Callable[[], object], device: torch.device) -> float:
    """Return the shortest of three runs, the first of which warms up."""
    timings = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        timings.append(time.perf_counter() - started)
    return min(timings)


def pass_seconds(function: Model, sample: torch.Tensor) -> float:
    """Return the time that an unmodified model takes for one image. `sample` is a batch that it can take."""
    count = batch_size_for(sample.shape[1:], sample.is_cuda)
    if sample.is_cpu:
        count = min(count, _TIMED_ON_CPU)
    batch = sample[:1].repeat_interleave(count, dim=0)
    in_halves = Halving()
    with Evaluation(function, sample.device):
        return fastest_seconds(lambda: in_halves(function, batch), sample.device) / count


def duration_text(seconds: float) -> str:
    """Return a rough duration, such as "about 10 minutes"."""
    if seconds < _A_FEW_SECONDS:
        return "a few seconds"
    if seconds < 90:
        return f"about {round(seconds, -1):.0f} seconds"
    if seconds < 90 * 60:
        return f"about {seconds / 60:.0f} minutes"
    return f"about {seconds / 3600:,.1f} hours"


def token_side(model: Classifier) -> int | None:
    """Return how many tokens a transformer has along each side of the image, or None for another network."""
    _, height, width = model.input_shape
    stem = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d)), None)
    if stem is None or stem.stride != stem.kernel_size or stem.stride[0] < _SMALLEST_TOKEN or height != width:
        return None
    return height // stem.stride[0]


def grid_hint(model: Classifier, players: Players) -> str:
    """Name the nearest grid whose patches are whole tokens, if this one cuts through a transformer's tokens."""
    tokens = token_side(model)
    if not isinstance(players, Grid) or tokens is None or tokens < 2 or tokens % players.size == 0:
        return ""
    fitting = [size for size in range(2, tokens + 1) if tokens % size == 0]
    nearest = min(fitting, key=lambda size: abs(size - players.size))
    return (
        f"A grid of {players.size} cuts through the model's {tokens}x{tokens} tokens. A grid of {nearest} follows them."
    )


def games_forecast(model: Classifier, players: Players, reward: Reward, n_images: int, passes: int) -> str:
    """Say how long so many passes take at most. The fast engine's gain is not known until it has run."""
    seconds = passes * pass_seconds(reward.engine.forward, reward.engine.sample)
    duration = duration_text(seconds)
    if seconds >= _A_FEW_SECONDS:
        duration += " at most, and often far less"
    text = f"Expected time: {duration}, for {passes:,} passes on {counted(n_images, 'image')}."
    return f"{text} {grid_hint(model, players)}".strip()


def announce(text: str) -> None:
    """Write beside the progress bars, and so apart from the results."""
    print(printable(text), file=sys.stderr, flush=True)
