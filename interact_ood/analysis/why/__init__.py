"""Which kinds of image a detector gets wrong, and why it decides as it does on single ones.

`judging` gives each set's `decisions`. `grouping` finds groups in them, which `groups` describes. `choice` picks
the images that `cases` explains. An `Examination` holds all that, for the `answer`, `tables`, `figure` and `page`.
"""

TYPICAL = "typical"  # as a mask: the ID image with the median score
DEFAULT_BASELINE = "blur"  # by the measurements in docs/benchmarks.md
