"""Does the heat map of `why` point at a real defect?

    python experiments/benchmark_defects.py --tiles Magnetic-tile-defect-datasets --budget 256

A detector is fitted on the clean tiles of Huang et al., as `fit --model resnet18` does it. For each defective tile, the
top patch is the one of 64 that speaks most for OOD. It is a hit if it touches the authors' mask of the defect.
Occlusion blurs one patch at a time. Chance is the share of the patches that touch the mask.
Each tile's result is kept in --cache, so the work can be stopped and continued.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from PIL import Image

import interact_ood
from interact_ood.analysis.why import DEFAULT_BASELINE
from interact_ood.analysis.why.rates import paired_difference
from interact_ood.detection.metrics import proportion
from interact_ood.games.sampling import DEFAULT_BUDGET
from interact_ood.reports.table import cell_text

GRID = 8
CLEAN = "MT_Free"


def touched_patches(mask_file):
    """Return the patches that hold a pixel of the defect. The detector sees the whole tile, so the grid spans it."""
    mask = np.asarray(Image.open(mask_file).convert("L")) > 127
    rows, columns = np.nonzero(mask)
    return np.unique(GRID * (rows * GRID // mask.shape[0]) + columns * GRID // mask.shape[1]).tolist()


def measure(detector, photo, budget):
    # This is the game of a case of `why`, without the search for a flip.
    game = interact_ood.Game(detector.model, photo, players="all", baseline=DEFAULT_BASELINE, reward=detector.score)
    result = game.sample(budget)
    return {
        "flagged": bool(result.values[1] < detector.threshold),
        "touched": touched_patches(photo.with_suffix(".png")),
        "why": int(result.effects.argmin()),
        "occlusion": int(game(~np.eye(GRID**2, dtype=bool)).argmax()),
    }


def table_line(name, tiles):
    why = np.array([tile["why"] in tile["touched"] for tile in tiles])
    occlusion = np.array([tile["occlusion"] in tile["touched"] for tile in tiles])
    chance = np.mean([len(tile["touched"]) / GRID**2 for tile in tiles])
    hits = [cell_text(proportion(int(method.sum()), len(tiles)), ".0%") for method in (why, occlusion)]
    lead = cell_text(paired_difference(occlusion, why), "+.0%")
    return f"| {name} | {len(tiles)} | {hits[0]} | {hits[1]} | {chance:.0%} | {lead} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tiles", type=Path, required=True, help=f"the folder that holds {CLEAN} and the others")
    parser.add_argument("--budget", type=int, default=DEFAULT_BUDGET)
    parser.add_argument("--cache", type=Path, default=Path("runs/benchmark-defects"))
    options = parser.parse_args()
    clean = interact_ood.load_dataset(options.tiles / CLEAN, files="*.jpg")
    detector = interact_ood.fit_detector(interact_ood.load_model("resnet18"), clean, progress=False)
    assert detector.model.preprocessing.crop_mode == "squash"
    options.cache.mkdir(parents=True, exist_ok=True)

    tiles = []
    for photo in sorted(options.tiles.glob("MT_*/Imgs/*.jpg")):
        if CLEAN in photo.parts or not touched_patches(photo.with_suffix(".png")):
            continue
        file = options.cache / f"{photo.parts[-3]}-{photo.stem}-{options.budget}.json"
        if not file.exists():
            file.write_text(json.dumps(measure(detector, photo, options.budget)))
        tiles.append(json.loads(file.read_text()))
    print(f"| defects | tiles | `why`, {options.budget:,} passes | occlusion, 64 | chance | `why` less occlusion |")
    print("|---" * 6 + "|")
    print(table_line("all", tiles))
    print(table_line("flagged", [tile for tile in tiles if tile["flagged"]]))


if __name__ == "__main__":
    main()
