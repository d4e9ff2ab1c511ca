"""Draw cues.png, from photos that come with scikit-image and are in the public domain or under CC0.

python docs/draw_cues.py
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter
from skimage import data
from torchvision.transforms import RandomResizedCrop

import interact_ood

SIDE = 96
PHOTOS = (data.astronaut, data.chelsea, data.coffee, data.rocket)
TEXTURES = (data.brick, data.grass, data.gravel)


def crops(sources, count):
    pictures = [Image.fromarray(source()).convert("RGB") for source in sources]
    crop = RandomResizedCrop(SIDE, scale=(0.15, 0.8))
    return [crop(pictures[number % len(pictures)]) for number in range(count)]


def main():
    torch.manual_seed(0)
    model = interact_ood.load_model("resnet18", input_size=SIDE)
    detector = interact_ood.fit_detector(model, np.stack(crops(PHOTOS, 400)), score="knn")
    inside = {"photos": np.stack(crops(PHOTOS, 100))}
    soft = [picture.filter(ImageFilter.GaussianBlur(1.2)) for picture in crops(PHOTOS, 100)]
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "photos.npy"), inside["photos"])
        report = interact_ood.cues(
            detector,
            interact_ood.load_dataset(Path(folder, "photos.npy")),
            {"textures": np.stack(crops(TEXTURES, 100))},
            shifted={"a softer camera": np.stack(soft)},
            out=folder,
        )
        print(report)
        report.save(Path(__file__).with_name("cues.png"))


if __name__ == "__main__":
    main()
