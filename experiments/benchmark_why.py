"""Which baseline serves `why` best?

    python experiments/benchmark_why.py --resnet20 resnet20-12fca82f.th --data-root data

It explains the worst false alarms and misses of three detectors, under each baseline.
Results are kept in --cache, and several processes can share the work.
"""

import argparse
import json
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

import interact_ood

BASELINES = ("blur", "grey", "typical")
LIMIT = 1000


def errors(model, inside, textures, baseline, count, **more):
    report = interact_ood.why(
        model, inside, textures, baseline=baseline, cases=count, worst=True, limit=LIMIT, progress=False, **more
    )
    return [case | {"threshold": report.facts["threshold"]} for case in report.facts["cases"]]


def jobs(options):
    load = partial(interact_ood.load_dataset, data_root=options.data_root)
    sets = (load("cifar10"), load("textures"))
    training = load("cifar10", split="train")
    models = {
        "zoo:oe": interact_ood.load_model("zoo:oe"),
        "ResNet-20": interact_ood.load_model(checkpoint=options.resnet20),
    }
    knn = {"score": "knn", "training_images": training, "train_limit": 5000}
    for baseline in BASELINES:
        for name, model in models.items():
            yield (
                "errors",
                f"{name} energy",
                baseline,
                partial(errors, model, *sets, count=options.cases, score="energy"),
            )
        yield (
            "errors",
            "ResNet-20 knn",
            baseline,
            partial(errors, models["ResNet-20"], *sets, count=options.cases, **knn),
        )


def tables(cache):
    import pandas as pd

    def read(part):
        return pd.DataFrame(
            [row for file in sorted(cache.glob(f"{part}*.json")) for row in json.loads(file.read_text())]
        )

    print(
        "| baseline | error | cases | baseline flips it | flip found | median patches | median R^2 |"
        + "\n|"
        + "---|" * 7
    )
    for (baseline, kind), own in read("errors").groupby(["baseline", "kind"]):
        across = (own.baseline_score < own.threshold) != own.flagged
        figures = across.sum(), own.flip_size.count(), f"{own.flip_size.median():g}", f"{own.faithfulness.median():.2f}"
        print(f"| {baseline} | {kind} | {len(own)} | {' | '.join(map(str, figures))} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in ("--resnet20", "--data-root"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--cache", type=Path, default=Path("runs/benchmark-why"))
    parser.add_argument("--cases", type=int, default=8, help="of each kind of error, for each detector")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for part, detector, baseline, measure in jobs(options):
        file = options.cache / f"{part}, {detector.replace(':', ' ')}, {baseline}.json"
        with suppress(Timeout), FileLock(f"{file}.lock", timeout=0):
            if not file.exists():
                print(file.stem, flush=True)
                rows = measure(baseline=baseline)
                file.write_text(json.dumps([row | {"detector": detector, "baseline": baseline} for row in rows]))
    tables(options.cache)


if __name__ == "__main__":
    main()
