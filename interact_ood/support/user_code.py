"""Import what a user names as `module:name` or `path/to/file.py:name`."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from .errors import InputError, brief


@contextmanager
def imported(spec: str, expectation: str) -> Iterator[Any]:
    """The named object. The working directory is searched first, also while the block uses it."""
    where, _, name = spec.rpartition(":")
    folder, module = (Path(where).parent, Path(where).stem) if where.endswith(".py") else (Path(), where)
    search_path = str(folder.resolve())
    sys.path.insert(0, search_path)
    try:
        importlib.invalidate_caches()
        yield reduce(getattr, name.split("."), importlib.import_module(module))
    except Exception as error:  # the user's code can raise anything
        raise InputError(f"Cannot load {spec} ({brief(error)}). It must name {expectation}.") from error
    finally:
        sys.path.remove(search_path)
