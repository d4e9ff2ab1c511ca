"""The error raised for bad input, and help with wording it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """Something the caller can fix. The message names the cause and the way out."""


class NotFiniteError(InputError):
    """A model gave NaN or infinite logits."""


def unknown(kind: str, name: str, known: Collection[str], hint: str = "") -> InputError:
    """An error for a name that is not in `known`, offering the nearest one that is."""
    nearest = get_close_matches(str(name), known, n=1)
    parts = [f"Unknown {kind} {name!r}."]
    if nearest:
        parts.append(f"Did you mean {nearest[0]!r}?")
    parts.append(hint or f"Choose from: {', '.join(known)}.")
    return InputError(" ".join(parts))


@contextmanager
def concerning(what: str) -> Iterator[None]:
    """Says what any `InputError` from inside is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{what}: {error}") from error


def require_known_version(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this interact-ood reads up to {newest}: upgrade it."
        )


def brief(error: BaseException) -> str:
    """Another library's error, cut to one line that fits inside our own message."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:200].rstrip('.')}" if lines else type(error).__name__


def size_text(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB", "TiB"):
        if size < 1024 or unit == "TiB":
            break
        size /= 1024
    return f"{size:,.{0 if unit == 'bytes' else 1}f} {unit}"
