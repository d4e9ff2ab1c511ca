"""formats.md: each format as the module that writes it describes it."""

import inspect
from importlib import import_module

from .markdown import page, table

_MODULES = {
    "Runs": "store.format",
    "While a run is written": "store",
    "Checkpoints": "models.trained",
    "Detectors": "detection.detector.format",
    "Study results": "studies.results",
}
_OVERVIEW = [
    ["[run](#runs)", "`attribute`, `cues`", "HDF5", "the rewards of each image's coalitions"],
    ["[checkpoint](#checkpoints)", "`train`", "safetensors", "a network, and how it was trained"],
    [
        "[detector](#detectors)",
        "`fit`",
        "safetensors",
        "a network, a fitted score, and the scores behind its threshold",
    ],
    ["[study result](#study-results)", "`study`", "JSON", "all that was measured of one model"],
]


def formats_page() -> str:
    introduction = (
        "This page is for those who read our files with their own code. Every later version of interact-ood will open "
        "these files."
    )
    parts = [table(["file", "written by", "kind", "holds"], _OVERVIEW)]
    for heading, module in _MODULES.items():
        parts += [f"## {heading}", inspect.getdoc(import_module(f"interact_ood.{module}"))]
    return page("File formats", introduction, parts)
