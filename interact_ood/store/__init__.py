"""Runs on disk.

HDF5 has no journal, so no file is ever changed in place. Each finished image becomes a part file beside the
run, the run is replaced atomically by one that includes the parts, and readers see both.
"""

from .format import Header, Record
from .reader import Run, open_run
from .writer import RunWriter

__all__ = ["Header", "Record", "Run", "RunWriter", "open_run"]
