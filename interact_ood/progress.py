"""One look for the bars of long work."""

from typing import Any

from tqdm.auto import tqdm


def progress_bar(total: int, shown: bool, **options: Any) -> tqdm:
    layout = "{desc}{percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left"
    return tqdm(total=total, disable=not shown, bar_format=layout, smoothing=0.02, mininterval=0.5, **options)
