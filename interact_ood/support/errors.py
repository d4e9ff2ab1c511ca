"""The error raised for bad input, and help with wording it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from pathlib import Path
from string import Formatter
from typing import Any


class InputError(ValueError):
    """Something the caller can fix. The message names the cause and the way out.

    Attributes:
        setting: The argument to change, by its name in Python, or None if no single one is at fault.
    """

    def __init__(self, *args: object, setting: str | None = None) -> None:
        super().__init__(*args)
        self.setting = setting


class NotFiniteError(InputError):
    """A model gave NaN or infinite logits."""


class NotLogitsError(InputError):
    """A model's outputs have lost what a reward or score reads."""


def unknown(setting: str, name: str, known: Collection[str], hint: str = "", *, kind: str = "") -> InputError:
    """An error for a name that is not in `known`, offering the nearest one that is. `kind` words the setting."""
    nearest = "".join(f" Did you mean {near!r}?" for near in get_close_matches(str(name), known, n=1))
    hint = hint or f"Choose from: {', '.join(known)}."
    return InputError(f"Unknown {kind or setting} {name!r}.{nearest} {hint}", setting=setting)


def advised(*parts: str, **values: Any) -> InputError:
    """An error whose last part is advice that names settings as {name}. It carries the first of them.

    `values` are those to advise. Only the parts before it may hold the user's text.
    """
    *problem, advice = parts
    names = [name for _, name, _, _ in Formatter().parse(advice) if name]
    text = advice.format_map({name: spell(name, values.get(name)) for name in names})
    return InputError(" ".join([*problem, text]), setting=names[0])


def occupied(problem: str) -> InputError:
    return advised(problem, "Choose another {out}.")


def require_known(setting: str, name: str, known: Collection[str], kind: str = "") -> None:
    if name not in known:
        raise unknown(setting, name, known, kind=kind)


@contextmanager
def concerning(what: str) -> Iterator[None]:
    """Says what any `InputError` from inside is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{what}: {error}", setting=error.setting) from error


def require_known_version(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this interact-ood reads up to {newest}: upgrade it."
        )


def brief(error: BaseException) -> str:
    """Another library's error, cut to one line that fits inside our own message."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:200].rstrip('.')}" if lines else type(error).__name__


def _in_python(name: str, value: Any) -> str:
    return f"`{name}`" if value is None else f"`{name}={value!r}`"


_SPELLING = ContextVar[Callable[[str, Any], str]]("spelling", default=_in_python)


def spell(name: str, value: Any = None) -> str:
    """A setting, by its name in Python, as the caller would write it; with `value`, as advice to set it so."""
    return _SPELLING.get()(name, value)


@contextmanager
def spelled(spelling: Callable[[str, Any], str | None]) -> Iterator[None]:
    """Spell settings this way inside the block. Those for which it gives None stay as they are outside."""
    outer = _SPELLING.get()
    token = _SPELLING.set(lambda name, value: spelling(name, value) or outer(name, value))
    try:
        yield
    finally:
        _SPELLING.reset(token)


def is_out_of_memory(error: BaseException) -> bool:
    # Torch's CPU allocator has no class of its own for this: its name in the text is all there is.
    by_torch = type(error).__name__ == "OutOfMemoryError" or "DefaultCPUAllocator" in str(error)
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and by_torch)


def size_text(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB", "TiB"):
        if size < 1024 or unit == "TiB":
            break
        size /= 1024
    return f"{size:,.{0 if unit == 'bytes' else 1}f} {unit}"
