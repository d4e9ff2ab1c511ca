"""Where figures are written."""

from contextlib import suppress
from itertools import chain, count
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ..support.errors import InputError
from ..support.safe_files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_FORMATS = (".png", ".pdf", ".svg")
SIGNATURE = "interact-ood"  # in the PNG files we write


def default_figure(stem: Path) -> Path:
    """A PNG for when the user names none. It replaces an earlier figure of ours, but never another file."""
    from PIL import Image

    for suffix in chain([""], (f"-{number}" for number in count(2))):
        path = stem.with_name(f"{stem.name}{suffix}.png")
        if not path.exists():
            break
        with suppress(OSError), Image.open(path, formats=["PNG"]) as image:
            if image.info.get("Software") == SIGNATURE:
                break
    return path


def save(figure: "Figure", path: str | PathLike[str]) -> None:
    from matplotlib import rc_context

    if Path(path).suffix.lower() not in FIGURE_FORMATS:
        raise InputError(f"Cannot tell the figure's format from {path}: end it in {', '.join(FIGURE_FORMATS)}.")
    path, kind = Path(path), Path(path).suffix.lower()[1:]
    path.parent.mkdir(parents=True, exist_ok=True)
    # Publishers refuse the default, Type 3 fonts.
    with rc_context({"pdf.fonttype": 42}), replacing(path, shared=True) as stream:
        figure.savefig(stream, format=kind, dpi=150, metadata={"Software": SIGNATURE} if kind == "png" else None)
