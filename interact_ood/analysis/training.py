"""The log of a training, as a report."""

from pathlib import Path
from typing import Any

from .report import Report, Table


def training_report(description: dict[str, Any], checkpoint: Path) -> Report:
    settings, log = description["settings"], description["log"]
    keys = dict.fromkeys(key for row in log for key in row)
    rows = [{key: row.get(key) for key in keys} for row in log]
    size, last = settings["preprocessing"]["size"], rows[-1]
    accuracy = last.get("validation_accuracy")
    held_out = (
        "" if accuracy is None else f", accuracy {accuracy:.2%} on {description['validation_images']:,} held-out images"
    )
    findings = [
        f"{settings['method']} on {settings['model']} ({size}x{size} input), from {description['started_from']}, on "
        f"{settings['images'].partition(',')[0]} images of {description['dataset']}: {len(log)} of "
        f"{description['epochs']} epochs in {sum(row['seconds'] for row in log):,.0f} s; "
        f"last loss {last['loss']:.4g}{held_out}.",
        f"Checkpoint: {checkpoint}",
    ]
    constants = ", ".join(f"{name}={value}" for name, value in settings["constants"].items())
    notes = [
        f"Seed {settings['seed']}, preset {description['preset']}: {constants}.",
        "The checkpoint is that of the last epoch.",
    ]
    facts = {key: value for key, value in description.items() if key != "log"} | {"checkpoint": str(checkpoint)}
    return Report("train", findings, {"epochs": Table("Epochs", {}, rows)}, notes, facts)
