"""Runs on disk.

HDF5 has no journal, so no file is ever changed in place. Each finished image becomes a part file beside the
run, the run is replaced atomically by one that includes the parts, and readers see both.
"""

from .format import Header
from .reader import StoredRun
from .writer import RunWriter
