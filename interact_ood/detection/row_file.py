"""The features of a whole training set, which may be too many to hold. They lie in a file, and are read in blocks."""

import hashlib
import tempfile
import threading
import warnings
import weakref
from collections.abc import Iterator
from typing import IO

import numpy as np

from ..support.errors import input_error
from ..support.memory import available_memory
from ..support.text import size_text

_BLOCK_VALUES = 1 << 23


class RowFile:
    """Rows of one width and type. Iterating gives them in blocks, which are the same however the rows were added.

    Whole blocks go to a temporary file without a name, so a small set never touches the disk.
    """

    def __init__(self) -> None:
        self.width = 1  # this and the type are set by the first rows
        self.dtype: np.dtype = np.dtype(np.float32)
        self._file: IO[bytes] | None = None
        self._offset = 0  # of the first row in the file
        self._n_in_file = 0
        self._held: list[np.ndarray] = []  # the blocks after those in the file; the last may be partly filled
        self._count = 0
        self._has_room = True
        self._lock = threading.Lock()

    @classmethod
    def in_file(cls, file: IO[bytes], count: int, width: int, dtype: np.dtype) -> "RowFile":
        """Take over an open file, whose rows start at its present position."""
        rows = cls()
        rows.width = width
        rows.dtype = dtype
        rows._take_over(file)
        rows._n_in_file = count
        rows._count = count
        return rows

    def _take_over(self, file: IO[bytes]) -> None:
        self._file = file
        self._offset = file.tell()
        weakref.finalize(self, file.close)

    def __len__(self) -> int:
        return self._count

    @property
    def nbytes(self) -> int:
        return self._count * self.width * self.dtype.itemsize

    @property
    def _block_rows(self) -> int:
        return max(1, _BLOCK_VALUES // self.width)

    def append(self, rows: np.ndarray) -> None:
        if not self._count:
            self.width = rows.shape[1]
            self.dtype = rows.dtype
        while len(rows):
            n_filled = self._count % self._block_rows
            if n_filled == 0:
                self._write_held_block()
                self._held.append(np.empty((self._block_rows, self.width), self.dtype))
            part = rows[: self._block_rows - n_filled]
            self._held[-1][n_filled : n_filled + len(part)] = part
            self._count += len(part)
            rows = rows[len(part) :]

    def _write_held_block(self) -> None:
        if not self._held or not self._has_room:
            return
        try:
            if self._file is None:
                self._take_over(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            assert self._file is not None
            self._file.seek(self._position(self._n_in_file))
            self._held[0].tofile(self._file)
        except OSError as error:  # hours of passes must not be lost to a full disk
            self._has_room = False
            warnings.warn(
                f"Features stay in memory, since a temporary file has no room ({error}). Set TMPDIR to another folder.",
                stacklevel=2,
            )
            return
        self._n_in_file += len(self._held.pop())

    def _position(self, row: int) -> int:
        return self._offset + row * self.width * self.dtype.itemsize

    def __iter__(self) -> Iterator[np.ndarray]:
        for start in range(0, self._count, self._block_rows):
            count = min(self._block_rows, self._count - start)
            if start < self._n_in_file:
                yield self._read(start, count)
            else:
                yield self._held[(start - self._n_in_file) // self._block_rows][:count]

    def _read(self, start: int, count: int) -> np.ndarray:
        assert self._file is not None
        with self._lock:
            self._file.seek(self._position(start))
            return np.fromfile(self._file, self.dtype, count * self.width).reshape(count, self.width)

    def whole(self) -> np.ndarray:
        """Return all rows as one array in memory."""
        if self._count <= self._block_rows:
            return next(iter(self))
        if self.nbytes > available_memory():
            raise input_error(
                f"The features of {self._count:,} training images take {size_text(self.nbytes)} of memory, and "
                f"{size_text(available_memory())} is free.",
                "Use a smaller {train_limit}.",
            )
        rows = np.empty((self._count, self.width), self.dtype)
        for number, block in enumerate(self):
            start = number * self._block_rows
            rows[start : start + len(block)] = block
        return rows

    def digest(self) -> str:
        """Return a digest of the rows' type, shape and values."""
        hasher = hashlib.sha256(f"{self.dtype} {self._count} {self.width}".encode())
        for block in self:
            hasher.update(block.data)
        return hasher.hexdigest()
