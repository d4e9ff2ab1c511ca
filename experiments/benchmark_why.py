"""Which mask serves `why` best?

    python experiments/benchmark_why.py --resnet20 resnet20-12fca82f.th --data-root data

It explains the worst false alarms and misses of three detectors under each mask, and writes
results/tables/why-masks.md. Finished work is kept in --cache.
"""

import argparse
import json
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import interact_ood

MASKS = ("blur", "grey", "typical")
LIMIT = 1000
TABLE = Path(__file__).parent / "results" / "tables" / "why-masks.md"
HEADINGS = (
    "error",
    "mask",
    "cases",
    "the mask alone gets the other decision",
    "flip found",
    "median patches to flip",
    "median R^2",
)


def explainers(options):
    """Return for each detector a function that explains its errors under a mask."""
    load = partial(interact_ood.load_dataset, data_root=options.data_root)
    sets = (load("cifar10"), load("textures"))
    resnet20 = interact_ood.load_model(checkpoint=options.resnet20)
    why = partial(interact_ood.why, cases=options.cases, worst=True, limit=LIMIT, progress=False)
    knn = {"score": "knn", "training_images": load("cifar10", split="train"), "train_limit": 5000}
    return {
        "oe energy": partial(why, interact_ood.load_model("zoo:oe"), *sets, score="energy"),
        "ResNet-20 energy": partial(why, resnet20, *sets, score="energy"),
        "ResNet-20 knn": partial(why, resnet20, *sets, **knn),
    }


def table_text(cases):
    lines = [HEADINGS, ["---"] * len(HEADINGS)]
    for kind, mask in product(sorted({case["kind"] for case in cases}), MASKS):
        own = [case for case in cases if (case["kind"], case["mask"]) == (kind, mask)]
        n_across = sum((case["baseline_score"] < case["threshold"]) != case["flagged"] for case in own)
        flips = [case["flip_size"] for case in own if case["flip_size"] is not None]
        faithfulness = median(case["faithfulness"] for case in own)
        lines.append([kind, mask, len(own), n_across, len(flips), f"{median(flips):g}", f"{faithfulness:.2f}"])
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in ("--resnet20", "--data-root"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--cache", type=Path, default=Path("runs/benchmark-why"))
    parser.add_argument("--cases", type=int, default=8, help="of each kind of error, for each detector")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")

    cases = []
    for (detector, explain), mask in product(explainers(options).items(), MASKS):
        file = options.cache / f"{detector}, {mask}, {options.cases}.json"
        if not file.exists():
            print(file.stem, flush=True)
            facts = explain(baseline=mask).facts
            setting = {"mask": mask, "threshold": facts["threshold"]}
            file.write_text(json.dumps([case | setting for case in facts["cases"]]))
        cases += json.loads(file.read_text())
    TABLE.write_text(table_text(cases), encoding="utf-8")
    print(table_text(cases))


if __name__ == "__main__":
    main()
