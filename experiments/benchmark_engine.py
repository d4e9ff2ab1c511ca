"""Time interact_ood against a plain loop at its best batch size, and against shapiq's ExactComputer.

    python experiments/benchmark_engine.py [ROW ...] [--out FILE.json] [--device cuda] [--avx2] [--repeats 5]

Each row gets a fresh process, in which ours and the loop take turns. Ours includes recording, planning and the checks,
with fresh players each time. Weights are random, which changes no timing. Use an idle machine.
"""

import argparse
import json
import multiprocessing
import os
import platform
import resource
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
from numba.core import event

import interact_ood
from interact_ood import Game, Grid
from interact_ood.engine import check, fast
from interact_ood.engine.running import executors
from interact_ood.engine.tables import workspace
from interact_ood.support.evaluation_mode import Evaluation
from interact_ood.support.model_outputs import logits_of


class Row(NamedTuple):
    """One line of the benchmark."""

    model: str
    size: int
    players: int = 12
    job: str = "exact"  # or a "run" of such games, a "list" of coalitions, or a "set" of images to evaluate
    keep: float = 0.5  # the share of players that a listed coalition has


ROWS = {
    "cifar-resnet18": Row("resnet18", 32),
    "cifar-resnet34": Row("resnet34", 32),
    "wrn40-2": Row("wrn40-2", 32),
    "cifar-resnet20": Row("resnet20", 32),
    "densenet100": Row("densenet100", 32),
    "imagenet-resnet18": Row("resnet18", 224),
    "transformers-resnet18": Row("transformers", 224),
    "imagenet-resnet50": Row("resnet50", 224),
    "mobilenet-v2": Row("mobilenet_v2", 224),
    "efficientnet-b0": Row("efficientnet_b0", 224),
    "efficientnet-b0-9-players": Row("efficientnet_b0", 224, 9),
    "convnext-t-8-players": Row("convnext_tiny", 224, 8),
    "regnet-y-400mf-8-players": Row("regnet_y_400mf", 224, 8),
    "shufflenet-v2-8-players": Row("shufflenet_v2_x1_0", 224, 8),
    "swin-t-8-players": Row("swin_t", 224, 8),
    "vit-b-32-8-players": Row("vit_b_32", 224, 8),
    "tiny-vit": Row("vit", 32),
    "64-patches": Row("resnet18", 32, 64, "list"),
    "64-patches-keep-0.9": Row("resnet18", 32, 64, "list", 0.9),
    "64-patches-densenet100": Row("densenet100", 32, 64, "list"),
    "49-patches-keep-0.9-imagenet": Row("resnet18", 224, 49, "list", 0.9),
    "evaluate": Row("resnet18", 32, 64, "set"),
    "4-players": Row("resnet18", 32, 4),
    "4-players-in-a-run": Row("resnet18", 32, 4, "run"),
    "16-players": Row("resnet18", 32, 16),
}
LISTED_COALITIONS = 1024
SET_IMAGES = 4096
RUN_IMAGES = 64
# The functions whose time counts for each phase, as (owner, name).
PHASES = {
    "set_up": [
        (fast, "Program"),
        (executors, "make_plan"),
        (executors, "make_batch_plan"),
        (executors, "Executor"),
        (executors, "SampleExecutor"),
    ],
    "check": [(check.Check, "__init__")],
    "kernels": [(workspace.Workspace, "in_parallel")],
}


def timed(function, *args, **kwargs):
    """Return a call's seconds and result. All that is timed ends by bringing that to the host, so waits for a GPU."""
    started = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - started, result


def untrained_network(name, size):
    if name == "vit":
        from torchvision.models.vision_transformer import VisionTransformer

        return VisionTransformer(size, 4, num_layers=4, num_heads=3, hidden_dim=96, mlp_dim=384, num_classes=10)
    if name == "transformers":
        import transformers

        sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
        return transformers.ResNetForImageClassification(transformers.ResNetConfig(layer_type="basic", **sizes))
    return interact_ood.load_model(name, untrained=True, input_size=size, device="cpu")


def build(name, size, device):
    """Return a network with random weights, whose BatchNorm statistics fit its activations."""
    torch.manual_seed(0)
    model = untrained_network(name, size)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):  # activations that died out would be slow subnormal numbers
            layer.momentum = None
        elif isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            torch.nn.init.normal_(layer.weight)
    with torch.no_grad():
        model.train()(torch.randn(4, 3, size, size))
    return model.eval().to(device)


def players_of(row, seed=0):
    if row.job in ("list", "set"):
        return Grid(int(row.players**0.5), "all")
    return Grid(count=row.players, seed=seed)


def plain_loop(model, image, players, coalitions, batch_size):
    """Return the log-odds of class 0 for boolean (m, n) coalitions, as anyone would compute them, in true float32."""
    background = np.ones(len(coalitions), dtype=bool)
    present = torch.from_numpy(np.c_[coalitions, background]).to(image.device)
    player_of_pixel = torch.from_numpy(players).long().to(image.device)
    values = []
    with Evaluation(torch.nn.Identity(), image.device), torch.inference_mode():
        for batch in present.split(batch_size):
            logits = logits_of(model(image * batch[:, None, player_of_pixel]), len(batch)).double()
            values.append(logits[:, 0] - logits[:, 1:].logsumexp(dim=1))
    return torch.cat(values).cpu().numpy()


class Loop:
    """The plain loop for one row, at the batch size that proves quickest."""

    def __init__(self, model, image, row):
        self.row = row
        self.run = partial(plain_loop, model, image, players_of(row).player_map(*image.shape[1:]))
        is_small = row.size == 32
        scale = 16 if image.is_cuda else 1
        self.n_timed = scale * (256 if is_small else 64)
        candidates = (8, 16, 32, 64, 128) if is_small else (1, 2, 4, 8, 16)
        sizes = sorted({min(scale * size, 2**row.players) for size in candidates})
        rounds = [[self.seconds_each(size, sizes[-1]) for size in sizes] for _ in range(3)]
        self.batch_size = sizes[np.min(rounds, axis=0).argmin()]

    def seconds_each(self, batch_size=None, count=None):
        """Return the seconds for one coalition, going by `count` of them."""
        coalitions = np.random.default_rng(0).random((count or self.n_timed, self.row.players)) < self.row.keep
        seconds, _ = timed(self.run, coalitions, batch_size or self.batch_size)
        return seconds / len(coalitions)

    def by_shapiq(self):
        """Return the seconds of the loop within shapiq, those of shapiq with it, and shapiq's dividends."""
        import shapiq

        n_players = self.row.players
        loop_seconds = []

        def game(coalitions):
            seconds, values = timed(self.run, coalitions, self.batch_size)
            loop_seconds.append(seconds)
            return values

        seconds, interactions = timed(shapiq.ExactComputer(game=game, n_players=n_players), "Moebius", n_players)
        dividends = []
        for coalition in range(2**n_players):
            members = tuple(player for player in range(n_players) if coalition >> player & 1)
            dividends.append(interactions[members])
        return sum(loop_seconds), seconds, np.array(dividends)


def profiled(work):
    """Return the seconds of one call, in all and by phase, with the multiply-adds of its plan; and its result."""
    spent = Counter()
    open_phases = []

    def watch(owner, name, phase):
        original = getattr(owner, name)

        def watched(*args):
            open_phases.append(phase)
            seconds, result = timed(original, *args)
            open_phases.pop()
            spent[phase] += 0 if open_phases else seconds  # time within another phase counts for that one
            spent["multiplies"] += args[1].multiplies if name.endswith("Executor") else 0
            return result

        return patch.object(owner, name, watched)

    with ExitStack() as stack:
        for phase, functions in PHASES.items():
            for owner, name in functions:
                stack.enter_context(watch(owner, name, phase))
        spent["ours"], result = timed(work)
    return dict(spent), result


def n_passes(row):
    """Return the forward passes that the plain loop needs for a row's job."""
    if row.job == "list":
        return LISTED_COALITIONS
    if row.job == "set":
        return SET_IMAGES
    n_games = RUN_IMAGES if row.job == "run" else 1
    return n_games * 2**row.players


def ours(model, image, row, seed, engine="auto"):
    """Do a row's job with interact_ood, and return what `profiled` does."""
    options = {"players": players_of(row, seed), "engine": engine}
    random = np.random.default_rng(seed)
    if row.job == "exact":
        return profiled(lambda: interact_ood.explain(model, image, target=0, baseline=0.0, **options))
    if row.job == "list":
        coalitions = random.random((LISTED_COALITIONS, row.players)) < row.keep
        return profiled(lambda: Game(model, image, target=0, baseline=0.0, **options)(coalitions))
    n_images = SET_IMAGES if row.job == "set" else RUN_IMAGES
    pixels = random.integers(0, 256, (n_images, 32, 32, 3), dtype="u1")
    if row.job == "set":
        return profiled(lambda: interact_ood.evaluate(model, pixels, score="energy", progress=False))
    with tempfile.TemporaryDirectory() as folder:
        return profiled(lambda: interact_ood.attribute(model, pixels, folder, progress=False, **options))


def warm_up(device):
    """Load or compile the kernels."""
    model = build("resnet8", 32, device)
    image = torch.zeros(3, 32, 32)
    interact_ood.explain(model, image, players=9, engine="fast")
    interact_ood.explain(model, image, players="all", budget=256, engine="fast" if device == "cpu" else "dense")


def first_use():
    """Return the seconds spent on compiling. The cache must be empty."""
    seconds = []
    with event.install_timer("numba:compile", seconds.append):
        warm_up("cpu")
    return sum(seconds)


def peak_gib():
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes / 2**30


def forced_fast(model, image, row):
    """Time what a GPU's race chooses between: the fast engine on new players, and on the same again."""
    ours(model, image, row, 0, "fast")
    game = Game(model, image, players=players_of(row, 1), engine="fast")
    first, _ = timed(game.explain)
    again, _ = timed(game.explain)
    return {"fast": first, "fast_again": again}


def against_12_players(model, image, row):
    """Measure a game that is too large for the loop, between two games of 12 players."""
    before, _ = ours(model, image, row._replace(players=12), 0)
    large, _ = ours(model, image, row, 0)
    after, _ = ours(model, image, row._replace(players=12), 0)
    ratio = 2 * large["ours"] / (before["ours"] + after["ours"])
    return large | {"times_12_players": ratio, "peak_gib": peak_gib()}


def against_the_loop(name, model, image, n_repeats):
    """Measure ours and the loop in turns, and return the medians with each repeat."""
    row = ROWS[name]
    results = {}
    repeats = []
    loop = None
    for seed in range(n_repeats):
        loop_timings = [loop.seconds_each()] if loop else []
        spent, explanation = ours(model, image, row, seed)
        print(f"{name}: {spent['ours']:.2f} s", file=sys.stderr)
        if loop is None:  # it is made late, so that its memory is not counted as ours
            results["peak_gib"] = peak_gib()
            loop = Loop(model, image, row)
        loop_timings.append(loop.seconds_each())
        loop_seconds = n_passes(row) * np.mean(loop_timings)
        repeats.append(spent | {"loop": loop_seconds, "speed_up": loop_seconds / spent["ours"]})
        if seed == 0 and name == "cifar-resnet18":  # the scaling and our values, checked once in full
            results["full_loop"], results["full_shapiq"], dividends = loop.by_shapiq()
            results["largest_dividend_difference"] = np.abs(dividends - explanation.dividends).max()
    for key in repeats[0]:
        results[key] = median(repeat.get(key, 0) for repeat in repeats)
    return results | {"batch_size": loop.batch_size, "repeats": repeats}


def measure(name, device, n_repeats):
    row = ROWS[name]
    model = build(row.model, row.size, device)
    image = torch.randn(3, row.size, row.size, generator=torch.Generator().manual_seed(0)).to(device)
    warm_up(device)
    if row.job == "exact" and row.players > 12:
        return against_12_players(model, image, row)
    results = against_the_loop(name, model, image, n_repeats)
    if row.job == "exact" and device != "cpu":
        results |= forced_fast(model, image, row)
    return results


def table_line(name, results):
    """Return one row's results as a line of a Markdown table."""
    cells = [name, f"{results['ours']:.3g}"]
    if "loop" in results:
        ratios = [repeat["speed_up"] for repeat in results["repeats"]]
        cells.append(f"{results['loop']:.3g}")
        cells.append(f"{results['speed_up']:.2f}x ({min(ratios):.2f} to {max(ratios):.2f})")
    else:
        cells.append("")
        cells.append(f"{results['times_12_players']:.1f} times n = 12")
    cells.append(f"{results['peak_gib']:.1f}")
    cells.append(f"{results['multiplies'] / results['kernels'] / 1e9:.0f}" if results.get("kernels") else "")
    shares = [results.get(phase, 0) / results["ours"] for phase in ("kernels", "set_up", "check")]
    rest = max(0, 1 - sum(shares))
    cells += [f"{share:.0%}" for share in (*shares, rest)]
    return f"| {' | '.join(cells)} |"


def hardware(device):
    description = {
        "cpu": f"{platform.machine()}, {get_host_cpu_name()}, {torch.backends.cpu.get_cpu_capability()}",
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
    }
    if device != "cpu":
        description |= {"gpu": torch.cuda.get_device_name(device), "cuda": torch.version.cuda}
    return description | {library: version(library) for library in ("torch", "numba", "shapiq")}


def keep_to_avx2():
    """Keep torch, its libraries and our kernels to AVX2, in the processes that are started after this."""
    wider = ("avx512", "avx10", "amx", "evex")
    flags = []
    for name, is_present in get_host_cpu_features().items():
        sign = "+" if is_present and not name.startswith(wider) else "-"
        flags.append(sign + name)
    os.environ.update(
        NUMBA_CPU_FEATURES=",".join(flags),
        NUMBA_CPU_NAME="x86-64-v3",
        ATEN_CPU_CAPABILITY="avx2",
        ONEDNN_MAX_CPU_ISA="AVX2",
        MKL_ENABLE_INSTRUCTIONS="AVX2",
    )


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; by default all, and the first use")
    parser.add_argument("--out", type=Path, help="It is written after every row.")
    parser.add_argument("--resume", action="store_true", help="Keep the rows that --out holds from this hardware.")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--avx2", action="store_true", help="Use no wider instructions, on a processor that has them.")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if set(arguments.rows) - set(ROWS):
        parser.error(f"choose from {', '.join(ROWS)}")
    if arguments.avx2:
        keep_to_avx2()
    results = {"hardware": in_fresh_process(hardware, arguments.device), "rows": {}}
    if arguments.resume and arguments.out and arguments.out.exists():
        stored = json.loads(arguments.out.read_text())
        if stored["hardware"] != results["hardware"]:
            parser.error(f"{arguments.out} was measured on {stored['hardware']}, and this is {results['hardware']}")
        results = stored
    if not arguments.rows and "compiling" not in results:
        with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
            results["compiling"] = in_fresh_process(first_use)
        print(f"Compiling on first use: {results['compiling']:.1f} s\n")
    print("| row | ours, s | loop, s | speed-up | peak GiB | G/s | kernels | set-up | check | rest |")
    print("|---" * 10 + "|")
    for name in arguments.rows or ROWS:
        if name not in results["rows"]:
            results["rows"][name] = in_fresh_process(measure, name, arguments.device, arguments.repeats)
        print(table_line(name, results["rows"][name]), flush=True)
        if arguments.out:
            arguments.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
