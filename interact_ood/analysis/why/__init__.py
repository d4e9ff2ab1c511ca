"""Why a detector decides as it does on single images."""

TYPICAL = "typical"  # as a baseline: the ID image with the median score
DEFAULT_BASELINE = "blur"  # by the measurements in docs/benchmarks.md
