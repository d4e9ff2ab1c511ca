"""Time whole commands, today's beside a release's, and split each time into imports, passes, fitting and the rest.

    python experiments/benchmark_commands.py --release d6c4580 --resnet20 resnet20-12fca82f.th --data-root data

Each command is a process of its own, in which a thread looks 50 times a second at what the main one is doing. The two
versions take turns. ResNet-18's weights are fetched and the kernels compiled before anything is timed. Finished rows
are kept in --out, and only those named by --rows are made again. The published run takes about 12 minutes on two cores.
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).resolve().parent
PARTS = ("imports", "passes", "fitting", "rest")

SETS = "--checkpoint {resnet20} --data-root {data} --dataset cifar10 --ood cifar100"
PHOTO = "attribute --players all --grid 7"
HEAT_MAP = "attribute --model zoo:ce --data-root {data} --dataset cifar10 --indices 0 --players all --budget"
WARM_UPS = (f"{PHOTO} --budget 64", f"evaluate {SETS} --limit 300", f"{HEAT_MAP} 256")


@dataclass(frozen=True)
class Row:
    """A command line of interact-ood. With `cached`, it finds the run of the heat map of a photo."""

    line: str
    repeats: int = 1
    cached: bool = False
    one_thread: bool = False


ROWS = {
    "why": Row(f"why {SETS} --limit 1000 --score energy"),
    "evaluate": Row(f"evaluate {SETS} --limit 1000", repeats=3),
    "profile of a photo": Row("attribute --model resnet18", repeats=3),
    "heat map of a photo": Row(PHOTO, repeats=3),
    "the same, cached": Row(PHOTO, repeats=3, cached=True),
    "plot of its run": Row("plot {run}", repeats=3, cached=True),
    "loading its model": Row("load_model", repeats=3),
    "heat map, 1,024 passes": Row(f"{HEAT_MAP} 1024"),
    "heat map, 10,240 passes": Row(f"{HEAT_MAP} 10240"),
    "heat map, 1,024 passes, one thread": Row(f"{HEAT_MAP} 1024", one_thread=True),
    "heat map, 10,240 passes, one thread": Row(f"{HEAT_MAP} 10240", one_thread=True),
}


class Version:
    """The code of a commit or of the checkout, and a folder in which it runs."""

    def __init__(self, commit, folder, options):
        from releases import install

        self.environment = install(commit, folder / "code")
        self.folder = folder
        self.paths = {"resnet20": options.resnet20.resolve(), "data": options.data_root.resolve()}

    def seconds(self, row):
        """Run a row's command, and return its time in all and by part."""
        # The photo's run stays, for the rows that need it.
        place = self.folder / ("photo" if row.cached or row.line == PHOTO else "others")
        if not row.cached:
            shutil.rmtree(place, ignore_errors=True)
        elif not place.exists():
            self.seconds(Row(PHOTO))
        place.mkdir(exist_ok=True)
        run = next(place.glob("runs/*.h5"), None)
        words = [word.format(run=run, **self.paths) for word in row.line.split()]
        command = [sys.executable, HERE / "watched_command.py", place / "parts.json", *words]

        environment = self.environment | ({"OMP_NUM_THREADS": "1"} if row.one_thread else {})
        started = time.perf_counter()
        process = subprocess.run(command, cwd=place, env=environment, capture_output=True, text=True)
        total = time.perf_counter() - started
        if process.returncode:
            sys.exit(f"{' '.join(words)} failed:\n{process.stderr}")
        parts = json.loads((place / "parts.json").read_text())
        seconds = {"total": total, **parts, "rest": total - sum(parts.values())}
        return {name: round(value, 2) for name, value in seconds.items()}


def measure(row, versions):
    """Return each version's run with the median time."""
    runs = {name: [] for name in versions}
    for _ in range(row.repeats):
        for name, code in versions.items():
            runs[name].append(code.seconds(row))
    return {name: sorted(own, key=lambda run: run["total"])[len(own) // 2] for name, own in runs.items()}


def table_text(rows):
    """Return the table of times. Each part has today's seconds, and the release's in brackets."""
    lines = [["command", "release, s", "today, s", "ratio", *PARTS], ["---"] * (4 + len(PARTS))]
    for name, row in rows.items():
        old, new = row["release"], row["today"]
        totals = [f"{old['total']:.1f}", f"{new['total']:.1f}", f"{new['total'] / old['total']:.2f}"]
        lines.append([name, *totals, *(f"{new[part]:.1f} ({old[part]:.1f})" for part in PARTS)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def goals_text(rows):
    """Return the table of goals, with what each version reaches."""

    def figures(side):
        seconds = {name: row[side] for name, row in rows.items()}
        total = {name: parts["total"] for name, parts in seconds.items()}
        work = {name: parts["passes"] + parts["fitting"] for name, parts in seconds.items()}
        small, large = "heat map, 1,024 passes", "heat map, 10,240 passes"
        return [
            seconds["why"]["passes"] / total["why"],
            total["evaluate"] / rows["evaluate"]["release"]["total"],
            total["heat map of a photo"] / rows["heat map of a photo"]["release"]["total"],
            total["the same, cached"] / (total["plot of its run"] + total["loading its model"]),
            work[large] / work[small],
        ]

    goals = [
        ("`why`: the share of the passes", "at least", 0.5),
        ("`evaluate`, over the release's time", "at most", 0.7),
        ("the heat map of a photo, over the release's time", "at most", 0.7),
        ("cached, over `plot` plus loading the model", "at most", 1),
        ("passes and fitting: 10,240 passes over 1,024", "at most", 13),
    ]
    lines = ["| measure | goal | release | today | met |", "|---|---|---|---|---|"]
    for (name, side, goal), old, new in zip(goals, figures("release"), figures("today"), strict=True):
        is_met = new >= goal if side == "at least" else new <= goal
        lines.append(f"| {name} | {side} {goal} | {old:.2f} | {new:.2f} | {'yes' if is_met else '**no**'} |")
    return "\n".join(lines) + "\n"


def hardware():
    import torch

    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "processor": names[0] if names else platform.processor(),
        "vectors": torch.backends.cpu.get_cpu_capability(),
        "threads": int(os.environ.get("OMP_NUM_THREADS", torch.get_num_threads())),
        "torch": version("torch"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--release", metavar="COMMIT", required=True)
    parser.add_argument("--resnet20", type=Path, required=True)
    parser.add_argument("--data-root", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=ROWS, metavar="ROW", help="by default, those that --out lacks")
    parser.add_argument("--out", type=Path, default=HERE / "results" / "commands.json")
    options = parser.parse_args()

    setting = {"release": options.release, "hardware": hardware()}
    stored = json.loads(options.out.read_text()) if options.out.exists() else {}
    rows = stored["rows"] if all(stored.get(name) == value for name, value in setting.items()) else {}
    wanted = options.rows or [name for name in ROWS if name not in rows]
    with tempfile.TemporaryDirectory() as folder:
        commits = {"release": options.release, "today": None}
        versions = {name: Version(commit, Path(folder, name), options) for name, commit in commits.items()}
        for line in WARM_UPS if wanted else ():
            measure(Row(line), versions)
        for name in wanted:
            rows[name] = measure(ROWS[name], versions)
            rows = {name: rows[name] for name in ROWS if name in rows}
            options.out.write_text(json.dumps(setting | {"rows": rows}, indent=1) + "\n")
            print(name, rows[name], file=sys.stderr)
    print(table_text(rows))
    if rows.keys() == ROWS.keys():
        print(goals_text(rows))


if __name__ == "__main__":
    main()
