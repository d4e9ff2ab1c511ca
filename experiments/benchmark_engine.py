"""Time one image at n = 12: interact_ood.explain, a plain loop, and shapiq's ExactComputer.

    python experiments/benchmark_engine.py [NETWORK ...] [--out FILE.json]

Each network gets one fresh process, in which all three run. Ours includes tracing, planning and the checks, with
fresh players each time. Weights are random, which changes no timing. Use an otherwise idle machine.
"""

import argparse
import json
import multiprocessing
import os
import platform
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from statistics import median

import numpy as np
import torch

import interact_ood

NETWORKS = {
    "cifar-resnet18": ("resnet18", 32),
    "imagenet-resnet18": ("resnet18", 224),
    "cifar-resnet20": ("resnet20", 32),
    "cifar-resnet34": ("resnet34", 32),
    "wrn40-2": ("wrn40-2", 32),
}
PLAYERS, SAMPLE, REPEATS = 12, 256, 5


def timed(function, *args, **kwargs):
    started = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - started, result


def plain_loop(model, image, players, coalitions, batch_size):
    """The log-odds of class 0 for boolean (m, n) coalitions, as anyone would compute them."""
    present = torch.from_numpy(np.c_[coalitions, np.ones(len(coalitions), dtype=bool)])  # the last is the background
    index, values = torch.from_numpy(players).long(), []
    with torch.inference_mode():
        for batch in present.split(batch_size):
            logits = model(image * batch[:, None, index]).cpu().double()
            values.append(logits[:, 0] - logits[:, 1:].logsumexp(dim=1))
    return torch.cat(values).numpy()


def measure(network):
    name, size = NETWORKS[network]
    model = interact_ood.load_model(name, untrained=True, input_size=size, device="cpu")
    image = torch.randn(3, size, size, generator=torch.Generator().manual_seed(0))

    def ours(seed):
        players = interact_ood.Grid(count=PLAYERS, seed=seed)
        seconds, result = timed(interact_ood.explain, model, image, players=players, target=0, baseline=0.0)
        print(f"{network}: ours {seconds:.2f} s on the {result.engine} engine", file=sys.stderr)
        return seconds, result

    runs = [ours(seed) for seed in range(REPEATS)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    result = runs[0][1]
    coalitions = (np.arange(2**PLAYERS)[:, None] >> np.arange(PLAYERS) & 1).astype(bool)

    def loop(batch_size):
        seconds, _ = timed(plain_loop, model, image, result.players, coalitions[:SAMPLE], batch_size)
        return seconds * 2**PLAYERS / SAMPLE

    by_batch = {2**power: min(loop(2**power) for _ in range(2)) for power in range(8 if size == 32 else 6)}
    best = min(by_batch, key=by_batch.get)
    loop_seconds = median(loop(best) for _ in range(REPEATS))
    print(f"{network}: loop {loop_seconds:.1f} s at batch {best}", file=sys.stderr)

    import shapiq  # only now, so that its memory is not counted as ours

    # shapiq hands the game all coalitions at once, so its best batch size is the loop's.
    computer = shapiq.ExactComputer(
        game=lambda rows: plain_loop(model, image, result.players, rows, best), n_players=PLAYERS
    )
    shapiq_seconds, theirs = timed(computer, "Moebius", PLAYERS)
    dividends = np.array([theirs[tuple(np.flatnonzero(row).tolist())] for row in coalitions])
    seconds = [run[0] for run in runs]
    return {
        "ours_seconds": seconds,
        "loop_seconds": loop_seconds,
        "loop_seconds_by_batch": by_batch,
        "shapiq_seconds": shapiq_seconds,
        "speed_up": min(loop_seconds, shapiq_seconds) / median(seconds),
        "peak_gib": peak / 2**30,
        "largest_dividend_difference": np.abs(dividends - result.dividends).max(),
    }


def hardware():
    libraries = {library: version(library) for library in ("torch", "shapiq")}
    cpu = f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}"
    return {"cpu": cpu, "cores": os.cpu_count(), "threads": torch.get_num_threads(), **libraries}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help=f"{', '.join(NETWORKS)}; by default all")
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    if set(arguments.networks) - set(NETWORKS):
        parser.error(f"choose from {', '.join(NETWORKS)}")
    results = {}
    print("| network | ours, s | plain loop, s | shapiq, s | speed-up | peak memory, GiB |\n|---|---|---|---|---|---|")
    for network in arguments.networks or NETWORKS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            row = results[network] = fresh.submit(measure, network).result()
        times = f"{median(row['ours_seconds']):.1f} | {row['loop_seconds']:.1f} | {row['shapiq_seconds']:.1f}"
        print(f"| {network} | {times} | {row['speed_up']:.1f}x | {row['peak_gib']:.1f} |", flush=True)
    if arguments.out:
        arguments.out.write_text(json.dumps({"hardware": hardware(), "networks": results}, indent=1) + "\n")


if __name__ == "__main__":
    main()
