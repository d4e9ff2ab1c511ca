"""Sampled games beside shapiq's estimators, from equally many passes, with paired intervals over images.

    python3.12 -m venv newest && newest/bin/pip install shapiq lightgbm xgboost
    python experiments/benchmark_sampling.py --shapiq-python newest/bin/python \\
        --resnet20 resnet20-12fca82f.th --data-root data --photos photos

This package plays the games, and sampling_estimators.py scores each package in a process of its own. All work is kept
in --cache, so a run carries on where it stopped. After a change to our fit, delete *.today.json there. The published
run takes about 15 minutes on one thread, and writes results/sampling.json and the table results/tables/sampling.md.
To check a change to our fit, --earlier COMMIT also gives the same samples to the fit of that commit.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from releases import install
from sklearn.datasets import load_sample_images

import interact_ood
from interact_ood.games.sampling import Sampling
from interact_ood.interactions import harsanyi_dividends
from interact_ood.interactions.sampling import DRAW, pass_roles
from interact_ood.reports.intervals import mean_interval

HERE = Path(__file__).parent
UNSEEN = 512
OURS = "interact-ood"
EARLIER = "earlier"
PEERS = ("ProxySHAP", "ProxySPEX", "regression")


@dataclass(frozen=True)
class Setting:
    """A kind of game. `judged_on` is "draws" at its keep, masks of "all sizes", or the "exact" Banzhaf values."""

    model: str
    players: interact_ood.Grid
    keep: float
    budgets: tuple[int, ...]
    judged_on: str = "draws"


WHOLE = interact_ood.Grid(8, "all")
SETTINGS = {
    "ResNet-20, 64 patches, keep 0.9": Setting("ResNet-20", WHOLE, 0.9, (1024,)),
    "ResNet-20, 64 patches, keep 0.5": Setting("ResNet-20", WHOLE, 0.5, (1024,)),
    "ResNet-18, 49 patches, keep 0.9": Setting("ResNet-18", interact_ood.Grid(7, "all"), 0.9, (256, 1024)),
    "ResNet-20, 64 patches, all sizes": Setting("ResNet-20", WHOLE, 0.5, (1024,), "all sizes"),
    "ResNet-20, 12 patches": Setting("ResNet-20", interact_ood.Grid(), 0.5, (256,), "exact"),
}


def masks_of_all_sizes(count, n_players, seed):
    """Draw a size, and then a mask of that size, as ProxySHAP's sampler does."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, n_players, (count, 1))
    return rng.permuted(np.arange(n_players) < sizes, axis=1)


def exact_banzhaf(table):
    """Return the Banzhaf values and pairs of a game, to which each dividend adds by halves."""
    n_players = len(table).bit_length() - 1
    members = np.arange(len(table))[:, None] >> np.arange(n_players) & 1
    shares = harsanyi_dividends(table) / 2.0 ** members.sum(axis=1)
    return {"effects": 2 * shares @ members, "pairs": 4 * (members.T * shares) @ members}


def cases_of(game, setting, seed):
    """Yield for each budget the arrays that the estimators get."""
    n_players = game.n_players
    largest = max(setting.budgets)
    if setting.judged_on == "draws":  # shapiq gets as many of our independent draws as we have passes
        draws = np.flatnonzero(pass_roles(2 * largest) == DRAW)[:largest]
        masks = Sampling(int(draws[-1]) + 3, setting.keep, seed).coalitions(n_players)
    else:
        masks = Sampling(largest, setting.keep, seed).coalitions(n_players)
    values = game(masks)

    if setting.judged_on == "exact":
        table = game.explain().values
        shared = {"table": table, **exact_banzhaf(table)}
    elif setting.judged_on == "draws":
        unseen = np.random.default_rng([seed, 1]).random((UNSEEN, n_players)) < setting.keep
        shared = {"unseen": unseen, "truth": game(unseen)}
        theirs = {"their_masks": masks[draws], "their_values": values[draws]}
    else:
        unseen = masks_of_all_sizes(UNSEEN, n_players, [seed, 1])
        shared = {"unseen": unseen, "truth": game(unseen)}
        their_masks = masks_of_all_sizes(largest, n_players, [seed, 2])
        theirs = {"their_masks": their_masks, "their_values": game(their_masks)}

    for budget in setting.budgets:
        passes = Sampling(budget, setting.keep, seed).passes
        case = {"masks": masks[:passes], "values": values[:passes], "keep": setting.keep, "players": game.players}
        if setting.judged_on != "exact":
            case |= {name: rows[:budget] for name, rows in theirs.items()}
        yield case | shared | {"budget": budget}


def case_file(options, name, index, budget):
    return options.cache / f"{name}, image {index}, budget {budget}.npz"


def play(options):
    """Store the cases that are missing, and return the files of all."""

    @cache
    def model_and_images(name):
        if name == "ResNet-20":
            images = interact_ood.load_dataset("cifar10", data_root=options.data_root)
            return interact_ood.load_model(checkpoint=options.resnet20), images
        photos = interact_ood.load_dataset(options.photos)
        images = [*(photos[index] for index in range(len(photos))), *load_sample_images().images]
        return interact_ood.load_model("resnet18"), images

    all_files = []
    for index in range(options.images):
        for name in options.rows:
            setting = SETTINGS[name]
            files = [case_file(options, name, index, budget) for budget in setting.budgets]
            all_files += files
            if all(file.exists() for file in files):
                continue
            print(f"Playing {name}, image {index}", file=sys.stderr)
            model, images = model_and_images(setting.model)
            game = interact_ood.Game(model, images[index], players=setting.players)
            for file, case in zip(files, cases_of(game, setting, index), strict=True):
                np.savez(file, **case)
    return all_files


def estimate(python, package, label, files, environment=None):
    command = [python, HERE / "sampling_estimators.py", package, label, *files]
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)  # LightGBM talks a lot


def gathered(options, labels):
    """Return a record for each game, budget, estimator and measure, with a score for each image."""
    by_row = {}
    for name in options.rows:
        for budget in SETTINGS[name].budgets:
            for index in range(options.images):
                for label in labels:
                    stored = json.loads(
                        case_file(options, name, index, budget).with_suffix(f".{label}.json").read_text()
                    )
                    for estimator, scores in stored["scores"].items():
                        who = estimator if label in ("today", "shapiq") else EARLIER
                        for measure, score in scores.items():
                            row = by_row.setdefault((name, budget, measure), {})
                            row.setdefault(who, []).append(round(score, 4))
    return [
        {"game": game, "budget": budget, "measure": measure, **row} for (game, budget, measure), row in by_row.items()
    ]


def lead_text(ours, theirs, digits=2):
    """Return our mean lead with its paired interval, in bold where we clearly lose, and on how many images we lead."""
    leads = np.subtract(ours, theirs)
    lead = mean_interval(leads)
    text = f"{lead.value:+.{digits}f} [{lead.low:+.{digits}f}, {lead.high:+.{digits}f}]"
    return f"{f'**{text}**' if lead.sign < 0 else text} ({np.sum(leads > 0)})"


def table_text(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def tables(records):
    against_peers = []
    against_earlier = []
    for record in records:
        measure = record["measure"]
        if measure == "faithfulness":
            continue
        game = record["game"] if measure == "unseen" else f"{record['game']}, {measure}"
        start = [game, f"{record['budget']:,}", f"{np.mean(record[OURS]):.3f}"]
        digits = 2 if measure == "unseen" else 3
        against_peers.append(start + [lead_text(record[OURS], record[peer], digits) for peer in PEERS])
        if EARLIER in record:
            against_earlier.append([*start, lead_text(record[OURS], record[EARLIER], 3)])
    headings = ["game", "passes", "our mean R^2"]
    texts = {"sampling": table_text([*headings, *(f"lead over {peer}" for peer in PEERS)], against_peers)}
    if against_earlier:
        texts["sampling-earlier"] = table_text([*headings, "lead over the earlier fit"], against_earlier)
    return texts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in ("--resnet20", "--data-root", "--photos"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--shapiq-python", default=sys.executable, help="an interpreter with shapiq 1.8 or later")
    parser.add_argument("--earlier", metavar="COMMIT", help="also score the fit of this commit, on the same samples")
    parser.add_argument("--rows", nargs="+", choices=SETTINGS, default=list(SETTINGS), metavar="GAME")
    parser.add_argument("--images", type=int, default=10, help="for each game")
    parser.add_argument("--cache", type=Path, default=Path("runs/benchmark-sampling"))
    parser.add_argument("--out", type=Path, default=HERE / "results")
    options = parser.parse_args()

    options.cache.mkdir(parents=True, exist_ok=True)
    files = play(options)
    estimate(options.shapiq_python, "shapiq", "shapiq", files)
    labels = ["today", "shapiq"]
    if options.earlier:
        labels.append(options.earlier)
        with tempfile.TemporaryDirectory() as folder:
            estimate(sys.executable, "ours", options.earlier, files, install(options.earlier, Path(folder)))
    estimate(sys.executable, "ours", "today", files)

    records = gathered(options, labels)
    shapiq_version = json.loads(files[0].with_suffix(".shapiq.json").read_text())["shapiq"]
    (options.out / "tables").mkdir(parents=True, exist_ok=True)
    results = {"shapiq": shapiq_version, "earlier": options.earlier, "images": options.images, "records": records}
    (options.out / "sampling.json").write_text(json.dumps(results).replace('{"game"', '\n{"game"') + "\n")
    for name, text in tables(records).items():
        (options.out / "tables" / f"{name}.md").write_text(text, encoding="utf-8")
        print(text)


if __name__ == "__main__":
    main()
