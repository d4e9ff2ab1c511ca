"""HDF5 has no journal, so no file of a run is changed in place: each is written under a temporary name and renamed.

The first image becomes `RUN.h5`, and each further one a file of the same format, `RUN.h5.parts/PLACE-KEY.h5`; shards
write only parts. At the end, `RUN.h5` is replaced by a file with its images and then the parts' in the order of their
names, and the parts are deleted. That briefly takes twice the space.

After a crash, the run is `RUN.h5` together with its parts. Where a key is in both, `RUN.h5` counts, unless the part has
more passes. `open_run` and the commands read both, and `merge` or repeating the command joins them. A file that is
empty, cut short, foreign or of a newer version is named as such and never overwritten.

The lock `.RUN.h5.lock` keeps out a second writer, and can be deleted when none is running. On a file system without
locks, the existence of that file or of `.RUN.h5.owner` is the lock. One left by a dead process on the same host is
removed; for another host's, the error names the file to delete.
"""

from .header import Header, RunDescription, StoredSampling, Work
from .reader import StoredRun
from .writer import RunWriter
