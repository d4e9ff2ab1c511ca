"""Say how the settings in a file differ from those wanted."""

from collections.abc import Iterator
from typing import Any


def setting_differences(
    stored: dict[str, Any], wanted: dict[str, Any], words: dict[str, str] | None = None
) -> Iterator[str]:
    """Yield a phrase such as "players count 4, not 5" for each setting that differs. `words` rename some keys."""
    for key in stored | wanted:
        old = stored.get(key)
        new = wanted.get(key)
        word = (words or {}).get(key, key)
        if isinstance(old, dict) and isinstance(new, dict):
            for difference in setting_differences(old, new):
                yield f"{word} {difference}"
        elif old != new:
            yield f"{word.replace('_', ' ')} {old}, not {new}"
