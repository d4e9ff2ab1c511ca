"""Import what a user names as `module:name` or `path/to/file.py:name`, as it is on disk now."""

import importlib
import importlib.util
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import InputError, brief

_IMPORTING = threading.RLock()
_LEFT_BEHIND: set[str] = set()  # the user's modules that the last import brought in
_ADDED_PATHS: list[str] = []  # what it put on sys.path


def is_own_code(path: Path) -> bool:
    """Whether a file is the user's, and not part of Python, of an installed library or of this package."""
    libraries = Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]
    return not ({"site-packages", "dist-packages"} & set(path.parts) or any(map(path.is_relative_to, libraries)))


def _own_place(module: Any) -> Path | None:
    spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
    if spec is None or spec.name == "__main__" or not (spec.origin is None or spec.origin.endswith(".py")):
        return None
    places = [spec.origin] if spec.origin else getattr(spec.submodule_search_locations, "_path", ())
    return next(filter(is_own_code, map(Path, places)), None)


def _package_folders(module: Any) -> list[str]:
    folders = vars(module).get("__path__", []) if isinstance(module, ModuleType) else []
    return folders if isinstance(folders, list) else []


@contextmanager
def _importing_from(folder: Path, first: bool) -> Iterator[None]:
    """Python keeps one module of each name for good, whichever folder it came from and however that has changed.

    So what we imported before is forgotten. If the folder comes `first`, its modules also hide the caller's namesakes.
    """
    for name in _LEFT_BEHIND:
        sys.modules.pop(name, None)
    for entry in filter(sys.path.__contains__, _ADDED_PATHS):
        sys.path.remove(entry)
    own = {path.name.removesuffix(".py") for path in folder.iterdir()} - {"__main__"} if first else set()
    names = [name for name, module in list(sys.modules.items()) if name.partition(".")[0] in own and _own_place(module)]
    hidden = {name: sys.modules.pop(name) for name in names}
    before, cached = set(sys.modules), sys.dont_write_bytecode
    searched, known = set(sys.path), {*sys.path, *sys.path_importer_cache}
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # bytecode misses an edit of the same length within the same second
    try:
        importlib.invalidate_caches()
        yield
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = cached
        places = {name: _own_place(sys.modules[name]) for name in set(sys.modules) - before - set(hidden)}
        _ADDED_PATHS[:] = [entry for entry in sys.path if entry not in searched and is_own_code(Path(entry))]
        # Python remembers a folder that was searched, also if that was on the path only for a moment.
        new = set(sys.path_importer_cache) - known
        packages = {entry for name in set(sys.modules) - before for entry in _package_folders(sys.modules[name])}
        folders = [folder, *(Path(entry).resolve() for entry in new - packages)]
        for entry in new:
            del sys.path_importer_cache[entry]
        _LEFT_BEHIND.clear()
        _LEFT_BEHIND.update(
            name for name, place in places.items() if place and any(map(place.resolve().is_relative_to, folders))
        )
        sys.modules.update(hidden)


def _run(file: Path) -> ModuleType:
    name = file.stem + "_of_the_user" * (file.stem in sys.modules)  # it may be called code.py or torch.py
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


@contextmanager
def imported(spec: str, expectation: str) -> Iterator[Any]:
    """The named object. The file's folder, or else the working one, is searched first, also while the block runs."""
    where, _, name = spec.rpartition(":")
    file = Path(where).expanduser().absolute() if where.endswith(".py") else None
    folder = (file.parent if file else Path()).resolve()
    try:
        with _IMPORTING, _importing_from(folder, first=file is not None):
            yield reduce(getattr, name.split("."), _run(folder / file.name) if file else importlib.import_module(where))
    except Exception as error:  # the user's code can raise anything
        raise InputError(f"Cannot load {spec} ({brief(error)}). It must name {expectation}.") from error
