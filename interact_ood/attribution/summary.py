"""What a run holds, as plain data and as text."""

from collections import Counter
from typing import Any

import numpy as np

from ..games.masking import MID_GREY
from ..games.rewards import ignores_class
from ..models.description import assumption_lines, describe_model
from ..reports.exports import text_table
from ..support.errors import spell
from ..support.text import printable
from .run import Run
from .sampled_summary import sampled_summary, sampled_texts, sampling_text

_LISTED_IMAGES = 10


def summarise(run: Run, top: int = 5) -> dict[str, Any]:
    """The run in JSON's types. Strengths are averaged over its images."""
    about, settings = run.header.about, run.header.settings
    names, labels, predicted, targets = (run.column(name).tolist() for name in ("name", "label", "predicted", "target"))
    labelled = [(label, guess) for label, guess in zip(labels, predicted, strict=True) if label >= 0]
    return {
        "run": str(run.path),
        "model": {key: about[key] for key in ("variant", "weights", "assumptions")}
        | {"name": about["model"], "input_size": settings["preprocessing"]["size"]},
        "settings": settings,
        "dataset": about["dataset"],
        "n_images": len(run),
        "n_players": about["n_players"],
        "players": about["players"],
        "reward": run.reward,
        "class_rule": run.header.view["class"],
        "misclassified": sum(label != guess for label, guess in labelled) if labelled else None,
        "computed": run.computed,
        "engine": " and ".join(Counter(run.column("engine"))),
        "fallback": sorted(set(run.column("fallback")) - {""}),
        "images": [
            {
                "name": name,
                "label": label if label >= 0 else None,
                "predicted": guess,
                "predicted_name": run.class_name(guess),
                "target": target,
            }
            for name, label, guess, target in zip(names, labels, predicted, targets, strict=True)
        ],
    } | (sampled_summary(run, top) if run.sampled else _exact_summary(run, top))


def _exact_summary(run: Run, top: int) -> dict[str, Any]:
    return {
        "order_strength": run.order_strength().tolist(),
        "summed_strength": run.summed_strength().tolist(),
        "order_share": run.order_share().tolist(),
        "noise_floor": None if np.isnan(floor := run.noise_floor()).any() else floor.tolist(),
        "strongest": [{"players": list(players), "dividend": value} for players, value in run[0].strongest(top)],
    }


def model_text(run: Run) -> str:
    return describe_model(run.header.about, run.header.settings)


def reward_text(run: Run) -> str:
    rule = run.header.view["class"]
    if ignores_class(run.reward):
        record = run.header.settings.get("score", {})
        fitted = record.get("fitted_on") and f"fitted on {record['fitted_on']}"
        details = "; ".join(filter(None, [record.get("method"), fitted, "negated" * (record.get("higher") == "ood")]))
        return f"{run.reward} score" + f" ({details})" * bool(details)
    which = {"label": "the labelled class", "predicted": "the predicted class"}.get(rule) or run.class_name(rule)
    return f"{run.reward} of {which}"


def baseline_text(run: Run) -> str:
    baseline = run.header.settings["baseline"]
    if baseline == "blur":
        return baseline
    return f"{'mid-grey ' if tuple(baseline) == MID_GREY else ''}RGB {','.join(map(str, baseline))}"


def _facts(run: Run, summary: dict[str, Any]) -> list[tuple[str, str]]:
    settings, count = summary["settings"], len(run)
    wrong = "" if summary["misclassified"] is None else f", {summary['misclassified']} misclassified"
    reward = reward_text(run)
    unmatched = summary["misclassified"] is None and run.column("set_label").max() >= 0
    if summary["class_rule"] == "predicted" and unmatched and not run.header.scored:
        reward += f" (the set's labels are not known to be the model's; if they are, use {spell('target', 'label')})"
    background = "kept" if settings["background"] == "keep" else "masked"
    engine = summary["engine"] + "".join(f"; {reason}" for reason in summary["fallback"])
    return [
        ("Model", model_text(run)),
        *(("Assumed", text) for text in assumption_lines(run.header.about, settings)),
        ("Images", f"{summary['dataset']}: {count} ({run.computed} computed, {count - run.computed} cached){wrong}"),
        ("Players", summary["players"]),
        ("Masking", f"baseline {baseline_text(run)}, background {background}"),
        ("Reward", reward),
        *([("Sampling", sampling_text(run))] if run.sampled else []),
        ("Engine", engine),
    ]


def _images_text(run: Run, images: list[dict[str, Any]]) -> str:
    rows = [
        [image["name"], image["predicted_name"], "" if image["label"] is None else run.class_name(image["label"])]
        for image in images[:_LISTED_IMAGES]
    ]
    header = ["image", "predicted", "label" if any(row[2] for row in rows) else ""]
    more = f"\n... and {len(images) - len(rows):,} more" if len(images) > len(rows) else ""
    return text_table(header, rows, "<<<") + more


def _orders_text(summary: dict[str, Any]) -> str:
    shares, floor = summary["order_share"], summary["noise_floor"]
    rows = [
        [
            str(order),
            f"{summary['order_strength'][order]:#.4g}",
            f"{summary['summed_strength'][order]:#.4g}".rstrip("."),
            f"{floor[order]:.1e}" if floor else "unknown",
            f"{share:.1%}" if order and any(shares) else "-",
            "#" * round(30 * share / (max(shares) or 1)),
        ]
        for order, share in enumerate(shares)
    ]
    return text_table(["order", "mean |I|", "sum |I|", "noise floor", "share", ""], rows, ">>>>><")


def summary_text(run: Run, summary: dict[str, Any]) -> str:
    facts = "\n".join(f"{name:<9}{printable(value)}" for name, value in _facts(run, summary))
    if run.sampled:
        answer, strongest = sampled_texts(summary)
        return "\n\n".join(filter(None, [answer, facts, _images_text(run, summary["images"]), strongest]))
    rows = [
        [f"{found['dividend']:+#.4g}", str(len(found["players"])), " ".join(map(str, found["players"]))]
        for found in summary["strongest"]
    ]
    first = printable(summary["images"][0]["name"])
    if rows:
        strongest = f"Strongest coalitions of {first}\n" + text_table(["dividend", "order", "players"], rows, ">><")
    else:
        strongest = f"The reward of {first} does not depend on the players: there are no interactions."
    return "\n\n".join([facts, _images_text(run, summary["images"]), _orders_text(summary), strongest])
