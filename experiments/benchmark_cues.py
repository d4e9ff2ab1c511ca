"""Does `cues` name a shift that is known, does it keep quiet where there is none, and how long does it take?

    python experiments/benchmark_cues.py small --resnet20 resnet20-12fca82f.th --data-root data
    python experiments/benchmark_cues.py large --photos photos
    python experiments/benchmark_cues.py null --data-root data
    python experiments/benchmark_cues.py time --resnet20 resnet20-12fca82f.th --data-root data

`small` and `large` draw two samples of one set, and shift the second with torchvision or Pillow. `small` takes CIFAR-10
at 32 px, and `large` random crops of the photos in a folder at 224 px. Each case is added to results/cues.json as it
ends, and is not run again. `time` needs a quiet machine.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from zlib import crc32

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageFilter
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms.v2 import functional as F

import interact_ood
from interact_ood.detection.metrics import proportion
from interact_ood.reports.table import cell_text

RESULTS = Path(__file__).parent / "results" / "cues.json"
IMAGES = {32: 200, 224: 100}
NULL_TRIALS = {30: 100, 200: 100}  # by the images of each side
STRENGTHS = ("mild", "strong")
NOTICED = 0.05  # a change in AUROC
RANKED_GAP = 0.5  # the ranking names a cue in which the sets differ by this many standard deviations


@dataclass(frozen=True)
class Shift:
    """A function of a picture and an amount, with its mild and its strong amount, and the cues that count as right."""

    apply: Callable
    amounts: tuple
    causes: tuple


def colour_cast(picture, gain):
    return picture.convert("RGB", (1 + gain, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1 - gain, 0))


def blur(picture, radius):
    """The radius is for 32 px, and grows with the root of the side."""
    return picture.filter(ImageFilter.GaussianBlur(radius * (picture.width / 32) ** 0.5))


def low_resolution(picture, factor):
    side = round(picture.width / factor)
    return picture.resize((side, side), Image.Resampling.BILINEAR).resize(picture.size, Image.Resampling.BILINEAR)


def add_noise(picture, sigma):
    return F.to_pil_image(F.gaussian_noise(F.pil_to_tensor(picture) / 255, sigma=sigma))


SHIFTS = {
    "gamma": Shift(F.adjust_gamma, (0.6, 0.35), ("brightness",)),
    # Multiplying by a factor lowers the mean and the spread alike.
    "darker": Shift(F.adjust_brightness, (0.6, 0.3), ("brightness", "contrast")),
    "less contrast": Shift(F.adjust_contrast, (0.6, 0.3), ("contrast",)),
    "less colour": Shift(
        lambda picture, amount: ImageEnhance.Color(picture).enhance(amount), (0.5, 0), ("saturation",)
    ),
    "colour cast": Shift(colour_cast, (0.15, 0.35), ("tint",)),
    "blur": Shift(blur, (0.6, 1.2), ("sharpness",)),
    "low resolution": Shift(low_resolution, (2, 3), ("sharpness",)),
    "noise": Shift(add_noise, (0.03, 0.08), ("noise",)),
    "quarter turn": Shift(lambda picture, _: picture.transpose(Image.Transpose.ROTATE_90), (1, 1), ()),
}
PAIRS = [("less contrast", "noise"), ("blur", "colour cast"), ("gamma", "less colour")]
# A detector that is blind to a strong shift, alone or beside a mild one that it can see.
BLIND = [
    ("grey", "colour cast", "blur"),
    ("grey", "less colour", "noise"),
    ("grey", "colour cast", None),
    ("levelled", "less contrast", "blur"),
    ("levelled", "darker", "noise"),
    ("levelled", "less contrast", None),
]


@dataclass(frozen=True)
class Case:
    kind: str
    shifts: tuple  # of names and strengths
    detector: str = "plain"

    @property
    def name(self):
        return " and ".join(f"{shift} ({strength})" for shift, strength in self.shifts)

    @property
    def causes(self):
        """For each shift that the detector can see, the cues that count as naming it."""
        seen = self.shifts if self.detector == "plain" else self.shifts[1:]
        return [SHIFTS[shift].causes for shift, _ in seen if SHIFTS[shift].causes]


def cases():
    for shift, strength in product(list(SHIFTS)[:-1], STRENGTHS):
        yield Case("one shift", ((shift, strength),))
    for pair, strength in product(PAIRS, STRENGTHS):
        yield Case("two shifts", tuple((shift, strength) for shift in pair))
    for detector, ignored, seen in BLIND:
        if seen:
            yield Case("one ignored, one seen", ((ignored, "strong"), (seen, "mild")), detector)
        else:
            yield Case("no cue is the cause", ((ignored, "strong"),), detector)
    yield Case("no cue is the cause", (("quarter turn", "strong"),))


def blind_score(model, kind):
    """The energy behind a camera that takes out colour, or that gives every image one brightness and contrast."""
    steps = model.preprocessing
    mean, std = (torch.tensor(values)[:, None, None] for values in (steps.mean, steps.std))

    def energy(inputs):
        pixels = inputs * std + mean
        grey = F.rgb_to_grayscale(pixels, 3)
        if kind == "grey":
            pixels = grey
        else:
            spread = grey.std(dim=(1, 2, 3), keepdim=True).clamp(min=1e-3)
            pixels = 0.45 + 0.2 * (pixels - grey.mean(dim=(1, 2, 3), keepdim=True)) / spread
        return model((pixels - mean) / std).logsumexp(dim=1)

    return interact_ood.Score(energy, name=kind)


def run_cues(model, inside, second, score="energy"):
    with tempfile.TemporaryDirectory() as folder:
        return interact_ood.cues(model, inside, second, score=score, limit=None, out=folder, progress=False)


def shifted(pixels, case):
    picture = Image.fromarray(pixels)
    for name, strength in case.shifts:
        picture = SHIFTS[name].apply(picture, SHIFTS[name].amounts[STRENGTHS.index(strength)])
    return np.asarray(picture)


def planted_row(model, draw, size, case):
    seed = crc32(f"{size} {case}".encode())
    torch.manual_seed(seed)
    inside, unshifted = np.split(draw(2 * IMAGES[size], np.random.default_rng(seed)), 2)
    score = "energy" if case.detector == "plain" else blind_score(model, case.detector)
    report = run_cues(model, inside, np.stack([shifted(pixels, case) for pixels in unshifted]), score)
    (before,) = interact_ood.evaluate(model, inside, unshifted, score=score, progress=False)["metrics"]["auroc"]
    (of_set,) = report["sets"].rows
    rows = report["cues"].rows
    named = sorted((row for row in rows if row["named"]), key=lambda row: -abs(row["effect"].value))
    most_different = max(rows, key=lambda row: row["gap_before"])
    return {
        "size": size,
        "kind": case.kind,
        "shift": case.name,
        "detector": case.detector,
        "causes": case.causes,
        "unshifted_auroc": round(before.value, 4),
        "auroc": round(of_set["auroc"].value, 4),
        "matched_auroc": round(of_set["matched_auroc"].value, 4),
        "named": {row["cue"]: round(row["effect"].value, 4) for row in named},
        "unmatched": [row["cue"] for row in rows if row["effect"] is None],
        "ranked": most_different["cue"] if most_different["gap_before"] > RANKED_GAP else None,
    }


def null_row(model, pool, count, trial):
    chosen = np.random.default_rng([count, trial]).permutation(len(pool))[: 2 * count]
    report = run_cues(model, *np.split(pool[chosen], 2))
    effects = {row["cue"]: row["effect"] for row in report["cues"].rows if row["effect"] is not None}
    (matched,) = report["sets"]["matched_auroc"]
    return {
        "images": count,
        "named": any(report["cues"]["named"]),
        "effects": {cue: round(effect.value, 4) for cue, effect in effects.items()},
        "covered": sum(effect.low <= 0 <= effect.high for effect in effects.values()),
        "content_covered": matched.low <= 0.5 <= matched.high,
    }


def time_row(model, inside, second):
    """Time `cues`, in turns with `evaluate` on as many images as it makes passes. Both have run once before."""
    pairs = []
    for _ in range(4):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            report = interact_ood.cues(model, inside, second, score="energy", out=folder, progress=False)
            seconds = time.perf_counter() - started
        started = time.perf_counter()
        interact_ood.evaluate(model, inside, score="energy", limit=report.facts["passes"], progress=False)
        pairs.append((seconds, time.perf_counter() - started))
    ours, passes = np.array(pairs[1:]).T
    return {
        "passes": report.facts["passes"],
        "seconds": float(np.median(ours)),
        "passes_seconds": float(np.median(passes)),
        "ratios": sorted((ours / passes).tolist()),
    }


def stored():
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {"planted": {}, "null": {}, "time": {}}


def record(part, key, measure):
    if key in stored()[part]:
        return
    row = measure()
    print(key, row, flush=True)
    results = stored()
    results[part][key] = row
    sections = []
    for name, rows in results.items():
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(row)}" for key, row in rows.items())
        sections.append(f'"{name}": {{\n{lines}\n}}')
    RESULTS.write_text("{\n" + ",\n".join(sections) + "\n}\n")


def is_right(row, answer):
    """Tell whether the first cue that is named is a cause, or none is named where there is none."""
    causes = [cue for of_shift in row["causes"] for cue in of_shift]
    return answer in causes if causes else answer is None


def first_named(row):
    return next(iter(row["named"]), None)


def is_unnoticed(row):
    """Tell whether a shift that was meant to matter hardly moves the AUROC, so that there is little to explain."""
    return bool(row["causes"]) and abs(row["auroc"] - row["unshifted_auroc"]) < NOTICED


def markdown(headings, rows):
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in [headings, ["---"] * len(headings), *rows])


def tables():
    """Return the tables of docs/benchmarks.md, and the row of the timing."""
    results = stored()
    planted = list(results["planted"].values())

    def counts(rows):
        ours = sum(is_right(row, first_named(row)) for row in rows)
        silent = sum(bool(row["causes"]) and not row["named"] for row in rows)
        ranking = sum(is_right(row, row["ranked"]) for row in rows)
        return [len(rows), ours, silent, len(rows) - ours - silent, ranking]

    summary = []
    for size in IMAGES:
        of_size = [row for row in planted if row["size"] == size]
        for kind in dict.fromkeys(row["kind"] for row in of_size):
            summary.append([f"{size} px", kind, *counts([row for row in of_size if row["kind"] == kind])])
    summary.append(["both", "all", *counts(planted)])
    summary.append(
        ["both", "all but those that hardly move the AUROC", *counts([r for r in planted if not is_unnoticed(r)])]
    )

    losses = [
        [
            f"{row['size']} px",
            row["shift"] + ("" if row["detector"] == "plain" else f", {row['detector']}"),
            f"{100 * (row['auroc'] - row['unshifted_auroc']):+.0f}",
            ", ".join(f"{cue} {100 * effect:+.0f}" for cue, effect in row["named"].items()) or "none",
            row["ranked"] or "none",
        ]
        for row in planted
        if not is_right(row, first_named(row)) and (row["named"] or not is_unnoticed(row))
    ]

    nulls = []
    for count in NULL_TRIALS:
        rows = [row for row in results["null"].values() if row["images"] == count]
        effects = [effect for row in rows for effect in row["effects"].values()]
        if rows:
            named = cell_text(proportion(sum(row["named"] for row in rows), len(rows)), ".0%")
            covered = sum(row["covered"] for row in rows) / len(effects)
            content = np.mean([row["content_covered"] for row in rows])
            typical = f"{100 * np.sqrt(np.mean(np.square(effects))):.1f}"
            nulls.append([count, len(rows), named, f"{covered:.1%} of {len(effects)}", f"{content:.0%}", typical])

    pairs = [row for row in planted if row["kind"] == "two shifts"]
    return {
        "summary": markdown(["size", "cases", "count", "right", "names none", "wrong", "ranking is right"], summary),
        "losses": markdown(["size", "shift", "change in AUROC", "`cues` names", "ranking names"], losses),
        "null": markdown(
            ["images a side", "trials", "a cue is named", "effects that cover 0", "content covers 50%", "RMS effect"],
            nulls,
        ),
        "pairs": len(pairs),
        "both_named": sum(all(row["named"].keys() & set(causes) for causes in row["causes"]) for row in pairs),
        "time": results["time"].get("ResNet-20"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["small", "large", "null", "time"])
    parser.add_argument("--resnet20", type=Path)
    parser.add_argument("--data-root", type=Path)
    parser.add_argument("--photos", type=Path)
    arguments = parser.parse_args()
    load = partial(interact_ood.load_dataset, data_root=arguments.data_root)

    if arguments.part == "null":
        model = interact_ood.load_model("zoo:ce")
        pool = load("cifar10").array
        for count, trials in NULL_TRIALS.items():
            for trial in range(trials):
                record("null", f"{count} images, trial {trial}", partial(null_row, model, pool, count, trial))
        return
    if arguments.part == "large":
        size = 224
        model = interact_ood.load_model("timm:mobilenetv3_small_100.lamb_in1k")
        photos = [Image.open(file).convert("RGB") for file in sorted(arguments.photos.iterdir())]
        crop = RandomResizedCrop(model.preprocessing.resize, scale=(0.3, 1))  # so that shifts are not resampled

        def draw(count, generator):
            crops = [np.asarray(crop(photos[index])) for index in generator.integers(len(photos), size=count)]
            return np.stack(crops)
    else:
        size = 32
        model = interact_ood.load_model(checkpoint=arguments.resnet20)
        images = load("cifar10")

        def draw(count, generator):
            return images.array[generator.permutation(len(images))[:count]]

    if arguments.part == "time":
        record("time", "ResNet-20", partial(time_row, model, images, load("textures")))
        return
    for case in cases():
        record("planted", f"{size} px, {case.detector}: {case.name}", partial(planted_row, model, draw, size, case))


if __name__ == "__main__":
    main()
