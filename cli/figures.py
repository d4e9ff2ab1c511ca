"""The figure that a command draws when the user names no output."""

import hashlib
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import interact_ood

if TYPE_CHECKING:
    from interact_ood.reports.report import Report


def draw_default_figure(result: Any, stem: Path, details: bool = False) -> str | None:
    """Save a figure of anything that `plot` takes, and return its file.

    A folder that cannot take it must not cost the result, so that gives a warning and None.
    """
    from interact_ood.reports.figure_files import default_figure, save_figure
    from interact_ood.reports.panels import figure_of
    from interact_ood.reports.report import Report

    try:
        # `plot` would draw a report too, but imports all that runs need.
        figure = figure_of(result, details) if isinstance(result, Report) else interact_ood.plot(result)
        path = default_figure(stem)
        save_figure(figure, path)
    except OSError as error:
        warnings.warn(f"There is no figure. {error}", stacklevel=1)
        return None
    return str(path)


def figure_stem(report: "Report") -> Path:
    """Return a name that changes with the result, so that no earlier figure is overwritten by another."""
    digest = hashlib.sha256(report.details().encode()).hexdigest()
    return Path("runs", f"{report.kind}-{digest[:8]}")
