"""The one progress bar."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from tqdm.auto import tqdm

Bar: TypeAlias = tqdm


def progress_bar(
    label: str, work: Iterable[Any] | int | None, shown: bool = True, *, main: bool = False, done: int = 0
) -> Bar:
    """A bar over items, or over an amount that `update` counts off, or over work of unknown length.

    That of a command's `main` work shows at once and stays. Any other shows only while it keeps the user waiting.
    """
    items, total = (None, work) if isinstance(work, int) else (work, None)
    layout = "{l_bar}{bar}| {elapsed} elapsed, {remaining} left" if work is not None else "{desc}: {n} steps, {elapsed}"
    pace = {"delay": 0 if main else 2, "mininterval": 0.5, "smoothing": 0.02}
    return tqdm(items, label, total, main, disable=not shown, bar_format=layout, initial=done, **pace)
