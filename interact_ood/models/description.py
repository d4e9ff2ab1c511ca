"""What outputs say of a model. It needs no torch, so that a stored run can say the same."""

from typing import Any

from ..reports.wording import Caution
from ..support.errors import spell


def describe_model(about: dict[str, Any], settings: dict[str, Any]) -> str:
    steps = settings["preprocessing"]
    height, width = steps.get("shape", [steps["size"]] * 2)[-2:]
    logits = settings["logit_function"]
    function = "" if logits == "logits" else f", {logits} logits"
    return f"{about['model']} ({about['variant']}{function}), weights {about['weights']}, {width}x{height} input"


def assumption_lines(about: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    steps = settings["preprocessing"]
    mean, std = (spell(key, [float(f"{value:.4g}") for value in steps[key]]) for key in ("mean", "std"))
    wording = {
        "statistics": ("input statistics", f"{mean} {std}"),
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
    return ["{0}: {2}; change with {1}".format(*wording[topic], text) for topic, text in about["assumptions"].items()]


def assumption_cautions(about: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    return (
        [Caution(f"Assumed {line}.") for line in assumption_lines(about, settings)] if about.get("assumptions") else []
    )
