"""Time `interact-ood compare` on ten runs of 1,000 images each, at n = 12 with 10 classes.

    python experiments/benchmark_compare.py

The runs are one real image's record, repeated with noise on its logits: 2 GiB in a temporary folder.
"""

import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import interact_ood
from interact_ood.attribution.records import to_columns
from interact_ood.games.rewards import reward_values
from interact_ood.store.file_writing import write_run_file

RUNS = 10
IMAGES = 1000


def write_runs(folder):
    model = interact_ood.load_model("resnet8", untrained=True, device="cpu")
    template = interact_ood.attribute(model, interact_ood.load_images(), folder / "template.h5", progress=False)
    record = next(template.records())
    rng = np.random.default_rng(0)

    def row(index):
        logits = record.explanation.logits + rng.standard_normal((4096, 10), dtype=np.float32)
        values = reward_values(logits, "log-odds", record.explanation.target)
        explanation = replace(record.explanation, logits=logits, values=values)
        return to_columns(replace(record, key=str(index), explanation=explanation))

    for run in range(RUNS):
        print(f"Writing run {run + 1} of {RUNS}", file=sys.stderr)
        write_run_file(folder / f"run{run}.h5", template.header, IMAGES, map(row, range(IMAGES)))


def main():
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, get_context("spawn")) as writer:
        # In another process, still alive below, so that torch's memory is not counted.
        writer.submit(write_runs, Path(name)).result()
        command = [sys.executable, "-m", "interact_ood_cli", "compare", *sorted(Path(name).glob("run*.h5"))]
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(f"{seconds:.1f} s, {peak / 2**20:.0f} MiB")


if __name__ == "__main__":
    main()
