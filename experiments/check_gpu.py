"""Run the CUDA tests and the benchmarks of the engine, kNN, reading and training, and write one file to send us.

    python experiments/check_gpu.py [--out gpu-report.json] [--small]

It needs no data and no connection. Each of its four parts is stopped after its share of ten minutes, and keeps what
it has measured by then. The file names your hardware and library versions, and holds the last lines of each part's
output, in which paths may appear.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch

ROOT = Path(__file__).resolve().parents[1]
SECONDS = {"tests": 180, "engine": 180, "features": 80, "training": 150}
ENGINE_ROWS = "cifar-resnet18 wrn40-2 densenet100 imagenet-resnet18 cifar-resnet34 mobilenet-v2 64-patches 16-players"
METHODS = "ce spectral-unlabeled spectral-labeled oe csi dal logitnorm t2fnorm high-order low-order"


def commands(small):
    tests = "-m pytest -q --tb=short -n0 -p no:cacheprovider tests/cuda"
    engine = "experiments/benchmark_engine.py"
    features = "experiments/benchmark_features.py --no-release --rows knn"
    training = "experiments/benchmark_training.py"
    if small:
        return {
            "tests": f"{tests}/test_pretence.py",
            "engine": f"{engine} cifar-resnet20 --repeats 1",
            "features": f"{features} --bank 1000",
            "training": f"{training} --images 16 --rounds 1 --methods ce spectral-unlabeled spectral-labeled",
        }
    return {
        "tests": tests,
        "engine": f"{engine} {ENGINE_ROWS} --repeats 3 --device cuda",
        "features": f"{features} jpeg image-folder --device cuda",
        "training": f"{training} --model resnet18 --images 5120 --rounds 1 --device cuda --methods {METHODS}",
    }


def run_part(name, command, folder):
    out = Path(folder, f"{name}.json")
    log = Path(folder, f"{name}.log")
    arguments = [sys.executable, *command.split()]
    if name != "tests":
        arguments += ["--out", out]
    started = time.perf_counter()
    with log.open("w") as stream:
        process = psutil.Popen(arguments, cwd=ROOT, stdout=stream, stderr=subprocess.STDOUT)
        try:
            outcome = "failed" if process.wait(SECONDS[name]) else "passed"
        except psutil.TimeoutExpired:
            outcome = "out of time"
            for member in (*process.children(recursive=True), process):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
    return {
        "outcome": outcome,
        "seconds": round(time.perf_counter() - started, 1),
        "command": command,
        "results": json.loads(out.read_text()) if out.exists() else None,
        "output": log.read_text(errors="replace").splitlines()[-150:],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("gpu-report.json"))
    parser.add_argument("--small", action="store_true", help="A little of each part, on the CPU, to try this script.")
    arguments = parser.parse_args()
    if not (arguments.small or torch.cuda.is_available()):
        parser.error("torch finds no GPU. To try this script on the CPU, use --small.")
    os.environ["HF_HUB_OFFLINE"] = "1"
    report = {"device": "cpu" if arguments.small else torch.cuda.get_device_name(), "torch": torch.__version__}
    arguments.out.write_text("{}\n")  # so that a path that cannot be written is found at once
    parts = commands(arguments.small)
    with tempfile.TemporaryDirectory() as folder:
        for name, command in parts.items():
            print(f"{name}, at most {SECONDS[name]} s ... ", end="", flush=True)
            report[name] = run_part(name, command, folder)
            print(f"{report[name]['outcome']} after {report[name]['seconds']:.0f} s")
            arguments.out.write_text(json.dumps(report, indent=1) + "\n")
    print(f"Wrote {arguments.out}")
    return any(report[name]["outcome"] == "failed" for name in parts)


if __name__ == "__main__":
    sys.exit(main())
