"""Does `why` find a cause that is known, and which baseline serves it best?

    python experiments/benchmark_why.py --resnet20 resnet20-12fca82f.th --data-root data

Pasted: 8x8 pixels of a texture or of noise go on 2x2 patches of a CIFAR-10 test image. An image counts if that turns
it from accepted to flagged. Each method gets the same baseline, at most 1,024 passes, and ranks the 64 patches.
Errors: the worst false alarms and misses of each detector, under each baseline.
Results are kept in --cache, and several processes can share the work.
"""

import argparse
import json
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch
from captum.attr import KernelShap, Occlusion
from filelock import FileLock, Timeout

import interact_ood
from interact_ood.analysis.why.wording import letter
from interact_ood.detection.metrics import proportion
from interact_ood.games.masking import MID_GREY, blur
from interact_ood.reports.table import cell_text

BASELINES = ("blur", "grey", "typical")
PATCHES = np.arange(64).reshape(8, 8).repeat(4, 0).repeat(4, 1)
KNOWN = "the pasted patches"  # what masking gains if it is told the answer
BUDGET = 1024
LIMIT = 1000
TOP = 4


def as_input(model, picture):
    return torch.from_numpy(model.preprocessing.normalise(picture)).float()


def energy(model, batch):
    return model(batch).logsumexp(dim=1)


def pasted_images(model, inside, textures, threshold, count):
    rng = np.random.default_rng(0)
    for index in range(len(inside)):
        row, column = 4 * rng.integers(0, 7, 2)
        top, left = rng.integers(0, 25, 2)
        place = np.s_[row : row + 8, column : column + 8]
        picture = inside[index].copy()
        picture[place] = textures[int(rng.integers(len(textures)))][top : top + 8, left : left + 8]
        before, after = energy(model, torch.stack([as_input(model, inside[index]), as_input(model, picture)]))
        if before >= threshold > after:
            yield picture, np.unique(PATCHES[place]).tolist()
            count -= 1
            if count == 0:
                return


def pasted(model, inside, textures, baseline, count):
    scores = interact_ood.evaluate(model, inside, textures, score="energy", limit=LIMIT, progress=False)["scores"]
    own = scores.to_pandas().query("set == @inside.name").sort_values("energy", kind="stable")
    threshold = own["energy"].iloc[LIMIT // 20]
    typical = inside[int(own["index"].iloc[LIMIT // 2])]
    pictures, places = zip(*pasted_images(model, inside, textures, threshold, count), strict=True)
    report = interact_ood.why(
        model, inside, score="energy", image=np.stack(pictures), baseline=baseline, limit=LIMIT, progress=False
    )
    assert report.facts["threshold"] == threshold
    score = partial(energy, model)
    rng = np.random.default_rng(0)
    rows = []
    torch.manual_seed(0)
    for number, (picture, place) in enumerate(zip(pictures, places, strict=True)):
        image = as_input(model, picture)[None]
        plain = as_input(model, typical if baseline == "typical" else np.full_like(picture, MID_GREY[0]))
        hidden = (torch.from_numpy(blur(image[0].double().numpy())).float() if baseline == "blur" else plain)[None]
        shared = {"baselines": hidden, "perturbations_per_eval": 128}
        mask = torch.from_numpy(PATCHES)[None, None]
        maps = {
            "occlusion, 64 passes": Occlusion(score).attribute(image, (3, 4, 4), (3, 4, 4), **shared),
            "occlusion, 841 passes": Occlusion(score).attribute(image, (3, 4, 4), (3, 1, 1), **shared),
            "KernelSHAP": KernelShap(score).attribute(image, feature_mask=mask, n_samples=BUDGET, **shared),
        }
        effects = {"why": report.arrays[f"effects of {letter(number)}"]}
        effects |= {name: np.bincount(PATCHES.ravel(), heat[0, 0].ravel()) for name, heat in maps.items()}
        effects |= {"chance": rng.random(64), KNOWN: -np.isin(np.arange(64), place).astype(float)}
        for method, values in effects.items():
            worst = np.argsort(values, kind="stable")[:TOP]
            masked = torch.where(torch.from_numpy(np.isin(PATCHES, worst)), hidden, image)
            gain = float(score(masked) - score(image))
            rows.append({"method": method, "hit": int(worst[0]) in place, "gain": gain})
    return rows


def errors(model, inside, textures, baseline, count, **more):
    report = interact_ood.why(
        model, inside, textures, baseline=baseline, cases=count, limit=LIMIT, progress=False, **more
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
    for baseline in BASELINES:
        for name, model in models.items():
            yield "pasted", name, baseline, partial(pasted, model, *sets, count=options.images)
    noise = np.random.default_rng(0).integers(0, 256, (100, 32, 32, 3), dtype=np.uint8)
    for name, model in models.items():
        yield "noise", name, "blur", partial(pasted, model, sets[0], noise, count=options.images)


def tables(cache):
    import pandas as pd
    from scipy import stats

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
    print(
        "\n| patch, baseline | method | top patch is pasted | gain in energy | less that of why |" + "\n|" + "---|" * 5
    )
    patches = pd.concat([read("pasted").assign(patch="texture"), read("noise").assign(patch="noise")])
    for baseline, rows in patches.groupby(patches.patch + ", " + patches.baseline):
        for method, own in rows.groupby("method", sort=False):
            gap = own.gain.to_numpy() - rows[rows.method == "why"].gain.to_numpy()
            half = stats.t.ppf(0.975, len(gap) - 1) * stats.sem(gap)
            hits = proportion(int(own.hit.sum()), len(own))
            behind = "" if method == "why" else f"{gap.mean():+.2f} ± {half:.2f}"
            print(f"| {baseline} | {method} | {cell_text(hits, '.0%')} | {own.gain.mean():+.2f} | {behind} |")


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in ("--resnet20", "--data-root"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--cache", type=Path, default=Path("runs/benchmark-why"))
    parser.add_argument("--images", type=int, default=30, help="pasted, for each model")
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
