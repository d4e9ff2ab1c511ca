"""HDF5 cannot recover from a write that is cut off. So no file of a run is changed in place: each is written under a
temporary name and then renamed.

1. The first image becomes `RUN.h5`.
2. Each further image becomes a *part*: a file of the same format, `RUN.h5.parts/PLACE-KEY.h5`. Images that follow one
   another within a second share a part. Shards, which share a run, write only parts.
3. At the end, `RUN.h5` is replaced by a file with its own images and then those of the parts, in the order of their
   names. The parts are deleted. This briefly takes twice the space.

After a crash, the run is `RUN.h5` together with its parts. If an image is in both, `RUN.h5` counts, unless the part has
more passes. `open_run` and the commands read both. To join them, run `merge` or repeat the command. A file that is
empty, cut short, not a run, or of a newer version is reported as such and is never overwritten.

The lock file `.RUN.h5.lock` keeps out a second writer. It can be deleted when no writer is running. On a file system
without locks, the existence of that file or of `.RUN.h5.owner` is the lock. Such a lock is removed if a dead process on
the same host left it. If another host left it, the error names the file to delete.
"""

from .header import Header, RunDescription, StoredSampling, Work
from .reader import StoredRun
from .writer import RunWriter
