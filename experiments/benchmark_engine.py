"""Time interact_ood against a plain loop at its best batch size, an earlier release, and shapiq's ExactComputer.

    python experiments/benchmark_engine.py [ROW ...] [--out FILE.json] [--release COMMIT] [--device cuda] [--avx2]
        [--resnet20 FILE] [--densenet100 FILE] [--pretrained] [--cifar10 FOLDER] [--photo FILE]

For each row, ours, the loop and the release take turns, each in a fresh process. Ours includes recording, planning and
the checks, with fresh players each time. The engine skips zeros, so its time depends on the weights and the image.
Those that are not given are random. The published rows take about 25 minutes on two idle cores, with the release.
"""

import argparse
import json
import multiprocessing
import os
import platform
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import psutil
import torch
from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
from numba.core import event
from PIL import Image

# An earlier release runs this file too. So only public names are imported here, and all others where they are used.
import interact_ood
from interact_ood import Game, Grid


class Row(NamedTuple):
    """One line of the benchmark."""

    model: str
    size: int
    players: int = 12
    job: str = "exact"  # or a "run" of such games, a "list" of coalitions, or a "set" of images to evaluate
    keep: float = 0.5  # the share of players that a listed coalition has
    most_repeats: int = 99
    goal: float | None = None  # for the speed-up


PUBLISHED_ROWS = {
    "cifar-resnet18": Row("resnet18", 32, goal=10),
    "cifar-resnet20": Row("resnet20", 32),
    "wrn40-2": Row("wrn40-2", 32),
    "densenet100": Row("densenet100", 32, goal=8),
    "imagenet-resnet18": Row("resnet18", 224),
    "imagenet-resnet50": Row("resnet50", 224, goal=12),
    "mobilenet-v2": Row("mobilenet_v2", 224),
    "efficientnet-b0-8-players": Row("efficientnet_b0", 224, 8),
    "convnext-t-8-players": Row("convnext_tiny", 224, 8),
    "shufflenet-v2-8-players": Row("shufflenet_v2_x1_0", 224, 8),
    "tiny-vit": Row("vit", 32),
    "64-patches": Row("resnet18", 32, 64, "list"),
    "64-patches-keep-0.9": Row("resnet18", 32, 64, "list", 0.9),
    "49-patches-keep-0.9-imagenet": Row("resnet18", 224, 49, "list", 0.9),
    "evaluate": Row("resnet18", 32, 64, "set"),
    "evaluate-densenet100": Row("densenet100", 32, 64, "set"),
    "4-players": Row("resnet18", 32, 4, goal=0.95),
    "4-players-in-a-run": Row("resnet18", 32, 4, "run", goal=0.95),
    "16-players-resnet20": Row("resnet20", 32, 16),
}
ROWS = PUBLISHED_ROWS | {
    "cifar-resnet34": Row("resnet34", 32),
    "regnet-y-400mf-8-players": Row("regnet_y_400mf", 224, 8),
    "swin-t-8-players": Row("swin_t", 224, 8),
    "64-patches-densenet100": Row("densenet100", 32, 64, "list"),
    "16-players": Row("resnet18", 32, 16, most_repeats=1),
}
LISTED_COALITIONS = 1024
SET_IMAGES = 1024
RUN_IMAGES = 64
LARGEST_DIFFERENCE = 2e-3  # in a dividend, which adds up the rounding of 4,096 passes
# The input statistics of akamaster's ResNet-20 and of ODIN's DenseNet-BC-100.
STATISTICS = {
    "resnet20": {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    "densenet100": {"mean": (125.3 / 255, 123.0 / 255, 113.9 / 255), "std": (63.0 / 255, 62.1 / 255, 66.7 / 255)},
}
PRETRAINED = ("resnet18", "resnet50")  # at 224 px
# The functions whose time counts for each phase.
PHASES = {
    "set_up": [
        "engine.fast.FastEngine._make_program",
        "engine.running.executors.make_plan",
        "engine.running.executors.make_batch_plan",
        "engine.running.executors.Executor",
        "engine.running.executors.SampleExecutor",
        "models.classifier.Classifier.identity",
    ],
    "audit": ["engine.fast.record_audited"],
    "check": ["engine.check.Check.__init__"],
    "kernels": ["engine.tables.workspace.Workspace.in_parallel"],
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


def trained_network(row, options):
    """Return the row's network with trained weights, or None if the options give none."""
    if row.model in STATISTICS and (checkpoint := getattr(options, row.model)):
        return interact_ood.load_model(row.model, checkpoint, device=options.device, **STATISTICS[row.model])
    if row.model in PRETRAINED and row.size == 224 and options.pretrained:
        return interact_ood.load_model(row.model, device=options.device)
    return None


def real_pictures(row, options, count):
    """Return (count, H, W, 3) pixels for the row, or None if the options give none. There is only one photo."""
    if row.size == 32 and options.cifar10:
        images = interact_ood.load_dataset("cifar10", data_root=options.cifar10, download=False)
        return np.stack([images[index] for index in range(count)])
    if row.size == 224 and options.photo:
        return np.array(Image.open(options.photo).convert("RGB").resize((row.size, row.size)))[None]
    return None


def players_of(row, seed=0):
    if row.job in ("list", "set"):
        return Grid(int(row.players**0.5), "all")
    return Grid(count=row.players, seed=seed)


def plain_loop(model, image, players, coalitions, batch_size):
    """Return the log-odds of class 0 for boolean (m, n) coalitions, as anyone would compute them, in true float32."""
    from interact_ood.support.evaluation_mode import Evaluation
    from interact_ood.support.model_outputs import logits_of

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

    def __init__(self, model, image, row, players=None):
        self.row = row
        if players is None:
            players = players_of(row).player_map(*image.shape[1:])
        self.run = partial(plain_loop, model, image, players)
        is_small = row.size == 32
        scale = 16 if image.is_cuda else 1
        self.n_timed = scale * (256 if is_small else 64)
        candidates = (8, 16, 32, 64) if is_small else (1, 2, 4, 8)
        sizes = sorted({min(scale * size, 2**row.players) for size in candidates})
        rounds = [[self.seconds_each(size, sizes[-1]) for size in sizes] for _ in range(2)]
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

    def watch(name, phase):
        original = resolve_name(name)

        def watched(*args):
            open_phases.append(phase)
            seconds, result = timed(original, *args)
            open_phases.pop()
            spent[phase] += 0 if open_phases else seconds  # time within another phase counts for that one
            spent["multiplies"] += args[1].multiplies if name.endswith("Executor") else 0
            return result

        return patch(name, watched)

    with ExitStack() as stack:
        for phase, names in PHASES.items():
            for name in names:
                stack.enter_context(watch(f"interact_ood.{name}", phase))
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


class Inputs(NamedTuple):
    """What a row works on."""

    image: np.ndarray  # as the network takes it
    pictures: np.ndarray  # the pixels of a set or a run
    is_real: bool


class Bench:
    """One row's network and inputs, in a process of their own. `of_process` is the bench of this one."""

    of_process = None

    def __init__(self, row, options):
        self.row = row
        self.options = options
        trained = trained_network(row, options)
        self.is_trained = trained is not None
        self.model = trained if self.is_trained else build(row.model, row.size, options.device)
        self.loop = None
        warm_up(options.device)

    def describe(self):
        return {"weights": "trained" if self.is_trained else "random", "source": interact_ood.__file__}

    def find_inputs(self):
        row = self.row
        count = {"set": SET_IMAGES, "run": RUN_IMAGES}.get(row.job, 1)
        pictures = real_pictures(row, self.options, count)
        is_real = pictures is not None
        if not is_real:
            pictures = np.random.default_rng(0).integers(0, 256, (count, row.size, row.size, 3), dtype="u1")
        if self.is_trained:
            image = self.model.preprocessing.normalise(pictures[0])
        else:
            image = ((pictures[0] - pictures[0].mean()) / pictures[0].std()).transpose(2, 0, 1)
        return Inputs(np.ascontiguousarray(image, np.float32), pictures, is_real)

    def take(self, inputs):
        self.image = torch.from_numpy(inputs.image).to(self.options.device)
        self.pictures = inputs.pictures

    def job(self, seed, engine="auto"):
        """Do the row's job with interact_ood."""
        row = self.row
        options = {"players": players_of(row, seed), "engine": engine}
        if row.job == "exact":
            return interact_ood.explain(self.model, self.image, target=0, baseline=0.0, **options)
        if row.job == "list":
            coalitions = np.random.default_rng(seed).random((LISTED_COALITIONS, row.players)) < row.keep
            return Game(self.model, self.image, target=0, baseline=0.0, **options)(coalitions)
        if row.job == "set":
            return interact_ood.evaluate(self.model, self.pictures, score="energy", progress=False)
        with tempfile.TemporaryDirectory() as folder:
            return interact_ood.attribute(self.model, self.pictures, folder, progress=False, **options)

    def job_seconds(self, seed):
        seconds, _ = timed(self.job, seed)
        return seconds

    def profile(self, seed):
        spent, self.last_result = profiled(partial(self.job, seed))
        return spent

    def last_game(self):
        return self.last_result.players, self.last_result.dividends

    def peak_gib(self):
        return peak_gib()

    def held_gib(self):
        return psutil.Process().memory_info().rss / 2**30

    def loop_seconds(self):
        """Return the loop's time for the job."""
        self.loop = self.loop or Loop(self.model, self.image, self.row)
        return n_passes(self.row) * self.loop.seconds_each()

    def describe_loop(self):
        """Return the loop's batch size, its multiply-adds for the job, and the seconds of one image alone."""
        from interact_ood.engine.planning.probe import Size
        from interact_ood.engine.recording.recorder import record

        with torch.no_grad():
            multiplies = Size.of(record(self.model, self.image[None]).calls).multiplies
        return {
            "batch_size": self.loop.batch_size,
            "loop_multiplies": n_passes(self.row) * multiplies,
            "one_pass": self.loop.seconds_each(batch_size=1, count=4),
        }

    def against_shapiq(self, players, our_dividends):
        """Run the loop in full on our players, which checks its scaling and our dividends."""
        loop_seconds, shapiq_seconds, dividends = Loop(self.model, self.image, self.row, players).by_shapiq()
        difference = np.abs(dividends - our_dividends).max()
        if difference > LARGEST_DIFFERENCE:
            raise RuntimeError(f"Our dividends differ from shapiq's by {difference:.2g}.")
        return {"full_loop": loop_seconds, "full_shapiq": shapiq_seconds, "largest_dividend_difference": difference}

    def seconds_without_skipping(self, seed):
        """Time the job with a plan that expects no zeros, and so takes no kernel that skips them."""
        with patch("interact_ood.engine.planning.program.Program.estimate_zeros"):
            return self.job_seconds(seed)

    def forced_fast(self):
        """Time what a GPU's race chooses between: the fast engine on new players, and on the same again."""
        self.job(0, "fast")
        game = Game(self.model, self.image, players=players_of(self.row, 1), engine="fast")
        first, _ = timed(game.explain)
        again, _ = timed(game.explain)
        return {"fast": first, "fast_again": again}


def open_bench(row, options):
    Bench.of_process = Bench(row, options)


def on_bench(method, *arguments):
    return method(Bench.of_process, *arguments)


class BenchProcess(ProcessPoolExecutor):
    """A fresh process with a row's bench. It takes interact_ood from the folder `source`, if one is given."""

    def __init__(self, row, options, source=None):
        super().__init__(1, multiprocessing.get_context("spawn"))
        with patch.object(sys, "path", [source, *sys.path] if source else sys.path):  # the process copies it
            self._opening = self.submit(open_bench, row, options)

    def __call__(self, method, *arguments):
        """Call a method of the bench there."""
        self._opening.result()
        return self.submit(on_bench, method, *arguments).result()


def take_turns(name, ours, loop, release, n_repeats):
    """Time ours, the loop and any release in turns, and return the medians with each repeat."""
    results = {"held_gib": ours(Bench.held_gib)}
    repeats = []
    is_trained = ours(Bench.describe)["weights"] == "trained"
    for seed in range(n_repeats):
        repeat = ours(Bench.profile, seed)
        print(f"{name}: {repeat['ours']:.2f} s", file=sys.stderr)
        if seed == 0:
            results["peak_gib"] = ours(Bench.peak_gib)
        if is_trained:
            repeat["without_skipping"] = ours(Bench.seconds_without_skipping, seed)
        repeat["loop"] = loop(Bench.loop_seconds)
        repeat["speed_up"] = repeat["loop"] / repeat["ours"]
        if release:
            repeat["release"] = release(Bench.job_seconds, seed)
        if seed == 0 and name == "cifar-resnet18":
            results |= loop(Bench.against_shapiq, *ours(Bench.last_game))
        repeats.append(repeat)
    for key in repeats[0]:
        results[key] = median(repeat.get(key, 0) for repeat in repeats)
    return results | {"repeats": repeats}


def measure(name, options, release_folder):
    row = ROWS[name]
    with ExitStack() as stack:
        ours = stack.enter_context(BenchProcess(row, options))
        # The loop leaves the heap in a state that slows whatever follows, so it gets a process of its own.
        loop = stack.enter_context(BenchProcess(row, options))
        release = stack.enter_context(BenchProcess(row, options, release_folder)) if release_folder else None
        inputs = ours(Bench.find_inputs)
        ours(Bench.take, inputs)
        loop(Bench.take, inputs)
        if release:
            release(Bench.take, inputs)
            assert release(Bench.describe)["source"].startswith(release_folder)
        results = {"weights": ours(Bench.describe)["weights"], "images": "real" if inputs.is_real else "noise"}
        results |= take_turns(name, ours, loop, release, min(options.repeats, row.most_repeats))
        results |= loop(Bench.describe_loop)
        if row.job == "exact" and options.device != "cpu":
            results |= ours(Bench.forced_fast)
    return results if row.goal is None else results | {"goal": row.goal}


_COLUMNS = (
    "row",
    "weights",
    "ours, s",
    "release, s",
    "loop, s",
    "speed-up",
    "GiB",
    "G/s",
    "kernels",
    "set-up",
    "audit",
    "check",
    "rest",
)
TABLE_HEAD = f"| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|"


def table_line(name, results):
    """Return one row's results as a line of a Markdown table."""
    ratios = [repeat["speed_up"] for repeat in results["repeats"]]
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    cells = [name, results["weights"]]
    cells += [f"{results[side]:.3g}" if side in results else "" for side in ("ours", "release", "loop")]
    cells.append(f"{results['speed_up']:.2f}x{spread}")
    cells.append(f"{results['peak_gib'] - results['held_gib']:.1f}")
    cells.append(f"{results['multiplies'] / results['kernels'] / 1e9:.0f}" if results.get("kernels") else "")
    shares = [results.get(phase, 0) / results["ours"] for phase in ("kernels", "set_up", "audit", "check")]
    rest = max(0, 1 - sum(shares))
    cells += [f"{share:.0%}" for share in (*shares, rest)]
    return f"| {' | '.join(cells)} |"


def matrix_rate(device):
    """Return the multiply-adds a second of a large `torch.mm`, at best."""
    matrix = torch.randn(2048, 2048, device=device)
    seconds = [timed(lambda: torch.mm(matrix, matrix)[0, 0].item())[0] for _ in range(10)]
    return len(matrix) ** 3 / min(seconds)


def slower_rows(results):
    """Return the rows whose median time is above the release's, each with the number of turns that it has lost."""
    slower = {name: row for name, row in results["rows"].items() if row["ours"] > row.get("release", np.inf)}
    return {name: sum(turn["ours"] > turn["release"] for turn in row["repeats"]) for name, row in slower.items()}


def hardware(device):
    from interact_ood.engine.jit import has_feature

    description = {
        "cpu": f"{platform.machine()}, {get_host_cpu_name()}, {torch.backends.cpu.get_cpu_capability()}",
        "vector_bits": 512 if has_feature("avx512f") else 256 if has_feature("avx") else 128,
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


def unpack_release(commit, folder):
    """Write the package of a commit of this repository into the folder."""
    root = Path(__file__).resolve().parents[1]
    archive = subprocess.run(["git", "archive", commit, "interact_ood"], cwd=root, stdout=subprocess.PIPE, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)


def make_parser():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; by default the published ones")
    parser.add_argument("--out", type=Path, help="It is written after every row.")
    parser.add_argument("--resume", action="store_true", help="Keep the rows that --out holds from this hardware.")
    parser.add_argument("--release", metavar="COMMIT", help="Also time the package as it was at this commit.")
    parser.add_argument("--resnet20", metavar="FILE", help="akamaster's CIFAR-10 checkpoint.")
    parser.add_argument("--densenet100", metavar="FILE", help="ODIN's CIFAR-10 checkpoint.")
    parser.add_argument("--pretrained", action="store_true", help="Download the weights of the ImageNet ResNets.")
    parser.add_argument("--cifar10", metavar="FOLDER", help="The data root, whose test images serve at 32 px.")
    parser.add_argument("--photo", metavar="FILE", help="The image at 224 px.")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--avx2", action="store_true", help="Use no wider instructions, on a processor that has them.")
    parser.add_argument("--repeats", type=int, default=3)
    return parser


def first_results(parser, options):
    """Return what holds for all rows, with the rows of a run that is resumed."""
    results = {"hardware": in_fresh_process(hardware, options.device), "release": options.release}
    if options.resume and options.out and options.out.exists():
        stored = json.loads(options.out.read_text())
        for key, value in results.items():
            if stored.get(key) != value:
                parser.error(f"{options.out} has the {key} {stored.get(key)}, and this run has {value}")
        return stored
    results["matrix_rate"] = in_fresh_process(matrix_rate, options.device)
    if not options.rows:
        with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
            results["compiling"] = in_fresh_process(first_use)
        print(f"Compiling on first use: {results['compiling']:.1f} s\n")
    return results | {"rows": {}}


def main():
    parser = make_parser()
    options = parser.parse_args()
    if set(options.rows) - set(ROWS):
        parser.error(f"choose from {', '.join(ROWS)}")
    if options.avx2:
        keep_to_avx2()
    with tempfile.TemporaryDirectory() as folder:
        if options.release:
            unpack_release(options.release, folder)
        results = first_results(parser, options)
        print(TABLE_HEAD)
        for name in options.rows or PUBLISHED_ROWS:
            if name not in results["rows"]:
                results["rows"][name] = measure(name, options, folder if options.release else None)
            print(table_line(name, results["rows"][name]), flush=True)
            if options.out:
                options.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
