"""Time one image: interact_ood.explain against a plain loop and shapiq's ExactComputer.

    python experiments/benchmark_engine.py [ROW ...] [--out FILE.json]

Each row gets a fresh process, in which ours and the baselines take turns five times. Ours includes tracing, planning
and the checks, with fresh players each time. Weights are random, which changes no timing. Use an idle machine.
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
from unittest.mock import patch

import numpy as np
import torch

import interact_ood
from interact_ood.engine import check, executor, solver, workspace

ROWS = {  # model, input size, players
    "cifar-resnet18": ("resnet18", 32, 12),
    "cifar-resnet34": ("resnet34", 32, 12),
    "wrn40-2": ("wrn40-2", 32, 12),
    "cifar-resnet20": ("resnet20", 32, 12),
    "imagenet-resnet18": ("resnet18", 224, 12),
    "imagenet-resnet50": ("resnet50", 224, 12),
    "tiny-vit": ("vit", 32, 12),
    "4-players": ("resnet18", 32, 4),
    "4-players-in-a-run": ("resnet18", 32, 4),
    "16-players": ("resnet18", 32, 16),
}
SAMPLED_PLAYERS, REPEATS, RUN_IMAGES = 8, 5, 64


def timed(function, *args, **kwargs):
    started = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - started, result


def build(name, size):
    if name != "vit":
        return interact_ood.load_model(name, untrained=True, input_size=size, device="cpu")
    from torchvision.models.vision_transformer import VisionTransformer

    model = VisionTransformer(size, 4, num_layers=4, num_heads=3, hidden_dim=96, mlp_dim=384, num_classes=10).eval()
    torch.nn.init.normal_(model.heads.head.weight)
    return model


def plain_loop(model, image, players, coalitions, batch_size):
    """The log-odds of class 0 for boolean (m, n) coalitions, as anyone would compute them."""
    present = torch.from_numpy(np.c_[coalitions, np.ones(len(coalitions), dtype=bool)])  # the last is the background
    index, values = torch.from_numpy(players).long(), []
    with torch.inference_mode():
        for batch in present.split(batch_size):
            logits = model(image * batch[:, None, index]).cpu().double()
            values.append(logits[:, 0] - logits[:, 1:].logsumexp(dim=1))
    return torch.cat(values).numpy()


def baselines(model, image, n_players, batch_size):
    """The seconds of the loop and of shapiq, which calls that loop; and shapiq's dividends."""
    import shapiq

    players, in_loop = interact_ood.Grid(count=n_players).player_map(*image.shape[1:]), []

    def game(coalitions):
        seconds, values = timed(plain_loop, model, image, players, coalitions, batch_size)
        in_loop.append(seconds)
        return values

    seconds, found = timed(shapiq.ExactComputer(game=game, n_players=n_players), "Moebius", n_players)
    members = (tuple(player for player in range(n_players) if index >> player & 1) for index in range(2**n_players))
    return sum(in_loop), seconds, np.array([found[coalition] for coalition in members])


def best_batch_size(model, image, n_players):
    players, small = interact_ood.Grid(count=n_players).player_map(*image.shape[1:]), image.shape[1] == 32
    sizes = [size for size in ((4, 8, 16, 32, 64, 128) if small else (1, 2, 4, 8, 16)) if size <= 2**n_players]
    coalitions = np.ones((sizes[-1], n_players), dtype=bool)
    rounds = [[timed(plain_loop, model, image, players, coalitions, size)[0] for size in sizes] for _ in range(3)]
    return sizes[np.min(rounds, axis=0).argmin()]


def product_rate():
    """Multiply-adds per second in a large float32 product."""
    matrix = torch.ones(2048, 2048)
    return 2048**3 / median(timed(torch.mm, matrix, matrix)[0] for _ in range(5))


def profiled_explain(model, image, n_players, seed):
    """The seconds of one call, in all and by phase, and the multiply-adds of its plan."""
    spent, active = Counter(), []

    def watch(owner, name, phase):
        original = getattr(owner, name)

        def watched(*args):
            active.append(phase)
            seconds, result = timed(original, *args)
            active.pop()
            spent[phase] += 0 if active else seconds
            spent["multiplies"] += getattr(result, "multiplies", 0)
            return result

        return patch.object(owner, name, watched)

    with ExitStack() as stack:
        for owner, name in (
            (solver, "trace"),
            (solver, "Program"),
            (solver, "make_plan"),
            (executor.Executor, "__init__"),
        ):
            stack.enter_context(watch(owner, name, "set_up"))
        stack.enter_context(watch(check.Check, "__init__", "check"))
        stack.enter_context(watch(workspace.Workspace, "in_parallel", "convolutions"))
        players = interact_ood.Grid(count=n_players, seed=seed)
        spent["ours"], result = timed(interact_ood.explain, model, image, players=players, target=0, baseline=0.0)
    print(f"{n_players} players: {spent['ours']:.2f} s on the {result.engine} engine", file=sys.stderr)
    return dict(spent), result


def in_a_run(model, n_players):
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/set.npy", np.random.default_rng(0).integers(0, 256, (RUN_IMAGES, 32, 32, 3), dtype="u1"))
        images, players = interact_ood.load_dataset(f"{folder}/set.npy"), interact_ood.Grid(count=n_players)
        return {
            "ours": timed(interact_ood.attribute, model, images, folder, players=players, progress=False)[0]
            / RUN_IMAGES
        }


def peak_gib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 2**30


def measure(row):
    name, size, n_players = ROWS[row]
    model, image = build(name, size), torch.randn(3, size, size, generator=torch.Generator().manual_seed(0))
    interact_ood.explain(build("resnet8", 32), image[:, :32, :32])  # loads or compiles the kernels
    if n_players > 12:  # held against 12 players, before and after
        before, large, after = (profiled_explain(model, image, count, 0)[0] for count in (12, n_players, 12))
        return large | {
            "times_12_players": 2 * large["ours"] / (before["ours"] + after["ours"]),
            "peak_gib": peak_gib(),
        }

    repeats, sampled, batch_size, found = [], min(n_players, SAMPLED_PLAYERS), None, {}
    for seed in range(REPEATS):
        spent, result = (
            (in_a_run(model, n_players), None) if "run" in row else profiled_explain(model, image, n_players, seed)
        )
        if batch_size is None:  # only now, so that the baselines' memory is not counted as ours
            found["peak_gib"], batch_size = peak_gib(), best_batch_size(model, image, n_players)
        rounds = [baselines(model, image, sampled, batch_size)[:2] for _ in range(16 if "run" in row else 1)]
        loop, with_shapiq = np.mean(rounds, axis=0) * 2 ** (n_players - sampled)
        repeats.append(spent | {"loop": loop, "shapiq": with_shapiq, "product_rate": product_rate()})
        if seed == 0 and row == "cifar-resnet18":  # the scaling and our values, checked once in full
            found["full_loop"], found["full_shapiq"], dividends = baselines(model, image, n_players, batch_size)
            found["largest_dividend_difference"] = np.abs(dividends - result.dividends).max()
    found |= {key: median(repeat.get(key, 0) for repeat in repeats) for key in repeats[0]}
    return found | {
        "speed_up": min(found["loop"], found["shapiq"]) / found["ours"],
        "batch_size": batch_size,
        "repeats": repeats,
    }


def table_line(name, row):
    cells = [name, f"{row['ours']:.3g}"]
    cells += (
        [f"{row['loop']:.3g}", f"{row['speed_up']:.2f}x"]
        if "loop" in row
        else ["", f"{row['times_12_players']:.1f} times n = 12"]
    )
    rated = row.get("multiplies") and "product_rate" in row
    cells += [f"{row['peak_gib']:.1f}", f"{row['multiplies'] / row['ours'] / row['product_rate']:.0%}" if rated else ""]
    shares = [row.get(phase, 0) / row["ours"] for phase in ("convolutions", "set_up", "check")]
    return f"| {' | '.join([*cells, *(f'{share:.0%}' for share in (*shares, 1 - sum(shares)))])} |"


def hardware():
    libraries = {library: version(library) for library in ("torch", "numba", "shapiq")}
    cpu = f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}"
    return {"cpu": cpu, "cores": os.cpu_count(), "threads": torch.get_num_threads(), **libraries}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; by default all")
    parser.add_argument("--out", type=Path, help="Rows that it holds already and are not run stay in it.")
    arguments = parser.parse_args()
    if set(arguments.rows) - set(ROWS):
        parser.error(f"choose from {', '.join(ROWS)}")
    results = json.loads(arguments.out.read_text())["rows"] if arguments.out and arguments.out.exists() else {}
    print("| row | ours, s | loop, s | speed-up | peak GiB | of product rate | convolutions | set-up | check | rest |")
    print("|---" * 10 + "|")
    for row in arguments.rows or ROWS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            results[row] = fresh.submit(measure, row).result()
        print(table_line(row, results[row]), flush=True)
        if arguments.out:
            arguments.out.write_text(json.dumps({"hardware": hardware(), "rows": results}, indent=1) + "\n")


if __name__ == "__main__":
    main()
