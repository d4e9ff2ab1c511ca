"""Refuse work that cannot fit, before starting it."""

import shutil
from pathlib import Path

from ..games.players import require_exact_size
from ..support.errors import InputError, advised, size_text
from ..support.memory import available_memory


def check_memory(n_players: int, n_classes: int) -> None:
    require_exact_size(n_players)
    # The logits, two copies of them while a run is consolidated, and a few float64 vectors.
    needed, available = 2**n_players * (3 * 4 * n_classes + 64), available_memory()
    if needed > available:
        raise InputError(
            f"The {2**n_players:,} coalitions of {n_players} players, with {n_classes:,} logits each, need "
            f"{size_text(needed)} of memory, and {size_text(available)} is free. Each player fewer halves that."
        )


def image_bytes(n_players: int, n_logits: int, size: int) -> int:
    return 2**n_players * (4 * n_logits + 8) + 4 * size**2 + (16 << 10)


def check_disk(path: Path, n_images: int, n_players: int, n_logits: int, size: int) -> None:
    each = image_bytes(n_players, n_logits, size)
    # While a run is consolidated, it stands beside its parts and its old self.
    needed = 2 * n_images * each + (path.stat().st_size if path.exists() else 0)
    free = shutil.disk_usage(path.parent).free
    if n_images > 0 and needed > free:
        raise advised(
            f"{n_images:,} images at {size_text(each)} each need {size_text(needed)} of disk while the run is "
            f"written, and {path.parent.resolve()} has {size_text(free)} free.",
            "Use " + "{compact}, " * bool(n_logits) + "a smaller {limit}, fewer {players}, or another disk for {out}.",
        )
