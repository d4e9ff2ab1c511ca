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
from interact_ood.engine import check, executors, fast, workspace
from interact_ood.support.guard import Evaluation, logits_of


class Row(NamedTuple):
    model: str
    size: int
    players: int = 12
    job: str = "exact"  # or a run of such games, a list of coalitions, or a set of images to evaluate
    keep: float = 0.5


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
LISTED, SET_IMAGES, RUN_IMAGES = 1024, 4096, 64
PHASES = {
    "set_up": [
        (fast, "Program"),
        *((executors, name) for name in ("make_plan", "make_batch_plan", "Executor", "SampleExecutor")),
    ],
    "check": [(check.Check, "__init__")],
    "kernels": [(workspace.Workspace, "in_parallel")],
}


def timed(function, *args, **kwargs):
    """All that is timed ends by bringing its result to the host, and so waits for a GPU."""
    started = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - started, result


def build(name, size, device):
    torch.manual_seed(0)
    if name == "vit":
        from torchvision.models.vision_transformer import VisionTransformer

        model = VisionTransformer(size, 4, num_layers=4, num_heads=3, hidden_dim=96, mlp_dim=384, num_classes=10)
    elif name == "transformers":
        import transformers

        sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
        model = transformers.ResNetForImageClassification(transformers.ResNetConfig(layer_type="basic", **sizes))
    else:
        model = interact_ood.load_model(name, untrained=True, input_size=size, device="cpu")
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):  # activations that died out would be slow subnormal numbers
            layer.momentum = None
        elif isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            torch.nn.init.normal_(layer.weight)
    with torch.no_grad():
        model.train()(torch.randn(4, 3, size, size))
    return model.eval().to(device)


def players_of(row, seed=0):
    return Grid(int(row.players**0.5), "all") if row.job in ("list", "set") else Grid(count=row.players, seed=seed)


def plain_loop(model, image, players, coalitions, batch_size):
    """The log-odds of class 0 for boolean (m, n) coalitions, as anyone would compute them, in true float32."""
    present = torch.from_numpy(np.c_[coalitions, np.ones(len(coalitions), dtype=bool)])  # the last is the background
    present, index, values = present.to(image.device), torch.from_numpy(players).long().to(image.device), []
    with Evaluation(torch.nn.Identity(), image.device), torch.inference_mode():
        for batch in present.split(batch_size):
            logits = logits_of(model(image * batch[:, None, index]), len(batch)).double()
            values.append(logits[:, 0] - logits[:, 1:].logsumexp(dim=1))
    return torch.cat(values).cpu().numpy()


class Loop:
    def __init__(self, model, image, row):
        self.given, self.row, small = (model, image, players_of(row).player_map(*image.shape[1:])), row, row.size == 32
        sizes = np.array((8, 16, 32, 64, 128) if small else (1, 2, 4, 8, 16)) * (16 if image.is_cuda else 1)
        self.sample = (256 if small else 64) * (16 if image.is_cuda else 1)
        sizes = sorted({min(int(size), 2**row.players) for size in sizes})
        rounds = [[self.seconds_each(size, sizes[-1]) for size in sizes] for _ in range(3)]
        self.batch_size = sizes[np.min(rounds, axis=0).argmin()]

    def seconds_each(self, batch_size=None, count=None):
        coalitions = np.random.default_rng(0).random((count or self.sample, self.row.players)) < self.row.keep
        return timed(plain_loop, *self.given, coalitions, batch_size or self.batch_size)[0] / len(coalitions)

    def by_shapiq(self):
        """The seconds of the loop within shapiq, and of shapiq with it; and shapiq's dividends."""
        import shapiq

        n_players, in_loop = self.row.players, []

        def game(coalitions):
            seconds, values = timed(plain_loop, *self.given, coalitions, self.batch_size)
            in_loop.append(seconds)
            return values

        seconds, found = timed(shapiq.ExactComputer(game=game, n_players=n_players), "Moebius", n_players)
        members = (tuple(player for player in range(n_players) if index >> player & 1) for index in range(2**n_players))
        return sum(in_loop), seconds, np.array([found[coalition] for coalition in members])


def profiled(work):
    """The seconds of one call, in all and by phase, and the multiply-adds of its plan; and its result."""
    spent, active = Counter(), []

    def watch(owner, name, phase):
        original = getattr(owner, name)

        def watched(*args):
            active.append(phase)
            seconds, result = timed(original, *args)
            active.pop()
            spent[phase] += 0 if active else seconds
            spent["multiplies"] += args[1].multiplies if name.endswith("Executor") else 0
            return result

        return patch.object(owner, name, watched)

    with ExitStack() as stack:
        for phase, places in PHASES.items():
            for owner, name in places:
                stack.enter_context(watch(owner, name, phase))
        spent["ours"], result = timed(work)
    return dict(spent), result


def ours(model, image, row, seed, engine="auto"):
    """The times, the result, and the passes that it took."""
    options, random = {"players": players_of(row, seed), "engine": engine}, np.random.default_rng(seed)
    if row.job == "exact":
        return *profiled(lambda: interact_ood.explain(model, image, target=0, baseline=0.0, **options)), 2**row.players
    if row.job == "list":
        coalitions = random.random((LISTED, row.players)) < row.keep
        return *profiled(lambda: Game(model, image, target=0, baseline=0.0, **options)(coalitions)), LISTED
    pixels = random.integers(0, 256, (SET_IMAGES if row.job == "set" else RUN_IMAGES, 32, 32, 3), dtype="u1")
    if row.job == "set":
        return *profiled(lambda: interact_ood.evaluate(model, pixels, score="energy", progress=False)), SET_IMAGES
    with tempfile.TemporaryDirectory() as folder:
        found = profiled(lambda: interact_ood.attribute(model, pixels, folder, progress=False, **options))
    return *found, RUN_IMAGES * 2**row.players


def warm_up(device):
    """Load or compile the kernels."""
    model, image = build("resnet8", 32, device), torch.zeros(3, 32, 32)
    interact_ood.explain(model, image, players=9, engine="fast")
    interact_ood.explain(model, image, players="all", budget=256, engine="fast" if device == "cpu" else "dense")


def first_use():
    """The seconds spent on compiling, with an empty cache."""
    spent = []
    with event.install_timer("numba:compile", spent.append):
        warm_up("cpu")
    return sum(spent)


def peak_gib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 2**30


def forced_fast(model, image, row):
    """What a GPU's race chooses between: the fast engine on new players, and on the same again."""
    ours(model, image, row, 0, "fast")
    game = Game(model, image, players=players_of(row, 1), engine="fast")
    return {"fast": timed(game.explain)[0], "fast_again": timed(game.explain)[0]}


def measure(name, device, n_repeats):
    row = ROWS[name]
    model = build(row.model, row.size, device)
    image = torch.randn(3, row.size, row.size, generator=torch.Generator().manual_seed(0)).to(device)
    warm_up(device)
    if row.job == "exact" and row.players > 12:  # held against 12 players, before and after
        before, large, after = (ours(model, image, row._replace(players=n), 0)[0] for n in (12, row.players, 12))
        return large | {
            "times_12_players": 2 * large["ours"] / (before["ours"] + after["ours"]),
            "peak_gib": peak_gib(),
        }

    repeats, loop, found = [], None, {}
    for seed in range(n_repeats):
        before = [loop.seconds_each()] if loop else []
        spent, result, passes = ours(model, image, row, seed)
        print(f"{name}: {spent['ours']:.2f} s", file=sys.stderr)
        if loop is None:  # only now, so that its memory is not counted as ours
            found["peak_gib"], loop = peak_gib(), Loop(model, image, row)
        seconds = passes * np.mean([*before, loop.seconds_each()])
        repeats.append(spent | {"loop": seconds, "speed_up": seconds / spent["ours"]})
        if seed == 0 and name == "cifar-resnet18":  # the scaling and our values, checked once in full
            found["full_loop"], found["full_shapiq"], dividends = loop.by_shapiq()
            found["largest_dividend_difference"] = np.abs(dividends - result.dividends).max()
    found |= {key: median(repeat.get(key, 0) for repeat in repeats) for key in repeats[0]}
    found |= forced_fast(model, image, row) if device != "cpu" and row.job == "exact" else {}
    return found | {"batch_size": loop.batch_size, "repeats": repeats}


def table_line(name, row):
    cells = [name, f"{row['ours']:.3g}"]
    if "loop" in row:
        ratios = [repeat["speed_up"] for repeat in row["repeats"]]
        cells += [f"{row['loop']:.3g}", f"{row['speed_up']:.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"]
    else:
        cells += ["", f"{row['times_12_players']:.1f} times n = 12"]
    rate = f"{row['multiplies'] / row['kernels'] / 1e9:.0f}" if row.get("kernels") else ""
    shares = [row.get(phase, 0) / row["ours"] for phase in ("kernels", "set_up", "check")]
    cells += [f"{row['peak_gib']:.1f}", rate, *(f"{share:.0%}" for share in (*shares, max(0, 1 - sum(shares))))]
    return f"| {' | '.join(cells)} |"


def hardware(device):
    libraries = {library: version(library) for library in ("torch", "numba", "shapiq")}
    cpu = f"{platform.machine()}, {get_host_cpu_name()}, {torch.backends.cpu.get_cpu_capability()}"
    gpu = {"gpu": torch.cuda.get_device_name(device), "cuda": torch.version.cuda} if device != "cpu" else {}
    return {"cpu": cpu, "cores": os.cpu_count(), "threads": torch.get_num_threads(), **gpu, **libraries}


def keep_to_avx2():
    """For processes started from now on: in torch, its libraries and our kernels."""
    wide = ("avx512", "avx10", "amx", "evex")
    features = get_host_cpu_features().items()
    flags = ",".join(f"{'+' if has and not name.startswith(wide) else '-'}{name}" for name, has in features)
    os.environ.update(NUMBA_CPU_FEATURES=flags, NUMBA_CPU_NAME="x86-64-v3", ATEN_CPU_CAPABILITY="avx2")
    os.environ.update(ONEDNN_MAX_CPU_ISA="AVX2", MKL_ENABLE_INSTRUCTIONS="AVX2")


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
