"""Say how the settings in a file differ from those wanted."""

from collections.abc import Iterator
from typing import Any


def setting_differences(stored: dict[str, Any], wanted: dict[str, Any]) -> Iterator[str]:
    """Yield a phrase such as "players count 4, not 5" for each setting that differs."""
    for key in stored | wanted:
        old = stored.get(key)
        new = wanted.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            for difference in setting_differences(old, new):
                yield f"{key} {difference}"
        elif old != new:
            yield f"{key.replace('_', ' ')} {old}, not {new}"
