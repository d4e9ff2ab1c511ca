"""The one progress bar."""

from collections.abc import Iterable
from typing import TypeAlias

from tqdm.auto import tqdm

Bar: TypeAlias = tqdm

_KNOWN_LENGTH = "{l_bar}{bar}| {elapsed} elapsed, {remaining} left"
_UNKNOWN_LENGTH = "{desc}: {n} steps, {elapsed}"


def progress_bar(
    label: str, work: Iterable[object] | int | None, shown: bool = True, *, main: bool = False, done: int = 0
) -> Bar:
    """Return a bar over items, or over an amount that `update` counts off, or over work of unknown length.

    The bar of a command's `main` work shows at once and stays. Any other shows only while it keeps the user waiting.
    """
    is_amount = isinstance(work, int)
    return tqdm(
        iterable=None if is_amount else work,
        total=work if is_amount else None,
        initial=done,
        desc=label,
        bar_format=_UNKNOWN_LENGTH if work is None else _KNOWN_LENGTH,
        disable=not shown,
        leave=main,
        delay=0 if main else 2,
        mininterval=0.5,
        smoothing=0.02,
    )
