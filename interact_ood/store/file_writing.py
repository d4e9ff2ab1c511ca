"""Write one HDF5 file of a run."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np

from ..support.safe_files import replacing
from .format import FORMAT, RAGGED_COLUMNS, Columns, joined_rows
from .header import Header
from .run_file import open_run_file

_BYTES_PER_WRITE = 2 << 20
_ARRAY_OVERHEAD = 200  # bytes


def write_run_file(path: Path, header: Header, count: int, blocks: Iterable[Columns], shared: bool = False) -> None:
    """Write `count` images, given a block at a time, so that `path` is at all times whole, old or new."""
    # Through a Python stream, a full disk is an ordinary OSError and not a wedged HDF5 library.
    with replacing(path, shared) as stream, h5py.File(stream, "w") as file:
        _write_header(file, header)
        start = 0
        for block in _in_large_blocks(blocks):
            for name, rows in block.items():
                if len(rows) == count:
                    file.create_dataset(name, data=rows, dtype=_stored_dtype(rows))
                elif header.sampled and name in RAGGED_COLUMNS:
                    _write_ragged_rows(file, name, count, start, rows)
                else:
                    _write_rows(file, name, count, start, rows)
            start += len(block["key"])
        if not shared and path.exists():
            with open_run_file(path) as old:
                _copy_additions(old.hdf5, file, header.columns())


def _write_header(file: h5py.File, header: Header) -> None:
    file.attrs["format"] = FORMAT
    file.attrs["format_version"] = header.format_version
    for name, value in header.attributes().items():
        file.attrs[name] = json.dumps(value)


def _stored_dtype(rows: np.ndarray) -> np.dtype:
    return h5py.string_dtype() if rows.dtype == object else rows.dtype


def _write_rows(file: h5py.File, name: str, count: int, start: int, rows: np.ndarray) -> None:
    if start == 0:
        file.create_dataset(name, (count, *rows.shape[1:]), _stored_dtype(rows))
    file[name][start : start + len(rows)] = rows


def _write_ragged_rows(file: h5py.File, name: str, count: int, start: int, rows: np.ndarray) -> None:
    """Write rows into a dataset that grows to the size of the largest."""
    row_shape = rows.shape[1:]
    if start == 0:
        chunks = (1, min(256, row_shape[0]), *row_shape[1:])
        file.create_dataset(name, (count, *row_shape), rows.dtype, maxshape=(None,) * rows.ndim, chunks=chunks)
    dataset = file[name]
    dataset.resize(np.maximum(dataset.shape, rows.shape))
    within_row = [slice(size) for size in row_shape]
    dataset[start : start + len(rows), *within_row] = rows


def _in_large_blocks(blocks: Iterable[Columns]) -> Iterator[Columns]:
    """Join small blocks into larger ones, since each write to a dataset has a fixed cost."""
    waiting: list[Columns] = []
    size = 0
    for block in blocks:
        waiting.append(block)
        size += sum(rows.nbytes + _ARRAY_OVERHEAD for rows in block.values())
        if size > _BYTES_PER_WRITE:
            yield joined_blocks(waiting)
            waiting = []
            size = 0
    if waiting:
        yield joined_blocks(waiting)


def joined_blocks(blocks: list[Columns]) -> Columns:
    if len(blocks) == 1:
        return blocks[0]
    return {name: joined_rows([block[name] for block in blocks]) for name in blocks[0]}


def _copy_additions(old: h5py.File, new: h5py.File, our_names: list[str]) -> None:
    """Keep the groups, datasets, links and attributes that a user has added to a run."""
    for name in old.keys() - our_names:
        link = old.get(name, getlink=True)
        if isinstance(link, h5py.HardLink):
            old.copy(name, new)
        else:
            new[name] = link
    _copy_missing_attributes(old, new)
    for name in our_names:
        if name in old:
            _copy_missing_attributes(old[name], new[name])


def _copy_missing_attributes(source: h5py.HLObject, target: h5py.HLObject) -> None:
    for key, value in source.attrs.items():
        if key not in target.attrs:
            target.attrs[key] = value
