"""Refuse work that cannot fit, before starting it."""

import shutil
from pathlib import Path

from ..games.players import require_exact_size
from ..games.sampling import Sampling, require_sampled_size
from ..interactions.cost import fit_bytes
from ..support.errors import InputError, input_error, spell
from ..support.memory import available_memory
from ..support.text import size_text


def require_size(n_players: int, sampling: Sampling | None) -> None:
    """Refuse what is too large for any model: too many players, or a budget whose fit the memory cannot hold."""
    if sampling is None:
        require_exact_size(n_players)
        return
    require_sampled_size(n_players)
    require_room_to_fit(n_players, sampling.budget)


def require_room_to_fit(n_players: int, budget: int) -> None:
    needed = fit_bytes(int(budget), n_players)
    available = available_memory()
    if needed > available:
        raise input_error(
            f"Fitting effects and pairs to {budget:,} passes needs {size_text(needed)} of memory, and "
            f"{size_text(available)} is free.",
            "Use a smaller {budget}.",
        )


def passes_of(n_players: int, sampling: Sampling | None) -> int:
    return sampling.passes if sampling else 2**n_players


def check_memory(n_players: int, n_classes: int, sampling: Sampling | None = None) -> None:
    """Refuse a game that is too large, or whose logits the memory cannot hold."""
    require_size(n_players, sampling)
    if sampling is None:
        # The logits, two copies of them while a run is consolidated, and a few float64 vectors.
        bytes_each = 3 * 4 * n_classes + 64
        advice = f"Use fewer {spell('players')}: each player fewer halves that."
    else:
        bytes_each = 48 * (n_classes + n_players)  # a degree takes more copies
        advice = f"Use a smaller {spell('budget')}."
    passes = passes_of(n_players, sampling)
    available = available_memory()
    if passes * bytes_each > available:
        raise InputError(
            f"The {passes:,} coalitions of {n_players} players, with {n_classes:,} logits each, need "
            f"{size_text(passes * bytes_each)} of memory, and {size_text(available)} is free. {advice}"
        )


def check_memory_of_all(n_players: list[int], n_classes: int) -> None:
    """Refuse exact games, with these numbers of players, whose results cannot all be held at once."""
    check_memory(max(n_players), n_classes)
    needed = sum(2**count for count in n_players) * (4 * n_classes + 16)
    available = available_memory()
    if needed > available:
        raise InputError(
            f"The results of {len(n_players):,} examples need {size_text(needed)} of memory, and "
            f"{size_text(available)} is free. Pass fewer examples at a time, or fewer features."
        )


def image_bytes(n_players: int, n_logits: int, size: int, sampling: Sampling | None = None) -> int:
    """Return about how much of the disk one image of a run takes."""
    bytes_per_pass = 4 * n_logits + 8
    if sampling is not None:
        bytes_per_pass += n_players  # its coalition
    return passes_of(n_players, sampling) * bytes_per_pass + 4 * size**2 + (16 << 10)


def check_disk(path: Path, n_images: int, bytes_each: int, has_logits: bool, players: str = "players") -> None:
    """Refuse so many more images if the disk cannot hold them. `players` is the setting that chooses those."""
    # While a run is consolidated, it stands beside its parts and its old self.
    old_size = path.stat().st_size if path.exists() else 0
    needed = 2 * n_images * bytes_each + old_size
    free = shutil.disk_usage(path.parent).free
    if n_images > 0 and needed > free:
        remedies = f"a smaller {{limit}}, fewer {{{players}}}, or another disk for {{out}}."
        raise input_error(
            f"{n_images:,} images at {size_text(bytes_each)} each need {size_text(needed)} of disk while the run is "
            f"written, and {path.parent.resolve()} has {size_text(free)} free.",
            "Use {compact}, " + remedies if has_logits else "Use " + remedies,
        )
