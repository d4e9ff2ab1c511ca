"""Train resnet8 briefly with every method on real CIFAR-10, and evaluate each.

    python experiments/short_training.py OUTLIERS [METHOD ...] [--out FILE.json]

This shows that each method learns. It is far too short to rank them. Finished trainings in runs/short are reused.
"""

import argparse
import json
from pathlib import Path

import interact_ood
from interact_ood.training import METHODS
from interact_ood.training.settings import find_method

IMAGES, EPOCHS = 10_000, 3
UNTRAINED = "untrained-encoder"
CONTRASTIVE = {"batch_size": 64, "phi_u": 1.0, "keep_every": 1}
CHANGES = {
    "logitnorm": {"limit": 50_000},  # its first steps inflate the logits, which takes hundreds more to undo
    "dal": {"checkpoint": "runs/short/ce", "strength": 0.1},  # the published push swamps these small features
    "csi": {"epochs": 2, "batch_size": 32},
    "spectral-labeled": CONTRASTIVE,
    "spectral-unlabeled": CONTRASTIVE,
    UNTRAINED: {"epochs": 1, "lr": 1e-30, "final_lr": 0},  # the same linear classifier on weights that do not move
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("outliers")
    parser.add_argument("methods", nargs="*", default=[name for name in METHODS if name != "order"] + [UNTRAINED])
    parser.add_argument("--out", type=Path)
    arguments, results = parser.parse_args(), {}
    training, test = (interact_ood.load_dataset("cifar10", split) for split in ("train", "test"))
    for name in arguments.methods:
        folder, method = Path("runs", "short", name), "spectral-unlabeled" if name == UNTRAINED else name
        outliers = interact_ood.load_dataset(arguments.outliers) if find_method(method).needs_outliers else None
        options = {"preset": "openood", "limit": IMAGES, "epochs": EPOCHS}
        options |= CHANGES.get(name, {})
        interact_ood.train(method, "resnet8", training, folder, outliers=outliers, **options)
        report = interact_ood.evaluate(interact_ood.load_model(checkpoint=folder), test)
        results[name] = {key: report.facts[key] for key in ("accuracy", "accuracy_low", "accuracy_high")}
        print(f"{name}: {report.findings[0]}", flush=True)
    if arguments.out:
        arguments.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
