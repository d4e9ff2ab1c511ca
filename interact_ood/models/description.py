"""What outputs say of a model. It needs no torch, so that a stored run can say the same.

`about` and `settings` are the JSON that a run or an evaluation records.
"""

from typing import Any

from ..reports.wording import Caution
from ..support.errors import spell


def describe_model(about: dict[str, Any], settings: dict[str, Any]) -> str:
    steps = settings["preprocessing"]
    if "shape" in steps:
        height, width = steps["shape"][-2:]
    else:
        height = width = steps["size"]
    variant = about["variant"]
    if settings["logit_function"] != "logits":
        variant += f", {settings['logit_function']} logits"
    return f"{about['model']} ({variant}), weights {about['weights']}, {width}x{height} input"


def _spell_statistic(name: str, steps: dict[str, Any]) -> str:
    return spell(name, [float(f"{value:.4g}") for value in steps[name]])


def assumption_lines(about: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    """Return a line for each assumption, which ends with the way to change it."""
    steps = settings["preprocessing"]
    # topic: (what the line calls it, what changes it)
    wording = {
        "statistics": ("input statistics", f"{_spell_statistic('mean', steps)} {_spell_statistic('std', steps)}"),
        "grey": ("mid-grey", "load_model(model, mean=..., std=...)"),
        "classes": ("classes", spell("classes")),
        "size": ("input size", spell("input_size")),
        "resizing": ("resizing", spell("assume", {"resize": steps["size"]})),
        "pool": ("stem", spell("assume", {"stem_pool": False, "stem_stride": 1})),
        "no_pool": ("stem", spell("assume", {"stem_pool": True})),
        "transform_input": ("input", spell("assume", {"transform_input": False})),
        "weights": ("weights", spell("assume", {"weights": "NAME"})),
        "fine_tuned": ("training", spell("assume", {"fine_tuned": True})),
        "labels": ("labels", spell("labels")),
        "splits": ("splits", spell("columns", {"test": "CODE"})),
        "order": ("classes", spell("classes")),
        "numbers": ("labels", spell("classes")),
    }
    lines = []
    for topic, assumed in about["assumptions"].items():
        subject, option = wording[topic]
        lines.append(f"{subject}: {assumed}; change with {option}")
    return lines


def assumption_cautions(about: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    if not about.get("assumptions"):
        return []
    return [Caution(f"Assumed {line}.") for line in assumption_lines(about, settings)]
