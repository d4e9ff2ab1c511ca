"""Time `interact-ood check` on one photo against importing torch and torchvision, and measure its memory on many.

    python experiments/benchmark_check.py [--repeats 7] [--images 100000] [--out TABLE.md]

The time is that of a whole process, with an ImageNet ResNet-18 and kNN. Its weights are random, which costs the same.
The memory is the peak of a process that checks one folder of 32 px images with a shipped ResNet-8.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image

from interact_ood.support.progress import progress_bar

COMMAND = [sys.executable, "-m", "interact_ood_cli"]
IMPORTS = [sys.executable, "-c", "import torch, torchvision"]
FEW_IMAGES = 1000
LINKS_TO_A_FILE = 1000  # file systems limit them


def measured(command):
    """Run a command, and return its seconds and its peak memory in MiB."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 3):
        raise subprocess.CalledProcessError(process.returncode, command)
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def made_up_folder(folder, count, distinct):
    folder.mkdir()
    random = np.random.default_rng(0)
    for number in range(count):
        file = folder / f"{number}.jpg"
        if number < distinct:
            Image.fromarray(random.integers(0, 256, (8, 8, 3), dtype=np.uint8)).resize((32, 32)).save(file)
        else:
            file.hardlink_to(folder / f"{number % distinct}.jpg")
    return folder


def fitted(out, images, *model):
    measured([*COMMAND, "fit", *model, "--device", "cpu", "--dataset", images, "--out", out])
    return [*COMMAND, "check", "--device", "cpu", out]


def time_row(check, repeats):
    photo = Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")
    # The two take turns, so that a change in the machine's load falls on both.
    pairs = [(measured([*check, photo])[0], measured(IMPORTS)[0]) for _ in progress_bar("Timing", range(repeats))]
    checking, importing = map(statistics.median, zip(*pairs, strict=True))
    return (
        f"| time, the median of {repeats} | one photo: {checking:.1f} s | importing torch and torchvision: "
        f"{importing:.1f} s | {checking / importing:.2f} |"
    )


def memory_row(check, folder, count):
    peaks = []
    for name, size in (("many", count), ("few", FEW_IMAGES)):
        images = made_up_folder(folder / name, size, max(FEW_IMAGES, size // LINKS_TO_A_FILE))
        peaks.append(measured([*check, images])[1])
    many, few = peaks
    return (
        f"| peak memory | {count:,} images: {many:.0f} MiB | {FEW_IMAGES:,} images: {few:.0f} MiB | {many / few:.2f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["INTERACT_OOD_CACHE"] = str(folder / "cache")
        clean = made_up_folder(folder / "clean", 40, 40)
        large = fitted(folder / "large", clean, "--model", "resnet18", "--untrained", "--input-size", "224")
        small = fitted(folder / "small", clean, "--model", "zoo:ce")
        rows = [time_row(large, options.repeats), memory_row(small, folder, options.images)]
    table = "\n".join(["| | `check` | against | ratio |", "|---|---|---|---|", *rows]) + "\n"
    print(table)
    if options.out:
        options.out.write_text(table, encoding="utf-8")


if __name__ == "__main__":
    main()
