"""Where figures are written."""

import base64
import io
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ..support.errors import InputError, occupied
from ..support.safe_files import SIGNATURE, is_our_figure, numbered, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_FORMATS = (".png", ".pdf", ".svg")


def default_figure(stem: Path) -> Path:
    """A PNG for when the user names none. It replaces an earlier figure of ours, but never another file."""
    paths = numbered(stem.with_name(f"{stem.name}.png"))
    return next(path for path in paths if not path.exists() or is_our_figure(path))


def check_figure_path(path: Path) -> None:
    if path.suffix.lower() not in FIGURE_FORMATS:
        raise InputError(f"Cannot tell the figure's format from {path}: end it in {', '.join(FIGURE_FORMATS)}.")
    if path.suffix.lower() == ".png" and path.is_file() and path.stat().st_size and not is_our_figure(path):
        raise occupied(f"{path} is an image that interact-ood did not draw, so it is not replaced.")


def save(figure: "Figure", path: str | PathLike[str]) -> None:
    from matplotlib import rc_context

    path, kind = Path(path), Path(path).suffix.lower()[1:]
    check_figure_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # A figure's label says what it was made from.
    about = {"Subject" if kind == "pdf" else "Description": str(figure.get_label())} if figure.get_label() else {}
    metadata = ({"Software": SIGNATURE} if kind == "png" else {}) | about
    # Publishers refuse the default, Type 3 fonts.
    with rc_context({"pdf.fonttype": 42}), replacing(path, shared=True) as stream:
        figure.savefig(stream, format=kind, dpi=200, metadata=metadata)


def embedded(figure: "Figure", dpi: int = 130) -> str:
    """As a PNG in base 64, for a page."""
    figure.savefig(stream := io.BytesIO(), format="png", dpi=dpi)
    return base64.b64encode(stream.getvalue()).decode()
