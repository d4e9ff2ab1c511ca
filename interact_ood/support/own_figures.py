"""Tell the figures that this package drew from a user's images."""

from pathlib import Path

FIGURE_SIGNATURE = "interact-ood"  # the Software of the PNG files that we draw


def is_our_figure(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(256)
    except OSError:
        return False
    return f"tEXtSoftware\0{FIGURE_SIGNATURE}".encode() in start
