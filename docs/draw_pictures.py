"""Draw the pictures of the README and the guides.

    python docs/draw_pictures.py [NAME ...]

The photos come with scikit-image and matplotlib, and are in the public domain or under CC0. Only `comparison` needs
CIFAR-10, and it shows none of its images.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image
from skimage import data
from torchvision.transforms import RandomResizedCrop

import interact_ood
from interact_ood.reports.figure_files import save_figure

DOCS = Path(__file__).parent
SIDE = 128
PHOTOS = (data.astronaut, data.chelsea, data.coffee, data.rocket)
TEXTURES = (data.brick, data.grass, data.gravel)
OTHERS = (data.camera, data.hubble_deep_field, data.retina)
ZOO = ("ce", "logitnorm", "t2fnorm", "oe", "dal", "csi")


def crops(sources, count):
    pictures = [Image.fromarray(source()).convert("RGB") for source in sources]
    crop = RandomResizedCrop(SIDE, scale=(0.15, 0.8))
    return np.stack([crop(pictures[number % len(pictures)]) for number in range(count)])


def named_set(name, pixels, folder):
    file = folder / f"{name}.npy"  # a set takes the name of its file
    np.save(file, pixels)
    return interact_ood.load_dataset(file)


def small_model():
    return interact_ood.load_model("timm:mobilenetv3_small_100.lamb_in1k", input_size=SIDE, assume={"resize": SIDE})


def profile(folder, _):
    run = interact_ood.attribute(interact_ood.load_model("resnet18"), interact_ood.load_images(), folder)
    return interact_ood.plot(run)


def whole_image(folder, _):
    players = interact_ood.Grid(7, "all")
    run = interact_ood.attribute(
        interact_ood.load_model("resnet18"), interact_ood.load_images(), folder, players=players
    )
    return interact_ood.plot(run)


def comparison(folder, options):
    models = {method: interact_ood.load_model(f"zoo:{method}") for method in ZOO}
    images = interact_ood.load_dataset("cifar10", data_root=options.data_root)
    return interact_ood.plot(interact_ood.compare(interact_ood.attribute(models, images, folder, limit=100)))


def why(folder, _):
    photos = named_set("photos", crops(PHOTOS, 400), folder)
    outliers = {"outliers": crops(TEXTURES + OTHERS, 400)}
    return interact_ood.plot(interact_ood.why(small_model(), photos, outliers, score="energy", cases=0))


def cues(folder, _):
    photos = named_set("photos", crops(PHOTOS, 100), folder)
    textures = {"textures": crops(TEXTURES, 100)}
    return interact_ood.plot(interact_ood.cues(small_model(), photos, textures, score="energy", out=folder))


def check(*_):
    """Fit a detector on pieces of a brick wall, and show its verdicts on other pieces and on other things."""
    detector = interact_ood.fit_detector(small_model(), crops([data.brick], 200))
    pictures = crops([data.brick] * 3 + [data.gravel, data.grass, data.chelsea], 6)
    figure = Figure(figsize=(6, 1.5), layout="constrained")
    for ax, picture, row in zip(figure.subplots(1, 6), pictures, detector.check(pictures).rows, strict=True):
        verdict, colour = ("flagged", "#B2182B") if row["flagged"] else ("passes", "black")
        ax.imshow(picture)
        ax.set_axis_off()
        ax.set_title(f"{verdict}\np = {row['p_value']:.2f}", color=colour, fontsize="medium")
    return figure


PICTURES = {draw.__name__.replace("_", "-"): draw for draw in (profile, whole_image, comparison, why, cues, check)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default, all of {', '.join(PICTURES)}")
    parser.add_argument("--data-root", type=Path)
    options = parser.parse_args()
    for name in options.names or PICTURES:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            save_figure(PICTURES[name](Path(folder), options), DOCS / f"{name}.png")


if __name__ == "__main__":
    main()
