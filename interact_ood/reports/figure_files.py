"""Where and how figures are written."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING

from ..support.errors import InputError, output_exists_error
from ..support.own_figures import FIGURE_SIGNATURE, is_our_figure
from ..support.paths import AnyPath, numbered_paths
from ..support.safe_files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_FORMATS = (".png", ".pdf", ".svg")


def default_figure(stem: Path) -> Path:
    """Return a PNG file for when the user names none. It may be an earlier figure of ours, but no other file."""
    paths = numbered_paths(stem.with_name(f"{stem.name}.png"))
    return next(path for path in paths if not path.exists() or is_our_figure(path))


def check_figure_path(path: Path) -> None:
    """Refuse a path whose format is unknown, or at which a user's image would be replaced."""
    suffix = path.suffix.lower()
    if suffix not in FIGURE_FORMATS:
        raise InputError(f"Cannot tell the figure's format from {path}: end it in {', '.join(FIGURE_FORMATS)}.")
    holds_an_image = suffix == ".png" and path.is_file() and path.stat().st_size > 0
    if holds_an_image and not is_our_figure(path):
        raise output_exists_error(f"{path} is an image that interact-ood did not draw, so it is not replaced.")


def save_figure(figure: "Figure", path: AnyPath) -> None:
    from matplotlib import rc_context

    path = Path(path)
    check_figure_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    file_format = path.suffix.lower().removeprefix(".")
    # Publishers refuse the default, Type 3 fonts.
    with rc_context({"pdf.fonttype": 42}), replacing(path, shared=True) as stream:
        figure.savefig(stream, format=file_format, dpi=200, metadata=_metadata(figure, file_format))


def _metadata(figure: "Figure", file_format: str) -> dict[str, str]:
    metadata = {}
    if file_format == "png":
        metadata["Software"] = FIGURE_SIGNATURE
    provenance = figure.get_label()  # `finish_figure` puts there what the figure was made from
    if provenance:
        key = "Subject" if file_format == "pdf" else "Description"
        metadata[key] = str(provenance)
    return metadata


def embedded_png(figure: "Figure", dpi: int = 130) -> str:
    """Return a figure as a PNG in base 64, for a page."""
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=dpi)
    return base64.b64encode(stream.getvalue()).decode()
