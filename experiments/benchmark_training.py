"""Time an epoch of `ce` against a torchvision DataLoader loop, and each method's share of augmentation.

    python experiments/benchmark_training.py [--model resnet8] [--images 3840] [--device cpu] [--out FILE.json]

Pixels are random, which changes no timing. Use an otherwise idle machine.
"""

import argparse
import json
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torchvision import transforms

import interact_ood
from interact_ood.training import METHODS, augment
from interact_ood.training.batch import Batch
from interact_ood.training.data import Pixels
from interact_ood.training.loop import Trainer
from interact_ood.training.methods.order import OrderLoss
from interact_ood.training.settings import find_method

# Everything between the stored bytes and the network's input.
AUGMENTATION = [
    (Pixels, "__getitem__"),
    (Batch, "normalise"),
    (OrderLoss, "masked"),
    (find_method("csi"), "views"),
    *((augment, name) for name in ("crop_and_flip", "flip", "colour_jitter", "resized_crop")),
]


def now():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


class Transformed(torch.utils.data.Dataset):
    """What torchvision's CIFAR10 does for each image."""

    def __init__(self, images):
        self.pixels = np.array(images.array)
        self.labels = images.labels
        steps = transforms.RandomCrop(32, 4), transforms.RandomHorizontalFlip(), transforms.ToTensor()
        self.transform = transforms.Compose([*steps, transforms.Normalize([0.5] * 3, [0.25] * 3)])

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.pixels[index])), self.labels[index]


def loader_epoch(images, name, device, workers):
    model = interact_ood.load_model(name, untrained=True, input_size=32, device=device).train()
    optimiser = torch.optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=5e-4, nesterov=True)
    options = {"shuffle": True, "num_workers": workers, "persistent_workers": workers > 0}
    loader = torch.utils.data.DataLoader(Transformed(images), 128, **options)
    for _ in range(2):  # the second is warm
        started = now()
        for batch, labels in loader:
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(batch.to(device)), labels.to(device)).backward()
            optimiser.step()
    return now() - started


def our_epochs(method, images, name, device, **options):
    """The seconds of each stage's second epoch, and the part of them spent on augmentation."""
    spent = []
    depth = 0
    run_stage = Trainer._run_stage
    by_stage = {}

    def timed(function):
        def call(*args, **kwargs):
            nonlocal depth
            depth += 1
            started = now()
            result = function(*args, **kwargs)
            depth -= 1
            if depth == 0:  # an inner call is part of the outer one's time
                spent.append(now() - started)
            return result

        return call

    def stage(self, index, done, after_epoch, bar):
        def note(row):
            by_stage[row["stage"]] = row["seconds"], sum(spent) / row["seconds"]
            spent.clear()

        run_stage(self, index, done, note, bar)

    outliers = replace(images, source="outliers") if find_method(method).needs_outliers else None
    if "head_epochs" in find_method(method).__dataclass_fields__:
        options["head_epochs"] = 2
    with ExitStack() as stack:
        stack.enter_context(patch.object(Trainer, "_run_stage", stage))
        for owner, attribute in AUGMENTATION:
            stack.enter_context(patch.object(owner, attribute, timed(getattr(owner, attribute))))
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        interact_ood.train(
            method, name, images, folder, outliers=outliers, epochs=2, device=device, progress=False, **options
        )
    return by_stage


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="resnet8")
    parser.add_argument("--images", type=int, default=3840)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=3, help="Of the comparison with a DataLoader.")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--out", type=Path, help="It is written after every method.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        pixels = np.random.default_rng(0).integers(0, 256, (arguments.images, 32, 32, 3), dtype=np.uint8)
        np.savez(Path(folder, "noise.npz"), images=pixels, labels=np.arange(len(pixels)) % 10)
        images = interact_ood.load_dataset(Path(folder, "noise.npz"))
    common = images, arguments.model, arguments.device

    rounds = []
    for _ in range(arguments.rounds):
        seconds, _ = our_epochs("ce", *common)["training"]
        rounds.append((seconds, loader_epoch(*common, workers=0), loader_epoch(*common, workers=2)))
    ours, *loaders = (median(column) for column in zip(*rounds, strict=True))
    print(f"ce: {ours:.2f} s; DataLoader with 0 and 2 workers: {loaders[0]:.2f}, {loaders[1]:.2f} s")
    print(f"speed-up: {min(loaders) / ours:.2f}x\n")
    print("| method | stage | s per 50,000 images | augmentation |\n|---|---|---|---|")
    limit = min(len(images), 1024) if arguments.device == "cpu" else len(images)
    results = {"model": arguments.model, "images": len(images), "ce": ours, "data_loader": min(loaders), "methods": []}
    for method in arguments.methods:
        for stage, (seconds, share) in our_epochs(method, *common, limit=limit).items():
            epoch = seconds * 50_000 / limit
            results["methods"].append({"method": method, "stage": stage, "per_50000": epoch, "augmentation": share})
            print(f"| `{method}` | {stage} | {epoch:.3g} | {share:.1%} |", flush=True)
        if arguments.out:
            arguments.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
