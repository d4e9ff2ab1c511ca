"""The error raised for bad input, and help with wording it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from pathlib import Path
from string import Formatter
from typing import Any


class InputError(ValueError):
    """The error for a mistake that the caller can fix.

    Its message says what is wrong, and names the argument that mends it, if one does.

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


def input_error(*parts: str, **values: object) -> InputError:
    """Return an error that states a problem, and then advises a change of settings.

    Args:
        parts: The sentences. The last is the advice, and names settings as {name}. The first that it names becomes
            the error's `setting`. Only the parts before it may hold the user's text.
        values: The values to advise, by setting.
    """
    *problem, advice = parts
    names = [name for _, name, _, _ in Formatter().parse(advice) if name]
    spellings = {name: spell(name, values.get(name)) for name in names}
    return InputError(" ".join([*problem, advice.format_map(spellings)]), setting=names[0])


def output_exists_error(problem: str) -> InputError:
    """Return an error for an output whose place is taken by something else."""
    return input_error(problem, "Choose another {out}.")


def unknown_name_error(
    setting: str, name: str, known: Collection[str], hint: str = "", *, kind: str = ""
) -> InputError:
    """Return an error for a name that is not in `known`, which offers the nearest one that is.

    `hint` replaces the list of known names, and `kind` replaces the setting's name in the message.
    """
    sentences = [f"Unknown {kind or setting} {name!r}."]
    nearest = get_close_matches(str(name), known, n=1)
    if nearest:
        sentences.append(f"Did you mean {nearest[0]!r}?")
    sentences.append(hint or f"Choose from: {', '.join(known)}.")
    return InputError(" ".join(sentences), setting=setting)


def require_known(setting: str, name: str, known: Collection[str], kind: str = "") -> None:
    if name not in known:
        raise unknown_name_error(setting, name, known, kind=kind)


def require_known_version(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this interact-ood reads up to {newest}: upgrade it."
        )


@contextmanager
def concerning(what: str) -> Iterator[None]:
    """Begin the message of any `InputError` from inside the block with what it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{what}: {error}", setting=error.setting) from error


def brief(error: BaseException) -> str:
    """Return another library's error as one line that fits inside our own message."""
    kind = type(error).__name__
    lines = str(error).strip().splitlines()
    if not lines:
        return kind
    return f"{kind}: {lines[0][:200].rstrip('.')}"


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError):
        return True
    # Torch's CPU allocator has no class of its own for this: its name in the text is all there is.
    from_torch = type(error).__name__ == "OutOfMemoryError" or "DefaultCPUAllocator" in str(error)
    return isinstance(error, RuntimeError) and from_torch


def _python_spelling(name: str, value: object) -> str:
    return f"`{name}`" if value is None else f"`{name}={value!r}`"


_SPELLING = ContextVar[Callable[[str, object], str]]("spelling", default=_python_spelling)


def spell(name: str, value: object = None) -> str:
    """Return a setting, given by its name in Python, as the caller would write it, and set to `value` if given."""
    return _SPELLING.get()(name, value)


@contextmanager
def using_spelling(spelling: Callable[[str, Any], str | None]) -> Iterator[None]:
    """Spell settings this way inside the block. Those for which it gives None stay as they are outside."""
    outer = _SPELLING.get()
    token = _SPELLING.set(lambda name, value: spelling(name, value) or outer(name, value))
    try:
        yield
    finally:
        _SPELLING.reset(token)
