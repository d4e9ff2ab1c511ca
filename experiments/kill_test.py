"""Kill attribute and train at random moments, and check that nothing finished is lost.

    python experiments/kill_test.py [--kills 200] [--out FILE.json]

Each command is stopped by SIGKILL, by Ctrl-C, or by a write that finds no room, again and again until it is through.
After every stop, all that it had finished must be readable and right, and its end result must equal an unbroken run's.
Children are forked, so that they spend their lives on the work and not on importing torch.
"""

import argparse
import io
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import torch
from click.testing import CliRunner
from interact_ood_cli import main as command_line
from safetensors.numpy import load_file
from tqdm import tqdm

import interact_ood
from interact_ood.models.trained import read_description
from interact_ood.store import RunWriter
from interact_ood.training.record import TrainingRecord

MODEL = """
from torch import nn
def tiny():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0.1), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 4))
"""
COMMON = ["--model", "tiny.py:tiny", "--dataset", "set.npz", "--device", "cpu"]
EXIT_CODES = {"SIGKILL": (0, -9), "SIGINT": (0, 130), "no room": (0, 1), None: (0,)}
STOPS = ("SIGKILL", "SIGINT", "SIGKILL", "SIGINT", "no room")


class Attribute:
    arguments = ("attribute", *COMMON, "--players", "5", "--out", "out/run.h5")
    finisher = (RunWriter, "add")
    steps = 20

    @staticmethod
    def read():
        """The number of finished steps, and what they have produced."""
        if not [*Path("out").glob("run.h5"), *Path("out").glob("run.h5.parts/0*.h5")]:
            return 0, {}
        blocks = list(interact_ood.open_run("out/run.h5").blocks())
        columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0] if name != "seconds"}
        return len(columns["key"]), columns

    @staticmethod
    def compare(count, stored, expected):
        for name, column in stored.items():
            np.testing.assert_array_equal(column, expected[name][:count], name)


class Train:
    arguments = ("train", "--method", "ce", *COMMON, "--epochs", "20", "--batch-size", "5", "--out", "out")
    finisher = (TrainingRecord, "add_epoch")
    steps = 20

    @staticmethod
    def read():
        if not (path := Path("out/model.safetensors")).exists():
            return 0, {}
        losses = np.array([row["loss"] for row in read_description(path)["log"]])
        return len(losses), load_file(path) | {"losses": losses}

    @classmethod
    def compare(cls, count, stored, expected):
        for name, values in stored.items():
            if name == "losses":
                np.testing.assert_array_equal(values, expected[name][:count])
            elif count == cls.steps:
                np.testing.assert_array_equal(values, expected[name])


def child(job, pipe, file_limit):
    """Writes a dot to the pipe for each finished step, and then the end of what the command printed."""
    owner, name = job.finisher
    finish = getattr(owner, name)
    code = 99
    setattr(owner, name, lambda *args: (finish(*args), os.write(pipe, b".")))
    resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    sys.stdout = sys.stderr = printed = io.StringIO()
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        command_line(job.arguments)
    except SystemExit as end:
        code = end.code
    except Exception:
        traceback.print_exc()
    os.write(pipe, b"\n" + printed.getvalue().encode()[-3000:])
    os._exit(code)


def run_once(job, stop=None, delay=0, file_limit=resource.RLIM_INFINITY):
    """The exit code, and how many steps the command finished."""
    reading, writing = os.pipe()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    if (pid := os.fork()) == 0:
        try:
            child(job, writing, file_limit)
        finally:
            os._exit(130)  # Ctrl-C came before or after the command
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    os.close(writing)
    if stop in ("SIGKILL", "SIGINT"):
        time.sleep(delay)
        os.kill(pid, getattr(signal, stop))
    with os.fdopen(reading, errors="replace") as pipe:
        dots, _, printed = pipe.read().partition("\n")
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    code = 130 if printed.strip() == "Aborted!" else code  # click's own answer to Ctrl-C, before the command starts
    assert code in EXIT_CODES[stop], f"After {stop} the command exited with {code}:\n{printed}"
    assert code != 1 or "File too large" in printed, printed
    return code, len(dots)


def torture(job, kills, rng):
    CliRunner().invoke(command_line, job.arguments, catch_exceptions=False)  # the unbroken run; it also loads all code
    _, expected = job.read()
    largest = max(path.stat().st_size for path in Path("out").glob("*.[hs]*"))
    shutil.rmtree("out")
    started = time.perf_counter()
    assert run_once(job)[0] == 0
    seconds = time.perf_counter() - started
    counts = Counter()
    with tqdm(desc=job.arguments[0], total=kills, unit=" kills") as bar:
        while counts["SIGKILL"] + counts["SIGINT"] < kills:
            shutil.rmtree("out")
            done = 0
            code = None
            while code != 0:
                stop = rng.choice(STOPS) if done < job.steps or rng.random() < 0.5 else None
                if stop == "no room":
                    code, finished = run_once(job, stop, file_limit=int(largest * rng.random() ** 2))
                else:
                    # Mostly early, because the later half of a run draws its figure.
                    code, finished = run_once(job, stop, seconds * rng.random() ** 3)
                count, stored = job.read()
                assert count >= done + finished, f"{done + finished} steps had finished, and {count} are readable"
                job.compare(count, stored, expected)
                counts[stop] += code != 0
                bar.update(code != 0 and stop != "no room")
                done = count
            assert done == job.steps
            counts["finished runs"] += 1
    return {name: count for name, count in counts.items() if name}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200, help="For each command, not counting writes without room.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    tqdm.monitor_interval = 0
    tqdm.set_lock(threading.RLock())  # its own lock is shared by forks, so a child killed in a bar would block the rest
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("tiny.py").write_text(MODEL)
        pixels = np.random.default_rng(0).integers(0, 256, (Attribute.steps, 16, 16, 3), dtype="u1")
        np.savez("set.npz", images=pixels, labels=np.arange(len(pixels)) % 4)
        results = {}
        for job in (Attribute, Train):
            with suppress(FileNotFoundError):
                shutil.rmtree("out")
            results[job.arguments[0]] = torture(job, arguments.kills, random.Random(arguments.seed))
    print(json.dumps(results))
    if arguments.out:
        arguments.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
