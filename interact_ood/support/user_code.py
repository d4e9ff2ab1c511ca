"""Import what a user names as `module:name` or `path/to/file.py:name`, as it is on disk at that moment.

Python keeps one module of each name for good, whichever folder it came from and however that has changed. So each
import here first forgets the user's modules that the last one brought in.
"""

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

_LOCK = threading.RLock()
_LAST_MODULES: set[str] = set()  # the user's modules that the last import brought in
_LAST_SEARCH_PATHS: list[str] = []  # what it put on sys.path


@contextmanager
def import_named(spec: str, expectation: str) -> Iterator[Any]:
    """Give the named object. The file's folder, or else the working one, is searched first, also inside the block.

    `expectation` says what kind of object is wanted, for the error.
    """
    source, _, name = spec.rpartition(":")
    file = Path(source).expanduser().absolute() if source.endswith(".py") else None
    folder = (file.parent if file else Path()).resolve()
    try:
        with _LOCK, _importing_from(folder, hide_namesakes=file is not None):
            module = _run_file(folder / file.name) if file else importlib.import_module(source)
            yield reduce(getattr, name.split("."), module)
    except Exception as error:  # the user's code can raise anything
        raise InputError(f"Cannot load {spec} ({brief(error)}). It must name {expectation}.") from error


def is_own_code(path: Path) -> bool:
    """Return whether a file is the user's, and not part of Python, of an installed library or of this package."""
    if "site-packages" in path.parts or "dist-packages" in path.parts:
        return False
    standard_library = Path(sysconfig.get_path("stdlib"))
    this_package = Path(__file__).parents[1]
    return not (path.is_relative_to(standard_library) or path.is_relative_to(this_package))


def _run_file(file: Path) -> ModuleType:
    name = file.stem
    if name in sys.modules:  # it may be called code.py or torch.py
        name += "_of_the_user"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


@contextmanager
def _importing_from(folder: Path, hide_namesakes: bool) -> Iterator[None]:
    """Search `folder` first inside the block. With `hide_namesakes`, its modules also hide the caller's own."""
    _forget_last_import()
    hidden = _take_out_namesakes(folder) if hide_namesakes else {}
    modules_before = set(sys.modules)
    search_paths_before = set(sys.path)
    searched_before = {*sys.path, *sys.path_importer_cache}
    bytecode_was_off = sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # bytecode misses an edit of the same length within the same second
    try:
        importlib.invalidate_caches()
        yield
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = bytecode_was_off
        new_modules = set(sys.modules) - modules_before
        searched_folders = _take_out_searched_folders(searched_before, new_modules)
        _remember_modules(new_modules - hidden.keys(), [folder, *searched_folders])
        _remember_search_paths(search_paths_before)
        sys.modules.update(hidden)


def _forget_last_import() -> None:
    for name in _LAST_MODULES:
        sys.modules.pop(name, None)
    for entry in _LAST_SEARCH_PATHS:
        if entry in sys.path:
            sys.path.remove(entry)


def _take_out_namesakes(folder: Path) -> dict[str, ModuleType]:
    """Remove the user's imported modules that are named like something in `folder`, and return them."""
    in_folder = {path.name.removesuffix(".py") for path in folder.iterdir()} - {"__main__"}
    namesakes = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in in_folder and _own_source(module):
            namesakes[name] = module
    for name in namesakes:
        del sys.modules[name]
    return namesakes


def _take_out_searched_folders(searched_before: set[str], new_modules: set[str]) -> list[Path]:
    """Make Python forget the folders that it has searched since, and return those that are no package's own.

    Python remembers a folder that was searched, also if that was on the path only for a moment.
    """
    searched = set(sys.path_importer_cache) - searched_before
    for entry in searched:
        del sys.path_importer_cache[entry]
    for name in new_modules:
        searched.difference_update(_package_folders(sys.modules[name]))
    return [Path(entry).resolve() for entry in searched]


def _remember_modules(names: set[str], folders: list[Path]) -> None:
    """Note those of the named modules that are the user's and lie in one of the folders."""
    _LAST_MODULES.clear()
    for name in names:
        source = _own_source(sys.modules[name])
        if source and any(source.resolve().is_relative_to(folder) for folder in folders):
            _LAST_MODULES.add(name)


def _remember_search_paths(before: set[str]) -> None:
    _LAST_SEARCH_PATHS[:] = [entry for entry in sys.path if entry not in before and is_own_code(Path(entry))]


def _own_source(module: object) -> Path | None:
    """Return a module's Python file, or a namespace package's folder, if that is the user's."""
    spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
    if spec is None or spec.name == "__main__":
        return None
    if spec.origin is None:
        sources = getattr(spec.submodule_search_locations, "_path", ())
    elif spec.origin.endswith(".py"):
        sources = [spec.origin]
    else:
        return None
    return next((path for path in map(Path, sources) if is_own_code(path)), None)


def _package_folders(module: object) -> list[str]:
    folders = vars(module).get("__path__") if isinstance(module, ModuleType) else None
    return folders if isinstance(folders, list) else []
