"""Do 10,000 images cost ten times what 1,000 do, in the same memory?

    python experiments/benchmark_scaling.py [--out FILE.json]

The model is tiny and has 5 players, so that the store's own costs show. Every phase gets a fresh process.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import interact_ood

SIZES = (1000, 10000)


def attribute(folder, **options):
    from torch import manual_seed, nn

    manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 16), nn.ReLU(), nn.Linear(16, 10))
    model = interact_ood.load_model(network, input_size=8, mean=[0.5] * 3, std=[0.25] * 3)
    images = interact_ood.load_dataset(folder / "set.npy")
    players = interact_ood.Grid(count=5)
    function = interact_ood.attribute  # imported outside the timing
    return lambda: function(model, images, folder / "run.h5", players=players, progress=False, **options)


def analyse(folder):
    function = interact_ood.compare
    return lambda: function({"first": folder / "run.h5", "second": folder / "run.h5"})


PHASES = {
    "write half, as a shard": lambda folder: attribute(folder, shard=(0, 2)),
    "resume, write the rest and merge": attribute,
    "repeat, with all stored": attribute,
    "compare": analyse,
}


def measure(phase, folder):
    work = PHASES[phase](folder)
    started = time.perf_counter()
    work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": time.perf_counter() - started, "peak_mib": peak / 2**20}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    results = {}
    print("| phase | 1,000 images, s | 10,000, s | ratio | peak MiB | |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        for size in SIZES:
            Path(root, str(size)).mkdir()
            np.save(f"{root}/{size}/set.npy", np.random.default_rng(0).integers(0, 256, (size, 8, 8, 3), dtype="u1"))
        for phase in PHASES:
            for size in SIZES:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                    results.setdefault(phase, {})[size] = fresh.submit(measure, phase, Path(root, str(size))).result()
            few, many = results[phase].values()
            times = f"{few['seconds']:.2f} | {many['seconds']:.2f} | {many['seconds'] / few['seconds']:.1f}"
            print(f"| {phase} | {times} | {few['peak_mib']:.0f} | {many['peak_mib']:.0f} |", flush=True)
    if arguments.out:
        arguments.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
